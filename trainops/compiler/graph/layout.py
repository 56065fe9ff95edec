"""Nodes that rearrange elements: reshapes, views and joins."""

import itertools
import math
from collections.abc import Sequence

from trainops.base.dtypes import INT64
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.nodes import Dim, Extent, Shape, Tensor, bound, bounds, show
from trainops.compiler.scalar.algebra import equal, minimum
from trainops.errors import InputError


def _like(x: Tensor, shape: Sequence[Dim]) -> Type:
    return Type(x.dtype, tuple(shape), x.weak)


def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise InputError(f"axis {axis} is out of range for a tensor with {rank} axes")
    return axis % rank


def fixed(dim: Dim) -> int:
    if isinstance(dim, Extent):
        raise InputError("this op cannot work along an axis whose length depends on the data")
    return dim


def length(dim: Dim) -> Tensor | int:
    return dim.count if isinstance(dim, Extent) else dim


def length_tensor(dim: Dim) -> Tensor:
    """`length` as an int64 scalar, even where it is fixed."""
    return iota() + length(dim)


def total(dims: Sequence[Dim]) -> Dim:
    """The number of elements in these axes."""
    if len(real := [dim for dim in dims if dim != 1]) == 1:
        return real[0]
    count = math.prod(map(length, real))
    return count if isinstance(count, int) else current().extent(math.prod(bounds(real)), count)


def iota(*shape: Dim) -> Tensor:
    return current().emit(p.Iota(), [], Type(INT64, shape))


def reshape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """`x` in another shape, where one axis may be -1."""
    dims = list(shape)
    if -1 in dims:
        dims[dims.index(-1)] = _leftover(x, [dim for dim in dims if dim != -1])
    pairs = zip(x.shape, dims, strict=False)
    if x.rank == len(dims) and all(a == b or isinstance(a, Extent) & isinstance(b, Extent) for a, b in pairs):
        return conform(x, dims, "the tensor")
    sizes = bounds(dims)
    if min(sizes, default=0) < 0 or shape.count(-1) > 1 or math.prod(sizes) != x.size:
        raise InputError(f"cannot reshape {show(x.shape)} to {show(shape)}")
    if _extent_places(x.shape) != _extent_places(dims) and not _leads(x.shape, dims):
        raise InputError(f"cannot reshape {show(x.shape)} to {show(shape)}: a length depends on the data")
    return current().emit(p.Reshape(), [x], _like(x, dims))


def ravel(x: Tensor) -> Tensor:
    return reshape(x, [total(x.shape)])


