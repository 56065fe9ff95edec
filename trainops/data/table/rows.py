"""Cutting lines into rows of cells.

A row is one string with `JOINT` between its cells, whatever the file's separator and quoting. That takes no
more memory than the text, where a list of cells would take ten times as much, and NumPy parses it directly.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from trainops.data.messages import quoted
from trainops.errors import InputError

JOINT = "\0"
SPACE = " "  # As a separator: any run of spaces and tabs.

_FILLED = re.compile(r"[^\s\0]")
_BLANKS = re.compile(r"[ \t]+")


class QuoteError(Exception):
    """Quotation marks that do not pair up."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True)
class Table:
    """The data rows, each of `width` cells, and the line on which each starts."""

    path: Path
    separator: str | None
    names: list[str] | None
    width: int
    rows: list[str]
    lines: list[int]

    def cell(self, row: int, column: int) -> str:
        return self.rows[row].split(JOINT, column + 1)[column].strip()

    def label(self, column: int) -> str:
        return f"column {quoted(self.names[column]) if self.names and self.names[column] else column}"

    def place(self, row: int, column: int) -> str:
        return f"{self.path}:{self.lines[row]}: {self.label(column)}"

    def error(self, row: int, column: int, cause: str) -> InputError:
        return InputError(f"{self.place(row, column)}: {cause}")


def cells_of(row: str) -> list[str]:
    return [cell.strip() for cell in row.split(JOINT)]


def is_blank(row: str) -> bool:
    return _FILLED.search(row) is None


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1]), 0)


def split_rows(lines: Sequence[str], start: int, separator: str | None) -> Iterator[tuple[int, str]]:
    """Each row from `lines[start]` on, with its line number. With no separator, a row is one cell."""
    numbered = ((index + 1, lines[index]) for index in range(start, len(lines)))
    for number, line in numbered:
        if '"' in line:
            # A quoted cell may run on, so the reader draws further lines as it needs them.
            yield number, _unquote(number, chain([line], (text for _, text in numbered)), separator)
        elif separator == SPACE:
            yield number, _BLANKS.sub(JOINT, line.strip())
        else:
            yield number, line.replace(separator or JOINT, JOINT)


def _unquote(number: int, lines: Iterator[str], separator: str | None) -> str:
    delimiter = separator or JOINT
    if separator == SPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    else:
        # The csv module takes padding before an opening quote, but not after a closing one.
        padding = re.compile(rf'(?<=[^"]") ++(?={re.escape(delimiter)}|$)')
        lines = (padding.sub("", line) if '" ' in line else line for line in lines)
    reader = csv.reader(
        (line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        return JOINT.join(next(reader)).replace("\n", " ")
    except csv.Error as error:
        raise QuoteError(number, str(error)) from None
