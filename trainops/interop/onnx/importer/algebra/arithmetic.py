"""Values that compute: elementwise ops, products and reductions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trainops.base.dtypes import BOOL, FLOAT64, INT64, DType, is_float, is_integer
from trainops.interop.onnx.importer.algebra import layout, lengths, patterns
from trainops.interop.onnx.importer.algebra.layout import channels_first, channels_last, is_channels_first
from trainops.interop.onnx.importer.algebra.lengths import as_dim, as_value
from trainops.interop.onnx.importer.algebra.values import (
    Dim,
    Operand,
    Unsupported,
    Value,
    call,
    constant,
    defined,
    make,
)
from trainops.interop.writer.terms import MAX_INLINE_VALUES

_TESTS = frozenset({"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "IsNan", "IsInf"})
_KEEP_NATURAL = frozenset({"AddV2", "Mul", "FloorDiv", "Div", "FloorMod", "Maximum", "Minimum"})
# The operand that changes nothing on the right, and whether it does not on the left either.
_NEUTRAL = {
    "AddV2": (0, True),
    "Mul": (1, True),
    "LogicalAnd": (1, True),
    "LogicalOr": (0, True),
    "Sub": (0, False),
    "RealDiv": (1, False),
    "Div": (1, False),
    "FloorDiv": (1, False),
    "Pow": (1, False),
}


def lifted(x: Operand, dtype: DType) -> Value:
    return x if isinstance(x, Value) else constant(x, dtype)


def uniform(x: Value) -> Value:
    """The scalar that fills `x`, or else `x`."""
    if x.op == "Fill":
        scalar: Value = x.arguments[1]
        return scalar
    if x.data is not None and x.data.size and x.data.tobytes() == x.data.flat[:1].tobytes() * x.data.size:
        return constant(x.data.flat[0], x.dtype)
    return x


def _shrunk(operands: Sequence[Value]) -> list[Value]:
    """With a scalar for each uniform operand that adds nothing to the shape of another."""
    result = list(operands)
    for i, x in enumerate(operands):
        others = [other for j, other in enumerate(result) if j != i and other.rank >= x.rank]
        if any(all(a in (1, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False)) for y in others):
            result[i] = uniform(x)
    return result


def base_and_offset(x: Value) -> tuple[Value, int]:
    if x.op in ("AddV2", "Sub") and isinstance(by := as_dim(x.arguments[1]), int):
        return x.first, by if x.op == "AddV2" else -by
    return x, 0


def _offset(x: Value, by: int) -> Value:
    """With one number for all that was added and taken away, so that equal lengths are the same value."""
    x, earlier = base_and_offset(x)
    by += earlier
    result = make("AddV2" if by > 0 else "Sub", [x, as_value(abs(by))], INT64, ()) if by else x
    result.is_natural |= x.is_natural and by > 0
    return result


def _on_lengths(op: str, a: Value, b: Value) -> Value | None:
    if op in ("AddV2", "Sub") and isinstance(step := as_dim(b), int) and abs(step) < 2**32:
        return _offset(a, step if op == "AddV2" else -step)
    if op == "Mul":
        return as_value(lengths.product([a, b]))
    if op in ("Div", "FloorDiv", "FloorMod") and (whole := lengths.quotient([a], [b])) is not None:
        return as_value(0 if op == "FloorMod" else whole)
    if op in _TESTS and a is b:
        return constant(op in ("Equal", "LessEqual", "GreaterEqual"))
    if op == "Equal" and a.is_natural and isinstance(other := as_dim(b), int) and other < 0:
        return constant(False)
    return None


def _simplified(op: str, operands: Sequence[Value]) -> Value | None:
    first, last = operands[0], operands[-1]
    if op == "SelectV2" and (choice := patterns.number(first)) is not None:
        chosen, other = operands[1:] if choice else operands[:0:-1]
        return chosen if not other.rank or other.shape == chosen.shape else None
    if op == "LogicalNot" and first.op == "LogicalNot":
        return first.first
    if op in _NEUTRAL and not (op == "FloorDiv" and is_float(first.dtype)):
        neutral, commutes = _NEUTRAL[op]
        if patterns.number(last) == neutral or (commutes and patterns.number(first) == neutral):
            return first if patterns.number(last) == neutral else last
    if len(operands) == 2 and all(x.dtype == INT64 and not x.rank for x in operands):
        return _on_lengths(op, first, last)
    return None


def _elementwise(op: str, operands: Sequence[Value], dtype: DType, settings: dict[str, Any]) -> Value:
    is_constant = all(x.data is not None for x in operands)
    rank = max(x.rank for x in operands)
    are_listed = (
        rank and not is_constant and all(x.op in ("list", "constant") or not x.rank for x in operands)
    )
    if (
        are_listed
        and (places := np.broadcast(*map(np.asarray, map(lengths.elements, operands)))).size
        <= MAX_INLINE_VALUES
    ):
        scalars = [_elementwise(op, place, dtype, settings) for place in places]
        return lengths.listed(np.array(scalars, object).reshape(places.shape), dtype)
    operands = _shrunk(operands)
    if not is_constant and (simpler := _simplified(op, operands)) is not None:
        return simpler
    moved = [x for x in operands if is_channels_first(x) and x.rank == rank]
    if moved and all(x in moved or not x.rank or layout.is_stored(x) for x in operands):
        inner = [channels_last(layout.expand(x, *range(rank - x.rank))) if x.rank else x for x in operands]
        return channels_first(_elementwise(op, list(map(_without_leading_ones, inner)), dtype, settings))
    arguments = [*operands, dtype] if op == "Cast" else operands
    result = lengths.broadcasting(
        [x.shape for x in operands], lambda shape: call(op, arguments, dtype, shape, **settings)
    )
    result.is_natural |= op in _KEEP_NATURAL and dtype == INT64 and all(x.is_natural for x in operands)
    if (found := patterns.recognised(result)) is not None:
        return found
    return result if op == "Cast" else narrowed(result)


def _without_leading_ones(x: Value) -> Value:
    if not layout.is_stored(x):
        return x
    return layout.reshape(x, x.shape[next((axis for axis, dim in enumerate(x.shape) if dim != 1), x.rank) :])


def apply(op: str, *operands: Operand, **settings: Any) -> Value:
    """An elementwise op. Numbers take the dtype of the other operands."""
    data = operands[op == "SelectV2" :]
    dtypes = {x.dtype for x in data if isinstance(x, Value)} or {INT64}
    if len(dtypes) > 1:
        raise Unsupported(f"its inputs have different types: {', '.join(sorted(x.name for x in dtypes))}")
    (dtype,) = dtypes
    return _elementwise(op, [lifted(x, dtype) for x in operands], BOOL if op in _TESTS else dtype, settings)


def activation(signature: str, body: str, x: Value, *settings: float) -> Value:
    """An elementwise function that the spec defines."""
    if is_channels_first(x):
        return channels_first(activation(signature, body, x.first, *settings))
    return defined(signature, body, [x, *settings], like=x)


def cast(x: Operand, dtype: DType) -> Value:
    x = lifted(x, dtype)
    if x.dtype == dtype:
        return x
    if x.op == "Cast" and x.first.dtype == dtype and np.can_cast(dtype, x.dtype):
        return x.first
    if x.op == "Fill":
        return layout.fill(x.shape, cast(x.arguments[1], dtype))
    return _elementwise("Cast", [x], dtype, {})


def select(condition: Value, chosen: Operand, other: Operand) -> Value:
    return apply("SelectV2", condition, chosen, other)


def equal(a: Operand, b: Operand) -> Value:
    return apply("Equal", a, b)


def maximum(a: Operand, b: Operand) -> Value:
    return apply("Maximum", a, b)


def minimum(a: Operand, b: Operand) -> Value:
    return apply("Minimum", a, b)


def clip(x: Value, low: Operand, high: Operand) -> Value:
    return apply("ClipByValue", x, low, high)


def count_up(limit: Dim, dtype: DType = INT64) -> Value:
    """0, 1, ... up to but not including `limit`."""
    numbers = call("Range", [0, limit], INT64, [limit])
    numbers.is_natural = True
    return cast(numbers, dtype)


def from_end(places: Value, length: Operand) -> Value:
    """Indices that may count from the end of an axis, as those that do not."""
    if places.is_natural:
        return places
    if places.data is not None or not isinstance(length, int):
        places = cast(places, INT64)
        return select(places < 0, places + length, places)
    return defined("FromEnd(i, length)", "SelectV2(i < 0, i + length, i)", [places, length], like=places)


def matmul(a: Value, b: Value) -> Value:
    return found if (found := patterns.attention(a, b)) is not None else layout.product_of(a, b)


def on_last_axis(op: str, x: Value, axis: int, **settings: Any) -> Value:
    """Along any axis, an op that works along the last and keeps the shape."""
    if is_channels_first(x) and layout.axis_of(axis, x.rank) == 1:
        return channels_first(on_last_axis(op, x.first, -1, **settings))
    moved = layout.move_axis(x, axis, -1)
    return layout.move_axis(call(op, [moved], x.dtype, moved.shape, **settings), -1, axis)


def reduce(op: str, x: Value, axes: Sequence[int], *, keep: bool = False) -> Value:
    axes = sorted({layout.axis_of(axis, x.rank) for axis in axes})
    if not axes:
        return x
    if op == "Prod" and x.op == "list" and x.rank == 1 and x.dtype == INT64:
        return layout.reshape(as_value(lengths.product(x.arguments[0])), [1] * keep)
    if is_channels_first(x):
        inner = reduce(op, x.first, [layout.in_channels_last(axis, x.rank) for axis in axes], keep=True)
        return channels_first(inner) if keep else layout.squeeze(channels_first(inner), axes)
    if op == "Mean" and is_integer(x.dtype):
        return cast(reduce(op, cast(x, FLOAT64), axes, keep=keep), x.dtype)
    shape = [1 if axis in axes else dim for axis, dim in enumerate(x.shape) if keep or axis not in axes]
    named = -1 if axes == [x.rank - 1] else axes[0] if len(axes) == 1 else axes
    return narrowed(call(op, [x, named], x.dtype, shape, keep_dims=keep or None))


def narrowed(x: Value) -> Value:
    """In its own dtype, since a spec does arithmetic on short integers as int32 where ONNX wraps round."""
    is_short = is_integer(x.dtype) and x.dtype.itemsize < 4 and x.data is None
    return make("Cast", [x, x.dtype], x.dtype, x.shape) if is_short else x
