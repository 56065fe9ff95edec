"""Values that rearrange others.

ONNX has the channels first and trainops's convolutions have them last. The transposition back is carried
past every op that can work on either layout, and so mostly meets the next one, which undoes it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trainops.interop.onnx.importer.algebra.lengths import (
    as_dim,
    broadcasting,
    fixed,
    product,
    quotient,
    rearranged,
    show,
)
from trainops.interop.onnx.importer.algebra.values import Dim, Span, Unsupported, Value, call, make
from trainops.interop.writer.terms import MAX_INLINE_VALUES

ALL = Span()
# Exporters write a bound this large to mean the end of an axis.
_FAR = 2**31 - 1


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Unsupported(f"axis {axis} is out of range for {rank} axes")
    return axis % rank


def _moved(op: str, x: Value, arguments: Sequence[Any], shape: Sequence["Dim | None"]) -> Value:
    result = make(op, [x, *arguments], x.dtype, shape)
    result.is_natural |= x.is_natural
    return result


def transpose(x: Value, order: Sequence[int]) -> Value:
    if sorted(order) != list(range(x.rank)):
        raise Unsupported(f"{list(order)} is not an order of {x.rank} axes")
    if x.op == "Transpose":
        x, order = x.first, [x.arguments[1][axis] for axis in order]
    shape, real = [x.shape[axis] for axis in order], [axis for axis in order if x.shape[axis] != 1]
    if list(order) == sorted(order):
        return x
    if (folded := rearranged(lambda array: array.transpose(order), x)) is not None:
        return folded
    return reshape(x, shape) if len(real) <= 1 and is_stored(x) else _moved("Transpose", x, [order], shape)


def is_stored(x: Value) -> bool:
    return unshaped(x).op in ("variable", "constant")


def move_axis(x: Value, source: int, target: int) -> Value:
    order = list(range(x.rank))
    order.insert(axis_of(target, x.rank), order.pop(axis_of(source, x.rank)))
    return transpose(x, order)


def channels_last(x: Value) -> Value:
    return move_axis(x, 1, -1)


def channels_first(x: Value) -> Value:
    return move_axis(x, -1, 1)


def is_channels_first(x: Value) -> bool:
    """Whether it is the transposition of a value that has its channels last."""
    return x.op == "Transpose" and x.arguments[1] == (0, x.rank - 1, *range(1, x.rank - 1))


def in_channels_last(axis: int, rank: int) -> int:
    """Where an axis goes when the channels move to the end."""
    return (0, rank - 1, *range(1, rank - 1))[axis]


def unshaped(x: Value) -> Value:
    """What `x` is, if it is only another value in a new shape."""
    adds_axes = x.op == "index" and all(item is None or item == ALL for item in x.arguments[1])
    return x.first if adds_axes or x.op in ("Reshape", "Squeeze") else x


def _ones_added(short: Sequence[Dim], long: Sequence[Dim]) -> list[int] | None:
    rest, added = list(short), []
    for axis, dim in enumerate(long):
        if rest[:1] == [dim]:
            del rest[0]
        else:
            added.append(axis)
    return added if not rest and all(long[axis] == 1 for axis in added) else None


def reshape(x: Value, wanted: Sequence[Dim]) -> Value:
    """One length may be -1."""
    wanted = [as_dim(dim) for dim in wanted]
    rest = quotient(x.shape, [dim for dim in wanted if dim != -1])
    is_valid = rest is not None if -1 in wanted else product(wanted) == x.size
    numbers = [dim for dim in wanted if isinstance(dim, int)]
    is_fixed = x.size is not None and len(numbers) == len(wanted)
    if (is_fixed and not is_valid) or wanted.count(-1) > 1 or min(numbers, default=0) < -1:
        raise Unsupported(f"cannot reshape {show(x.shape)} to {show(wanted)}")
    if is_fixed and (folded := rearranged(lambda array: array.reshape(numbers), x)) is not None:
        return folded
    shape = [rest if dim == -1 else dim if isinstance(dim, int) or dim.is_natural else None for dim in wanted]
    whole = [dim for dim in shape if dim is not None]
    if tuple(shape) == x.shape:
        return x
    if len(whole) == len(shape) and (simpler := _without_reshaping(x, whole)) is not None:
        return simpler
    if len(numbers) == len(wanted) - 1 and min(numbers, default=1) > 0:
        wanted = [dim if isinstance(dim, int) else -1 for dim in wanted]
    return _moved("Reshape", unshaped(x), [wanted], shape)


def _without_reshaping(x: Value, shape: Sequence[Dim]) -> Value | None:
    x = unshaped(x)
    if tuple(shape) == x.shape:
        return x
    if is_channels_first(x) and x.shape[:2] == tuple(shape[:2]):
        inner = reshape(x.first, [shape[0], *shape[2:], shape[1]])
        return channels_first(inner) if len(shape) > 2 else inner
    if is_channels_first(x) and x.rank == 3 and tuple(shape[-2:]) == x.shape[-2:]:
        # PyTorch's attention swaps the keys' last axes between two reshapes.
        return move_axis(reshape(x.first, [*shape[:-2], shape[-1], shape[-2]]), -1, -2)
    if (added := _ones_added(x.shape, shape)) is not None:
        return _moved("index", x, [[None if axis in added else ALL for axis in range(len(shape))]], shape)
    if (removed := _ones_added(shape, x.shape)) is not None:
        return _moved("Squeeze", x, [removed], shape)
    return None


def expand(x: Value, *axes: int) -> Value:
    """With axes of length 1 at these places of the result."""
    shape = list(x.shape)
    for axis in sorted(axis_of(axis, x.rank + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return reshape(x, shape)


def squeeze(x: Value, axes: Sequence[int]) -> Value:
    axes = sorted({axis_of(axis, x.rank) for axis in axes})
    shape = [dim for axis, dim in enumerate(x.shape) if axis not in axes]
    if any(isinstance(x.shape[axis], Value) for axis in axes):
        return _moved("Squeeze", x, [axes], shape)
    if any(x.shape[axis] != 1 for axis in axes):
        raise Unsupported(f"cannot squeeze axes {axes} of {show(x.shape)}")
    if x.op == "Fill":
        return fill(shape, x.arguments[1])
    if len(axes) == 1 and (place := _only_place(x, axes[0])) is not None:
        return pick(x.first, axes[0], place)
    return reshape(x, shape)


def _only_place(x: Value, axis: int) -> int | None:
    """`i`, if `x` is the slice `i:i + 1` along `axis` of a longer value."""
    if x.op != "index" or x.first.rank != x.rank or not isinstance(length := x.first.shape[axis], int):
        return None
    items = x.arguments[1]
    if length < 2 or [item != ALL for item in items] != [i == axis for i in range(x.rank)]:
        return None
    part = _as_slice(items[axis]) if isinstance(items[axis], Span) else None
    return range(length)[part][0] if part else None


def along(vector: Value, axis: int, rank: int) -> Value:
    """A vector that broadcasts along one axis of a tensor."""
    return expand(vector, *range(1, rank - axis_of(axis, rank)))


def _as_slice(span: Span) -> slice | None:
    parts = span.start, span.stop, span.step
    return None if any(isinstance(part, Value) for part in parts) else slice(*parts)


def _length(span: Span, dim: Dim) -> "Dim | None":
    if span in (ALL, Span(step=-1)):
        return dim
    return len(range(dim)[part]) if isinstance(dim, int) and (part := _as_slice(span)) else None


def _tidied(span: Span, dim: Dim) -> Span:
    start, stop = (None if end is None else as_dim(end) for end in (span.start, span.stop))
    if isinstance(step := as_dim(span.step), Value):
        return Span(start, stop, step)
    if step < 0:
        return Span(
            None if start == -1 else start, None if isinstance(stop, int) and stop <= -_FAR else stop, step
        )
    reaches_end = stop is dim or (isinstance(stop, int) and stop >= (dim if isinstance(dim, int) else _FAR))
    return Span(None if start == 0 else start, None if reaches_end else stop, step)


def sliced(x: Value, spans: Mapping[int, Span]) -> Value:
    """`spans` are by axis, and are clamped as Python's slices are."""
    spans = {axis_of(axis, x.rank): span for axis, span in spans.items()}
    items = [_tidied(spans.get(axis, ALL), dim) for axis, dim in enumerate(x.shape)]
    if all(item == ALL for item in items):
        return x
    parts = tuple(map(_as_slice, items))
    if None not in parts and (folded := rearranged(lambda array: array[parts], x)) is not None:
        return folded
    if is_channels_first(x):
        return channels_first(sliced(x.first, {in_channels_last(i, x.rank): s for i, s in enumerate(items)}))
    shape = list(map(_length, items, x.shape))
    if x.op == "Fill" and None not in shape:
        return fill([dim for dim in shape if dim is not None], x.arguments[1])
    return _moved("index", x, [items], shape)


