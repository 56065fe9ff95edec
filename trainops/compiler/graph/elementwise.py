"""Elementwise nodes, and the rules by which dtypes and shapes meet."""

from collections.abc import Sequence

import numpy as np

from trainops.base.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    Array,
    DType,
    exact_integers,
    finite_range,
    is_float,
    is_inexact,
    is_integer,
)
from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.algebra import COMPARISONS, where
from trainops.errors import InputError

_WIDENING = frozenset({"add", "sub", "mul", "div", "rem", "pow", "neg", "abs"})
_ON_INTEGERS = _WIDENING | COMPARISONS | {"max", "min", "where", "and", "or", "xor", "not", "shr"}
_EXACT_OPERANDS = COMPARISONS | {"add", "sub", "mul", "div", "rem", "pow", "atan2"}
_NOT_ON_COMPLEX = frozenset({"abs", "lt", "le", "max", "min", "rem", "floor", "ceil", "rint", "erf", "atan2"})


def literal(value: object) -> Tensor:
    """A number or nested list, held at full width until it meets a dtype."""
    array = np.array(value)
    if array.dtype.kind not in "bifc":
        raise InputError("a whole number must lie between -2**63 and 2**63 - 1")
    return current().constant(array, weak=array.dtype != BOOL)


def scalar(value: float, dtype: DType) -> Tensor:
    return current().constant(np.array(value, dtype))


def full_like(x: Tensor, value: float) -> Tensor:
    return layout.broadcast(current().constant(np.array(value, x.dtype), weak=x.weak), x.shape)


def as_tensor(x: Tensor | float) -> Tensor:
    return x if isinstance(x, Tensor) else literal(x)


def cast(x: Tensor, dtype: DType, *, weak: bool = False) -> Tensor:
    if x.dtype != dtype:
        return current().emit(p.Map("cast"), [x], Type(dtype, x.shape, weak))
    return x if x.weak == weak else current().emit(p.Alias(), [x], Type(dtype, x.shape, weak))


def common_type(tensors: Sequence[Tensor], *, inexact: bool = False) -> tuple[DType, bool]:
    """The dtype in which tensors meet, and whether the result is still weak."""
    floats = {x.dtype for x in tensors if is_inexact(x.dtype) and not x.weak}
    if len(floats) > 1:
        first, second = sorted(dtype.name for dtype in floats)[:2]
        raise InputError(
            f"{first} meets {second}: convert one with Cast(x, {first}), or give both the same 'dtype'"
        )
    weak_floats = {x.dtype for x in tensors if is_inexact(x.dtype) and x.weak}
    if any(dtype.kind == "c" for dtype in weak_floats):
        return np.result_type(*(floats or weak_floats), np.complex64), not floats
    if floats:
        return floats.pop(), False
    if inexact or weak_floats:
        weak = all(x.weak or not x.shape for x in tensors)
        return (FLOAT64 if weak else current().float_dtype), weak
    strong = {x.dtype for x in tensors if not x.weak}
    if all(x.dtype == BOOL for x in tensors):
        return BOOL, False
    if strong <= {BOOL}:
        return INT64, not strong
    dtype = np.result_type(*strong)
    fits = is_integer(dtype) and all(_fits(x, dtype) for x in tensors if x.weak)
    return (dtype if fits else INT64), False


def known_values(x: Tensor) -> Array | None:
    """A constant that holds every value of `x`, in some arrangement."""
    while x.value is None and isinstance(x.node.primitive, p.Alias | p.View | p.Reshape):
        x = x.node.inputs[0]
    return x.value


def _fits(x: Tensor, dtype: DType) -> bool:
    if (values := known_values(x)) is None:
        return False
    limits = np.iinfo(dtype)
    return limits.min <= int(values.min(initial=0)) and int(values.max(initial=0)) <= limits.max


def promote(*operands: Tensor | float, inexact: bool = False) -> list[Tensor]:
    tensors = [as_tensor(x) for x in operands]
    dtype, weak = common_type(tensors, inexact=inexact)
    return [_converted(x, dtype, weak) for x in tensors]


def _converted(x: Tensor, dtype: DType, weak: bool) -> Tensor:
    graph, result = current(), cast(x, dtype, weak=weak)
    if x.dtype == UINT64 and dtype == INT64:
        return graph.alias(result, *require(result >= 0, _too_large_for_int64))
    if x.dtype == dtype or not is_float(dtype) or x.value is None or result.value is None:
        return result
    if (lost := x.value[np.isinf(result.value) & np.isfinite(x.value)]).size:
        graph.warn(f"{dtype.name} cannot hold {lost.flat[0]:g}, which becomes an infinity")
    return result


def _too_large_for_int64() -> str:
    return "a uint64 of 2**63 or more meets a signed integer: convert one with Cast"


def as_float(x: Tensor) -> Tensor:
    return promote(x, inexact=True)[0]


