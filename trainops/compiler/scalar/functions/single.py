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
# Minimax fits: of erf(x) / x - 1 in x * x up to 1, of log2(erfc(x)) in x - 1 up to 3, and of 2**x around 0.
_ERF = (0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.005187162, -0.0007997853, 7.806903e-05)
_LOG2_ERFC = (-2.6684167, -3.807215, -1.2165028, -0.059227142, 0.013059154, -0.0016717245)
_EXP2 = (1.0000001, 0.69314724, 0.24021916, 0.055500858, 0.009685307, 0.0013520637)
# Of (sin(x) / x - 1) / x**2 in x * x up to 1.63, and the same for atan up to 1.
_SINE = (-0.16666657, 0.008332991, -0.0001980396, 2.5931304e-06)
_ATAN = (
    -0.33333153,
    0.19993769,
    -0.14211024,
    0.10665893,
    -0.075519934,
    0.043209426,
    -0.01636652,
    0.0029203598,
)
# Three float32 numbers that add up to pi.
_PI = (3.1415927410125732, -8.742277657347586e-08, -3.4302490200117637e-15)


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
    size = where(abs(x) < 4, abs(x), 4)
    near = _fma(x, _polynomial(size * size, _ERF), x)
    power = _polynomial(size - 1, _LOG2_ERFC)
    shifted = power + _ROUNDER
    rest = _polynomial(power - (shifted - _ROUNDER), _EXP2)
    far = _fma(rest, -two_to(bits_of(shifted) - _ROUNDER_BITS), 1)
    return where(abs(x) >= 1, reinterpreted(bits_of(far) | bits_of(x) & -(1 << 31), FLOAT32), near)


def sin(x: Scalar) -> Scalar:
    """Like `cos`, for angles that are not far."""
    shifted = _fma(x, 1 / math.pi, _ROUNDER)
    return where(equal(x, 0), x, _sine(x, shifted - _ROUNDER, bits_of(shifted)))


def cos(x: Scalar) -> Scalar:
    shifted = _fma(x, 1 / math.pi, 0.5) + _ROUNDER
    return _sine(x, shifted - _ROUNDER - 0.5, bits_of(shifted))


def _sine(x: Scalar, half_turns: Scalar, flips: Scalar) -> Scalar:
    for part in _PI:
        x = _fma(half_turns, -part, x)
    size = clamped(_fma(_polynomial(x * x, _SINE) * (x * x), x, x), -1, 1)
    return where(equal(flips & 1, 0), size, -size)


def atan(x: Scalar) -> Scalar:
    is_steep = abs(x) > 1
    slope = where(is_steep, 1 / abs(x), abs(x))
    # The square of a tiny slope would underflow, which is slow.
    square = (least := where(slope < 2.0**-30, 0, slope)) * least
    angle = _fma(_polynomial(square, _ATAN) * square, slope, slope)
    size = where(is_steep, (_PI[1] / 2 - angle) + _PI[0] / 2, angle)
    return reinterpreted(bits_of(size) | bits_of(x) & -(1 << 31), FLOAT32)
