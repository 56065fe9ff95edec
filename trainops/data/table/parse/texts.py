"""Columns of text: hashed at once, numbered until a vocabulary gives them codes, or kept as they are."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.data.messages import quoted
from trainops.data.sparse import Entries
from trainops.data.table.cells import Typed, canonical, loosely
from trainops.data.table.parse.blocks import Block, Cells, Spelt, Wants, is_text, spelt
from trainops.data.table.parse.collecting import Collector
from trainops.data.table.parse.entries import EntryWriter
from trainops.data.table.stash import StashWriter
from trainops.data.table.texts import TextRules

_ROWS_CHECKED = 2000
# How pandas writes the whole numbers of a column that has holes.
_WIDENED = re.compile(r"(-?[0-9]+)\.0")


class TextColumn(NamedTuple):
    """The texts of one column of a block. Where cells are split, `rows` says whose each of them is."""

    cells: Spelt
    rows: Array | None
    holes: Array | None


class TextCollector(Collector):
    """Gives codes as `values` or as a sparse matrix of counts, and for `missing: drop` the `holes`."""

    @property
    def settings(self) -> object:
        encoding = self.encoding
        dropping = encoding.missing == "drop" and (encoding.vocabulary,)
        return encoding.split, encoding.missing_marks, dropping

    @cached_property
    def rules(self) -> TextRules:
        return TextRules(self.encoding)

    def ask(self, wants: Wants, positions: Sequence[int]) -> None:
        wants.categories.update(positions)

    def begin(self, writer: StashWriter) -> None:
        super().begin(writer)
        self._entries = EntryWriter(writer)

    def column(self, column: Cells) -> TextColumn:
        cells, holes = spelt(column), None
        if self.encoding.missing == "drop":
            holes = np.array(list(map(self.rules.is_missing, cells.texts)))[cells.places]
        if self.encoding.split is None:
            return TextColumn(cells, None, holes)
        lists = list(map(self.rules.split, cells.texts))
        pieces = Spelt.of([piece for each in lists for piece in each])
        lengths = np.fromiter(map(len, lists), np.intp, len(lists))
        counts = lengths[cells.places]
        shifts = (lengths.cumsum() - lengths)[cells.places] - (counts.cumsum() - counts)
        places = pieces.places[np.arange(counts.sum()) + shifts.repeat(counts)]
        return TextColumn(Spelt(pieces.texts, places), np.arange(len(counts)).repeat(counts), holes)

    def write(self, count: int, columns: Sequence[TextColumn], codes: Sequence[Array]) -> None:
        if holes := [column.holes for column in columns if column.holes is not None]:
            self.writer.append(holes=np.any(holes, 0))
        if isinstance(values := side_by_side(columns, codes), Entries):
            self._entries.append(values, count)
        else:
            self.writer.append(values=values)


def side_by_side(columns: Sequence[TextColumn], codes: Sequence[Array]) -> Array | Entries:
    """The codes of each column as one matrix, which counts them where cells are split."""
    if not (rows := [column.rows for column in columns if column.rows is not None]):
        return np.stack(codes, 1)
    order = np.argsort(owners := np.concatenate(rows), kind="stable")
    return Entries(owners[order], np.concatenate(codes)[order].astype(INT64), np.ones(len(order))).summed()


class VocabularyCollector(TextCollector):
    """Its codes are places in its facts' `texts`, which are as written, and whose columns are in `owners`.

    The texts at the places in `typed` were numbers or booleans.
    """

    def begin(self, writer: StashWriter) -> None:
        super().begin(writer)
        self.facts = {"texts": [], "owners": [], "typed": []}
        self._codes: dict[int, dict[str, int]] = defaultdict(dict)

    def convert(self, block: Block, positions: Sequence[int]) -> tuple[int, list[TextColumn]]:
        return len(block), [self.column(block.columns[position]) for position in positions]

    def add(self, piece: tuple[int, list[TextColumn]]) -> None:
        self.write(*piece, [self._numbered(index, column.cells) for index, column in enumerate(piece[1])])

    def _numbered(self, index: int, cells: Spelt) -> Array:
        known, texts = self._codes[index], self.facts["texts"]
        new = list(dict.fromkeys(text for text in cells.texts if text not in known))
        known.update(zip(new, range(len(texts), len(texts) + len(new)), strict=True))
        texts += new
        self.facts["typed"] += [known[text] for text in new if type(text) is Typed]
        self.facts["owners"] += [index] * len(new)
        return np.fromiter(map(known.__getitem__, cells.texts), np.int32, len(cells.texts))[cells.places]


class BucketCollector(TextCollector):
    """Its facts may name a `slip`, since hashing takes any text."""

    @property
    def settings(self) -> object:
        return super().settings, self.encoding.buckets, self.rules.prefixes

    @property
    def _hashes_cells(self) -> bool:
        """Whether nothing need be done to a cell first, so that whole columns can be hashed."""
        return (self.encoding.split, self.encoding.missing, self.encoding.missing_marks) == (None, None, None)

    def ask(self, wants: Wants, positions: Sequence[int]) -> None:
        (wants.texts if self._hashes_cells else wants.categories).update(positions)

    def convert(self, block: Block, positions: Sequence[int]) -> tuple[int, list[TextColumn], list[Array]]:
        if "slip" not in self.facts:
            self.facts["slip"] = self._first_slip(block, positions) if self._hashes_cells else None
        return len(block), *self.hashed(block, positions)

    def hashed(self, block: Block, positions: Sequence[int]) -> tuple[list[TextColumn], list[Array]]:
        columns, codes = [], []
        for index, position in enumerate(positions):
            if self._hashes_cells and is_text(cells := block.columns[position]):
                hashed = self._hashed_at_once(index, cells)
            else:
                columns.append(column := self.column(block.columns[position]))
                buckets = [self.rules.bucket(index, text) for text in column.cells.texts]
                hashed = np.array(buckets, INT64)[column.cells.places]
            codes.append(hashed.astype(self.encoding.code_dtype))
        return columns, codes

    def add(self, piece: tuple[int, list[TextColumn], list[Array]]) -> None:
        self.write(*piece)

    def _hashed_at_once(self, index: int, column: Cells) -> Array:
        from trainops.data.table.parse.hashing import hash_cells

        if column.null_count or str(column.type) != "string":
            column = column.cast("string").fill_null("")
        _, starts, text = column.buffers()
        offsets = np.frombuffer(starts, np.int32)[column.offset : column.offset + len(column) + 1]
        data = np.frombuffer(text or b"", np.uint8)[: offsets[-1]]
        codes = hash_cells(offsets, data, self.rules.prefixes[index].encode(), self.encoding.size)
        if len(left := np.flatnonzero(codes < 0)):
            whole, ends = data.tobytes(), zip(offsets[left].tolist(), offsets[left + 1].tolist(), strict=True)
            cells = Spelt.of([whole[start:end].decode() for start, end in ends])
            codes[left] = np.array([self.rules.bucket(index, text) for text in cells.texts])[cells.places]
        return codes

    def _first_slip(self, block: Block, positions: Sequence[int]) -> str | None:
        for position in positions:
            column, rows = block.columns[position], max(8, _ROWS_CHECKED // len(positions))
            cells = Spelt.of(column[:rows].to_pylist()) if is_text(column) else spelt(column)
            spellings: dict[str, str] = {}
            for place, text in enumerate(canonical(each or "") for each in cells.texts[:_ROWS_CHECKED]):
                usual = spellings.setdefault(loosely(text), text)
                if widened := _WIDENED.fullmatch(text):
                    usual = widened[1]
                if not text or usual != text:
                    slip = f"{quoted(text)} is hashed apart from {quoted(usual)}"
                    slip += ", as Parquet or a DataFrame would give it" * bool(widened)
                    where = block.place(cells.first_row(place), position)
                    return f"{where}: {slip if text else 'empty cells are hashed too'}"
        return None


class CopyCollector(Collector):
    """Its facts have the `texts` of one column, unchanged."""

    def ask(self, wants: Wants, positions: Sequence[int]) -> None:
        wants.texts.update(positions)

    def convert(self, block: Block, positions: Sequence[int]) -> list[str]:
        if is_text(column := block.columns[positions[0]]) and not column.null_count:
            return list(column.to_pylist())
        cells = spelt(column)
        return list(map(cells.texts.__getitem__, cells.places.tolist()))

    def add(self, piece: list[str]) -> None:
        self.facts.setdefault("texts", []).extend(piece)
