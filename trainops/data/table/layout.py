"""Finding the table in a file's lines, and checking that every row belongs to it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from trainops.data.table import dialect
from trainops.data.table.header import Clues, find_top
from trainops.data.table.rows import JOINT, SPACE, QuoteError, Table, cells_of, is_blank, split_rows
from trainops.errors import InputError, log


@dataclass(frozen=True)
class Layout:
    """The settings that say how a file is laid out. None leaves one to be worked out."""

    header: bool | None
    separator: str | None
    decimal: str | None
    skip: int | None


def find_table(path: Path, lines: Sequence[str], layout: Layout, clues: Clues) -> Table:
    if layout.decimal not in (None, ".", ","):
        raise InputError(f'{path}: `decimal` must be "." or ","')
    start = layout.skip or 0
    if not 0 <= start < len(lines):
        raise InputError(f"{path}: `skip` must be from 0 to the number of lines, not {start}")
    announced = dialect.excel_separator(lines[0])
    if announced:
        start = max(start, 1)
    if layout.separator is not None:
        separator: str | None = dialect.stated_separator(path, layout.separator)
    else:
        separator = announced or dialect.find_separator(path, lines, start, layout.decimal)

    try:
        rows = list(split_rows(lines, start, separator))
    except QuoteError as error:
        raise InputError(
            f"{path}:{error.line}: a quoted cell is not closed properly ({error}); "
            'write a quotation mark within a cell as ""'
        ) from None
    sample = dialect.take_sample(lines, start, separator)
    if not sample:
        raise InputError(f"{path}: it has no rows")
    width = dialect.usual_width(sample)
    if separator == SPACE:
        _uncomment_header(sample, width)
    top, has_header = find_top(path, sample, separator, width, clues, titles=layout.skip is None)
    first_line, first = sample[top]
    names = first[:width] if has_header else None
    body = (row for row in rows if row[0] >= first_line + has_header)
    table = Table(path, separator, names, width, *_data_rows(path, body, width, separator))
    if not table.rows:
        raise InputError(f"{path}:{first_line}: the table has a header and no rows")
    _refuse_repeated_header(table)
    return table


def _refuse_repeated_header(table: Table) -> None:
    """Files joined with `cat` have one, and `buckets` would hash it."""
    if table.names and table.width > 1:
        longest = max(table.names, key=len)
        for line, row in zip(table.lines, table.rows, strict=True):
            if longest in row and cells_of(row) == table.names:
                raise InputError(f"{table.path}:{line}: this row repeats the header; remove it")


def _uncomment_header(sample: dialect.Sample, width: int) -> None:
    """numpy.savetxt writes its header as the last comment, where spaces make a cell of the '#'."""
    comments = next((index for index, (_, cells) in enumerate(sample) if cells[0] != "#"), 0)
    for index, (_, cells) in enumerate(sample[:comments], 1):
        if index == comments and len(cells) == width + 1 and all(re.match(r"\D", cell) for cell in cells):
            del cells[0]
        elif width > 1:
            cells[:] = [" ".join(cells)]


def _data_rows(
    path: Path, body: Iterable[tuple[int, str]], width: int, separator: str | None
) -> tuple[list[str], list[int]]:
    rows: list[str] = []
    lines, gaps = [], []
    for line, row in body:
        if is_blank(row):
            # An empty line is only spacing, unless it is all that a missing value would leave.
            if row.count(JOINT) + 1 >= width and rows:
                gaps.append(line)
            continue
        if row.count(JOINT) + 1 != width:
            if not dialect.fits(cells := cells_of(row), width):
                raise InputError(
                    f"{path}:{line}: {dialect.describe_misfit(cells, width, separator)}\n"
                    "Correct the row or, if the table was cut wrongly, set `separator` or `decimal`."
                )
            row = JOINT.join(cells[:width])
        rows.append(row)
        lines.append(line)
    if inner := [line for line in gaps if line < lines[-1]]:
        more = f", and {len(inner) - 1} more like it" if len(inner) > 1 else ""
        log.warning(f"{path}:{inner[0]}: a row with no values is left out{more}")
    return rows, lines
