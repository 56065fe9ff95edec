"""Finding the sound lines of a JSON Lines or CSV file that a run goes on from, in little memory."""

import re
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.records.gaps import DAMAGED, GapFinder, Resume, Span
from trainops.records.lines import LineFormat

_CHUNK_BYTES = 16 << 10


class Survey(NamedTuple):
    """The records to keep are the first `size` bytes, unless they are `scattered` among other lines."""

    size: int
    scattered: bool
    gaps: list[Span]


def survey(path: Path, form: LineFormat, resume: Resume) -> Survey:
    finder, size, scattered, has_dropped = GapFinder(resume), len(form.header), False, False
    for text, steps in _chunks(path, form):
        finder.add(steps)
        kept = _kept(steps, resume)
        count = int(kept.sum())
        scattered |= bool(count) and (has_dropped or not kept[:count].all())
        has_dropped |= count < len(kept)
        size += len(text) if count == len(kept) else sum(map(len, _lines(text)[:count]))
    return Survey(size if size <= path.stat().st_size else 0, scattered, finder.finish())


def kept_lines(path: Path, form: LineFormat, resume: Resume) -> Iterator[bytes]:
    yield form.header
    for text, steps in _chunks(path, form):
        yield from compress(_lines(text), _kept(steps, resume))


def _kept(steps: Array, resume: Resume) -> Array:
    return np.asarray((steps != DAMAGED) & (steps <= resume.after))


def _chunks(path: Path, form: LineFormat) -> Iterator[tuple[bytes, Array]]:
    """Runs of the whole lines after the header, with the step of each or `DAMAGED`."""
    starts = re.compile(b"\n" + form.step_pattern.pattern)
    with path.open("rb") as file:
        file.seek(len(form.header))
        while text := file.read(_CHUNK_BYTES) + file.readline():
            text = text[: text.rfind(b"\n") + 1]
            found = starts.findall(b"\n" + text) if _is_text(text) else []
            if len(found) != text.count(b"\n"):
                matches = (_is_text(line) and form.step_pattern.match(line) for line in _lines(text))
                found = [match[1] if match else 0 for match in matches]
            steps = np.fromiter(map(int, found), np.uint64, len(found)).astype(INT64)
            yield text, np.where(steps > 0, steps, DAMAGED)


def _lines(text: bytes) -> list[bytes]:
    return [line + b"\n" for line in text.split(b"\n")[:-1]]


def _is_text(data: bytes) -> bool:
    try:
        return b"\0" not in data and (data.isascii() or bool(data.decode()))
    except UnicodeDecodeError:
        return False
