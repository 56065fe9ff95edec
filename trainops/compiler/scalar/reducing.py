"""Reductions in NumPy, in the one order that the CPU engines and constant folding share."""

import math

import numpy as np

from trainops.base.dtypes import FLOAT32, Array, DType, is_half
from trainops.compiler.scalar.blocks import block_of
from trainops.compiler.scalar.reference import OPERATIONS, accumulator_dtype, convert, identity

ROW_LANES = 8
"""A row is reduced in this many interleaved parts, whatever the width of the CPU's vectors."""


def reduce(kind: str, x: Array, axes: tuple[int, ...]) -> Array:
    """Reduce `axes` to length 1, in the accumulator's dtype. `argmax` counts through all of them."""
    if block := block_of(kind, x.shape, axes):
        x = _by_blocks(kind, x, axes, *block)
    return _at_once(kind, x, axes)


def _by_blocks(kind: str, x: Array, axes: tuple[int, ...], cut: int, length: int) -> Array:
    parts = []
    for part in np.split(x, [x.shape[cut] - x.shape[cut] % length], cut):
        if size := min(length, part.shape[cut]):
            blocks = part.reshape(*x.shape[:cut], -1, size, *x.shape[cut + 1 :])
            parts.append(
                _at_once(kind, blocks, tuple(axis + (axis >= cut) for axis in axes)).squeeze(cut + 1)
            )
    return np.concatenate(parts, cut)


def _at_once(kind: str, x: Array, axes: tuple[int, ...]) -> Array:
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    length = math.prod(x.shape[axis] for axis in axes)
    rows = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(math.prod(kept), length)
    if kind.startswith("arg"):
        if not length:
            return np.zeros(kept, np.int64)
        rows = rows.astype(FLOAT32) if is_half(x.dtype) else rows
        return np.asarray(rows.argmax(-1) if kind == "argmax" else rows.argmin(-1), np.int64).reshape(kept)
    if max((axis for axis, size in enumerate(x.shape) if size != 1), default=-1) in axes:
        totals = RowTotals(kind, x.dtype, len(rows), is_tail_whole=len(rows) > 1)
        totals.add(rows[:, None])
        return totals.result().reshape(kept)
    columns = ColumnTotals(kind, x.dtype, 1, len(rows))
    columns.add(rows.T[None])
    return columns.result().reshape(kept)


class ColumnTotals:
    """Reductions side by side, each from its first term to its last."""

    def __init__(self, kind: str, dtype: DType, outer: int, inner: int) -> None:
        self._kind = kind
        self._totals = np.full((outer, inner), identity(kind, dtype), accumulator_dtype(kind, dtype))

    def add(self, terms: Array) -> None:
        """Take in [outer, term, inner]."""
        dtype = self._totals.dtype
        terms = np.concatenate([self._totals[:, None], convert(terms, dtype)], 1)
        if self._kind in ("add", "mul"):
            self._totals = (np.add if self._kind == "add" else np.multiply).accumulate(terms, 1, dtype)[:, -1]
            return
        # Of 0 and -0, the later one counts.
        backwards, find = terms[:, ::-1], np.argmax if self._kind == "max" else np.argmin
        self._totals = np.take_along_axis(backwards, find(backwards, 1, keepdims=True), 1)[:, 0]

    def result(self) -> Array:
        return self._totals


class RowTotals:
    """Reductions along the last axis: in `ROW_LANES` parts, which are then joined by halves.

    The last few terms of a row go to a part each if `is_tail_whole`, and otherwise all to the first. A kernel
    does the former where it knows the row's length.
    """

    def __init__(self, kind: str, dtype: DType, count: int, *, is_tail_whole: bool) -> None:
        self._kind, self._is_tail_whole = kind, is_tail_whole
        self._neutral = np.array(identity(kind, dtype), dtype)
        self._parts = ColumnTotals(kind, dtype, count, ROW_LANES)

    def add(self, rows: Array) -> None:
        """Take in [total, row, term]."""
        count, height, length = rows.shape
        cut = length if self._is_tail_whole else length - length % ROW_LANES
        turns = -(-cut // ROW_LANES) + length - cut
        terms = np.full((count, height, turns * ROW_LANES), self._neutral)
        terms[..., :cut] = rows[..., :cut]
        if cut < length:
            terms[..., cut::ROW_LANES] = rows[..., cut:]
        self._parts.add(terms.reshape(count, height * turns, ROW_LANES))

    def result(self) -> Array:
        total = self._parts.result()
        while half := total.shape[1] // 2:
            total = OPERATIONS[self._kind](total[:, :half], total[:, half:])
        return total[:, 0]