def widened(x: Tensor) -> Tensor:
    """Booleans and short integers do arithmetic as int32, so that `pixels - 128` cannot wrap."""
    return cast(x, INT32) if x.dtype.kind in "biu" and x.dtype.itemsize < 4 else x


def meet(x: Tensor, dtype: DType, what: str) -> Tensor:
    """`x` in the dtype of the variable that it is for, where that loses nothing unasked."""
    if is_inexact(dtype):
        lossless = not is_inexact(x.dtype) or (x.weak and (x.dtype.kind != "c" or dtype.kind == "c"))
    elif x.value is not None and (x.weak or not is_inexact(x.dtype)):
        lossless = np.array_equal(x.value.real.astype(dtype), x.value)
    else:
        lossless = not is_inexact(x.dtype) and dtype != BOOL
    if lossless or x.dtype == dtype:
        return _converted(x, dtype, False) if is_inexact(dtype) else cast(x, dtype)
    advice = f"use Cast(x, {dtype.name})"
    if is_inexact(x.dtype) and not is_inexact(dtype):
        advice = f"declare a float dtype in its place or, to drop the fractions, {advice}"
    raise InputError(f"{what} is {x.dtype.name} where {dtype.name} is needed: {advice}")


def elementwise(op: str, *operands: Tensor | float) -> Tensor:
    if op in _EXACT_OPERANDS and (result := _beyond_range(op, *map(as_tensor, operands))) is not None:
        return result
    conditions = [as_tensor(operands[0])] if op == "where" else []
    values = promote(*operands[len(conditions) :], inexact=op not in _ON_INTEGERS)
    if op in _WIDENING:
        values = [widened(x) for x in values]
    dtype, weak = values[0].dtype, values[0].weak
    if dtype.kind == "c" and op in _NOT_ON_COMPLEX:
        raise InputError(f"'{op}' is not defined on complex numbers")
    shape, inputs = layout.align(*conditions, *values)
    output = Type(BOOL, shape) if op in COMPARISONS else Type(dtype, shape, weak)
    result = current().emit(p.Map(op), inputs, output)
    return _settled(result, *inputs) if conditions else result


def _beyond_range(op: str, x: Tensor, y: Tensor) -> Tensor | None:
    """`op` in a wider type, if a count or literal may be too large or small for the float that it meets.

    Values that fit are rounded as ever, so the result has the bits that the narrow type would give.
    """
    dtype, weak = common_type([x, y], inexact=op not in _ON_INTEGERS)
    if weak or not is_float(dtype) or dtype == FLOAT64:
        return None
    if not any(_may_not_fit(each, dtype, op) for each in (x, y)):
        return None
    # Only float16 has a range that float32 widens, and no whole number is beyond that.
    wide = FLOAT64 if any(each.dtype == FLOAT64 for each in (x, y)) else FLOAT32

    def operand(each: Tensor) -> Tensor:
        exact = cast(each, wide)
        if each.dtype == dtype:
            return exact
        rounded = cast(cast(each, dtype), wide)
        low, high = _range_kept(dtype, op)
        return where((abs(exact) >= low) & (abs(exact) <= high), rounded, exact)

    result = elementwise(op, operand(x), operand(y))
    return result if op in COMPARISONS else cast(result, dtype)


def _range_kept(dtype: DType, op: str) -> tuple[float, float]:
    """The magnitudes that rounding to `dtype` leaves fit for `op`. A factor needs all of its digits."""
    smallest, highest = float(np.finfo(dtype if dtype.kind == "f" else FLOAT32).tiny), finite_range(dtype)[1]
    return (smallest if op in ("mul", "div") else smallest * 2 / exact_integers(dtype)), highest


def _may_not_fit(x: Tensor, dtype: DType, op: str) -> bool:
    if x.dtype in (dtype, BOOL):
        return False
    low, high = _range_kept(dtype, op)
    if is_integer(x.dtype) and np.iinfo(x.dtype).max <= high:
        return False
    if (values := known_values(x)) is None:
        return True
    sizes = np.abs(values.astype(FLOAT64))
    return bool((((sizes > 0) & (sizes < low)) | ((sizes > high) & (sizes < np.inf))).any())


def _settled(choice: Tensor, condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    """The side that a constant condition chooses. Both sides still get gradients, as at run time."""
    if condition.shape or condition.value is None:
        return choice
    graph = current()
    chosen = layout.broadcast(if_true if graph.decide(condition) else if_false, choice.shape)
    if graph.is_mode(condition) or not is_inexact(choice.dtype):
        return chosen if chosen.guard == choice.guard else graph.alias(chosen, guard=choice.guard)
    # A sparse gradient that passes through a choice comes out dense.
    is_sparse = isinstance(chosen.unaliased().node.primitive, p.SegmentSum)
    return choice if is_sparse else graph.shortcut(chosen, choice)