def pick(x: Value, axis: int, place: Dim) -> Value:
    """One slice along an axis. A number may count from the end."""
    axis, place = axis_of(axis, x.rank), as_dim(place)
    if isinstance(place, int) and isinstance(size := x.shape[axis], int):
        if not -size <= place < size:
            raise Unsupported(f"index {place} is out of range for a length of {size}")
        if (folded := rearranged(lambda array: array.take(place, axis), x)) is not None:
            return folded
        if size == 1:
            return squeeze(x, [axis])
    shape = [*x.shape[:axis], *x.shape[axis + 1 :]]
    return (
        fill(shape, x.arguments[1]) if x.op == "Fill" else _moved("index", x, [[*[ALL] * axis, place]], shape)
    )


def gather(x: Value, places: Value, axis: int = 0) -> Value:
    """Slices at `places`, which are not negative."""
    axis = axis_of(axis, x.rank)
    if not places.rank:
        return pick(x, axis, places)
    chosen, is_small = places.data, x.size is not None and x.size <= MAX_INLINE_VALUES
    folded = (
        rearranged(lambda array: array.take(chosen, axis), x) if is_small and chosen is not None else None
    )
    if folded is not None:
        return folded
    if is_channels_first(x) and places.rank == 1:
        return channels_first(gather(x.first, places, in_channels_last(axis, x.rank)))
    shape = [*x.shape[:axis], *places.shape, *x.shape[axis + 1 :]]
    return _moved("GatherV2", x, [places, axis], shape) if axis else _moved("index", x, [[places]], shape)


