"""Counts, and the extremes of groups of rows."""

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, INT32, Array, DType, finite_range, is_float, is_integer
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.derivatives import share_of_extreme
from trainops.compiler.graph.elementwise import full_like, widened
from trainops.compiler.graph.gradient import with_gradient
from trainops.compiler.graph.integers import as_count, exact_segment_sum
from trainops.compiler.graph.nodes import Dim, Extent, Tensor, show
from trainops.compiler.graph.rows import Rows, as_integers, checked, flatten, segment_sum, take
from trainops.compiler.scalar.algebra import equal, is_nan, maximum, minimum, where
from trainops.errors import InputError
from trainops.ops.registry import op
from trainops.ops.segments import SegmentSum, Unique, UnsortedSegmentSum
from trainops.ops.shapes import valid_shape
from trainops.ops.values import spanning, to_constant


@op("y idx count")
def UniqueWithCounts(x: Tensor, out_idx: DType | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Unique, and how often each distinct value occurs."""
    values, places = Unique(x, out_idx)
    counts = UnsortedSegmentSum(full_like(places, 1), places, values.shape[0])
    return values, places, as_count(counts, out_idx)


@op()
def DenseBincount(input: Tensor, size: int, weights: Tensor, binary_output: bool = False) -> Tensor:
    """How often each of 0..size-1 occurs along the last axis, or the sum of its `weights`, if any."""
    if input.rank not in (1, 2):
        raise InputError(f"expected a vector or a matrix, not shape {show(input.shape)}")
    ids, weights, rows = as_integers(input), widened(weights), valid_shape([*input.shape[:-1], size])[:-1]
    if binary_output or not weights.size:
        weights = full_like(ids, 1).cast(weights.dtype)
    # Each row has one more bin, for the values that are too large.
    bins = checked(minimum(ids, size), size + 1, "value") + layout.iota(*rows, 1) * (size + 1)
    entries = flatten(bins, layout.conform(weights, ids.shape, "'weights'"))
    sums = layout.reshape(exact_segment_sum(entries, layout.total([*rows, size + 1])), [*rows, size + 1])
    counts = layout.narrow(sums, len(rows), 0, size)
    return minimum(counts, 1) if binary_output else counts


@op("bins")
def Bincount(arr: Tensor, size: int, weights: Tensor) -> Tensor:
    """DenseBincount of all the values together."""
    return DenseBincount(layout.ravel(arr), size, layout.ravel(weights))


def bucket_numbers(x: Array, boundaries: Array) -> list[Array]:
    return [np.searchsorted(boundaries, x, "right").astype(INT32)]


@op()
def Bucketize(input: Tensor, boundaries: Tensor) -> Tensor:
    """How many of the ascending `boundaries`, as float32, each value has reached."""
    if "c" in (input.dtype.kind, boundaries.dtype.kind):
        raise InputError("complex numbers have no order")
    limits = to_constant(boundaries).astype(FLOAT32)
    if limits.ndim != 1 or not (limits[:-1] <= limits[1:]).all():
        raise InputError(f"'boundaries' must be a list in ascending order, not {limits.tolist()}")
    # Integers are compared as float32 too.
    x = input if input.dtype == FLOAT64 else input.cast(FLOAT32)
    return routines.call(bucket_numbers, [x, current().constant(limits)], Type(INT32, x.shape))[0]


def _extremes(data: Tensor, segment_ids: Tensor, count: Dim, kind: str, *, finite: bool) -> Tensor:
    if not is_float(data.dtype) and not is_integer(data.dtype):
        raise InputError(f"expected real numbers, not {data.dtype.name}")
    lowest, highest = finite_range(data.dtype) if finite or is_integer(data.dtype) else (-np.inf, np.inf)
    start = np.array(lowest if kind == "max" else highest, data.dtype)
    ids = as_integers(segment_ids, "segment id")
    data = layout.conform(data, (*ids.shape, *data.shape[ids.rank :]), "'data'")
    kept = where(spanning(ids, data.rank) < 0, current().constant(start, weak=data.weak), data)
    ids, rows = flatten(checked(maximum(ids, 0), count, "segment id"), kept)
    size, output = layout.length_tensor(count), Type(data.dtype, (count, *rows.shape[1:]), data.weak)
    (extremes,) = routines.call(
        routines.extreme_rows, [rows, ids, size], output, settings=(kind, start.item())
    )

    def backward(g: Tensor) -> list[Tensor]:
        chosen = equal(rows, take(extremes, ids))
        ties = segment_sum(Rows(ids, widened(chosen)), count)
        spoilt = take(is_nan(extremes), ids)
        return [share_of_extreme(take(g, ids), chosen, where(spoilt, 0, maximum(take(ties, ids), 1)))]

    return with_gradient(extremes, [rows], backward)


def _register_extreme(name: str, which: str, kind: str) -> None:
    doc = f"The {which} values among the rows of each segment. Ties share the gradient."

    @op(names=f"UnsortedSegment{name}", doc=f"{doc} An empty segment gives the opposite limit of the dtype.")
    def of_unsorted(data: Tensor, segment_ids: Tensor, num_segments: int | Extent) -> Tensor:
        return _extremes(data, segment_ids, valid_shape([num_segments])[0], kind, finite=True)

    @op(names=f"Segment{name}", doc=f"{doc} The ids are sorted, and an empty segment gives 0.")
    def of_sorted(data: Tensor, segment_ids: Tensor) -> Tensor:
        sizes = SegmentSum(full_like(as_integers(segment_ids, "segment id"), 1), segment_ids)
        extremes = _extremes(data, segment_ids, sizes.shape[0], kind, finite=False)
        return where(spanning(sizes, extremes.rank) > 0, extremes, 0)


_register_extreme("Max", "largest", "max")
_register_extreme("Min", "smallest", "min")
