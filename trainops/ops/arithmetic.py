"""Elementwise maths, comparisons and logic. Operands broadcast as in NumPy."""

import functools
import math
import operator
from collections.abc import Callable

from trainops.base.dtypes import BOOL, FLOAT32, DType, is_half, is_inexact, is_integer
from trainops.compiler.graph import layout
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.derivatives import zero_with
from trainops.compiler.graph.elementwise import as_float, cast, common_type, elementwise, promote, widened
from trainops.compiler.graph.gradient import stop_gradient, with_gradient
from trainops.compiler.graph.integers import exactly
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.spans import Span
from trainops.compiler.scalar import algebra as m
from trainops.errors import InputError
from trainops.ops.registry import op
from trainops.ops.values import spanning


def _unary(names: str, doc: str, function: Callable[[Tensor], Tensor]) -> None:
    @op("y", names=names, doc=doc)
    def unary(x: Tensor) -> Tensor:
        return function(x)


def _binary(names: str, doc: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @op("z", names=names, doc=doc)
    def binary(x: Tensor, y: Tensor) -> Tensor:
        return function(x, y)


def boolean(x: Tensor) -> Tensor:
    if x.dtype != BOOL:
        raise InputError(f"expected true or false, not {x.dtype.name}: compare it, as in 'x != 0'")
    return x


def square_of_real(x: Tensor) -> Tensor:
    """For the ops that would multiply a complex number by its conjugate."""
    if x.dtype.kind == "c":
        raise InputError("complex numbers are not supported")
    return x * x


def nonzero_divisor(y: Tensor) -> list[Tensor]:
    return require(m.not_equal(y, 0), lambda: "integer division by zero")


def _has_float(*operands: Tensor) -> bool:
    """If so, the other operand is best left as it is: it need not fit that float's type."""
    return any(is_inexact(x.dtype) for x in operands)


def divide(x: Tensor, y: Tensor) -> Tensor:
    if _has_float(x, y):
        return x / y
    dtype, weak = common_type([x, y], inexact=True)
    wide = FLOAT32 if is_half(dtype) else dtype
    return cast(cast(x, wide, weak=weak) / cast(y, wide, weak=weak), dtype, weak=weak)


def _divisible(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    if _has_float(x, y):
        return x, y
    x, y = map(widened, promote(x, y))
    # The gradient of a scalar's sum takes its empty list of axes modulo its rank, 0.
    return x, (current().alias(y, *nonzero_divisor(y)) if x.size else y)


def _overshoots(remainder: Tensor, divisor: Tensor) -> Tensor:
    return m.not_equal(remainder, 0) & m.not_equal(remainder < 0, divisor < 0)


def _quotient(divide: Callable[[Tensor, Tensor], Tensor], x: Tensor, y: Tensor) -> Tensor:
    """Only the lowest integer over -1 can overflow."""
    return exactly(divide, *_divisible(x, y), span=lambda x, y: Span(0, 0) | x | (-x if y.low < 0 else x))


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    return m.floor(x / y) if _has_float(x, y) else x / y - _overshoots(m.remainder(x, y), y)


def _floor_mod(x: Tensor, y: Tensor) -> Tensor:
    x, y = _divisible(x, y)
    remainder = m.remainder(x, y)
    return m.where(_overshoots(remainder, y), remainder + y, remainder)


def _may_leave_integers(x: Tensor, y: Tensor) -> bool:
    """Whether a power of literals and integer scalars, such as 10 ** -step, may not fit an integer."""
    if y.weak and y.value is not None and (y.value.real < 0).any():
        return True
    if x.shape or y.shape or not (x.weak or y.weak):
        return False
    if x.value is None or y.value is None:
        return y.value is None or bool(y.value.real > 2)
    return bool(y.value.real < 0 or abs(x.value + 0.0) ** y.value.real >= 2**63)


def _power(x: Tensor, y: Tensor) -> Tensor:
    is_product = y.weak and not y.shape and y.value is not None and y.value in (2, 3)
    if _has_float(x, y) and not is_product:
        return x**y
    base, exponent = promote(x, y, inexact=_may_leave_integers(x, y))
    if is_product:
        return exactly(lambda x: x * x if y.value == 2 else x * x * x, base)
    if is_integer(exponent.dtype):
        check = require(exponent >= 0, lambda: "an integer cannot be raised to a negative power")
        exponent = current().alias(exponent, *check)
    return exactly(operator.pow, base, exponent)


def _rounding(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: elementwise(name, x) if is_inexact(x.dtype) else x


def sigmoid(x: Tensor) -> Tensor:
    x = as_float(x)
    if x.dtype.kind == "c":
        return 1 / (1 + m.exp(-x))
    # exp(-|x|) cannot overflow, and keeps small results accurate.
    small = m.exp(-abs(x))
    y = m.where(x < 0, small, 1) / (1 + small)
    marked = with_gradient(y, [x], lambda g: [zero_with(g, g * marked * (1 - marked))])
    return marked


def zero_at(factor: Tensor, product: Tensor) -> Tensor:
    """A product that is 0 wherever this factor is. Where it is 0 of itself, it keeps its gradient."""
    return m.nan_to_zero(product + 0, m.equal(factor, 0))  # Adding turns -0 into 0.


for _name, _op, _doc in [
    ("Sqrt", "sqrt", "The square root."),
    ("Rsqrt", "rsqrt", "1 / sqrt(x)."),
    ("Exp", "exp", "e to the power x."),
    ("Expm1", "expm1", "exp(x) - 1, accurate for small x."),
    ("Log", "log", "The natural logarithm."),
    ("Log1p", "log1p", "log(1 + x), accurate for small x."),
    ("Tanh", "tanh", "The hyperbolic tangent."),
    ("Sinh", "sinh", "The hyperbolic sine."),
    ("Cosh", "cosh", "The hyperbolic cosine."),
    ("Sin", "sin", "The sine of radians."),
    ("Cos", "cos", "The cosine of radians."),
    ("Tan", "tan", "The tangent of radians."),
    ("Asin", "asin", "The inverse sine."),
    ("Acos", "acos", "The inverse cosine."),
    ("Atan", "atan", "The inverse tangent."),
    ("Erf", "erf", "The Gauss error function."),
]:
    _unary(_name, _doc, functools.partial(elementwise, _op))

_unary("Neg", "-x.", functools.partial(exactly, operator.neg))
_unary("Abs", "|x|.", functools.partial(exactly, abs))
_unary("Floor", "Rounds down.", _rounding("floor"))
_unary("Ceil", "Rounds up.", _rounding("ceil"))
_unary("Round Rint", "Rounds to the nearest whole number, ties to even.", _rounding("rint"))
_unary("Sign", "-1, 0 or 1.", lambda x: stop_gradient(m.sign(x)))
_unary("Square", "x * x.", functools.partial(exactly, lambda x: x * x))
_unary("Reciprocal Inv", "1 / x.", lambda x: 1 / as_float(x))
_unary("Sigmoid", "1 / (1 + exp(-x)).", sigmoid)
_unary("IsNan", "Whether x is NaN.", m.is_nan)
_unary("IsInf", "Whether x is infinite.", lambda x: m.equal(abs(x), math.inf))
_unary("IsFinite", "Whether x is neither NaN nor infinite.", m.is_finite)
_unary("LogicalNot", "`not x`.", lambda x: ~boolean(x))

_binary("AddV2 Add", "`x + y`.", functools.partial(exactly, operator.add))
_binary("Sub", "`x - y`.", functools.partial(exactly, operator.sub))
_binary("Mul", "`x * y`.", functools.partial(exactly, operator.mul))
_binary("RealDiv", "`x / y`; integers become floats.", divide)
_binary("Div", "x / y; integers divide towards zero.", functools.partial(_quotient, operator.truediv))
_binary("FloorDiv", "`x // y`: the quotient, rounded down.", functools.partial(_quotient, _floor_divide))
_binary("FloorMod", "`x % y`: the remainder, with the sign of y.", _floor_mod)
_binary("Mod TruncateMod", "The remainder, with the sign of x.", lambda x, y: m.remainder(*_divisible(x, y)))
_binary("Pow", "`x ** y`.", _power)
_binary("Maximum", "The larger, or NaN if either is NaN.", m.maximum)
_binary("Minimum", "The smaller, or NaN if either is NaN.", m.minimum)
_binary(
    "SquaredDifference",
    "(x - y) squared.",
    lambda x, y: exactly(square_of_real, exactly(operator.sub, x, y), span=lambda d: d * d),
)
_binary(
    "DivNoNan",
    "x / y, or 0 where y is 0.",
    lambda x, y: m.where(m.equal(y, 0), 0, divide(x, y)),
)
_binary("MulNoNan", "x * y, or 0 where y is 0.", lambda x, y: zero_at(y, exactly(operator.mul, x, y)))
_binary(
    "Xlogy",
    "x * log(y), or 0 where x is 0.",
    lambda x, y: zero_at(x, x * m.log(y)),
)
_binary("Less", "`x < y`.", operator.lt)
_binary("LessEqual", "`x <= y`.", operator.le)
_binary("Greater", "`x > y`.", operator.gt)
_binary("GreaterEqual", "`x >= y`.", operator.ge)
_binary("LogicalAnd", "`x and y`.", lambda x, y: boolean(x) & boolean(y))
_binary("LogicalOr", "`x or y`.", lambda x, y: boolean(x) | boolean(y))


@op("z")
def Equal(x: Tensor, y: Tensor, incompatible_shape_error: bool = True) -> Tensor:
    """`x == y`."""
    return m.equal(x, y)


@op("z")
def NotEqual(x: Tensor, y: Tensor, incompatible_shape_error: bool = True) -> Tensor:
    """`x != y`."""
    return m.not_equal(x, y)


@op("z")
def Atan2(y: Tensor, x: Tensor) -> Tensor:
    """The angle of the point (x, y)."""
    return elementwise("atan2", y, x)


@op("sum")
def AddN(inputs: list[Tensor]) -> Tensor:
    """The sum of tensors of one shape."""
    return functools.reduce(
        functools.partial(exactly, operator.add),
        [layout.conform(x, inputs[0].shape, "an input") for x in inputs],
    )


@op("y")
def Cast(x: Tensor, DstT: DType, Truncate: bool = False) -> Tensor:
    """Converts to another dtype. Floats become integers towards zero, saturating; NaN becomes 0."""
    if Truncate:
        raise InputError("'Truncate' is not supported: floats round to nearest")
    return cast(x, DstT)


@op()
def SelectV2(condition: Tensor, t: Tensor, e: Tensor) -> Tensor:
    """`t` where the condition holds and `e` elsewhere; all three broadcast."""
    return m.where(boolean(condition), t, e)


@op()
def Select(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`x` where the condition holds and `y` elsewhere. A vector condition picks whole rows."""
    if condition.rank == 1:
        condition = spanning(condition, max(x.rank, y.rank))
    return m.where(boolean(condition), x, y)


@op()
def ClipByValue(t: Tensor, clip_value_min: Tensor, clip_value_max: Tensor) -> Tensor:
    """`t`, held between two bounds."""
    return m.maximum(m.minimum(t, clip_value_max), clip_value_min)
