"""Lengths of axes, and the short lists of scalars in which graphs compute them."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from trainops.base.dtypes import INT64, Array, DType
from trainops.interop.onnx.importer.algebra.values import Dim, Unsupported, Value, constant, current, make
from trainops.interop.writer.terms import MAX_INLINE_VALUES

_MAX_FACTORS = 16


def as_dim(x: Dim) -> Dim:
    return int(x.data) if isinstance(x, Value) and x.data is not None else x


def as_value(x: Dim) -> Value:
    return x if isinstance(x, Value) else constant(x, INT64)


def fixed(dim: Dim, what: str) -> int:
    if isinstance(dim, Value):
        raise Unsupported(f"{what} must be fixed")
    return dim


def show(shape: Iterable[Dim]) -> str:
    return f"[{', '.join('?' if isinstance(dim, Value) else str(dim) for dim in shape)}]"


def _factors(dims: Iterable[Dim]) -> tuple[int, Counter[Value]]:
    number, symbols, pending = 1, Counter[Value](), list(map(as_dim, dims))
    while pending:
        if isinstance(dim := pending.pop(), int):
            number *= dim
        elif dim.op == "Mul" and len(pending) + symbols.total() < _MAX_FACTORS:
            pending += map(as_dim, dim.arguments)
        else:
            symbols[dim] += 1
    return number, symbols


def _times(a: Value, b: Value) -> Value:
    result = make("Mul", [a, b], INT64, ())
    result.is_natural = a.is_natural and b.is_natural
    return result


def _joined(number: int, symbols: Counter[Value]) -> Dim:
    if not number or not symbols:
        return number
    ordered = sorted(symbols.elements(), key=lambda symbol: symbol.number)
    return functools.reduce(_times, ordered if number == 1 else [*ordered, as_value(number)])


def product(dims: Iterable[Dim]) -> Dim:
    """In one order, so that equal products are the same value."""
    return _joined(*_factors(dims))


def quotient(whole: Iterable[Dim], part: Iterable[Dim]) -> "Dim | None":
    """Of two products, if the one divides the other whatever the lengths are."""
    (number, symbols), (divisor, shared) = _factors(whole), _factors(part)
    if not divisor or number % divisor or shared - symbols:
        return None
    return _joined(number // divisor, symbols - shared)


def _covered(dim: Value) -> frozenset[Value]:
    return current().covers.get(dim, frozenset({dim}))


def agree(a: Dim, b: Dim) -> bool:
    """Whether they are one length, or one of them came of broadcasting the other."""
    if isinstance(a, Value) and isinstance(b, Value):
        return _covered(a) >= _covered(b) or _covered(b) >= _covered(a)
    return a == b


def _meeting(dims: Iterable[Dim]) -> "Dim | None":
    """The length that these broadcast to, or None if it is none of them for certain."""
    real = [dim for dim in dims if dim != 1]
    if numbers := {dim for dim in real if isinstance(dim, int)}:
        if len(numbers) > 1:
            raise Unsupported(f"the lengths {sorted(numbers)} do not broadcast together")
        return numbers.pop()
    free = [dim for dim in real if isinstance(dim, Value)]
    return next((a for a in free if all(_covered(a) >= _covered(b) for b in free)), None) if free else 1


def broadcasting(shapes: Sequence[Sequence[Dim]], build: Callable[[list["Dim | None"]], Value]) -> Value:
    """What `build` makes with the shape that `shapes` broadcast to, as its own or as its leading axes."""
    rank = max(map(len, shapes))
    axes = list(zip(*([*[1] * (rank - len(shape)), *shape] for shape in shapes), strict=True))
    result = build(shape := [_meeting(dims) for dims in axes])
    for dims, expected, found in zip(axes, shape, result.shape, strict=False):
        if expected is None and isinstance(found, Value):
            met = [_covered(dim) for dim in dims if isinstance(dim, Value)]
            current().covers[found] = frozenset[Value]().union(*met)
    return result


def elements(x: Value) -> Array | None:
    """The scalars of a small constant, a list or a scalar, in an array of objects."""
    if x.op == "constant" and x.data is not None:
        scalars = [constant(each, x.dtype) for each in x.data.flat]
    elif x.op == "list" or not x.rank:
        scalars = list(x.arguments[0]) if x.rank else [x]
    else:
        return None
    return np.fromiter(scalars, object, len(scalars)).reshape([fixed(dim, "a list") for dim in x.shape])


def listed(scalars: Any, dtype: DType = INT64) -> Value:
    """The tensor of an array, or a nested list, of scalar values and numbers."""
    array = np.asarray(scalars, object)
    values = [x if isinstance(x, Value) else constant(x, dtype) for x in array.flat]
    if all(x.data is not None for x in values):
        return constant(np.array([x.data for x in values], dtype).reshape(array.shape))
    if not array.shape:
        return values[0]
    result = make("list", [values, array.shape], dtype, array.shape)
    result.is_natural = all(x.is_natural for x in values)
    return result


def rearranged(function: Callable[..., Any], *inputs: Value) -> Value | None:
    """Do now what NumPy's `function` does, if the inputs are constants or lists and the result is small."""
    if all(x.data is not None for x in inputs):
        result = np.asarray(function(*(x.data for x in inputs)))
        return constant(result) if result.size <= MAX_INLINE_VALUES else None
    arrays = [array for x in inputs if (array := elements(x)) is not None]
    if len(arrays) < len(inputs):
        return None
    result = np.asarray(function(*arrays), object)
    return listed(result, inputs[0].dtype) if math.prod(result.shape) <= MAX_INLINE_VALUES else None
