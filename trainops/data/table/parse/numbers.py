"""Columns of numbers, with NaN for those that are missing, unless the feed states a number for them."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.messages import quoted
from trainops.data.numerals import EXACT_INTEGERS, as_int64, loses_digits, overflows
from trainops.data.schema import Encoding
from trainops.data.table.cells import FLAGS, Marks, looks_missing, numeral, possible_marks
from trainops.data.table.parse.blocks import Block, Cells, Reconsider, Spelt, Table, Wants, as_numpy, spelt
from trainops.data.table.parse.collecting import Collector
from trainops.errors import InputError

_PLAIN = re.compile(r"[-+.0-9eE ]*")
_TYPED = re.compile(r"u?int\d+|(half)?float|double|bool")
_FULL_WIDTH = {ord(mark) + 0xFEE0: mark for mark in "+-.0123456789"}


class NotANumber(ValueError):
    """Says why, of one cell."""


def numeral_in(cell: str, marks: Marks, decimal: str = ".", *, grouped: bool = False) -> str | None:
    """The cell as `float` reads it, or None if it is missing. A written NaN is left to be a number.

    Unless numbers are known to be `grouped`, thousands marks are taken only where they can be nothing else.
    """
    cell = cell.strip()
    if cell in marks and cell.lower() != "nan":
        return None
    if text := numeral(cell, decimal, grouped=grouped) or FLAGS.get(cell.lower()):
        return text
    readings = {mark: numeral(cell.translate(_FULL_WIDTH), mark, grouped=True) for mark in ".,"}
    if (text := readings[decimal]) is None or not {text, None}.issuperset(readings.values()):
        raise NotANumber(_fault(cell, decimal))
    return text


def _fault(cell: str, decimal: str) -> str:
    possible = possible_marks(cell)
    if decimal in possible:
        return f'{quoted(cell)} seems to have a thousands separator; if so, set `decimal: "{decimal}"`'
    if possible:
        return f"{quoted(cell)} is not a number where the decimal mark is '{decimal}', as it is here"
    if re.fullmatch(r"\([0-9.,]+\)|[0-9][0-9.,]*-", cell):
        return f"{quoted(cell)} is not a number; if it is a negative one, write its minus sign first"
    if looks_missing(cell):
        return f"{quoted(cell)} is not a number; if it marks a missing value, list it in `missing_marks`"
    return f"{quoted(cell)} is not a number; text needs `vocabulary` or `buckets`, or leave the column out"


class NumberCollector(Collector):
    """Gives `values` in float64, or in int64 where float64 would round a whole number.

    Its facts say whether it has `holes`, and where the first number is that is `not_finite`.
    """

    def __init__(self, encoding: Encoding, positions: Mapping[Table, Sequence[int]]) -> None:
        super().__init__(encoding, positions)
        self._marks = Marks(encoding.missing_marks)
        self._why_whole: str | None = None
        self._fill = encoding.missing if isinstance(encoding.missing, float) else None

    @property
    def settings(self) -> object:
        return self.encoding.missing_marks, self.encoding.scale is None, self._fill

    def ask(self, wants: Wants, positions: Sequence[int]) -> None:
        wants.numbers.update(positions)
        wants.marks.append(self._marks.spellings())

    def convert(self, block: Block, positions: Sequence[int]) -> tuple[Array, dict[str, object]]:
        if self._why_whole:
            return np.stack([self._whole(block, position) for position in positions], 1), {}
        columns, facts = np.empty((len(positions), len(block))), dict[str, object]()
        for values, position in zip(columns, positions, strict=True):
            values[:], holes = self._floats(block, position)
            if self._marks.numbers and (marked := np.isin(values, self._marked(block, position))).any():
                values[marked], holes = np.nan, True
            if holes:
                facts["holes"] = True
        # Only a NaN or a very large number fails this test.
        if not (columns.min() > -EXACT_INTEGERS and columns.max() < EXACT_INTEGERS):
            large = np.abs(columns) >= EXACT_INTEGERS
            for index in np.flatnonzero(large.any(1)).tolist():
                self._check_large(block, positions[index], large[index])
            if (odd := np.isinf(columns) if facts else ~np.isfinite(columns)).any():
                row, index = divmod(int(odd.T.argmax()), len(positions))
                facts["not_finite"] = [block.place(row, positions[index]), str(columns[index, row])]
            if self._fill is not None:
                np.copyto(columns, self._fill, where=np.isnan(columns))
        return np.ascontiguousarray(columns.T), facts

    def add(self, piece: tuple[Array, dict[str, object]]) -> None:
        self.writer.append(values=piece[0])
        self.facts = piece[1] | self.facts

    def _marked(self, block: Block, position: int) -> Array:
        """The marks that are numbers, rounded as the column's own type has rounded them."""
        kind = str(getattr(block.columns[position], "type", ""))
        with np.errstate(over="ignore"):
            return np.array(self._marks.numbers, {"float": "f4", "halffloat": "f2"}.get(kind, "f8"))

    def _floats(self, block: Block, position: int) -> tuple[Array, bool]:
        """A column, and whether any of it is missing."""
        column = block.columns[position]
        if not isinstance(column, Spelt) and _TYPED.fullmatch(str(column.type)):
            return as_numpy(column, np.float64("nan")), column.null_count > 0
        cells = spelt(column)
        if _PLAIN.fullmatch(joined := "".join(cells.texts)) and (block.decimal == "." or "." not in joined):
            with suppress(ValueError):
                return np.array(list(map(float, cells.texts)))[cells.places], False
        numerals = self._numerals(block, position, cells)
        values = np.array([math.nan if text is None else float(text) for text in numerals])
        return values[cells.places], None in numerals

    def _numerals(self, block: Block, position: int, cells: Spelt) -> list[str | None]:
        if block.decimal is None and re.search("[.,]", "".join(cells.texts)):
            raise Reconsider(block.table.settle_decimal)
        numerals: list[str | None] = []
        try:
            for text in cells.texts:
                numerals.append(numeral_in(text, self._marks, block.decimal or ".", grouped=block.grouped))
        except NotANumber as error:
            raise block.error(cells.first_row(len(numerals)), position, str(error)) from None
        return numerals

    def _as_written(self, block: Block, position: int) -> tuple[list[str | None], Spelt]:
        column: Cells = block.written(position) if block.written else block.columns[position]
        return self._numerals(block, position, cells := spelt(column)), cells

    def _check_large(self, block: Block, position: int, are_large: Array) -> None:
        numerals, cells = self._as_written(block, position)
        for place in np.unique(cells.places[are_large]).tolist():
            text = numerals[place] or "0"
            if overflows(text):
                raise block.error(
                    cells.first_row(place), position, f"{quoted(text)} is too large for float64"
                )
            if self.encoding.scale is None and loses_digits(text):
                why = f"{block.place(cells.first_row(place), position)}: float64 would round {quoted(text)}"
                raise Reconsider(partial(setattr, self, "_why_whole", why))

    def _whole(self, block: Block, position: int) -> Array:
        numerals, cells = self._as_written(block, position)
        if (whole := as_int64(text or "nan" for text in numerals)) is None:
            raise InputError(
                f"{self._why_whole}, and int64 cannot hold all of this feed; give the column a feed of its "
                "own, or `buckets` if it holds identifiers"
            )
        return np.array(whole, np.int64)[cells.places]
