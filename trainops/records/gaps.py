"""Telling a resumed run which steps its records lack."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.errors import log

# In a list of the records' steps, this stands for any number of records that cannot be trusted.
DAMAGED = -1

_LISTED = 8

Span: TypeAlias = tuple[int, int]


@dataclass(frozen=True)
class Resume:
    """A run goes on `after` a step, and its job `began` after another, if that is known.

    It records each multiple of `every`, if its records are that regular.
    """

    after: int
    every: int | None = None
    began: int | None = None

    def everything(self) -> list[Span]:
        first = (self.began or 0) + 1
        return [(first, self.after)] if first <= self.after else []


class GapFinder:
    """Takes the steps of a file's records, in order and a part at a time."""

    def __init__(self, resume: Resume) -> None:
        self._resume = resume
        self._spans: list[Span] = []
        self._since_sound = np.array([resume.began or 0])
        self._latest = np.array([] if resume.began is None else [resume.began - 1, resume.began], INT64)

    def add(self, steps: Array) -> None:
        self._find_damage(steps)
        if self._resume.every:
            self._find_holes(steps[(steps != DAMAGED) & (steps <= self._resume.after)])

    def finish(self) -> list[Span]:
        """The first and last step of each stretch that is damaged or missing."""
        end = np.array([self._resume.after + 1])
        self._find_damage(end)
        if self._resume.every:
            self._note(self._latest[-1:] if len(self._latest) else np.zeros(1, INT64), end)
        return self._spans

    def _find_damage(self, steps: Array) -> None:
        steps = np.concatenate([self._since_sound, steps])
        sound = np.flatnonzero(steps != DAMAGED)
        before = np.flatnonzero(np.diff(sound) > 1)
        self._note(steps[sound[before]], steps[sound[before + 1]])
        self._since_sound = steps[sound[-1] :][:2]

    def _find_holes(self, steps: Array) -> None:
        """An earlier run may have recorded less often, so only a stride that stands out is a hole."""
        steps = np.concatenate([self._latest, steps])
        strides = np.diff(steps)
        before = 1 + np.flatnonzero(strides[1:-1] >= 2 * np.maximum(strides[:-2], strides[2:]))
        self._note(steps[before], steps[before + 1])
        self._latest = steps[-3:]

    def _note(self, before: Array, after: Array) -> None:
        """Note the steps between these, where one of them was due a record."""
        firsts, lasts = before + 1, np.minimum(after - 1, self._resume.after)
        due = lasts - lasts % min(self._resume.every or 1, self._resume.after + 1) >= firsts
        self._spans += zip(firsts[due].tolist(), lasts[due].tolist(), strict=True)


def report_gaps(path: Path, spans: Iterable[Span]) -> None:
    merged: list[Span] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            first, end = merged.pop()
            last = max(last, end)
        merged.append((first, last))
    texts = [str(first) if first == last else f"{first} to {last}" for first, last in merged]
    if len(texts) > _LISTED:
        texts[_LISTED:] = [f"and {len(texts) - _LISTED} more stretches"]
    if texts:
        log.warning("%s: the records of steps %s are missing or damaged", path, ", ".join(texts))
