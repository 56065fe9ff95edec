"""The exact steps that the functions are put together from."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType
from trainops.compiler.scalar.algebra import where
from trainops.compiler.scalar.formula import Scalar

Pair = tuple[Scalar, Scalar]
"""A number as a sum of two floats, of which the second is much the smaller."""


def like(x: Scalar, value: float) -> Scalar:
    return x.tracer.constant(value, x.dtype)


def reinterpreted(x: Scalar, dtype: DType) -> Scalar:
    return x.tracer.term("bitcast", dtype, [x])


def bits_of(x: Scalar) -> Scalar:
    return reinterpreted(x, INT64 if x.dtype == FLOAT64 else INT32)


def shifted_left(x: Scalar, bits: Scalar | int) -> Scalar:
    return x.apply("shl", x, bits)


def is_signed(x: Scalar) -> Scalar:
    """Below zero, or -0."""
    return bits_of(x) < 0


def clamped(x: Scalar, low: float, high: float) -> Scalar:
    return where(x < low, low, where(x > high, high, x))


def two_to(power: Scalar) -> Scalar:
    """The normal float that is as wide as the integer `power`."""
    dtype = FLOAT64 if power.dtype == INT64 else FLOAT32
    return reinterpreted(shifted_left(power + (np.finfo(dtype).maxexp - 1), np.finfo(dtype).nmant), dtype)


def scaled(x: Scalar, power: Scalar) -> Scalar:
    """x * 2**power, in two factors so that it can overflow and be subnormal."""
    return x * two_to(power >> 1) * two_to(power - (power >> 1))


def nearest_whole(x: Scalar) -> Pair:
    """As a float64 and as an int64. Adding a large number rounds, and leaves the result in the low bits."""
    rounder = np.float64(3 << 51)
    total = x + float(rounder)
    return total - float(rounder), bits_of(total) - int(rounder.view(INT64))


def leading(x: Scalar, digits: int = 26) -> Scalar:
    """The first binary digits of a float64. Products of few digits are exact."""
    return reinterpreted(bits_of(x) & -(1 << 53 - digits), FLOAT64)


def exact_sum(larger: Scalar, smaller: Scalar) -> Pair:
    """The rounded sum, and what rounding lost. `larger` may also be zero."""
    total = larger + smaller
    return total, (larger - total) + smaller


def polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    """From the constant term up. Even and odd powers are two chains, which a CPU runs side by side."""

    def chain(terms: Sequence[float]) -> Scalar:
        return like(x, terms[0]) if len(terms) == 1 else chain(terms[1:]) * (x * x) + terms[0]

    return chain(coefficients[::2]) + x * chain(coefficients[1::2])


def inverse_tangent_of_reciprocal(n: int, *, hyperbolic: bool = False, digits: int = 1400) -> Fraction:
    """atan(1 / n), to nearly so many binary digits. Constants come from here, not from the C library."""
    total, power, odd = 0, (1 << digits) // n, 1
    while power:
        total += power // odd if hyperbolic or odd % 4 == 1 else -(power // odd)
        power, odd = power // (n * n), odd + 2
    return Fraction(total, 1 << digits)


def pieces(value: Fraction, *digits: int) -> list[float]:
    """Floats of so many binary digits each, and a last one of all 53, that add up to `value`."""
    found = []
    for count in digits:
        found.append(float((np.float64(value).view(INT64) & -(1 << 53 - count)).view(FLOAT64)))
        value -= Fraction(found[-1])
    return [*found, float(value)]


LN2 = 2 * inverse_tangent_of_reciprocal(3, hyperbolic=True, digits=200)
