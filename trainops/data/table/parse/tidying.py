"""Telling whether text is fit for Arrow, which knows one strict dialect and overlooks some faults.

Most blocks need only be looked at. The rest are cut into rows and checked, as the sample was.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.table.file import Lines
from trainops.data.table.sniff.layout import Dialect
from trainops.data.table.sniff.rows import JOINT, SPACE, QuoteError, cells_of, is_blank, split_rows
from trainops.data.table.sniff.separator import describe_misfit, fits
from trainops.errors import InputError

_NEWLINE = ord("\n")
_SPARE_SEPARATOR = b"\x1f"


class Tidy(NamedTuple):
    """Text with a row for each of `lines`."""

    data: bytes
    separator: str
    quote: str | None
    lines: Array
    last_row: str
    longest: int


class Rows(NamedTuple):
    """A row for each of `lines`. `blanks` are the lines of rows that have no values."""

    rows: list[str]
    lines: Array
    blanks: list[int]
    doubts: list[str]


def has_plain_quotes(data: bytes, dialect: Dialect) -> bool:
    """Whether every quotation opens a cell and closes it, on the same line."""
    if not dialect.quote or dialect.quote.encode() not in data:
        return True
    separator, quote = (dialect.separator or "\n").encode(), ord(dialect.quote)
    text = np.frombuffer(data, np.uint8)
    marks = np.flatnonzero(text == quote)
    if len(separator) > 1 or len(marks) % 2:
        return False
    may_adjoin = np.zeros(256, bool)
    may_adjoin[[separator[0], quote, _NEWLINE]] = True
    # The text ends in a newline, which is thus also what comes before its first byte.
    are_at_edges = may_adjoin[text[marks[::2] - 1]].all() and may_adjoin[text[marks[1::2] + 1]].all()
    return bool(are_at_edges and not (np.searchsorted(marks, np.flatnonzero(text == _NEWLINE)) % 2).any())


class Tidier:
    def __init__(self, dialect: Dialect, keeps_blank_rows: bool, *, doubts_quotes: bool) -> None:
        self._dialect, self._keeps_blank_rows, self._doubts_quotes = dialect, keeps_blank_rows, doubts_quotes
        self._path, self._width = dialect.heading.path, dialect.heading.width
        self._may_be_blank = np.ones(256, bool)
        self._may_be_blank[ord("!") : ord("~") + 1] = False
        self._may_be_blank[list(f"{dialect.separator or ''}{dialect.quote or ''}".encode())] = True

    def rows(self, lines: Lines) -> Iterator[tuple[int, str]]:
        return split_rows(lines.texts(), lines.first, self._dialect.separator, self._dialect.quote)

    def as_it_is(self, lines: Lines) -> Tidy | None:
        """The text, if Arrow is sure to read it rightly or else to refuse it."""
        dialect, data = self._dialect, lines.data
        if not data or not has_plain_quotes(data, dialect):
            return None
        text = np.frombuffer(data, np.uint8)
        ends = np.flatnonzero(text == _NEWLINE)
        starts = np.concatenate([[0], ends[:-1] + 1])
        if self._has_odd_row(data, starts, ends):
            return None
        _, last_row = next(self.rows(Lines(0, data[starts[-1] :])))
        separator = (dialect.separator or JOINT).encode()
        if dialect.separator == SPACE and (
            any(gap in data for gap in (b"\t", b"  "))
            or (text[np.append(starts, ends - 1)] <= ord(SPACE)).any()
        ):
            return None
        if dialect.padding:
            data = data.replace(f"{dialect.padding}\n".encode(), b"\n")
        if len(separator) > 1 or not dialect.separator:
            if _SPARE_SEPARATOR in data:
                return None
            data, separator = data.replace(separator, _SPARE_SEPARATOR), _SPARE_SEPARATOR
        numbers, longest = lines.first + np.arange(len(ends)), int((ends - starts).max())
        quote = dialect.quote if (dialect.quote or "").encode() in data else None  # Arrow is faster without.
        return Tidy(data, separator.decode(), quote, numbers, last_row, longest)

    def _has_odd_row(self, data: bytes, starts: Array, ends: Array) -> bool:
        """Whether a row is blank or repeats the header. Its ends rule that out for nearly every row."""
        dialect, text = self._dialect, np.frombuffer(data, np.uint8)
        edges = text[np.stack([starts, np.minimum(starts + 1, ends), np.maximum(ends - 2, starts), ends - 1])]
        unsure = self._may_be_blank[edges].all(0)
        marks = str.maketrans("", "", f"{dialect.separator or ''}{dialect.quote or ''}")
        for start, end in zip(starts[unsure].tolist(), ends[unsure].tolist(), strict=True):
            if is_blank(data[start:end].decode().translate(marks)):
                return True
        if not dialect.header_line or self._width == 1:
            return False
        header = dialect.header_line.encode()
        alike = (ends - starts == len(header)) & (edges[0] == header[0]) & (edges[3] == header[-1])
        marked = b"\xef" in data and b"\xef\xbb\xbf" + header + b"\n" in data
        return marked or any(data.startswith(header, start) for start in starts[alike].tolist())

    def checked(self, lines: Lines) -> Rows:
        texts, width, names = lines.texts(), self._width, self._dialect.heading.names
        longest = max(names, key=len) if names and width > 1 else None
        rows, numbers, blanks, doubts = [], [], [], list[str]()
        try:
            for line, row in split_rows(texts, lines.first, self._dialect.separator, self._dialect.quote):
                if is_blank(row):
                    # An empty line is only spacing, unless it is all that a missing value would leave.
                    if row.count(JOINT) + 1 < width:
                        continue
                    blanks.append(line)
                    if not self._keeps_blank_rows:
                        continue
                if row.count(JOINT) + 1 != width:
                    row = self._fitted(line, row)
                # Files joined with `cat` repeat it, and `buckets` would hash it.
                if longest and longest in row and tuple(cells_of(row.removeprefix("\ufeff"))) == names:
                    raise InputError(f"{self._path}:{line}: this row repeats the header; remove it")
                if "\n" in row and self._doubts_quotes and not doubts:
                    doubts += self._doubt(line, texts[(at := line - lines.first) : at + row.count("\n") + 1])
                rows.append(row)
                numbers.append(line)
        except QuoteError as error:
            raise error.located(self._path) from None
        return Rows(rows, np.array(numbers, np.int64), blanks, doubts)

    def _fitted(self, line: int, row: str) -> str:
        if not fits(cells := cells_of(row), self._width):
            raise InputError(
                f"{self._path}:{line}: {describe_misfit(cells, self._width, self._dialect.separator)}\n"
                "Correct the row or, if the table was cut wrongly, set `separator`, `decimal` or `quote`."
            )
        return JOINT.join(row.split(JOINT)[: self._width])

    def _doubt(self, line: int, texts: list[str]) -> list[str]:
        """A stray quotation mark swallows rows up to the next one, and they pass for lines of one cell."""
        separator = self._dialect.separator
        if any(row.count(JOINT) + 1 != self._width for _, row in split_rows(texts, 0, separator, None)):
            return []
        message = (
            f"{self._path}:{line}: a quoted cell runs on for {len(texts)} lines that each look like a row; "
            f"set `quote: none` if they are rows, or `quote: '\"'` if they are one cell"
        )
        if separator == "\t":  # Prose has commas of its own, but not tabs.
            raise InputError(message)
        return [message]
