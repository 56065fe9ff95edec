"""Cutting lines into rows of cells, in any dialect: for a sample, and for text that is too untidy for Arrow.

A row is one string with `JOINT` between its cells, whatever the file's separator and quoting.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from trainops.errors import InputError

JOINT = "\0"
SPACE = " "  # As a separator: any run of spaces and tabs.

_FILLED = re.compile(r"[^\s\0]")
_BLANKS = re.compile(r"[ \t]+")


class QuoteError(Exception):
    """Quotation marks that do not pair up, in the row that starts on `line`."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line
        self.may_close_later = "end of data" in cause

    def located(self, path: Path | str) -> InputError:
        return InputError(
            f"{path}:{self.line}: a quoted cell is not closed properly ({self}); write a quotation mark "
            "within a cell twice or, if this file never quotes its cells, set `quote: none`"
        )


def cells_of(row: str) -> list[str]:
    return list(map(str.strip, row.replace("\n", " ").split(JOINT)))


def is_blank(row: str) -> bool:
    return _FILLED.search(row) is None


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells, less the empty ones at the end."""
    if cells and cells[-1]:
        return len(cells)
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1]), 0)


def split_rows(
    lines: Sequence[str], first: int, separator: str | None, quote: str | None
) -> Iterator[tuple[int, str]]:
    """Each row, with its line counted from `first`. With no separator, a row is one cell."""
    numbered = enumerate(lines, first)
    for number, line in numbered:
        if quote and quote in line:
            # A quoted cell may run on, so the reader draws further lines as it needs them.
            yield number, _unquote(number, line, (text for _, text in numbered), separator or JOINT, quote)
        elif separator == SPACE:
            yield number, _BLANKS.sub(JOINT, line.strip())
        else:
            yield number, line.replace(separator or JOINT, JOINT)


def _unquote(number: int, line: str, following: Iterator[str], separator: str, quote: str) -> str:
    lines: Iterator[str] = chain([line], following)
    if separator == SPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    else:
        # The csv module takes one character for a separator, and no padding after a closing quote.
        mark = re.escape(quote)
        padding = rf"(?<=[^{mark}]{mark}) ++(?={re.escape(separator)}|$)"
        lines = (re.sub(padding, "", line) if quote + " " in line else line for line in lines)
    delimiter = separator if len(separator) == 1 else JOINT
    reader = csv.reader(
        (line.replace(separator, delimiter) + "\n" for line in lines),
        delimiter=delimiter,
        quotechar=quote,
        skipinitialspace=separator == SPACE or SPACE + quote in line or line.count(quote) % 2 == 1,
        strict=True,
    )
    try:
        cells = next(reader)
    except csv.Error as error:
        raise QuoteError(number, str(error)) from None
    return JOINT.join(cells if delimiter == separator else (x.replace(JOINT, separator) for x in cells))
