"""The float32 functions that networks spend their time in, computed in float32 with fused multiply-adds."""

import math
from collections.abc import Sequence

import numpy as np

from trainops.base.dtypes import FLOAT32
from trainops.compiler.scalar.algebra import equal, is_finite, where
from trainops.compiler.scalar.formula import Scalar
from trainops.compiler.scalar.functions.parts import (
    LN2,
    bits_of,
    clamped,
    like,
    reinterpreted,
    scaled,
    two_to,
)

# ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = float(LN2) - _LN2_HIGH
# Adding this rounds a small float to a whole number, and leaves that in the sum's low bits.
_ROUNDER = 1.5 * 2**23
_ROUNDER_BITS = int(np.float32(_ROUNDER).view(np.int32))
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
# A least-squares fit of erfc(x) * exp(x * x) in powers of 1 / x, for x in 1..4.
_ERFC = (-0.00175698031, 0.57866695, -0.0366359278, -0.305147059, 0.303856784, -0.13623406, 0.0248338777)


def _fma(x: Scalar, y: Scalar | float, z: Scalar | float) -> Scalar:
    return x.apply("fma", x, y, z)


def _polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    total = like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(total, x, coefficient)
    return total


def _split_exp(x: Scalar) -> tuple[Scalar, Scalar]:
    """n and q such that exp(x) = 2**n * (1 + q)."""
    shifted = _fma(x, 1 / float(LN2), _ROUNDER)
    n = shifted - _ROUNDER
    r = _fma(n, -_LN2_LOW, _fma(n, -_LN2_HIGH, x))
    tail = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8)])
    return bits_of(shifted) - _ROUNDER_BITS, _fma(tail, r * r, r)


def exp(x: Scalar) -> Scalar:
    # Arithmetic that underflows is slow on many CPUs, and masks make very negative inputs common.
    vanishes = x < -104
    n, q = _split_exp(where(vanishes, 0, where(x > 89, 89, x)))
    return where(vanishes, 0, scaled(q + 1, n))


def _bounded_expm1(x: Scalar) -> Scalar:
    n, q = _split_exp(clamped(x, -20, 20))
    return _fma(two_to(n), q, two_to(n) - 1)


def expm1(x: Scalar) -> Scalar:
    return where(x > 20, exp(x), where(equal(x, 0), x, _bounded_expm1(x)))


def tanh(x: Scalar) -> Scalar:
    grown = _bounded_expm1(2 * abs(x))
    size = grown / (grown + 2)
    return where(x < 0, -size, where(x > 0, size, x))


def log(x: Scalar) -> Scalar:
    subnormal = x < 2.0**-126
    bits = bits_of(where(subnormal, x * 2.0**23, x)) - _SQRT_HALF_BITS
    exponent = (bits >> 23).cast(FLOAT32)
    exponent = where(subnormal, exponent - 23, exponent)
    # x = 2**exponent * (1 + f), and log(1 + f) = 2 * atanh(s).
    f = reinterpreted((bits & 0x7FFFFF) + _SQRT_HALF_BITS, FLOAT32) - 1
    s, half_square = f / (2 + f), 0.5 * f * f
    series = s * s * _polynomial(s * s, [2 / 3, 2 / 5, 2 / 7, 2 / 9])
    y = _fma(exponent, _LN2_HIGH, f - (half_square - _fma(s, half_square + series, exponent * _LN2_LOW)))
    unusual = where(equal(x, 0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & is_finite(x), y, unusual)


def log1p(x: Scalar) -> Scalar:
    rounded = 1 + x
    y = log(rounded)
    return where(equal(rounded, 1), x, where(is_finite(y), y + (x - (rounded - 1)) / rounded, y))


def erf(x: Scalar) -> Scalar:
    taylor = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(11)]
    near = _fma(x, _polynomial(x * x, [taylor[0] - 1, *taylor[1:]]), x)
    size = clamped(abs(x), 1, 4)
    far = 1 - exp(-size * size) * _polynomial(1 / size, _ERFC)
    return where(abs(x) < 1, near, where(x < 0, -far, far))
