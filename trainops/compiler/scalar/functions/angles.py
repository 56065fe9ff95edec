"""Sines, cosines, tangents and their inverses in float64."""

import math
from collections.abc import Callable
from typing import NamedTuple

from trainops.base.dtypes import FLOAT64, INT64, UINT64
from trainops.compiler.scalar.algebra import equal, is_finite, is_nan, not_equal, sqrt, where
from trainops.compiler.scalar.formula import Scalar
from trainops.compiler.scalar.functions.parts import (
    Pair,
    exact_sum,
    inverse_tangent_of_reciprocal,
    is_signed,
    leading,
    like,
    nearest_whole,
    pieces,
    polynomial,
    reinterpreted,
    shifted_left,
)

_PI = 16 * inverse_tangent_of_reciprocal(5) - 4 * inverse_tangent_of_reciprocal(239)
# Below this, the number of quarter turns has so few digits that its products with these pieces are exact.
_FAR = 1 << 20
_QUARTER_TURN = pieces(_PI / 2, 33, 33, 33)
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 9)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(2, 9)]
_LOW_HALF = 0xFFFFFFFF


class Angle(NamedTuple):
    """So many quarter turns, and at most an eighth of a turn more or less."""

    quarters: Scalar
    rest: Pair


def is_far(x: Scalar) -> Scalar:
    return (abs(x) >= _FAR) & is_finite(x)


def near_angle(x: Scalar) -> Angle:
    n, quarters = nearest_whole(x * float(2 / _PI))
    rest, lost = exact_sum(x - n * _QUARTER_TURN[0], n * -_QUARTER_TURN[1])
    rest, lost_too = exact_sum(rest, n * -_QUARTER_TURN[2])
    return Angle(quarters, (rest, (lost + lost_too) - n * _QUARTER_TURN[3]))


def far_angle(x: Scalar) -> Angle:
    """Payne and Hanek's method: of the digits of 1 / 2pi, only those near the exponent of x matter."""
    bits = reinterpreted(abs(x), UINT64)
    mantissa = (bits & _LOW_HALF, ((bits >> 32) & 0xFFFFF) | 0x100000)
    carry, digits = like(bits, 0), []
    for digit in reversed(_digits_of_a_radian((bits >> 52) - (1075 - 64))):
        total = mantissa[0] * digit + (carry & _LOW_HALF)
        carry = (total >> 32) + mantissa[1] * digit + (carry >> 32)
        digits.append((total & _LOW_HALF).cast(INT64))
    quarters = (digits[-1] + (1 << 29)) >> 30
    high, low = (digits.pop() - shifted_left(quarters, 30)).cast(FLOAT64), like(x, 0)
    for place, digit in enumerate(reversed(digits), 1):
        high, lost = exact_sum(high, digit.cast(FLOAT64) * (1 / (1 << 32 * place)))
        low = low + lost
    unit, more = pieces(2 * _PI / (1 << 32), 26)
    high, low = exact_sum(leading(high) * unit, ((high - leading(high)) + low) * unit + (high + low) * more)
    negative = x < 0
    return Angle(
        where(negative, -quarters, quarters), (where(negative, -high, high), where(negative, -low, low))
    )


def _digits_of_a_radian(skipped: Scalar) -> list[Scalar]:
    """Six digits of 32 bits of 2**-64 / 2pi, after so many bits. Choices stand in for a table's lookup."""
    words = [like(skipped, int((1 << 64 * i) / (2 * _PI)) % (1 << 64)) for i in range(20)]
    for step in (16, 8, 4, 2, 1):
        moves = not_equal(skipped & 64 * step, 0)
        words = [where(moves, words[min(i + step, len(words) - 1)], words[i]) for i in range(step + 3)]
    shift = skipped & 63
    window = [
        shifted_left(words[i], shift) | shift.apply("shr", words[i + 1] >> 1, 63 - shift) for i in range(3)
    ]
    return [half for word in window for half in (word >> 32, word & _LOW_HALF)]


def _sine(quarters: Scalar, rest: Pair) -> Scalar:
    r, more = rest
    square = r * r
    sine = r + (r * square * polynomial(square, _SINE) + more * (1 - 0.5 * square))
    high, lost = exact_sum(like(r, 1), -0.5 * square)
    cosine = high + (lost + (square * square * polynomial(square, _COSINE) - r * more))
    size = where(equal(quarters & 1, 0), sine, cosine)
    return where(equal(quarters & 2, 0), size, -size)


def sin(x: Scalar, reduced: Callable[[Scalar], Angle] = near_angle) -> Scalar:
    return where(equal(x, 0), x, _sine(*reduced(x)))


def cos(x: Scalar, reduced: Callable[[Scalar], Angle] = near_angle) -> Scalar:
    quarters, rest = reduced(x)
    return _sine(quarters + 1, rest)


def tan(x: Scalar, reduced: Callable[[Scalar], Angle] = near_angle) -> Scalar:
    return sin(x, reduced) / cos(x, reduced)


def atan2(y: Scalar, x: Scalar) -> Scalar:
    steep = abs(y) > abs(x)
    high, low = _first_octant(where(steep, abs(x), abs(y)), where(steep, abs(y), abs(x)))
    quarters = where(steep, 1, where(is_signed(x), 2, like(x, 0)))
    way = where(steep ^ is_signed(x), -1, like(x, 1))
    quarter, more = pieces(_PI / 2, 53)
    high, lost = exact_sum(quarters * quarter, way * high)
    size = high + ((lost + quarters * more) + way * low)
    return where(is_nan(x) | is_nan(y), math.nan, where(is_signed(y), -size, size))


def _first_octant(rise: Scalar, run: Scalar) -> Pair:
    """atan(rise / run), as the angle of the slope 0, 1/2 or 1, and the little that is left."""
    # Scaled so that nothing below overflows or is subnormal.
    scale = where(run > 1e300, 0.25, where(run < 1e-290, like(run, 1 << 100), 1))
    rise = where(is_finite(run), rise * scale, where(is_finite(rise), 0, like(rise, 1)))
    run = where(is_finite(run) & (run > 0), run * scale, 1)

    def by_slope(middle: float, top: float) -> Scalar:
        return where(rise < 0.3 * run, 0, where(rise < 0.72 * run, like(run, middle), top))

    slope = by_slope(0.5, 1)
    u = (rise - slope * run) / (run + slope * rise)
    known = zip(pieces(inverse_tangent_of_reciprocal(2, digits=200), 53), pieces(_PI / 4, 53), strict=True)
    high, low = (by_slope(*each) for each in known)
    series = u * (u * u) * polynomial(u * u, [(-1) ** k / (2 * k + 1) for k in range(1, 16)])
    return high, u + (low + series)


def atan(x: Scalar) -> Scalar:
    return atan2(x, like(x, 1))


def _other_side(x: Scalar) -> Scalar:
    """sqrt(1 - x * x), without cancelling."""
    gap = 1 - abs(x)
    return sqrt(where(gap > 0.5, 1 - x * x, 2 * gap - gap * gap))


def asin(x: Scalar) -> Scalar:
    return atan2(x, _other_side(x))


def acos(x: Scalar) -> Scalar:
    return atan2(_other_side(x), x)
