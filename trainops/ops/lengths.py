"""Shapes that hold lengths which depend on the data: reading them back from arithmetic, and changing them."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from trainops.base.dtypes import Array, is_integer
from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.nodes import Dim, Extent, Tensor, bound, bounds, show
from trainops.compiler.graph.rows import gather
from trainops.compiler.scalar.algebra import equal, maximum, remainder
from trainops.errors import InputError

_MAX_LENGTHS = 64
_MAX_DEPTH = 64
_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


class _Unknown(Exception):
    """A number that only a step can tell, and that has no known bound."""


def lengths_in(x: Tensor) -> Array | None:
    """The elements of `x` as `Dim`s, if it is made of constants and the lengths of axes."""
    try:
        return _elements(x, _MAX_DEPTH, {})
    except _Unknown:
        return None


def _elements(x: Tensor, depth: int, found: dict[Tensor, Array]) -> Array:
    graph = current()
    if extent := graph.extents.get(x):
        return np.array(extent, object)
    if x.value is not None and is_integer(x.dtype):
        return x.value.astype(object)
    if not depth or not is_integer(x.dtype) or x.counts() or x.size > _MAX_LENGTHS:
        raise _Unknown
    if x not in found:
        found[x] = np.array(_derived(x, depth - 1, found), object).reshape(bounds(x.shape))
    return found[x]


def _derived(x: Tensor, depth: int, found: dict[Tensor, Array]) -> object:
    inputs = (_elements(each, depth, found) for each in x.node.inputs)
    match x.node.primitive:
        case p.Alias() | p.Reshape() | p.Map("cast"):
            return next(inputs)
        case p.Concat(axis):
            return np.concatenate([*inputs], axis)
        case p.Gather() if (indices := x.node.inputs[1].value) is not None:
            return next(inputs)[indices]
        case p.View() as view:
            base = next(inputs)
            return [base[_viewed(view, place)] for place in np.ndindex(*bounds(x.shape))]
        case p.Map(op) if op in _ARITHMETIC:
            return np.frompyfunc(functools.partial(_combined, op), 2, 1)(*inputs)
        case p.Reduce("mul") if x.size == 1:
            return functools.reduce(functools.partial(_combined, "mul"), [1, *next(inputs).flat])
    raise _Unknown


def _viewed(view: p.View, place: Sequence[int]) -> tuple[int, ...]:
    source = list(view.origin)
    for move, steps in zip(view.moves, place, strict=True):
        if move.step:
            source[move.axis] += move.step * steps
    return tuple(source)


def _combined(op: str, a: Dim, b: Dim) -> Dim:
    if isinstance(a, int) and isinstance(b, int):
        return int(_ARITHMETIC[op](a, b))
    if op == "sub" and b in (a, 0):
        return 0 if a == b else a
    if op == "sub" or min(bound(a), bound(b)) < 0:
        raise _Unknown
    if op == "mul":
        return layout.total([a, b])
    return current().extent(bound(a) + bound(b), layout.length_tensor(a) + layout.length(b))


def reshape(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    """`layout.reshape`, even where a length that depends on the data makes the elements move in memory."""
    try:
        return layout.reshape(x, shape)
    except InputError:
        varies = any(isinstance(dim, Extent) for dim in (*x.shape, *shape))
        if not varies or min(bounds(shape), default=0) < -1 or shape.count(-1) > 1:
            raise
    dims = [_leftover(x, shape) if dim == -1 else dim for dim in shape]
    sizes = [layout.length_tensor(layout.total(each)) for each in (x.shape, dims)]
    check = require(equal(*sizes), lambda old, new: f"cannot reshape {old} values to {new}", *sizes)
    # Number the new elements in order, and find each number's place in the room that `x` has.
    number = layout.length_tensor(0)
    for axis, dim in enumerate(dims):
        number = number * layout.length(dim) + layout.iota(dim, *[1] * (len(dims) - axis - 1))
    places, stride = number * 0, 1
    for dim in reversed(x.shape):
        length = maximum(layout.length_tensor(dim), 1)
        places, number = places + remainder(number, length) * stride, number / length
        stride *= bound(dim)
    room = layout.spread(x, layout.whole(x.rank), bounds(x.shape))
    return gather(layout.reshape(room, [x.size]), current().alias(places, *check))


def _leftover(x: Tensor, shape: Sequence[Dim]) -> Dim:
    rest, given = list(x.shape), list[Dim]()
    for dim in shape:
        if dim in rest:
            rest.remove(dim)
        elif dim != -1:
            given.append(dim)
    whole, divisor = layout.total(rest), math.prod(bounds(given))
    if not divisor or any(isinstance(dim, Extent) for dim in given):
        raise InputError(f"cannot reshape {show(x.shape)} to {show(shape)}: a length depends on the data")
    if isinstance(whole, int):
        return whole // divisor
    return whole if divisor == 1 else current().extent(whole.bound // divisor, whole.count / divisor)
