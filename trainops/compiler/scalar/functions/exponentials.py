"""Exponentials, logarithms and powers in float64. They need no fused multiply-add."""

import math

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, INT32, INT64
from trainops.compiler.scalar.algebra import equal, is_finite, is_nan, not_equal, where
from trainops.compiler.scalar.formula import Scalar
from trainops.compiler.scalar.functions.parts import (
    LN2,
    Pair,
    bits_of,
    clamped,
    exact_sum,
    is_signed,
    leading,
    like,
    nearest_whole,
    pieces,
    polynomial,
    reinterpreted,
    scaled,
    two_to,
)

_LN2_HIGH, _LN2_LOW = pieces(LN2, 40)
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(INT64))
# Beyond this, exp is 0 or infinite.
_EXP_RANGE = 746
# Beyond this, a 1 beside exp(x) is lost in rounding.
_ONE_IS_LOST = 40
# A Chebyshev fit of erfc(x) * exp(x * x) in powers of (x - 2.5) / (x + 2.5), for x in 1..6.
_ERFC = (
    *(0.2108063640611436, -0.37173673394897294, 0.2517131932174488, -0.12503305237891782),
    *(0.03992253907546523, -0.003993701160123029, -0.0026423659518134547, 0.0008759152875774328),
    *(0.0002283799633257643, -0.00012887483134837842, -3.4175718896856294e-05, 1.8596747731144528e-05),
    *(7.499735050763299e-06, -2.2328516517555215e-06, -1.587633893127344e-06),
)


def _split_exp(x: Scalar, rest: Scalar | float = 0.0) -> tuple[Scalar, Pair]:
    """n and q such that exp(x + rest) = 2**n * (1 + q), for x within the range."""
    n, power = nearest_whole(x * float(1 / LN2))
    a = leading(r := x - n * _LN2_HIGH)
    b = (r - a) + (rest - n * _LN2_LOW)
    t = a + b
    high, lost = exact_sum(a, 0.5 * a * a)
    series = t * t * t * polynomial(t, [1 / math.factorial(k) for k in range(3, 15)])
    return power, (high, (lost + (b + b * (a + 0.5 * b))) + series)


def _joined(power: Scalar, q: Pair) -> Scalar:
    high, lost = exact_sum(like(q[0], 1), q[0])
    return scaled(high + (lost + q[1]), power)


def _joined_less_one(power: Scalar, q: Pair) -> Scalar:
    unit = two_to(power)
    high, lost = exact_sum(unit - 1, unit * q[0])
    return high + (lost + unit * q[1])


def exp(x: Scalar) -> Scalar:
    # Arithmetic that underflows is slow on many CPUs, and masks make very negative inputs common.
    vanishes = x < -_EXP_RANGE
    return where(vanishes, 0, _joined(*_split_exp(where(vanishes, 0, clamped(x, -math.inf, _EXP_RANGE)))))


def expm1(x: Scalar) -> Scalar:
    parts = _split_exp(clamped(x, -_ONE_IS_LOST, _EXP_RANGE))
    return where(x > _ONE_IS_LOST, _joined(*parts), where(equal(x, 0), x, _joined_less_one(*parts)))


def _with_sign_of(x: Scalar, size: Scalar) -> Scalar:
    return where(x < 0, -size, where(x > 0, size, x))


def tanh(x: Scalar) -> Scalar:
    grown = _joined_less_one(*_split_exp(clamped(2 * abs(x), 0, _ONE_IS_LOST)))
    return _with_sign_of(x, grown / (grown + 2))


def sinh(x: Scalar) -> Scalar:
    power, q = _split_exp(clamped(abs(x), 0, _EXP_RANGE))
    grown = _joined_less_one(power, q)
    near = 0.5 * (grown + grown / (grown + 1))
    return _with_sign_of(x, where(abs(x) > _ONE_IS_LOST, _joined(power - 1, q), near))


def cosh(x: Scalar) -> Scalar:
    power, q = _split_exp(clamped(abs(x), 0, _EXP_RANGE))
    half = _joined(power - 1, q)
    return half + 0.25 / half


def erf(x: Scalar) -> Scalar:
    taylor = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(19)]
    near = x + x * polynomial(x * x, [taylor[0] - 1, *taylor[1:]])
    size = clamped(abs(x), 1, 6)
    far = 1 - _joined(*_split_exp(-size * size)) * polynomial((size - 2.5) / (size + 2.5), _ERFC)
    return where(abs(x) < 1, near, _with_sign_of(x, far))