def items_of(vector: Value, what: str) -> list[Dim]:
    """The numbers of a vector or a scalar, whose length must be fixed."""
    if vector.data is not None:
        return list(vector.data.ravel().tolist())
    if (size := fixed(product(vector.shape), f"the length of {what}")) > MAX_INLINE_VALUES:
        raise Unsupported(f"{what} has {size} values")
    return [as_dim(pick(reshape(vector, [size]), 0, i)) for i in range(size)]


def concat(parts: Sequence[Value], axis: int) -> Value:
    rank = parts[0].rank
    axis = axis_of(axis, rank)
    if any(part.rank != rank for part in parts):
        raise Unsupported(f"cannot join {' and '.join(show(part.shape) for part in parts[:8])}")
    parts = [part for part in parts if part.shape[axis] != 0] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if (folded := rearranged(lambda *arrays: np.concatenate(arrays, axis), *parts)) is not None:
        return folded
    if all(map(is_channels_first, parts)):
        return channels_first(concat([part.first for part in parts], in_channels_last(axis, rank)))
    columns = zip(*(part.shape for part in parts), strict=True)
    shape = [min(dims, key=lambda dim: isinstance(dim, Value)) for dims in columns]
    shape[axis] = as_dim(sum(part.shape[axis] for part in parts))
    result = make("Concat", [axis, parts], parts[0].dtype, shape)
    result.is_natural = all(part.is_natural for part in parts)
    return result


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    return concat([expand(part, axis) for part in parts], axis)


def fill(shape: Sequence[Dim], scalar: Value) -> Value:
    return call("Fill", [shape, scalar], scalar.dtype, shape)


def broadcast_to(x: Value, shape: Sequence[Dim]) -> Value:
    if tuple(shape) == x.shape:
        return x
    if x.op == "Fill" or x.size == 1:
        return fill(shape, x.arguments[1] if x.op == "Fill" else reshape(x, []))
    result = call("BroadcastTo", [x, shape], x.dtype, shape)
    result.is_natural |= x.is_natural
    return result


def product_of(a: Value, b: Value) -> Value:
    """`a @ b`."""
    inner = (a.shape[-1], b.shape[-min(2, b.rank)]) if a.rank and b.rank else (0, 1)
    if inner[0] != inner[1] and all(isinstance(dim, int) for dim in inner):
        raise Unsupported(f"cannot multiply {show(a.shape)} and {show(b.shape)}")
    own = [*a.shape[-2:-1], *(b.shape[-1:] if b.rank > 1 else ())]
    return broadcasting(
        [a.shape[:-2], b.shape[:-2]], lambda batch: call("MatMul", [a, b], a.dtype, batch + own)
    )
