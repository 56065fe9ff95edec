"""Maths that TensorFlow builds Gelu, its distributions, and the gradients of Prod and Xlogy, from."""

import functools
import math
import operator

from trainops.base.dtypes import FLOAT64, DType
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.builder import Type
from trainops.compiler.graph.derivatives import zero_with
from trainops.compiler.graph.elementwise import as_float, elementwise, widened
from trainops.compiler.graph.gradient import with_gradient
from trainops.compiler.graph.integers import exactly
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.algebra import equal, exp, log, log1p, sign, sqrt, where
from trainops.errors import InputError
from trainops.ops.arithmetic import divide, zero_at
from trainops.ops.reductions import Cumsum
from trainops.ops.registry import op

# B2, B4, ...: with these, Stirling's series is exact in float64 from _STIRLING_FROM on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
_STIRLING_FROM = 10
_WINITZKI = 0.147


@op("out")
def Cumprod(x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Running products along an axis."""
    settings = (layout.axis_of(axis, x.rank), exclusive, reverse)

    def running(x: Tensor) -> Tensor:
        return routines.call(
            routines.running_product, [x], Type(x.dtype, x.shape, x.weak), settings=settings
        )[0]

    def onwards(g: Tensor, products: Tensor) -> Tensor:
        return Cumsum(zero_with(g, g * products), axis, exclusive, not reverse)

    def backward(g: Tensor) -> list[Tensor]:
        # A zero cannot be divided out, so the first is left out instead. It hides any later one.
        zero = equal(x, 0)
        first = zero & equal(Cumsum(zero, axis, False, reverse), 1)
        without = Cumprod(where(first, 1, x), axis, exclusive, reverse)
        sums = where(first, onwards(g, without), onwards(g, y))
        return [zero_with(sums, sums / where(zero, 1, x))]

    x = widened(x)
    y = with_gradient(exactly(running, x, span=lambda each: each.multiplied(x.shape[axis])), [x], backward)
    return y


@op("y")
def Erfc(x: Tensor) -> Tensor:
    """1 - erf(x), accurate for large x."""
    x = as_float(x)
    wide = x.cast(FLOAT64)
    # Where the subtraction would cancel too many digits, Laplace's continued fraction takes over.
    start, terms = (1.5, 100) if x.dtype == FLOAT64 else (4, 8)
    fraction = wide
    for n in range(terms, 0, -1):
        fraction = wide + (n / 2) / fraction
    bell = exp(-wide * wide) / math.sqrt(math.pi)
    y = where(wide < start, 1 - elementwise("erf", wide), bell / fraction).cast(x.dtype)
    return with_gradient(y, [x], lambda g: [zero_with(g, g * (-2 * bell).cast(x.dtype))])


@op("z")
def Xdivy(x: Tensor, y: Tensor) -> Tensor:
    """x / y, or 0 where x is 0."""
    return zero_at(x, divide(x, y))


@op("z")
def Xlog1py(x: Tensor, y: Tensor) -> Tensor:
    """x * log(1 + y), or 0 where x is 0."""
    return zero_at(x, x * log1p(y))


def _in_float64(x: Tensor) -> tuple[Tensor, DType]:
    if (x := as_float(x)).dtype.kind == "c":
        raise InputError("complex numbers are not supported")
    return x.cast(FLOAT64), x.dtype


@op("y")
def Asinh(x: Tensor) -> Tensor:
    """The inverse hyperbolic sine."""
    x, dtype = _in_float64(x)
    side = where(x < 0, -1, 1)
    size = x * side
    y = where(size > 2**28, log(size) + math.log(2), log1p(size + size * size / (1 + sqrt(1 + x * x))))
    return with_gradient(y * side, [x], lambda g: [zero_with(g, g / sqrt(1 + x * x))]).cast(dtype)


@op("y")
def Acosh(x: Tensor) -> Tensor:
    """The inverse hyperbolic cosine."""
    x, dtype = _in_float64(x)
    return log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)).cast(dtype)


@op("y")
def Atanh(x: Tensor) -> Tensor:
    """The inverse hyperbolic tangent."""
    x, dtype = _in_float64(x)
    return ((log1p(x) - log1p(-x)) / 2).cast(dtype)


@op("y")
def Erfinv(x: Tensor) -> Tensor:
    """The inverse of Erf."""
    x, dtype = _in_float64(x)
    size = abs(x)
    # Winitzki's approximation has three digits, and each of Halley's steps nearly triples them.
    depth = -(log1p(size) + log1p(-size))
    middle = 2 / (math.pi * _WINITZKI) - depth / 2
    y = sqrt(abs(sqrt(middle * middle + depth / _WINITZKI) - middle))
    for _ in range(3 if dtype == FLOAT64 else 2):
        excess = elementwise("erf", y) - size
        if dtype == FLOAT64:
            excess = where(size < 0.5, excess, (1 - size) - Erfc(y))
        newton = excess * exp(y * y) * (math.sqrt(math.pi) / 2)
        y = y - newton / (1 + y * newton)
    y = where(equal(size, 1), math.inf, y) * sign(x)
    marked = with_gradient(
        y, [x], lambda g: [zero_with(g, g * exp(marked * marked) * (math.sqrt(math.pi) / 2))]
    )
    return marked.cast(dtype)


def _climb(x: Tensor) -> tuple[Tensor, list[Tensor], Tensor]:
    """A point where Stirling's series holds, the steps from `x` or `1 - x` up to it, and if there are any."""
    start = where(x > 0, x, 1 - x)
    is_low = start < _STIRLING_FROM
    steps = [where(is_low, start + n, 1) for n in range(_STIRLING_FROM)]
    return where(is_low, start + _STIRLING_FROM, start), steps, is_low


def _from_nearest_whole(x: Tensor) -> Tensor:
    return x - elementwise("rint", x)


@op("y")
def Lgamma(x: Tensor) -> Tensor:
    """The logarithm of the gamma function's absolute value."""
    x, dtype = _in_float64(x)
    z, steps, _ = _climb(x)
    series = sum(b / (2 * n * (2 * n - 1)) / z ** (2.0 * n - 1) for n, b in enumerate(_BERNOULLI, 1))
    y = (z - 0.5) * (log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    y = y - log(functools.reduce(operator.mul, steps))
    reflected = log(math.pi / elementwise("sin", math.pi * abs(_from_nearest_whole(x)))) - y
    y = where(equal(x, 1) | equal(x, 2), 0, where(x > 0, y, where(equal(x, -math.inf), math.inf, reflected)))
    return with_gradient(y, [x], lambda g: [zero_with(g, g * Digamma(x))]).cast(dtype)


@op("y")
def Digamma(x: Tensor) -> Tensor:
    """The derivative of Lgamma."""
    x, dtype = _in_float64(x)
    z, steps, is_low = _climb(x)
    series = sum(b / (2 * n) / z ** (2.0 * n) for n, b in enumerate(_BERNOULLI, 1))
    y = log(z) - 0.5 / z - series - where(is_low, sum(1 / step for step in steps), 0)
    fraction = _from_nearest_whole(x)
    # At 0 the limit from above is taken, as Lgamma's gradient needs. The other poles have no side.
    undefined = where(equal(fraction, 0) & (x < 0), math.nan, 0)
    reflected = y - math.pi / elementwise("tan", math.pi * fraction) + undefined
    return where(x > 0, y, reflected).cast(dtype)
