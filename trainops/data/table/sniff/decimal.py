"""Finding a table's decimal mark."""

import re
from collections.abc import Iterable, Sequence

from trainops.data.messages import quoted
from trainops.data.table.cells import numeral, possible_marks
from trainops.data.table.sniff.layout import Dialect
from trainops.data.table.sniff.separator import Sample
from trainops.errors import InputError, log

_CUT_DECIMAL = re.compile(r"[-+]?[0-9]+,[0-9]+(?:[eE][-+]?[0-9]+)?")


def decimal_mark(
    dialect: Dialect, rows: Iterable[tuple[int, list[str]]], columns: Sequence[int]
) -> str | None:
    """The mark of the first number that can be read only one way, or None if no number has a mark."""
    doubtful: tuple[int, list[str], int] | None = None
    for line, cells in rows:
        if "," not in (text := "".join(cells)) and "." not in text:
            continue
        for column in columns:
            if column < len(cells) and ("," in (cell := cells[column]) or "." in cell):
                if len(marks := possible_marks(cell)) == 1:
                    return marks[0]
                if marks and doubtful is None:
                    doubtful = (line, cells, column)
    if doubtful is None:
        return None
    line, cells, column = doubtful
    cell, others = cells[column], {tuple(possible_marks(other)) for other in cells}
    # A point is a decimal point unless the file shows signs of coming from where commas are.
    if "." in cell and (",",) not in others and (dialect.separator != ";" or (".",) in others):
        return "."
    readings = " or ".join(f'{numeral(cell, mark, grouped=True)} (`decimal: "{mark}"`)' for mark in ".,")
    heading = dialect.heading
    raise InputError(
        f"{heading.path}:{line}: {heading.label(column)}: {quoted(cell)} could be {readings}; set one"
    )


def warn_of_cut_decimals(dialect: Dialect, sample: Sample) -> None:
    """With no header, nothing tells two columns of whole numbers from one of decimal commas."""
    if dialect.separator != "," or dialect.heading.names or dialect.heading.width != 2:
        return
    if all(_CUT_DECIMAL.fullmatch(",".join(cells)) for _, cells in sample):
        line, cells = sample[0]
        log.warning(
            f"{dialect.heading.path}:{line}: {quoted(','.join(cells))} is read as two whole numbers; "
            'set `decimal: ","` if it is one number, or `separator: ","` if not'
        )
