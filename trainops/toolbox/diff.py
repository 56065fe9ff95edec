"""How the tensors of two checkpoints differ."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from trainops.base.dtypes import Array
from trainops.checkpoint import Checkpoint, TensorType, open_checkpoint
from trainops.checkpoint.base import split_into_blocks
from trainops.errors import InputError
from trainops.toolbox.unread import Unread, compare_unread


@dataclass(frozen=True)
class Difference:
    """One key that is not the same in both. `a` or `b` is None where the key is missing."""

    key: str
    a: TensorType | None
    b: TensorType | None
    # The largest |a - b| between numbers, and the first place where it is reached.
    largest: float = 0
    index: tuple[int, ...] = ()
    beyond_tolerance: int = 0
    nan_against_number: int = 0

    @property
    def tolerated(self) -> bool:
        return self.a == self.b and not self.beyond_tolerance and not self.nan_against_number


@dataclass(frozen=True)
class Comparison:
    a: Path
    b: Path
    tensor_count: int
    differences: list[Difference]
    # What cannot be read as a tensor, and is not the same byte for byte.
    unread: list[Unread] = field(default_factory=list)

    @property
    def same(self) -> bool:
        return all(difference.tolerated for difference in self.differences) and all(
            each.tolerated for each in self.unread
        )


def diff_checkpoints(a: str | Path, b: str | Path, *, rtol: float = 0, atol: float = 0) -> Comparison:
    """Compare every tensor. Values agree if |a - b| <= atol + rtol * |b|, or if both are NaN."""
    if not (rtol >= 0 and atol >= 0):
        raise InputError(f"tolerances must be 0 or more, not rtol {rtol} and atol {atol}")
    with open_checkpoint(a) as first, open_checkpoint(b) as second:
        unread = list(compare_unread(first, second))
        keys = sorted((first.entries.keys() | second.entries.keys()) - {each.key for each in unread})
        differences = [found for key in keys if (found := _compare(first, second, key, rtol, atol))]
    return Comparison(
        first.path, second.path, len(keys) + sum(not each.tolerated for each in unread), differences, unread
    )


@np.errstate(all="ignore")
def _compare(first: Checkpoint, second: Checkpoint, key: str, rtol: float, atol: float) -> Difference | None:
    a, b = first.entries.get(key), second.entries.get(key)
    if a is None or b is None or a.shape != b.shape:
        return Difference(key, a, b)
    largest = position = start = beyond = nan_against_number = 0
    for x, y in zip(split_into_blocks(first.read(key)), split_into_blocks(second.read(key)), strict=True):
        if not np.array_equal(x, y) or a.dtype != b.dtype:
            distance = _distance(x, y)
            allowed = atol + rtol * np.abs(_widened(y))
            beyond += int(np.count_nonzero((distance > allowed) | np.isinf(distance)))
            nan_against_number += int(np.count_nonzero(np.isnan(x) != np.isnan(y)))
            if distance.max() > largest:
                largest, position = distance.max().item(), start + int(distance.argmax())
        start += x.size
    if a == b and not largest and not nan_against_number:
        return None
    index = tuple(map(int, np.unravel_index(position, a.shape))) if largest else ()
    return Difference(key, a, b, largest, index, beyond, nan_against_number)


def _widened(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def _distance(x: Array, y: Array) -> Array:
    """|x - y|, with 0 where either is NaN."""
    if x.dtype == y.dtype and x.dtype.kind in "iu":  # float64 would round large counters together.
        return np.asarray(np.maximum(x, y).astype(np.uint64) - np.minimum(x, y).astype(np.uint64))
    x, y = _widened(x), _widened(y)
    distance: Array = np.nan_to_num(np.abs(x - y), nan=np.inf, posinf=np.inf)
    distance[(x == y) | np.isnan(x) | np.isnan(y)] = 0
    return distance
