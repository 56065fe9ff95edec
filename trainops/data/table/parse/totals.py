"""Catching a row of totals at the foot of a table, which would pass for one more example."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.messages import quoted
from trainops.data.table.cells import numeral
from trainops.data.table.selection import Heading
from trainops.data.table.sniff.rows import cells_of
from trainops.errors import InputError

_LABEL = re.compile(r"(grand |sub-?)?totals?|sum|summe|gesamt|mean|average|avg", re.IGNORECASE)
_ROUNDING = 0.005
_COLUMNS_TRIED = 8
_ROWS_TRIED = 256


def check_labelled_totals(
    heading: Heading, line: int, last_row: str, all_rows: Callable[[], Iterator[tuple[int, str]]]
) -> list[str]:
    """A label such as 'Total' may be a category, so it is an error only if the numbers bear it out."""
    foot = cells_of(last_row)
    column = next((column for column, cell in enumerate(foot) if _LABEL.fullmatch(cell.rstrip(": "))), None)
    if column is None:
        return []
    numeric = [column for column, cell in enumerate(foot) if abs(_value(cell)) > 0][:_COLUMNS_TRIED]
    sums, counts, rows = dict.fromkeys(numeric, 0.0), dict.fromkeys(numeric, 0), 0
    for cells in (cells_of(row) for number, row in all_rows() if number < line):
        if cells[column] == foot[column]:
            return []
        rows += 1
        for each in numeric:
            if (value := _value(cells[each])) == value:
                sums[each] += value
                counts[each] += 1
    where = f"{heading.path}:{line}: the last row, {quoted(foot[column])},"
    for each in numeric:
        stated, figures = _value(foot[each]), (sums[each], sums[each] / max(counts[each], 1))
        if any(abs(stated - figure) <= _ROUNDING * abs(stated) for figure in figures):
            raise InputError(f"{where} sums up the rows above it; remove it")
    return [f"{where} is read as data; remove it if it is a summary"] if rows else []


def ends_in_bare_totals(matrices: Sequence[Array]) -> bool:
    """With no label that is known here, sums could be chance, so they earn only a warning."""
    if not matrices or len(matrices[0]) < 4:
        return False
    foot = np.nan_to_num(np.concatenate([matrix[-1] for matrix in matrices]))

    def reduced(function: np.ufunc, start: int) -> Array:
        return np.concatenate([function.reduce(matrix[start:-1]) for matrix in matrices])

    def are_most(columns: Array) -> bool:
        return bool(foot.any() and 2 * np.count_nonzero(columns) >= np.count_nonzero(foot))

    with np.errstate(all="ignore"):
        for start in (-_ROWS_TRIED, 0):
            if not are_most(outsize := (foot > reduced(np.fmax, start)) | (foot < reduced(np.fmin, start))):
                return False
        sums = np.concatenate([matrix[:-1].sum(0, where=matrix[:-1] == matrix[:-1]) for matrix in matrices])
        return are_most(outsize & np.isclose(sums, foot, rtol=1e-6, atol=0))


def _value(cell: str) -> float:
    return float(numeral(cell, ".", grouped=False) or numeral(cell, ",", grouped=False) or "nan")
