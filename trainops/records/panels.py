"""What a plot of records shows: which curves share a panel, and which of their points are drawn."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from trainops.base.dtypes import Array
from trainops.errors import printable
from trainops.records.scalars import Curves

_VALIDATION = "val_"
_LONGEST_LABEL = 60

# Axis limits are computed with differences and margins, which must not overflow.
_LARGEST_DRAWN = 1e200


@dataclass(frozen=True)
class Curve:
    label: str
    steps: Array
    values: Array
    last: float  # Drawable or not.
    is_validation: bool
    run: int


@dataclass(frozen=True)
class Panel:
    """Curves of drawable points, and notes on the points that are not. It `compares` several runs, or not."""

    title: str
    compares: bool
    curves: list[Curve]
    notes: list[str]


def group_names(names: list[str]) -> list[list[str]]:
    """NAME with val_NAME. What look like the elements of a CSV vector come last."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(name.removeprefix(_VALIDATION), []).append(name)
    order = sorted(groups, key=lambda name: bool(re.search(r"_\d+(_real|_imag)?$", name)))
    return [sorted(groups[name], key=len) for name in order]


def make_panel(names: Sequence[str], runs: Mapping[str, Curves], *, buckets: int, log_scale: bool) -> Panel:
    drawn, notes = [], []
    for (number, (run, curves)), name in product(enumerate(runs.items()), names):
        if name not in curves:
            continue
        steps, values = curves[name]
        label = _label(name) if len(runs) == 1 else f"{_label(run)}: {_label(name)}"
        finite = np.isfinite(values)
        hidden = {
            "NaN or infinite": ~finite,
            "too large to draw": finite & (np.abs(values) > _LARGEST_DRAWN),
            "zero or negative": finite & (values <= 0) & log_scale,
        }
        for reason, where in hidden.items():
            if count := np.count_nonzero(where):
                first = f"step {steps[where.argmax()]:,}"
                at = first if count == 1 else f"{count:,} steps, from {first}"
                notes.append(f"{label} is {reason} at {at}")
        shown = ~np.logical_or.reduce(list(hidden.values()))
        points = thin(steps[shown], values[shown], buckets)
        drawn.append(Curve(label, *points, float(values[-1]), name.startswith(_VALIDATION), number))
    return Panel(_label(names[0]), len(runs) > 1, drawn, notes)


def _label(name: str) -> str:
    label = printable(name).replace("\n", "\\n")
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 3]}..."


def thin(steps: Array, values: Array, buckets: int) -> tuple[Array, Array]:
    """The ends, and the lowest and highest point in each of `buckets` equal spans of steps."""
    if len(steps) <= 2 * buckets:
        return steps, values
    starts = np.searchsorted(steps, np.linspace(steps[0], steps[-1], buckets, endpoint=False))
    kept = {0, len(steps) - 1}
    for start, stop in pairwise(np.unique([*starts, len(steps)]).tolist()):
        kept |= {start + int(values[start:stop].argmin()), start + int(values[start:stop].argmax())}
    return steps[sorted(kept)], values[sorted(kept)]
