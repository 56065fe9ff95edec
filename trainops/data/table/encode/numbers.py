"""Filling and scaling numbers, as scikit-learn's SimpleImputer and scalers do."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.schema import Encoding
from trainops.data.table.stash import slices
from trainops.errors import InputError, log

_EPSILON = float(np.finfo(np.float64).eps)
_SORTED_CELLS = 1 << 24


class NumberRules:
    """Turns raw numbers, with NaN for those that are missing, into a feed. The last axis is the columns'."""

    def __init__(self, encoding: Encoding) -> None:
        self._fills, self._offsets, self._scales = (
            None if figures is None else np.array(figures)
            for figures in (encoding.fills, encoding.offsets, encoding.scales)
        )

    def __call__(self, values: Array) -> Array:
        if self._fills is not None and values.dtype.kind == "f":
            values = np.where(np.isnan(values), self._fills, values)
        return values if self._scales is None else (values - self._offsets) / self._scales


def learn_numbers(encoding: Encoding, values: Array, training: Array | None, where: str) -> Encoding:
    """The same bits come out on any machine, wherever the blocks end: each sum takes its rows in turn."""

    def blocks() -> Iterator[Array]:
        fill = NumberRules(encoding)
        for rows in slices(*values.shape):
            yield fill(values[rows] if training is None else values[rows][training[rows]]).astype(np.float64)

    with np.errstate(all="ignore"):
        if encoding.missing in ("mean", "median"):
            fills = _mean(blocks()) if encoding.missing == "mean" else _medians(values, training)
            for index in np.flatnonzero(np.isnan(fills))[:1].tolist():
                label = encoding.columns[index].label
                log.warning(
                    "%s: column '%s' has no value in the training rows, and is filled with 0", where, label
                )
            encoding = replace(encoding, learnt_fills=_figures(encoding, fills, where))
        if encoding.scale is None:
            return encoding
        count = len(values) if training is None else int(np.count_nonzero(training))
        offsets, scales = _spread(blocks, count) if encoding.scale == "standard" else _range(blocks())
    offset_figures = _figures(encoding, offsets, where)
    return replace(encoding, offsets=offset_figures, scales=_figures(encoding, scales, where))


def _figures(encoding: Encoding, figures: Array, where: str) -> tuple[float, ...]:
    """A column with no values at all gets 0."""
    for index in np.flatnonzero(np.isinf(figures)).tolist():
        raise InputError(
            f"{where}: column '{encoding.columns[index].label}' holds numbers too large to be filled or "
            "scaled by; if they mark missing values, list them in `missing_marks`"
        )
    # Which of two zeros is the least, or the median, depends on the CPU. Adding 0 makes both positive.
    return tuple((np.nan_to_num(figures) + 0.0).tolist())


def _mean(blocks: Iterator[Array]) -> Array:
    sums, counts = np.zeros(1), np.zeros(1)
    for block in filter(len, blocks):
        terms = np.where(present := ~np.isnan(block), block, 0)
        terms[0] += sums
        sums, counts = terms.cumsum(0, out=terms)[-1], counts + present.sum(0)
    return np.asarray(np.where(np.isnan(sums), np.inf, sums) / counts)


def _spread(blocks: Callable[[], Iterator[Array]], rows: int) -> tuple[Array, Array]:
    """A column that is constant, but for rounding, is only shifted."""
    means = _mean(blocks())
    deviations = np.sqrt(_mean(np.square(block - means) for block in blocks()))
    return means, np.where(deviations > rows * _EPSILON * np.abs(means), deviations, 1)


def _range(blocks: Iterator[Array]) -> tuple[Array, Array]:
    least = most = np.full(1, np.nan)
    for block in blocks:
        least = np.fmin(least, np.fmin.reduce(block, initial=np.nan))
        most = np.fmax(most, np.fmax.reduce(block, initial=np.nan))
    return least, np.where(most - least >= 10 * _EPSILON, most - least, 1)


def _medians(values: Array, training: Array | None) -> Array:
    """A few columns at a time, since each must be in memory whole."""
    medians, step = [], max(1, _SORTED_CELLS // len(values))
    for start in range(0, values.shape[1], step):
        for column in np.ascontiguousarray(values[:, start : start + step].T):
            present = column[~np.isnan(column) & (training is None or training)]
            medians.append(np.median(present, overwrite_input=True) if len(present) else np.nan)
    return np.array(medians)
