"""Sums over groups of rows, and searches whose results depend on the data."""

import numpy as np

from trainops.base.dtypes import FLOAT32, INT32, INT64, Array, DType, is_half, is_integer
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import reduce, reduce_sum
from trainops.compiler.graph.elementwise import as_float, full_like, literal, widened
from trainops.compiler.graph.nodes import Dim, Extent, Tensor, bound, show
from trainops.compiler.graph.rows import as_integers, checked, flatten, gather, segment_sum, unique
from trainops.compiler.scalar.algebra import is_finite, maximum, sqrt, where
from trainops.errors import InputError
from trainops.ops import reductions
from trainops.ops.indexing import GatherV2, subscript
from trainops.ops.registry import op
from trainops.ops.shapes import valid_shape
from trainops.ops.values import spanning

# Sorted segment ids say nothing about their largest value, for which memory must be set aside.
_SPARE_SEGMENTS = 1 << 16


def _summed(data: Tensor, ids: Tensor, count: Dim) -> Tensor:
    data = layout.conform(widened(data), (*ids.shape, *data.shape[ids.rank :]), "'data'")
    return segment_sum(flatten(checked(ids, count, "segment id"), data), count)


@op()
def UnsortedSegmentSum(data: Tensor, segment_ids: Tensor, num_segments: int | Extent) -> Tensor:
    """Row i is the sum of the rows of `data` whose id is i. Rows with a negative id are dropped."""
    ids = as_integers(segment_ids, "segment id")
    data = layout.conform(data, (*ids.shape, *data.shape[ids.rank :]), "'data'")
    kept = where(spanning(ids, data.rank) < 0, 0, data)
    return _summed(kept, maximum(ids, 0), *valid_shape([num_segments]))


def _sorted_segments(data: Tensor, segment_ids: Tensor) -> tuple[Tensor, Tensor]:
    """The sum of each segment, and how many rows it has (at least 1)."""
    ids = as_integers(segment_ids, "segment id")
    if ids.rank != 1:
        raise InputError(f"'segment_ids' must be a vector, not of shape {show(ids.shape)}")
    earlier, later = (subscript(ids, [part]) for part in (slice(None, literal(-1)), slice(literal(1), None)))
    last = maximum(reduce("max", ids), -1)
    room = bound(ids.shape[0]) + _SPARE_SEGMENTS
    checks = require(later >= earlier, lambda: "'segment_ids' must be sorted")
    count: Dim
    if last.value is None:
        describe = lambda last: f"segment id {last} is above the limit of {room - 1}; use UnsortedSegmentSum"  # noqa: E731
        checks += require(last < room, describe, last)
        count = current().extent(room, current().alias(last + 1, *checks))
    else:
        count = int(last.value) + 1
    sums = _summed(data, ids, count)
    return sums, spanning(maximum(_summed(full_like(ids, 1), ids, count), 1), sums.rank)


@op()
def SegmentSum(data: Tensor, segment_ids: Tensor) -> Tensor:
    """Sums the rows of each segment. The ids are sorted, and the last sets the number of rows."""
    return _sorted_segments(data, segment_ids)[0]


@op()
def SegmentMean(data: Tensor, segment_ids: Tensor) -> Tensor:
    """Averages the rows of each segment; an empty segment gives 0."""
    sums, sizes = _sorted_segments(as_float(data), segment_ids)
    return sums / sizes


@op()
def SparseSegmentSum(
    data: Tensor, indices: Tensor, segment_ids: Tensor, sparse_gradient: bool = False
) -> Tensor:
    """SegmentSum of `data[indices]`."""
    return SegmentSum(gather(data, indices), segment_ids)


@op()
def SparseSegmentMean(
    data: Tensor, indices: Tensor, segment_ids: Tensor, sparse_gradient: bool = False
) -> Tensor:
    """SegmentMean of `data[indices]`."""
    return SegmentMean(gather(data, indices), segment_ids)


@op()
def SparseSegmentSqrtN(
    data: Tensor, indices: Tensor, segment_ids: Tensor, sparse_gradient: bool = False
) -> Tensor:
    """SegmentSum of `data[indices]`, divided by the square root of each segment's size."""
    sums, sizes = _sorted_segments(as_float(gather(data, indices)), segment_ids)
    return sums / sqrt(sizes.cast(sums.dtype))


@op("y idx")
def Unique(x: Tensor, out_idx: DType | None = None) -> tuple[Tensor, Tensor]:
    """The distinct values of a vector in order of first appearance, and each value's place in them."""
    if x.rank != 1:
        raise InputError(f"expected a vector, not shape {show(x.shape)}")
    wide = x.cast(INT64) if is_integer(x.dtype) else x.cast(FLOAT32) if is_half(x.dtype) else x
    values, places = unique(wide, ascending=False)
    return values if wide is x else values.cast(x.dtype), places.cast(reductions.index_type(out_idx, INT32))


def largest_places(x: Array, k: int) -> list[Array]:
    # Sorting the reversed rows, and reversing again, puts the lower index first among equals.
    x = x.astype(FLOAT32) if is_half(x.dtype) else x
    return [x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., :k]]


def top_places(x: Tensor, k: int) -> Tensor:
    if not x.rank or not 0 <= k <= layout.fixed(x.shape[-1]):
        raise InputError(f"cannot take the {k} largest along the last axis of shape {show(x.shape)}")
    return routines.call(
        largest_places, [x], Type(INT64, (*x.shape[:-1], k)), settings=(k,), leading=x.rank - 1
    )[0]


@op("values indices")
def TopKV2(
    input: Tensor, k: int, sorted: bool = True, index_type: DType | None = None
) -> tuple[Tensor, Tensor]:
    """The k largest values along the last axis, in descending order, and their positions."""
    places = top_places(input, k)
    return GatherV2(input, places, -1, input.rank - 1), places.cast(reductions.index_type(index_type, INT32))


@op("precision")
def InTopKV2(predictions: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    """Whether each row's target class is among its k highest predictions; ties count as in."""
    if predictions.rank != 2:
        raise InputError(f"'predictions' must be a matrix, not of shape {show(predictions.shape)}")
    targets = layout.conform(targets, predictions.shape[:1], "'targets'")
    own = layout.expand(GatherV2(predictions, targets, 1, 1), 1)
    return (reduce_sum(predictions > own, [1]) < k) & reduce("min", is_finite(predictions), [1])
