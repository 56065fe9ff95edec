"""A feed between parsing and encoding, when it is not yet known which of its rows count."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import xxhash

from trainops.base.dtypes import Array
from trainops.data.messages import listed, quoted
from trainops.data.schema import Encoding
from trainops.data.sparse import SparseMatrix
from trainops.data.table import stash
from trainops.data.table.encode import codes
from trainops.data.table.encode.numbers import NumberRules, learn_numbers
from trainops.data.table.parse.blocks import Wants
from trainops.data.table.parse.collecting import Collector
from trainops.data.table.stash import Stash, StashWriter, slices
from trainops.data.table.threads import in_order
from trainops.errors import InputError, log


@dataclass
class ParsedFeed:
    """Sets of rows are flags, one for each row. None stands for all of them."""

    name: str
    encoding: Encoding
    collector: Collector
    parsed: Stash

    def __len__(self) -> int:
        return int(sum(self.parsed.facts["rows"]))

    @property
    def where(self) -> str:
        first, *more = self.collector.positions
        return f"{first.heading.path}{f' and {len(more)} more' if more else ''}"

    def warnings(self) -> list[str]:
        facts = self.parsed.facts
        found = [*facts["warnings"], facts.get("slip")]
        place, number = facts.get("not_finite", (None, None))
        if place and (number != "nan" or self.encoding.missing is None):
            found.append(f"{place}: {number} is not a finite number")
        return list(filter(None, found))

    def dropped(self) -> Array | None:
        """The rows that `missing: drop` leaves out."""
        if self.encoding.missing != "drop" or self.encoding.kind in ("indices", "labels"):
            return None
        if self.encoding.kind != "numbers":
            return self.parsed.arrays["holes"]
        values = self.parsed.arrays["values"]
        return np.concatenate([np.isnan(values[rows]).any(1) for rows in slices(*values.shape)])

    def fit(self, training: Array | None) -> None:
        encoding = self.encoding
        if encoding.kind in ("indices", "labels") and encoding.indices is None:
            self.encoding = replace(encoding, indices=self.parsed.facts["width"])
        if not encoding.is_unfitted:
            return
        rows = None if training is None else xxhash.xxh3_128_hexdigest(training.data)
        if not (fitted := stash.fetch(key := stash.key_for(self.parsed.key, "fit", encoding, rows))):
            if encoding.kind == "vocabulary":
                encoding = codes.learn_texts(encoding, self.parsed, training)
            else:
                encoding = learn_numbers(encoding, self.parsed.arrays["values"], training, self.where)
            StashWriter(key).finish(**encoding.as_dict())
        self.encoding = Encoding.from_dict(fitted.facts) if fitted else encoding

    def encoded(self, used: Array | None) -> Array | SparseMatrix:
        """All its rows. Those that are not `used` may hold anything."""
        encoding, facts = self.encoding, self.parsed.facts
        if encoding.kind == "copy":
            return np.array(facts["texts"], object)
        finish = {"numbers": self._numbers, "vocabulary": self._codes}.get(encoding.kind)
        arrays = (finish(used) if finish else self.parsed).arrays
        if encoding.is_sparse:
            width = facts.get("width", encoding.size)
            widest_at = facts.get("widest_at", f"feed '{self.name}'")
            return SparseMatrix(arrays["indptr"], arrays["columns"], arrays["values"], width, widest_at)
        return arrays["values"].reshape(-1) if encoding.vector else arrays["values"]

    def _numbers(self, used: Array | None) -> Stash:
        encoding, facts, values = self.encoding, self.parsed.facts, self.parsed.arrays["values"]
        if encoding.missing is None and "holes" in facts:
            self._refuse_holes(used)
        if encoding.missing == "drop" or (encoding.missing is None and "holes" in facts):
            encoding = replace(encoding, missing=0.0)  # So that a feed of whole numbers stays one.
        is_filled = isinstance(self.encoding.missing, float) or not facts.keys() & {"holes", "not_finite"}
        if encoding.scales is None and (is_filled or not encoding.fills):
            return self.parsed
        key = stash.key_for(self.parsed.key, encoding.fills, encoding.offsets, encoding.scales)
        if kept := stash.fetch(key):
            return kept
        with StashWriter(key) as writer:
            rules = NumberRules(encoding)
            for block in in_order(partial(rules, values[rows]) for rows in slices(*values.shape)):
                writer.append(values=block)
            return writer.finish()

    def _refuse_holes(self, used: Array | None) -> None:
        values, first = self.parsed.arrays["values"], None
        counts = np.zeros(values.shape[1], int)
        for rows in slices(*values.shape):
            holes = np.isnan(values[rows]) & (used is None or used[rows, None])
            counts += holes.sum(0)
            if first is None and holes.any():
                first = divmod(rows.start * len(counts) + int(holes.argmax()), len(counts))
        if first is not None:
            columns = np.flatnonzero(counts).tolist()
            tally = [f"{counts[i]:,} in {listed([self.encoding.columns[i].label])}" for i in columns[:20]]
            more = f", and more in {len(columns) - 20} other columns" if len(columns) > 20 else ""
            raise InputError(
                f"{self.place(*first)}: a value is missing\n"
                f"Feed '{self.name}' lacks {', '.join(tally)}{more}. "
                "Set its `missing` to a number, nan, mean, median or drop."
            )

    def _codes(self, used: Array | None) -> Stash:
        mapping = codes.codes_of(self.encoding, self.parsed)
        if unseen := codes.first_unseen(self.parsed, mapping, used):
            row, index, cell = unseen
            raise InputError(f"{self.place(row, index)}: {codes.describe_unseen(self.encoding, index, cell)}")
        if self.encoding.unknown and self.encoding.split is None:
            self._warn_of_respelling(mapping)
        key = stash.key_for(self.parsed.key, mapping.dtype.str, xxhash.xxh3_128_hexdigest(mapping.data))
        if kept := stash.fetch(key):
            return kept
        with StashWriter(key) as writer:
            codes.write_codes(self.parsed, mapping, writer)
            return writer.finish()

    def _warn_of_respelling(self, mapping: Array) -> None:
        if found := codes.first_respelling(self.encoding, self.parsed, mapping):
            index, text, usual = found
            log.warning(
                f"{self.where}: column {quoted(self.encoding.columns[index].label)}: {quoted(text)} gets the "
                f"unknown code, though the vocabulary has {quoted(usual)}"
            )

    def place(self, row: int, index: int | None = None) -> str:
        """The file and line of a row, and a column. Lines are not kept, so this reads the file again."""
        for table, positions in self.collector.positions.items():
            for parse in table.blocks(Wants()):
                if row < len(block := parse()):
                    return block.place(row, None if index is None else positions[index])
                row -= len(block)
        raise InputError(f"{self.where}: it changed while it was being read")
