"""Slices, gathers and scatters."""

from collections.abc import Sequence

from trainops.base.dtypes import INT64
from trainops.interop.onnx.importer.algebra import layout
from trainops.interop.onnx.importer.algebra.arithmetic import (
    apply,
    base_and_offset,
    cast,
    count_up,
    equal,
    from_end,
    select,
)
from trainops.interop.onnx.importer.algebra.layout import along, axis_of, items_of, move_axis, reshape, sliced
from trainops.interop.onnx.importer.algebra.lengths import as_dim, as_value, fixed, listed, product
from trainops.interop.onnx.importer.algebra.values import (
    Dim,
    Span,
    Unsupported,
    Value,
    call,
    constant,
    make,
    sources,
)
from trainops.interop.onnx.importer.rules.shapes import by_axis
from trainops.interop.onnx.importer.rules.table import one_of, rule

_END = 2**63 - 1


def _moving_size(start: Dim, stop: Dim) -> int:
    """The length of a slice such as `x[i:i + 2]` that a loop moves along an axis, and otherwise 0."""
    (base, first), (other, last) = (base_and_offset(as_value(end)) for end in (start, stop))
    is_moving = base is other and base.is_natural and any(x.op == "parameter" for x in sources(base))
    return last - first if is_moving and 0 <= first < last else 0


@rule()
def Slice(
    x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None
) -> Value:
    firsts, lasts = (items_of(cast(each, INT64), "the bounds") for each in (starts, ends))
    strides: Sequence[Dim] = [1] * len(firsts) if steps is None else items_of(cast(steps, INT64), "the steps")
    parts = (by_axis(x.rank, axes, *each) for each in [(firsts, 0), (lasts, _END), (strides, 1)])
    spans = {}
    for axis, (start, stop, step) in enumerate(zip(*parts, strict=True)):
        if step == 0:
            raise Unsupported("a step is 0")
        if not as_value(step).is_natural and not as_value(start).is_natural and start != -1:
            # Going backwards from before the first value, ONNX takes that value and Python none.
            start = select(as_value(start) < -x.shape[axis], 0, start)
        if step == 1 and (size := _moving_size(start, stop)):
            x = layout.gather(x, count_up(size) + start, axis)
        else:
            spans[axis] = Span(start, stop, step)
    return sliced(x, spans)


@rule()
def Gather(x: Value, indices: Value, *, axis: int) -> Value:
    length = x.shape[axis_of(axis, x.rank)]
    is_number = indices.data is not None and not indices.rank
    return layout.gather(x, indices if is_number else from_end(indices, length), axis)


def _flat_places(shape: Sequence[Dim], coordinates: Sequence[Value]) -> Value:
    places = as_value(0)
    for dim, coordinate in zip(shape, coordinates, strict=True):
        places = places * dim + coordinate
    return places


def _coordinates_along(x: Value, indices: Value, axis: int) -> list[Value]:
    """Each index with its own coordinates on the other axes."""
    axis = axis_of(axis, x.rank)
    chosen = from_end(cast(indices, INT64), x.shape[axis])
    return [chosen if i == axis else along(count_up(dim), i, x.rank) for i, dim in enumerate(indices.shape)]


def _stacked(coordinates: Sequence[Value], shape: Sequence[Dim]) -> Value:
    return layout.stack([layout.broadcast_to(each, shape) for each in coordinates], -1)


@rule()
def GatherElements(x: Value, indices: Value, *, axis: int) -> Value:
    result = make("index", [x, _coordinates_along(x, indices, axis)], x.dtype, indices.shape)
    result.is_natural |= x.is_natural
    return result


def _whole_coordinates(indices: Value, shape: Sequence[Dim]) -> Value:
    if not isinstance(depth := indices.shape[-1], int) or depth > len(shape):
        raise Unsupported("the last axis of the indices must be fixed, and no longer than the data has axes")
    return from_end(indices, listed(shape[:depth]))


@rule()
def GatherND(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    places, outer = _whole_coordinates(indices, x.shape[batch_dims:]), indices.shape[:-1]
    if batch_dims:
        rows = [along(count_up(dim), axis, len(outer)) for axis, dim in enumerate(outer[:batch_dims])]
        places = layout.concat([_stacked(rows, outer), places], -1)
    return call("GatherNd", [x, places], x.dtype, [*outer, *x.shape[fixed(places.shape[-1], "its depth") :]])


def _scattered(x: Value, places: Value, updates: Value, reduction: str) -> Value:
    if reduction in ("none", "add"):
        op = "TensorScatterUpdate" if reduction == "none" else "TensorScatterAdd"
        return call(op, [x, places, updates], x.dtype, x.shape)
    if reduction == "mean":
        ones = (layout.fill(each.shape, constant(1, x.dtype)) for each in (x, updates))
        return apply(
            "Div", _scattered(x, places, updates, "add"), _scattered(next(ones), places, next(ones), "add")
        )
    op = one_of({"max": "Max", "min": "Min"}, reduction, "reduction")
    depth = len(
        coordinates := [layout.pick(places, -1, i) for i in range(fixed(places.shape[-1], "its depth"))]
    )
    count, rest = product(x.shape[:depth]), x.shape[depth:]
    ids = layout.concat([count_up(count), reshape(_flat_places(x.shape[:depth], coordinates), [-1])], 0)
    rows = layout.concat([reshape(each, [-1, *rest]) for each in (x, updates)], 0)
    return reshape(call(f"UnsortedSegment{op}", [rows, ids, count], x.dtype, [count, *rest]), x.shape)


@rule()
def ScatterND(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return _scattered(x, _whole_coordinates(indices, x.shape), updates, reduction)


@rule("ScatterElements", "Scatter")
def ScatterElements(x: Value, indices: Value, updates: Value, *, axis: int, reduction: str = "none") -> Value:
    return _scattered(x, _stacked(_coordinates_along(x, indices, axis), indices.shape), updates, reduction)


@rule()
def TensorScatter(past: Value, update: Value, starts: Value | None = None, *, mode: str, axis: int) -> Value:
    cache, new = move_axis(past, axis, 1), move_axis(update, axis, 1)
    times = count_up(new.shape[1]) + (0 if starts is None else layout.expand(starts, 1))
    times = times % cache.shape[1] if one_of({"linear": False, "circular": True}, mode, "mode") else times
    places = _stacked([layout.expand(count_up(new.shape[0]), 1), times], new.shape[:2])
    return move_axis(_scattered(cache, places, new, "none"), 1, axis)


@rule()
def OneHot(indices: Value, depth: Value, values: Value, *, axis: int) -> Value:
    count = as_dim(cast(reshape(depth, []), INT64))
    chosen = layout.expand(from_end(cast(indices, INT64), count), axis)
    is_hot = equal(chosen, along(count_up(count), axis, chosen.rank))
    return select(is_hot, layout.pick(values, 0, 1), layout.pick(values, 0, 0))


def _true_places(x: Value) -> Value:
    places = make("Where", [x], INT64, [None, x.rank])
    places.is_natural = True
    return places


@rule()
def NonZero(x: Value) -> Value:
    return layout.transpose(_true_places(x), [1, 0])


@rule()
def Compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    chosen = layout.pick(_true_places(condition), 1, 0)
    return layout.gather(reshape(x, [-1]) if axis is None else x, chosen, axis or 0)


@rule()
def ReverseSequence(x: Value, lengths: Value, *, batch_axis: int, time_axis: int) -> Value:
    return call("ReverseSequence", [x, lengths, time_axis, batch_axis], x.dtype, x.shape)