def _leftover(x: Tensor, known: Sequence[Dim]) -> Dim:
    extents = [dim for dim in x.shape if isinstance(dim, Extent) and dim not in known]
    have, used = (math.prod(dim for dim in dims if isinstance(dim, int)) for dims in (x.shape, known))
    return total([*extents, have // used if used else 0])


def _extent_places(shape: Sequence[Dim]) -> list[tuple[Extent, int]]:
    return [(dim, math.prod(bounds(shape[:i]))) for i, dim in enumerate(shape) if isinstance(dim, Extent)]


def _leads(old: Shape, new: Sequence[Dim]) -> bool:
    """Whether a leading extent merely takes in, or gives back, fixed axes that follow it."""
    shorter, longer = sorted(([dim for dim in dims if dim != 1] for dims in (old, new)), key=len)
    merged = len(longer) - len(shorter) + 1
    if not shorter or any(isinstance(dim, Extent) for dim in longer[1:]):
        return False
    return shorter == [total(longer[:merged]), *longer[merged:]]


def expand(x: Tensor, axis: int) -> Tensor:
    axis = axis_of(axis, x.rank + 1)
    return reshape(x, [*x.shape[:axis], 1, *x.shape[axis:]])


def squeeze(x: Tensor, axes: Sequence[int]) -> Tensor:
    return reshape(x, [dim for axis, dim in enumerate(x.shape) if axis not in axes])


def view(x: Tensor, layout: p.View, shape: Sequence[Dim]) -> Tensor:
    if tuple(shape) == x.shape and layout == whole(x.rank):
        return x
    return current().emit(layout, [x], _like(x, shape))


def whole(rank: int) -> p.View:
    return p.View((0,) * rank, tuple(p.Move(axis, 1) for axis in range(rank)))


def spread(x: Tensor, layout: p.View, shape: Sequence[Dim], fill: float = 0) -> Tensor:
    if tuple(shape) == x.shape and layout == whole(x.rank):
        return x
    return current().emit(p.Spread(layout, fill), [x], _like(x, shape))


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    layout = p.View((0,) * x.rank, tuple(p.Move(axis, 1) for axis in order))
    return view(x, layout, [x.shape[axis] for axis in order])


def move_axis(x: Tensor, source: int, target: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(target % x.rank, order.pop(source))
    return transpose(x, order)


def flip_last(x: Tensor) -> Tensor:
    return move_axis(x, -1, -2)


def narrow(x: Tensor, axis: int, start: int, size: Dim, step: int = 1) -> Tensor:
    """`size` entries along one axis. The caller has checked that they exist."""
    origin = tuple(start if i == axis and size != 0 else 0 for i in range(x.rank))
    moves = tuple(p.Move(i, step if i == axis else 1) for i in range(x.rank))
    return view(x, p.View(origin, moves), [*x.shape[:axis], size, *x.shape[axis + 1 :]])


def pad(x: Tensor, margins: Sequence[Sequence[int]], fill: float = 0) -> Tensor:
    layout = p.View(tuple(before for before, _ in margins), whole(x.rank).moves)
    shape = [fixed(dim) + sum(pair) if any(pair) else dim for dim, pair in zip(x.shape, margins, strict=True)]
    return spread(x, layout, shape, fill)


def broadcast(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    added = len(shape) - x.rank
    if added < 0 or any(dim not in (1, wanted) for dim, wanted in zip(x.shape, shape[added:], strict=True)):
        raise InputError(f"cannot broadcast {show(x.shape)} to {show(shape)}")
    moves = [p.Move(axis, 1) if dim == shape[added + axis] else p.STILL for axis, dim in enumerate(x.shape)]
    return view(x, p.View((0,) * x.rank, (*[p.STILL] * added, *moves)), shape)


def conform(x: Tensor, shape: Sequence[Dim], what: str) -> Tensor:
    """`x`, which must have `shape`. A length that depends on the data is checked in each step."""
    if x.rank != len(shape):
        raise InputError(f"{what} has shape {show(x.shape)}, not {show(shape)}")
    for axis, (dim, wanted) in enumerate(zip(x.shape, shape, strict=True)):
        if dim == wanted:
            continue
        if isinstance(dim, int) and isinstance(wanted, int):
            raise InputError(f"{what} has shape {show(x.shape)}, not {show(shape)}")
        if bound(wanted) > bound(dim):
            # Room is made only so that the view stays within memory; the check keeps it unread.
            x = spread(x, whole(x.rank), [*x.shape[:axis], bound(wanted), *x.shape[axis + 1 :]])
        lengths = [length_tensor(each) for each in (dim, wanted)]
        check = require(equal(*lengths), lambda a, b: f"{what} has a length of {a}, not {b}", *lengths)
        x = narrow(current().alias(x, *check), axis, 0, wanted)
    return x


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    result: list[Dim] = []
    for dims in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        real = [dim for dim in dims if dim != 1]
        if len({dim for dim in real if isinstance(dim, int)}) > 1:
            raise InputError(f"shapes {' and '.join(map(show, shapes))} do not broadcast together")
        result.append(min(real, key=bound, default=1))
    return tuple(reversed(result))


def align(*tensors: Tensor) -> tuple[Shape, list[Tensor]]:
    """The shape that tensors broadcast to, and the tensors with their variable lengths agreed."""
    shapes = list(dict.fromkeys(x.shape for x in tensors if x.shape))
    if len(shapes) <= 1:
        return (shapes[0] if shapes else ()), list(tensors)
    shape = broadcast_shape(shapes)

    def agreed(x: Tensor) -> Tensor:
        wanted = list(zip(x.shape, shape[len(shape) - x.rank :], strict=True))
        for axis, (own, dim) in enumerate(wanted):
            if isinstance(own, Extent) and own.stretches and not (isinstance(dim, Extent) and dim.stretches):
                x = _stretched(x, axis, dim)
        return conform(x, [1 if own == 1 else dim for own, dim in wanted], "an operand")

    return shape, [agreed(x) for x in tensors]


def _stretched(x: Tensor, axis: int, dim: Dim) -> Tensor:
    """`x` with an axis of length `dim`, which in each step must have that length already, or 1."""
    own, wanted = length_tensor(x.shape[axis]), length_tensor(dim)
    fits = equal(own, wanted) | equal(own, 1)
    check = require(fits, lambda a, b: f"an operand has a length of {a}, not {b} or 1", own, wanted)
    rows, places = move_axis(x, axis, 0), current().alias(minimum(iota(dim), own - 1), *check)
    return move_axis(current().emit(p.Gather(), [rows, places], _like(x, [dim, *rows.shape[1:]])), 0, axis)


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    """Join tensors of one dtype."""
    first = tensors[0]
    if len(tensors) == 1:
        return first
    if len(tensors) > 2 and any(x.counts() for x in tensors):
        # Two at a time, so that each part starts at a length that the graph already holds.
        half = len(tensors) // 2
        return concat([concat(tensors[:half], axis), concat(tensors[half:], axis)], axis)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    if any(x.rank != first.rank for x in tensors):
        raise InputError(f"cannot join shapes {', '.join(show(x.shape) for x in tensors)}")
    parts = [conform(x, [*before, x.shape[axis], *after], "a tensor to join") for x in tensors]
    count = sum(length(x.shape[axis]) for x in parts)
    room = sum(bound(x.shape[axis]) for x in parts)
    joined = count if isinstance(count, int) else current().extent(room, count)
    return current().emit(p.Concat(axis), parts, _like(first, [*before, joined, *after]))
