"""Telling titles, the header and the data apart."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from trainops.data.messages import listed
from trainops.data.table.cells import FLAGS, is_name, is_number, looks_missing
from trainops.data.table.selection import folded
from trainops.data.table.sniff.separator import Sample, describe_misfit, fits
from trainops.errors import InputError, log

_SKIP_ADVICE = "set `skip` to the number of lines above the table"
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Clues:
    """What the feeds' own settings say about the first row."""

    header: bool | None
    names: Collection[str]  # The folded names by which they select columns.
    words: frozenset[str]  # The words in their vocabularies.
    known: Collection[str]  # The folded names of the file that they were trained on.
    width: int  # The fewest columns that they could do with.


def find_top(
    path: Path, sample: Sample, separator: str | None, width: int, clues: Clues, *, titles: bool
) -> tuple[int, bool]:
    """The index in the sample of the table's first row, and whether that row is a header."""
    judge = _RowJudge(sample, width, clues)
    top = judge.count_titles() if titles else 0
    line, first = sample[top]
    if not fits(first, width):
        one_column = (len(first), width, separator) == (1, 2, ",")
        advice = (
            'If this is one column, set `decimal: ","`; otherwise' if one_column else "Correct the row, or"
        )
        raise InputError(
            f"{path}:{line}: {describe_misfit(first, width, separator)}\n{advice} {_SKIP_ADVICE}."
        )
    below = [cells[:width] for _, cells in sample[top + 1 :] if fits(cells, width)]
    header = judge.is_header(first[:width], below) if clues.header is None else clues.header
    if header is None:
        raise InputError(
            f"{path}:{line}: cannot tell whether this row is a header or data: {listed(first[:width], 6)}\n"
            "Set `header: true` or `header: false`."
        )
    for second_line, second in sample[top + 1 : top + 2]:
        if header and fits(second, width) and judge.is_second_header(second):
            raise InputError(
                f"{path}:{second_line}: a second row of names or units: {listed(second, 6)}\n"
                f"Remove one of the two rows, or {_SKIP_ADVICE}."
            )
    if top:
        log.warning(f"{path}: the table starts on line {line}, and the title above it is left out")
    return top, header


class _RowJudge:
    """Judges the top rows by how they differ from the rows well below them."""

    def __init__(self, sample: Sample, width: int, clues: Clues) -> None:
        self._sample, self._width, self._clues = sample, width, clues
        lower = [cells for _, cells in sample[len(sample) // 2 :] if fits(cells, width)]
        self._numeric = [column for column in range(width) if _mostly_numbers([row[column] for row in lower])]

    def count_titles(self) -> int:
        """How many rows at the top are surely no part of the table."""
        for top, (line, cells) in enumerate(self._sample):
            if not fits(cells, self._width) or self._has_better_header_below(top):
                continue
            if self._clues.header is not False and (
                self._names_the_numbers(cells) or self._is_asked_for(cells)
            ):
                return top
            # With no header to mark the start, only comments and plain prose are taken for titles. One
            # line right above two columns may be the name of a single column that has decimal commas.
            apart = self._width > 2 or line > self._sample[top - 1][0] + 1
            above = (cells for _, cells in self._sample[:top])
            return top if all(_is_comment(cells) or (apart and _is_prose(cells)) for cells in above) else 0
        return 0

    def is_header(self, first: list[str], below: list[list[str]]) -> bool | None:
        """None where the row could be either."""
        if self._is_asked_for(first):
            return True
        if not self._clues.words.isdisjoint(first):
            return False
        # A category comes up again in its own column. A name does so only where the header is repeated.
        texts = [(column, cell) for column, cell in enumerate(first) if is_name(cell)]
        others = [cells for cells in below if cells != first or self._width == 1]
        recurs = any(cells[column] == cell for cells in others for column, cell in texts)
        if not self._numeric:
            return False if recurs or not texts else _names_flags(texts, below) or None
        if self._names_the_numbers(first):
            return None if recurs else True
        mixed = any(map(is_name, self._among_numbers(first)))
        return None if mixed or self._labels_by_number(first, below) else False

    def is_second_header(self, cells: list[str]) -> bool:
        return self._names_the_numbers(cells) and self._clues.words.isdisjoint(cells)

    def _among_numbers(self, cells: Sequence[str]) -> list[str]:
        return [cells[column] for column in self._numeric]

    def _names_the_numbers(self, cells: Sequence[str]) -> bool:
        among = self._among_numbers(cells)
        return any(map(is_name, among)) and not any(map(is_number, among))

    def _is_asked_for(self, cells: Sequence[str]) -> bool:
        clues = self._clues
        names = [folded(cell) for cell in cells if cell] if clues.names or clues.known else []
        return any(name in clues.names for name in names) or 2 * sum(x in clues.known for x in names) > len(
            names
        )

    def _has_better_header_below(self, top: int) -> bool:
        """A spreadsheet pads a title to the table's width; what gives it away is a fuller row of names."""
        cells = self._sample[top][1]
        filled = 0 if cells[0].startswith("# ") else sum(map(bool, cells))
        for _, other in self._sample[top + 1 :]:
            if fits(other, self._width) and sum(map(bool, other)) > filled:
                return self._names_the_numbers(other) or self._is_asked_for(other)
        return False

    def _labels_by_number(self, first: list[str], below: list[list[str]]) -> bool:
        """Whether the row counts 0, 1, 2, as pandas heads an array, or lists years, unlike the rows below."""
        if not below:
            return False
        labels = first if first[0] else first[1:]  # The index that pandas writes has no name.
        if labels == [str(count) for count in range(len(labels))]:
            wholes = ([cell.lstrip("+-").isdigit() for cell in column] for column in zip(*below, strict=True))
            counts_on = below[0][0] == str(len(labels))
            return not first[0] or not all(map(any, wholes)) or (len(labels) >= 5 and not counts_on)
        years = [all(map(_YEAR.fullmatch, self._among_numbers(cells))) for cells in (first, *below)]
        return len(self._numeric) > 1 and years[0] and not any(years[1:])


def _mostly_numbers(cells: Sequence[str]) -> bool:
    counts = Counter(cells)
    if not (others := [cell for cell in counts if not is_number(cell)]):
        return bool(cells)
    numbers = len(cells) - sum(counts[cell] for cell in others)
    return numbers >= max(1, sum(counts[cell] for cell in others if not looks_missing(cell)))


def _names_flags(texts: Sequence[tuple[int, str]], below: Sequence[list[str]]) -> bool:
    """Whether one of the texts, which are by column, has nothing but `true` and `false` below it."""
    columns = ([row[at] for row in below] for at, text in texts if text.lower() not in FLAGS)
    found = ({cell.lower() for cell in cells if not looks_missing(cell)} for cells in columns)
    return any(cells and cells <= FLAGS.keys() for cells in found)


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("#")


def _is_prose(cells: list[str]) -> bool:
    return len(cells) == 1 and sum(map(str.isalpha, cells[0])) > sum(map(str.isdigit, cells[0]))


def lacks_first_name(sample: Sample, width: int, clues: Clues) -> bool:
    """Whether the first row is a header as R writes it, with no name for the column that names the rows."""
    (_, names), *below = sample
    firsts = [cells[0] for _, cells in below]
    if clues.header is False or len(names) != width - 1 or not below or len(set(firsts)) < len(firsts):
        return False
    # Under one name, whole numbers could be the starts of numbers with decimal commas.
    are_row_names = all(is_name(cell) or (cell.isdigit() and width > 2) for cell in firsts)
    return are_row_names and all(map(is_name, names)) and not _is_comment(names)
