"""Telling titles, the header and the data apart."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from trainops.errors import InputError, log
from trainops.feeds.messages import listed
from trainops.feeds.table.cells import is_missing, is_name, is_number
from trainops.feeds.table.dialect import Sample, fits
from trainops.feeds.table.selection import folded

SKIP_ADVICE = "set `skip` to the number of lines above the table"


@dataclass(frozen=True)
class Clues:
    """What the feeds' own settings say about the first row."""

    header: bool | None
    names: Collection[str]  # Folded names by which they select columns.
    words: Collection[str]  # Their vocabularies.


def find_top(path: Path, sample: Sample, width: int, clues: Clues, *, titles: bool) -> tuple[int, bool]:
    """The index in the sample of the table's first row, and whether that row is a header."""
    rows = [cells for _, cells in sample]
    numeric = _numeric_columns(rows, width)
    top = _count_titles(sample, width, numeric, clues) if titles else 0
    line, first = sample[top]
    if not fits(first, width):
        advice = 'set `decimal: ","` if this is one column' if (len(first), width) == (1, 2) else "correct it"
        raise InputError(
            f"{path}:{line}: this row has {len(first)} cells, where those below have {width}; "
            f"{advice}, or {SKIP_ADVICE}"
        )
    below = [cells for cells in rows[top + 1 :] if fits(cells, width)]
    header = clues.header if clues.header is not None else _is_header(first[:width], below, numeric, clues)
    if header is None:
        raise InputError(
            f"{path}:{line}: cannot tell whether this row is a header or data: {listed(first[:width], 6)}\n"
            "Set `header: true` or `header: false`."
        )
    if header and below and _heads(below[0], numeric) and not set(below[0]) & set(clues.words):
        raise InputError(
            f"{path}:{sample[top + 1][0]}: a second row of names or units lies above the numbers: "
            f"{listed(below[0], 6)}\nRemove one of the two, or {SKIP_ADVICE}."
        )
    if top:
        log.warning(f"{path}: the table starts on line {line}, and the title above it is left out")
    return top, header


def _numeric_columns(rows: Sequence[list[str]], width: int) -> list[int]:
    """The columns that hold mostly numbers, judged well below the top."""
    lower = [cells for cells in rows[len(rows) // 2 :] if fits(cells, width)]
    numeric = []
    for column in range(width):
        present = [cells[column] for cells in lower if not is_missing(cells[column])]
        if present and 2 * sum(map(is_number, present)) >= len(present):
            numeric.append(column)
    return numeric


def _heads(cells: Sequence[str], numeric: Sequence[int]) -> bool:
    """Whether the row has names, and no numbers, in the columns of numbers."""
    above = [cells[column] for column in numeric]
    return any(map(is_name, above)) and not any(map(is_number, above))


def _is_named(cells: Sequence[str], clues: Clues) -> bool:
    return any(folded(cell) in clues.names for cell in cells)


def _count_titles(sample: Sample, width: int, numeric: Sequence[int], clues: Clues) -> int:
    """How many rows at the top are surely no part of the table."""
    for top, (line, cells) in enumerate(sample):
        if not fits(cells, width):
            continue
        is_header = clues.header is not False and (_heads(cells, numeric) or _is_named(cells, clues))
        if is_header and _is_padded_title(cells, sample[top + 1 : top + 10], width, numeric, clues):
            continue
        if is_header:
            return top
        if any(is_number(cells[column]) for column in numeric) or all(cells[:width]):
            # With no header to mark the start, only plain prose is taken for a title. One line right
            # above two columns may be the name of a single column that has decimal commas.
            apart = width > 2 or line > sample[top - 1][0] + 1
            if all(_is_comment(above) or (apart and _is_prose(above)) for _, above in sample[:top]):
                return top
            if not _is_padded_title(cells, sample[top + 1 : top + 10], width, numeric, clues):
                return 0
    return 0


def _is_padded_title(
    cells: list[str], below: Sample, width: int, numeric: Sequence[int], clues: Clues
) -> bool:
    """A spreadsheet pads a title with empty cells; what gives it away is a fuller header further down."""
    filled = sum(map(bool, cells))
    for _, other in below:
        if fits(other, width) and sum(map(bool, other)) > filled:
            return _heads(other, numeric) or _is_named(other, clues)
    return False


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#")


def _is_prose(cells: list[str]) -> bool:
    return len(cells) == 1 and sum(map(str.isalpha, cells[0])) > sum(map(str.isdigit, cells[0]))


def _is_header(first: list[str], below: list[list[str]], numeric: Sequence[int], clues: Clues) -> bool | None:
    """None where the row could be either."""
    if _is_named(first, clues):
        return True
    above = [first[column] for column in numeric]
    if set(first) & set(clues.words):
        return False
    if _heads(first, numeric):
        return True
    if any(map(is_name, above)):
        return None
    if numeric:
        return None if _numbers_the_columns(first, below, numeric) else False
    # All text. A name does not come up again in its own column, and a category does.
    if any(cell == cells[column] for cells in below for column, cell in enumerate(first) if cell):
        return False
    return None if any(map(is_name, first)) else False


def _numbers_the_columns(first: list[str], below: list[list[str]], numeric: Sequence[int]) -> bool:
    """Whether the row counts 0, 1, 2, as pandas heads an array, or years, and is unlike the rows below."""
    if not below:
        return False
    start = 1 if not first[0] else 0  # The index that pandas writes has no name.
    labels = first[start:]
    if labels == [str(count) for count in range(len(labels))]:
        columns = zip(*(cells[start : len(first)] for cells in below), strict=True)
        never_whole = any(not any(cell.lstrip("+-").isdigit() for cell in column) for column in columns)
        return bool(start) or never_whole or (len(labels) >= 5 and below[0][0] != str(len(labels)))

    def are_years(cells: list[str]) -> bool:
        return all(re.fullmatch(r"(19|20)\d\d", cells[column]) for column in numeric)

    return len(numeric) > 1 and are_years(first) and not any(map(are_years, below))
