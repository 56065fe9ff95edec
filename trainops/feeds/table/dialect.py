"""Working out a table's separator and width from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from trainops.errors import InputError
from trainops.feeds.messages import quoted
from trainops.feeds.table.cells import is_number
from trainops.feeds.table.rows import SPACE, QuoteError, cells_of, filled_width, is_blank, split_rows

Sample: TypeAlias = list[tuple[int, list[str]]]  # The line number and cells of rows that are not blank.

_MOST_SAMPLE_ROWS = 200
_LEAST_SAMPLE_ROWS = 20
_SAMPLE_CHARACTERS = 20_000
# Ties go to the first: a comma turns up inside cells more often than the others do.
_CANDIDATES = ("\t", ";", "|", ",", SPACE)
_SPELLINGS = {"tab": "\t", "\\t": "\t", "space": SPACE, "whitespace": SPACE}
_EXCEL_HINT = re.compile(r'"?sep=([^\w"])"?[,;\t]*', re.IGNORECASE)


def stated_separator(path: Path, setting: str) -> str:
    separator = _SPELLINGS.get(setting, setting)
    if len(separator) != 1 or separator.isalnum() or separator in '"\n\r\0':
        raise InputError(
            f"{path}: `separator` must be a punctuation mark, tab or space, not {quoted(setting)}"
        )
    return separator


def excel_separator(line: str) -> str | None:
    """The separator that a line such as `sep=;` announces."""
    hint = _EXCEL_HINT.fullmatch(line)
    return hint[1] if hint else None


def take_sample(lines: Sequence[str], start: int, separator: str | None) -> Sample:
    sample: Sample = []
    characters = 0
    # Reading the whole table reports the fault, if this turns out to be its separator.
    with suppress(QuoteError):
        for line, row in split_rows(lines, start, separator):
            if not is_blank(row):
                sample.append((line, cells_of(row)))
                characters += len(lines[line - 1])
            if len(sample) >= (_LEAST_SAMPLE_ROWS if characters > _SAMPLE_CHARACTERS else _MOST_SAMPLE_ROWS):
                break
    return sample


def fits(cells: Sequence[str], width: int) -> bool:
    return filled_width(cells) <= width <= len(cells)


def usual_width(sample: Sample) -> int:
    """The width that most rows fit, trailing separators apart. Rows with numbers outvote titles."""
    votes: Counter[int] = Counter()
    for _, cells in sample:
        weight = 3 if any(map(is_number, cells)) else 2 if len(cells) > 1 else 1
        votes.update(dict.fromkeys(range(filled_width(cells), len(cells) + 1), weight))
    return max(votes, key=votes.__getitem__, default=1)


def find_separator(lines: Sequence[str], start: int, decimal: str | None) -> str | None:
    """The separator that gives the most rows of one width, and then the most numbers; None for one column."""
    head = "".join(islice(filter(str.strip, islice(lines, start, None)), _MOST_SAMPLE_ROWS))
    scores: dict[str, tuple[int, int]] = {}
    for separator in _CANDIDATES:
        if separator not in head or (separator == decimal == "," and '"' not in head):
            continue
        sample = take_sample(lines, start, separator)
        lower = [cells for _, cells in sample[len(sample) // 2 :]]  # Clear of titles and the header.
        if 2 * sum(len(cells) > 1 for cells in lower) < len(lower) and all(
            len(c) == 1 for _, c in sample[:1]
        ):
            continue
        numbers = [cell for cells in lower for cell in cells if is_number(cell)]
        # Text is full of spaces, so they separate only where numbers bear that out.
        if separator == SPACE and len(numbers) < (sum(map(len, lower)) if scores else 1):
            continue
        width = usual_width(sample)
        agreeing = sum(len(cells) > 1 and fits(cells, width) for _, cells in sample)
        scores[separator] = (agreeing, sum(map(len, numbers)))
    return max(scores, key=scores.__getitem__, default=None)
