"""Sums over groups of rows, and searches whose results depend on the data."""

import math
import operator

from trainops.base.dtypes import FLOAT32, INT64, DType, is_half, is_integer
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import reduce, reduce_sum
from trainops.compiler.graph.elementwise import as_float, full_like, literal, widened
from trainops.compiler.graph.integers import as_count, exact_segment_sum
from trainops.compiler.graph.magnitudes import in_single
from trainops.compiler.graph.nodes import Dim, Extent, Tensor, bound, bounds, show
from trainops.compiler.graph.rows import as_integers, checked, flatten, gather, unique
from trainops.compiler.graph.spans import Span
from trainops.compiler.scalar.algebra import is_finite, maximum, sqrt, where
from trainops.errors import InputError
from trainops.ops.indexing import GatherV2, subscript
from trainops.ops.lengths import lengths_in
from trainops.ops.registry import op
from trainops.ops.shapes import valid_shape
from trainops.ops.values import spanning

# Sorted segment ids say nothing about their largest value, for which memory must be set aside:
# besides a segment for each id, so many segments or so many values, whichever is more.
_SPARE_SEGMENTS = 1 << 17
_SPARE_VALUES = 1 << 20


def _summed(data: Tensor, ids: Tensor, count: Dim) -> Tensor:
    data = layout.conform(widened(data), (*ids.shape, *data.shape[ids.rank :]), "'data'")
    return exact_segment_sum(flatten(checked(ids, count, "segment id"), data), count)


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
    room = bound(ids.shape[0]) + max(
        _SPARE_SEGMENTS, _SPARE_VALUES // max(math.prod(bounds(data.shape[1:])), 1)
    )
    checks = require(later >= earlier, lambda: "'segment_ids' must be sorted")
    count: Dim
    if last.value is None:
        describe = lambda last: f"segment id {last} is above the limit of {room - 1}; use UnsortedSegmentSum"  # noqa: E731
        checks += require(last < room, describe, last)
        count = current().extent(room, current().alias(last + 1, *checks))
        count.stretches = True
    else:
        count = int(last.value) + 1
    sums = _summed(data, ids, count)
    return sums, spanning(maximum(_summed(full_like(ids, 1), ids, count), 1), sums.rank)


@op()
def SegmentSum(data: Tensor, segment_ids: Tensor) -> Tensor:
    """Sums the rows of each segment. The ids are sorted, and the last sets the number of rows.

    Ids that only a step knows may exceed their number by 131,072, or by as many rows as hold 1,048,576
    values if that is more. That holds for all ops on sorted segments; UnsortedSegmentSum has no limit.
    """
    return _sorted_segments(data, segment_ids)[0]


@op()
def SegmentMean(data: Tensor, segment_ids: Tensor) -> Tensor:
    """Averages the rows of each segment; an empty segment gives 0."""
    return in_single(lambda data: operator.truediv(*_sorted_segments(data, segment_ids)), as_float(data))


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

    def scaled(rows: Tensor) -> Tensor:
        sums, sizes = _sorted_segments(rows, segment_ids)
        return sums / sqrt(sizes.cast(sums.dtype))

    return in_single(scaled, as_float(gather(data, indices)))


def _as_places(places: Tensor, x: Tensor, dtype: DType | None) -> Tensor:
    """Positions along the last axis of `x`."""
    current().spans[places] = Span(0, max(bound(x.shape[-1]) - 1, 0))
    return as_count(places, dtype)


@op("y idx")
def Unique(x: Tensor, out_idx: DType | None = None) -> tuple[Tensor, Tensor]:
    """The distinct values of a vector in order of first appearance, and each value's place in them."""
    if x.rank != 1:
        raise InputError(f"expected a vector, not shape {show(x.shape)}")
    wide = x.cast(INT64) if is_integer(x.dtype) else x.cast(FLOAT32) if is_half(x.dtype) else x
    values, places = unique(wide, ascending=False)
    return values if wide is x else values.cast(x.dtype), _as_places(places, x, out_idx)


def top_places(x: Tensor, k: Dim) -> Tensor:
    """The caller has checked that the last axis is long enough."""
    output = Type(INT64, (*x.shape[:-1], k))
    if isinstance(k, int):
        return routines.call(routines.largest_places, [x], output, settings=(k,), leading=x.rank - 1)[0]
    ranked = routines.call(
        routines.largest_places, [x], Type(INT64, x.shape), settings=(k.bound,), leading=x.rank - 1
    )
    return layout.narrow(ranked[0], x.rank - 1, 0, k)


@op("values indices")
def TopKV2(
    input: Tensor, k: Tensor, sorted: bool = True, index_type: DType | None = None
) -> tuple[Tensor, Tensor]:
    """The k largest values along the last axis, in descending order, and their positions.

    `k` may change from step to step, and then the results' last axis has a length that depends on the data.
    """
    if not input.rank or k.size != 1:
        raise InputError(f"cannot take the largest along the last axis of {input} with a 'k' of {k}")
    k, length = as_integers(layout.reshape(k, []), "'k'"), layout.length_tensor(input.shape[-1])
    describe = lambda k, length: f"cannot take the {k} largest of {length} values"  # noqa: E731
    checks = require((k >= 0) & (k <= length), describe, k, length)
    known = lengths_in(k)
    if known is not None and isinstance(known.item(), int) and 0 <= known.item() <= bound(input.shape[-1]):
        places = top_places(current().alias(input, *checks), known.item())
    else:
        places = top_places(input, current().extent(bound(input.shape[-1]), current().alias(k, *checks)))
    return GatherV2(input, places, -1, input.rank - 1), _as_places(places, input, index_type)


@op("precision")
def InTopKV2(predictions: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    """Whether each row's target class is among its k highest predictions; ties count as in."""
    if predictions.rank != 2:
        raise InputError(f"'predictions' must be a matrix, not of shape {show(predictions.shape)}")
    targets = layout.conform(targets, predictions.shape[:1], "'targets'")
    own = layout.expand(GatherV2(predictions, targets, 1, 1), 1)
    return (reduce_sum(predictions > own, [1]) < k) & reduce("min", is_finite(predictions), [1])