def _split_normal(x: Scalar) -> Pair:
    """n and a small f such that a normal x = 2**n * (1 + f)."""
    bits = bits_of(x) - _SQRT_HALF_BITS
    fraction = reinterpreted((bits & (1 << 52) - 1) + _SQRT_HALF_BITS, FLOAT64)
    return (bits >> 52).cast(INT32).cast(FLOAT64), fraction - 1


def _long_log(x: Scalar) -> Pair:
    """The logarithm of a positive, finite x to about 64 binary digits, as a large power needs."""
    subnormal = x < np.finfo(FLOAT64).tiny.item()
    n, f = _split_normal(where(subnormal, x * (1 << 52), x))
    n = where(subnormal, n - 52, n)
    # log(1 + f) = 2 * atanh(s), with s = f / (2 + f) = a + b. The cube of a is exact.
    divisor, reciprocal = leading(2 + f), 1 / (2 + f)
    a = leading(f * reciprocal, 17)
    b = ((f - a * divisor) - a * (f - (divisor - 2))) * reciprocal
    s, cube = a + b, a * a * a
    third = cube * (1 / 3)
    rest_of_cube = ((cube - 2 * third) - third) + b * (s * s + s * a + a * a)
    series = s * s * s * (s * s) * polynomial(s * s, [1 / k for k in range(5, 27, 2)])
    half, lost = exact_sum(a, third)
    high, lost_too = exact_sum(n * _LN2_HIGH, 2 * half)
    return exact_sum(high, (lost_too + n * _LN2_LOW) + 2 * ((lost + b) + (rest_of_cube * (1 / 3) + series)))


def _where_log_is_finite(x: Scalar, y: Scalar) -> Scalar:
    return where((x > 0) & is_finite(x), y, where(equal(x, 0), -math.inf, where(x < 0, math.nan, x)))


def log(x: Scalar) -> Scalar:
    return _where_log_is_finite(x, _long_log(x)[0])


def log1p(x: Scalar) -> Scalar:
    rounded = 1 + x
    high, low = _long_log(rounded)
    y = _where_log_is_finite(rounded, high + (low + (x - (rounded - 1)) / rounded))
    return where(equal(rounded, 1), x, y)


def power(x: Scalar, y: Scalar) -> Scalar:
    """So nearly rounded correctly that a power which a float can hold comes out exact."""
    high, low = _long_log(abs(x))
    factor = clamped(y, -1e30, 1e30)
    first = leading(factor) * leading(high)
    rest = (factor - leading(factor)) * leading(high) + factor * ((high - leading(high)) + low)
    parts = _split_exp(clamped(first, -_EXP_RANGE, _EXP_RANGE), where(abs(first) < _EXP_RANGE, rest, 0))
    return _as_in_c(x, y, _joined(*parts))


def single_power(x: Scalar, y: Scalar) -> Scalar:
    """For float32, plain float64 has digits enough."""
    n, f = _split_normal(abs(x).cast(FLOAT64))
    s = f / (2 + f)
    exponent = n + s * polynomial(s * s, [float(2 / (k * LN2)) for k in range(1, 19, 2)])
    exponent = clamped(exponent * clamped(y, -1e30, 1e30).cast(FLOAT64), -200, 200)
    n, whole = nearest_whole(exponent)
    size = polynomial((exponent - n) * float(LN2), [1 / math.factorial(k) for k in range(12)])
    return _as_in_c(x, y, (size * two_to(whole)).cast(FLOAT32))


def _as_in_c(x: Scalar, y: Scalar, size: Scalar) -> Scalar:
    """`size`, which is abs(x) ** y for a finite x other than 0, with the signs and special cases of C."""
    is_ordinary = (abs(x) > 0) & is_finite(x)
    size = where(is_ordinary, size, where((abs(x) > 1) ^ (y < 0), like(x, math.inf), 0))
    is_whole = equal(y.apply("rint", y), y)
    is_odd = is_whole & not_equal(y.apply("rint", 0.5 * y), 0.5 * y)
    is_undefined = is_nan(x) | is_nan(y) | ((x < 0) & is_ordinary & ~is_whole)
    signed = where(is_undefined, math.nan, where(is_signed(x) & is_odd, -size, size))
    return where(equal(x, 1) | equal(y, 0), 1, signed)
