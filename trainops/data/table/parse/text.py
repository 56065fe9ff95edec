"""CSV and its kin. The text is cut into blocks of whole rows, and Arrow parses each as it is told."""

import math
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import count

from trainops.data.table.file import Lines, TableFile
from trainops.data.table.parse.blocks import BLOCK_BYTES, Block, Cells, Spelt, Table, Wants
from trainops.data.table.parse.columnar import plain_column
from trainops.data.table.parse.tidying import Rows, Tidier, Tidy, has_plain_quotes
from trainops.data.table.parse.totals import check_labelled_totals
from trainops.data.table.sniff.decimal import decimal_mark
from trainops.data.table.sniff.header import Clues
from trainops.data.table.sniff.layout import Layout, sniff
from trainops.data.table.sniff.rows import JOINT, QuoteError, cells_of, is_blank
from trainops.errors import InputError

_COLUMNS_RETRIED = 4
# Arrow converts a piece at a time, a quarter faster if that stays in the processor's cache.
_PIECE_BYTES, _PIECE_ROWS = 512 << 10, 1024
# Importing Arrow takes longer than cutting a table this small without it.
SMALL_BYTES = 384 << 10


class TextTable(Table):
    def __init__(self, file: TableFile, layout: Layout, clues: Clues) -> None:
        self.file, self._layout = file, layout
        self.dialect, self.sample = sniff(file, layout, clues)
        self.heading = self.dialect.heading
        # Columns of numbers with a cell that Arrow cannot read, such as `true`. They come as texts.
        self._as_text: set[int] = set()

    def expect(self, numeric: Sequence[int], *, keeps_blank_rows: bool) -> None:
        """What all the feeds of the file make of it, whichever of them are read."""
        self._numeric, self._keeps_blank_rows = numeric, keeps_blank_rows
        self._decimal = self._layout.decimal
        with suppress(InputError):  # Later rows may remove the doubt.
            self._decimal = self._decimal or decimal_mark(self.dialect, self.sample, numeric)
        self.identity = self.file.identity(
            self._layout, self.dialect, self._decimal or numeric, keeps_blank_rows
        )

    def share_read(self) -> float:
        return self.file.share_read()

    def settle_decimal(self) -> None:
        if not self._decimal:
            marked = ((line, cells_of(row)) for line, row in self._rows() if "." in row or "," in row)
            self._decimal = decimal_mark(self.dialect, marked, self._numeric) or "."

    @cached_property
    def _tidier(self) -> Tidier:
        return Tidier(self.dialect, self._keeps_blank_rows, doubts_quotes=self._layout.quote is None)

    def blocks(self, wants: Wants) -> Iterator[Callable[[], Block]]:
        self._blanks: list[int] = []
        self._doubts: list[str] = []
        self._last: tuple[int, str] | None = None
        return (partial(self._parse, lines, wants) for lines in self._whole_rows())

    def note(self, block: Block) -> None:
        self._blanks += block.remarks.get("blanks", [])
        self._doubts += block.remarks.get("doubts", [])
        if len(block):
            self._last = int(block.lines[-1]), block.remarks["last"]

    def conclude(self) -> list[str]:
        if self._last is None:
            return []
        warnings = self._doubts[:1] + check_labelled_totals(self.heading, *self._last, self._rows)
        if self.file.looks_like_utf8:
            warnings.append(
                f"{self.file.path}: it is read as {self._layout.encoding}, and looks like UTF-8; if it is, "
                "set `encoding: utf-8`, or its letters beyond ASCII will be misread"
            )
        # Spreadsheets leave bare separators below a table.
        foot = self._last[0] + self._keeps_blank_rows if self.heading.width > 1 else math.inf
        if blanks := [line for line in self._blanks if line < foot]:
            fate = "read as missing values" if self._keeps_blank_rows else "left out"
            more = f", and {len(blanks) - 1} more like it" if len(blanks) > 1 else ""
            warnings.append(f"{self.file.path}:{blanks[0]}: a row with no values is {fate}{more}")
        return warnings

    def _whole_rows(self) -> Iterator[Lines]:
        """The text below the header, in pieces that cut no quoted cell."""
        held: Lines | None = None
        for lines in self.file.lines(self._layout.encoding, BLOCK_BYTES):
            if (above := self.dialect.start - lines.first) > 0:
                *_, rest = lines.data.split(b"\n", above)
                lines = Lines(self.dialect.start, rest)
            if held:
                whole, open_row = self._cut(held)
                yield whole
                lines = Lines(open_row.first, open_row.data + lines.data) if open_row else lines
            held = lines if lines.data else None
        if held and (data := held.data.rstrip(b"\n")):
            yield Lines(held.first, held.data[: len(data) + 1])

    def _cut(self, lines: Lines) -> tuple[Lines, Lines | None]:
        """The whole rows, and the start of one that the next lines finish."""
        if not has_plain_quotes(lines.data, self.dialect):
            try:
                deque(self._tidier.rows(lines), maxlen=0)
            except QuoteError as error:
                if not error.may_close_later:
                    return lines, None
                *_, rest = lines.data.split(b"\n", error.line - lines.first)
                return Lines(lines.first, lines.data[: -len(rest)]), Lines(error.line, rest)
        return lines, None

    def _rows(self) -> Iterator[tuple[int, str]]:
        """Every row, slowly: for the rare questions that a sample cannot answer."""
        try:
            for lines in self._whole_rows():
                yield from (row for row in self._tidier.rows(lines) if not is_blank(row[1]))
        except QuoteError as error:
            raise error.located(self.file.path) from None

    def _parse(self, lines: Lines, wants: Wants) -> Block:
        is_first = lines.first == self.dialect.start
        is_small = len(lines.data) < SMALL_BYTES and (is_first or self.file.size < SMALL_BYTES)
        block = partial(Block, self, decimal=self._decimal, grouped=self._layout.decimal is not None)
        tidy = None if is_small else self._tidier.as_it_is(lines)
        if tidy and (columns := self._typed(tidy, wants)) is not None:
            return block(
                tidy.lines, columns, written=partial(self._written, tidy), remarks={"last": tidy.last_row}
            )
        rows = self._tidier.checked(lines)
        remarks = {"blanks": rows.blanks, "doubts": rows.doubts, "last": "".join(rows.rows[-1:])}
        return block(rows.lines, self._columns(rows, wants), remarks=remarks)

    def _written(self, tidy: Tidy, position: int) -> Cells:
        return self._by_arrow(tidy, Wants(categories={position}), set())[position]

    def _columns(self, rows: Rows, wants: Wants) -> dict[int, Cells]:
        cells = JOINT.join(rows.rows).split(JOINT)
        return {position: Spelt.of(cells[position :: self.heading.width]) for position in wants.positions}

    def _typed(self, tidy: Tidy, wants: Wants) -> dict[int, Cells] | None:
        """None if a row has the wrong number of cells."""
        import pyarrow as pa

        for attempt in count():
            as_text = set(self._as_text)
            try:
                return self._by_arrow(tidy, wants if wants.positions else Wants(texts={0}), as_text)
            except pa.ArrowInvalid as error:
                column = re.match(r"In CSV column #(\d+)", str(error))
                if not column or int(column[1]) in as_text:
                    break
                self._as_text.update([int(column[1])], wants.numbers if attempt >= _COLUMNS_RETRIED else ())
        return None

    def _by_arrow(self, tidy: Tidy, wants: Wants, as_text: set[int]) -> dict[int, Cells]:
        import pyarrow as pa
        from pyarrow import csv

        category = pa.dictionary(pa.int32(), pa.string())
        types = (
            {position: category if position in as_text else pa.float64() for position in wants.numbers}
            | dict.fromkeys(wants.categories, category)
            | dict.fromkeys(wants.texts, pa.string())
        )
        table = csv.read_csv(
            pa.BufferReader(tidy.data),
            csv.ReadOptions(
                use_threads=False,
                block_size=min(len(tidy.data) + 1, max(_PIECE_BYTES, _PIECE_ROWS * (tidy.longest + 1))),
                column_names=list(map(str, range(self.heading.width))),
            ),
            csv.ParseOptions(
                delimiter=tidy.separator, quote_char=tidy.quote or False, ignore_empty_lines=False
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types={str(position): kind for position, kind in types.items()},
                include_columns=list(map(str, types)),
                null_values=sorted(set.intersection(*wants.marks)) if wants.marks else [],
                # Until the mark is known, a number that has one must not pass.
                decimal_point=self._decimal or ("." if self.dialect.separator == "," else "\x01"),
            ),
        )
        return {
            position: plain_column(column, self.heading, position)
            for position, column in zip(types, table.columns, strict=True)
        }
