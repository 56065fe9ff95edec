"""Reading columns of numbers."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.memory import require_memory
from trainops.data.messages import quoted
from trainops.data.numerals import EXACT_INTEGERS, as_int64, loses_digits, overflows
from trainops.data.table.cells import is_missing, numeral, possible_marks
from trainops.data.table.rows import JOINT, Table
from trainops.errors import log

_BLOCK_CELLS = 1 << 16
# Whole numbers that int64 is sure to hold. A minus sign is left to floats, which have a negative zero.
_COUNTS = re.compile(rf"(?:[ 0-9]{{1,18}}+{JOINT})*+")
_CUT_DECIMAL = re.compile(rf" *[-+]?[0-9]+{JOINT}[0-9]+(?:[eE][-+]?[0-9]+)? *")


class Numbers:
    """All the numeric columns that the feeds need, parsed in one pass."""

    def __init__(self, table: Table, columns: Sequence[int], decimal: str | None) -> None:
        self._table = table
        self._columns = columns
        self._mark = decimal or _decimal_mark(table, columns)
        # A thousands mark is dropped only on the user's word, since it may be a stray decimal mark.
        self._grouped = decimal is not None
        require_memory(len(table.rows) * len(columns) * 16, f"{table.path}: its numbers")
        self.values = np.empty((len(table.rows), len(columns)))
        step = max(1, _BLOCK_CELLS // table.width)
        for start in range(0, len(table.rows), step):
            self.values[start : start + step] = self._parse(range(len(table.rows))[start : start + step])
        if not (finite := np.isfinite(self.values)).all():
            row, index = divmod(int(finite.argmin()), len(columns))
            log.warning(
                f"{table.place(row, columns[index])}: {self.values[row, index]} is not a finite number"
            )

    def take(self, columns: Sequence[int]) -> Array:
        """These columns as float64, or as int64 where float64 would round a whole number."""
        whole_table = list(columns) == list(self._columns)
        values = self.values if whole_table else self.values.take(np.searchsorted(self._columns, columns), 1)
        large = (values >= EXACT_INTEGERS) | (values <= -EXACT_INTEGERS)
        for row in np.flatnonzero(large.any(axis=1)).tolist():
            suspects = [columns[index] for index in np.flatnonzero(large[row]).tolist()]
            for column, text in zip(suspects, self._numerals(row, suspects), strict=True):
                if overflows(text):
                    raise self._table.error(row, column, f"{quoted(text)} is too large for float64")
                if loses_digits(text):
                    return self._take_whole(columns, row, column)
        return values

    def _take_whole(self, columns: Sequence[int], row: int, column: int) -> Array:
        rows = range(len(self.values))
        whole = as_int64(text for each in rows for text in self._numerals(each, columns))
        if whole is None:
            raise self._table.error(
                row,
                column,
                f"float64 would round {quoted(self._table.cell(row, column))}, and int64 cannot hold all of "
                "this feed; give the column a feed of its own, or `buckets` if it holds identifiers",
            )
        return np.array(whole, np.int64).reshape(len(rows), len(columns))

    def _parse(self, rows: range) -> Array:
        block = self._table.rows[rows.start : rows.stop]
        if self._mark == ",":
            block = [row.replace(".", "?").replace(",", ".") for row in block]
        # Pixels and counts parse several times faster as integers.
        whole = _COUNTS.fullmatch(JOINT.join(block) + JOINT)
        with suppress(ValueError):
            dtype = np.int64 if whole else np.float64
            return np.loadtxt(block, dtype, delimiter=JOINT, comments=None, usecols=self._columns, ndmin=2)
        # Cell by cell: to read a rarer spelling, or to say exactly what is wrong.
        return np.array([list(self._numerals(row, self._columns)) for row in rows], np.float64)

    def _numerals(self, row: int, columns: Sequence[int]) -> Iterator[str]:
        cells = self._table.rows[row].split(JOINT)
        for column in columns:
            cell = cells[column].strip()
            text = numeral(cell, self._mark, grouped=self._grouped)
            if text is None:
                raise self._table.error(row, column, self._fault(cell))
            yield text

    def _fault(self, cell: str) -> str:
        if is_missing(cell):
            what = f"{quoted(cell)} marks a missing value" if cell else "the cell is empty"
            return f"{what}; fill it in, remove the row, or leave the column out"
        marks = possible_marks(cell)
        if self._mark in marks:
            return f'{quoted(cell)} seems to have a thousands separator; if so, set `decimal: "{self._mark}"`'
        if marks:
            return f"{quoted(cell)} is not a number where the decimal mark is '{self._mark}', as it is here"
        return (
            f"{quoted(cell)} is not a number; text needs `vocabulary` or `buckets`, or leave the column out"
        )


def warn_of_cut_decimals(table: Table) -> None:
    """With no header, nothing tells two columns of whole numbers from one of decimal commas."""
    if table.separator == "," and not table.names and all(map(_CUT_DECIMAL.fullmatch, table.rows)):
        log.warning(
            f"{table.path}:{table.lines[0]}: {quoted(table.rows[0].replace(JOINT, ','))} is read as two "
            'whole numbers; set `decimal: ","` if it is one number, or `separator: ","` if not'
        )


def _decimal_mark(table: Table, columns: Sequence[int]) -> str:
    """The mark of the first number that can be read only one way."""
    doubtful: tuple[int, int, str] | None = None
    for row, text in enumerate(table.rows):
        if "," not in text and "." not in text:
            continue
        cells = text.split(JOINT)
        for column in columns:
            if "," in (cell := cells[column]) or "." in cell:
                marks = possible_marks(cell.strip())
                if len(marks) == 1:
                    return marks[0]
                if marks and doubtful is None:
                    doubtful = (row, column, cell.strip())
    if doubtful is None:
        return "."
    row, column, cell = doubtful
    others = {tuple(possible_marks(other.strip())) for other in table.rows[row].split(JOINT)}
    # A point is a decimal point unless the file shows signs of coming from where commas are.
    if "." in cell and (",",) not in others and (table.separator != ";" or (".",) in others):
        return "."
    readings = " or ".join(f'{numeral(cell, mark, grouped=True)} (`decimal: "{mark}"`)' for mark in ".,")
    raise table.error(row, column, f"{quoted(cell)} could be {readings}; set one")
