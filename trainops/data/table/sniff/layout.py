"""Finding the table in the first lines of a text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from trainops.data.messages import quoted
from trainops.data.table.file import TableFile
from trainops.data.table.selection import Heading
from trainops.data.table.sniff import separator as separators
from trainops.data.table.sniff.header import Clues, find_top, lacks_first_name
from trainops.data.table.sniff.rows import SPACE, QuoteError, cells_of, filled_width, split_rows
from trainops.data.table.sniff.separator import LEAST_SAMPLE_ROWS, MOST_SAMPLE_ROWS, Sample
from trainops.errors import InputError, log

_HEAD_BYTES = 1 << 16
_SCAN_BYTES = 1 << 20


@dataclass(frozen=True)
class Layout:
    """The settings that say how a file is laid out. None leaves one to be worked out."""

    header: bool | None
    separator: str | None
    decimal: str | None
    skip: int | None
    encoding: str | None
    quote: str | None


@dataclass(frozen=True)
class Dialect:
    """How a text is cut into cells. Its data starts on line `start`, and its rows end in `padding`."""

    heading: Heading
    separator: str | None
    quote: str | None
    start: int
    header_line: str | None
    padding: str


def sniff(file: TableFile, layout: Layout, clues: Clues) -> tuple[Dialect, Sample]:
    """The dialect, and the first rows of data."""
    path, start = file.path, layout.skip or 0
    quote = _checked_quote(path, layout)
    lines = _head(file, layout, start)
    if not 0 <= start <= len(lines):
        raise InputError(f"{path}: `skip` must be from 0 to the number of lines, not {start}")
    if announced := separators.excel_separator(lines[0] if lines else ""):
        start = max(start, 1)
    if layout.separator is not None:
        separator: str | None = separators.stated_separator(path, layout.separator)
    else:
        separator = announced or separators.find_separator(path, lines, start, layout.decimal, quote)
    if quote and quote in (separator or ""):
        raise InputError(f"{path}: `quote` must be another mark than the separator")
    try:
        list(islice(split_rows(lines[start:], start + 1, separator, quote), LEAST_SAMPLE_ROWS))
    except QuoteError as error:
        if not (error.may_close_later and len(lines) > start + MOST_SAMPLE_ROWS and error.line > start + 2):
            raise error.located(path) from None
    if not (sample := separators.take_sample(lines, start, separator, quote)):
        raise InputError(f"{path}: it has no rows")

    width = separators.usual_width(sample)
    if separator == SPACE:
        _uncomment_header(sample, width)
    if has_row_names := lacks_first_name(sample, width, clues):
        log.warning(
            f"{path}:{sample[0][0]}: the header has one name too few, so column 0 names the rows, as in R"
            + "; if each line is one cell, set `separator: tab`" * (width == 2)
        )
        sample[0][1].insert(0, "")
        top, has_header = 0, True
    else:
        top, has_header = find_top(path, sample, separator, width, clues, titles=layout.skip is None)
    (line, first), body = sample[top], sample[top + has_header :]
    rows = split_rows(lines[line - 1 :], line, separator, quote)
    data_line = line + has_header * (1 + next(rows)[1].count("\n"))

    # An empty cell at the end of every row so far is a trailing separator, or a column with no value yet.
    spare = min((len(cells) for _, cells in body), default=width)
    if separator and width < (most := min(spare, len(first))):
        scanned = _filled_widths(file, layout, separator, quote, separator * (spare - width), data_line)
        width = next((most for found in scanned if width < found <= most), min(most, max(width, clues.width)))
    names = tuple(first[:width]) if has_header else None
    heading = Heading(path, names, width, data_line, (0,) if has_row_names else ())
    padding = (separator or "") * max(0, spare - width)
    return Dialect(
        heading, separator, quote, data_line, lines[line - 1] if has_header else None, padding
    ), body


def _checked_quote(path: Path, layout: Layout) -> str | None:
    """The quote mark, once the settings that need no file are known to be sound."""
    if layout.decimal not in (None, ".", ","):
        raise InputError(f'{path}: `decimal` must be "." or ","')
    quote = '"' if layout.quote is None else layout.quote
    if quote.lower() != "none" and not re.fullmatch(r"[!-/:-@\[-`{-~]", quote):
        raise InputError(f"{path}: `quote` must be a punctuation mark or none, not {quoted(quote)}")
    return quote if len(quote) == 1 else None


def _head(file: TableFile, layout: Layout, start: int) -> list[str]:
    lines: list[str] = []
    filled = 0
    for chunk in file.lines(layout.encoding, _HEAD_BYTES):
        lines += chunk.texts()
        filled += sum(map(bool, map(str.strip, lines[max(start, chunk.first - 1) :])))
        if filled > 2 * MOST_SAMPLE_ROWS:
            break
    return lines


def _filled_widths(
    file: TableFile, layout: Layout, separator: str, quote: str | None, padding: str, start: int
) -> Iterator[int]:
    """The widths of the rows, of the whole file, that do not end in `padding`."""
    for chunk in file.lines(layout.encoding, _SCAN_BYTES):
        if chunk.data.count(f"{padding}\n".encode()) < chunk.data.count(b"\n"):
            for line in chunk.texts()[max(0, start - chunk.first) :]:
                with suppress(QuoteError):
                    yield filled_width(cells_of(next(split_rows([line], 1, separator, quote))[1]))


def _uncomment_header(sample: Sample, width: int) -> None:
    """numpy.savetxt writes its header as the last comment, where spaces make a cell of the '#'."""
    comments = next((index for index, (_, cells) in enumerate(sample) if cells[0] != "#"), 0)
    for index, (_, cells) in enumerate(sample[:comments], 1):
        if index == comments and len(cells) == width + 1 and all(re.match(r"\D", cell) for cell in cells):
            del cells[0]
        elif width > 1:
            cells[:] = [" ".join(cells)]
