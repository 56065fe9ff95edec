"""Catching a row of totals at the foot of a table, which would pass for one more example."""

import re

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.messages import quoted
from trainops.data.table.cells import numeral
from trainops.data.table.rows import Table, cells_of
from trainops.errors import InputError, log

_LABEL = re.compile(r"(grand |sub-?)?totals?|sum|summe|gesamt|mean|average|avg", re.IGNORECASE)
_ROUNDING = 0.005
_COLUMNS_TRIED = 8


def refuse_labelled_totals(table: Table) -> None:
    """A label such as 'Total' may be a category, so it is an error only if the numbers bear it out."""
    last = len(table.rows) - 1
    cells = cells_of(table.rows[last])
    column = next((column for column, cell in enumerate(cells) if _LABEL.fullmatch(cell.rstrip(": "))), None)
    if column is None or not last or any(table.cell(row, column) == cells[column] for row in range(last)):
        return
    where = f"{table.path}:{table.lines[last]}: the last row, {quoted(cells[column])},"
    numeric = [column for column, cell in enumerate(cells) if abs(_value(cell)) > 0]
    for column in numeric[:_COLUMNS_TRIED]:
        *above, foot = (_value(table.cell(row, column)) for row in range(last + 1))
        if any(abs(foot - figure) <= _ROUNDING * abs(foot) for figure in (sum(above), sum(above) / last)):
            raise InputError(f"{where} sums up the rows above it; remove it")
    log.warning(f"{where} is read as data; remove it if it is a summary")


def warn_of_bare_totals(table: Table, values: Array) -> None:
    """With no label that is known here, sums could be chance, so they earn a warning."""
    above, foot = values[:-1], values[-1]
    if len(above) < 3:
        return
    with np.errstate(all="ignore"):
        sums = np.isclose(above.sum(axis=0), foot, rtol=1e-6, atol=0)
        outsize = (foot > above.max(axis=0)) | (foot < above.min(axis=0))
    if foot.any() and 2 * np.count_nonzero(sums & outsize) >= np.count_nonzero(foot):
        log.warning(
            f"{table.path}:{table.lines[-1]}: the last row is the sum of the others, and is read as data; "
            "remove it if it holds totals"
        )


def _value(cell: str) -> float:
    return float(numeral(cell, ".", grouped=False) or numeral(cell, ",", grouped=False) or "nan")
