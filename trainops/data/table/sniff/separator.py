"""Working out a table's separator and width from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from trainops.data.messages import listed, quoted
from trainops.data.table.cells import is_number
from trainops.data.table.sniff.rows import SPACE, QuoteError, cells_of, filled_width, is_blank, split_rows
from trainops.errors import InputError

Sample: TypeAlias = list[tuple[int, list[str]]]  # The line number and cells of rows that are not blank.

MOST_SAMPLE_ROWS = 200
LEAST_SAMPLE_ROWS = 20
_SAMPLE_CHARACTERS = 20_000
# Ties go to the first: a comma turns up inside cells more often than the others do.
_CANDIDATES = ("\t", ";", "|", ",", "::", SPACE)
_SPELLINGS = {"tab": "\t", "\\t": "\t", "space": SPACE, "whitespace": SPACE}
_EXCEL_HINT = re.compile(r'"?sep=([^\w"])"?[,;\t]*', re.IGNORECASE)


def stated_separator(path: Path, setting: str) -> str:
    separator = _SPELLINGS.get(setting, setting)
    # Letters may come between marks, as in <SEP>.
    if not separator or separator[0].isalnum() or separator[-1].isalnum() or set(separator) & set('"\n\r\0'):
        raise InputError(f"{path}: `separator` must be punctuation, tab or space, not {quoted(setting)}")
    return separator


def excel_separator(line: str) -> str | None:
    """The separator that a line such as `sep=;` announces."""
    hint = _EXCEL_HINT.fullmatch(line)
    return hint[1] if hint else None


def take_sample(lines: Sequence[str], start: int, separator: str | None, quote: str | None) -> Sample:
    sample: Sample = []
    characters = 0
    # Reading the whole table reports the fault, if this turns out to be its separator.
    with suppress(QuoteError):
        for line, row in split_rows(lines[start:], start + 1, separator, quote):
            if not is_blank(row):
                sample.append((line, cells_of(row)))
                characters += len(lines[line - 1])
            if len(sample) >= (LEAST_SAMPLE_ROWS if characters > _SAMPLE_CHARACTERS else MOST_SAMPLE_ROWS):
                break
    return sample


def fits(cells: Sequence[str], width: int) -> bool:
    return filled_width(cells) <= width <= len(cells)


def describe_misfit(cells: Sequence[str], width: int, separator: str | None) -> str:
    mark = {SPACE: "spaces", "\t": "tabs"}.get(separator or "") or quoted(separator or "")
    count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
    return f"this row has {count} where the table, cut at {mark}, has {width}: {listed(cells, 6)}"


def usual_width(sample: Sample) -> int:
    """The width that most rows fit, trailing separators apart. Rows with numbers outvote titles."""
    votes: Counter[int] = Counter()
    for _, cells in sample:
        weight = 3 if any(map(is_number, cells)) else 2 if len(cells) > 1 else 1
        votes.update(dict.fromkeys(range(filled_width(cells), len(cells) + 1), weight))
    return max(votes, key=votes.__getitem__, default=1)


def find_separator(
    path: Path, lines: Sequence[str], start: int, decimal: str | None, quote: str | None
) -> str | None:
    """The separator that gives the most rows of one width, and then the most numbers; None for one column."""
    head = "".join(islice(filter(str.strip, islice(lines, start, None)), MOST_SAMPLE_ROWS))
    candidates = [
        mark for mark in _CANDIDATES if mark in head and (mark != decimal or (quote or "\0") in head)
    ]
    samples = {separator: take_sample(lines, start, separator, quote) for separator in candidates}
    if list(samples) == [","] and samples[","] and all(len(cells) > 1 for _, cells in samples[","]):
        return ","
    scores = {mark: score for mark, sample in samples.items() if (score := _score(sample, mark))}
    best = max(scores, key=scores.__getitem__, default=None)
    if best == "," and SPACE in scores and scores[SPACE][0] == scores[best][0]:
        with_commas = [cell for _, cells in samples[SPACE] for cell in cells if "," in cell]
        if all(map(is_number, with_commas)):
            raise InputError(
                f"{path}:{samples[SPACE][0][0]}: the commas could be separators or decimal marks; "
                'set `separator: ","` or `separator: space`'
            )
    return best


def _score(sample: Sample, separator: str) -> tuple[int, int] | None:
    """The rows of one width and the characters in numbers, or None if this is clearly not the separator."""
    lower = [cells for _, cells in sample[len(sample) // 2 :]]  # Clear of titles and the header.
    numbers = [cell for cells in lower for cell in cells if is_number(cell)]
    cuts_most_rows = 2 * sum(len(cells) > 1 for cells in lower) >= len(lower)
    if separator in (SPACE, "::"):
        # Text is full of spaces, so they need numbers to bear them out, and win a tie only on numbers alone.
        if not (cuts_most_rows and numbers):
            return None
        if separator == SPACE and len(numbers) < sum(map(len, lower)):
            numbers = []
    elif not (cuts_most_rows or len(sample[0][1]) > 1):
        return None
    width = usual_width(sample)
    return sum(len(cells) > 1 and fits(cells, width) for _, cells in sample), sum(map(len, numbers))
