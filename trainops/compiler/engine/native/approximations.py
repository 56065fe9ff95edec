"""float32 exp, log and their kin as formulas that vectorise, which calls into libm do not.

Each is within 3 units in the last place, and is right at zeros, infinities and NaN.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from trainops.base.dtypes import FLOAT32, INT32, DType, is_float
from trainops.compiler.scalar.algebra import equal, is_finite, where
from trainops.compiler.scalar.formula import Formula, Scalar, Tracer

# ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# Adding this rounds a small float to a whole number, and leaves that in the sum's low bits.
_ROUNDER = 1.5 * 2**23
_ROUNDER_BITS = int(np.float32(_ROUNDER).view(np.int32))
_SQRT_HALF_BITS = int(np.float32(math.sqrt(0.5)).view(np.int32))
# A least-squares fit of erfc(x) * exp(x * x) in powers of 1 / x, for x in 1..4.
_ERFC = (-0.00175698031, 0.57866695, -0.0366359278, -0.305147059, 0.303856784, -0.13623406, 0.0248338777)


def _fma(x: Scalar, y: Scalar | float, z: Scalar | float) -> Scalar:
    return x.apply("fma", x, y, z)


def _reinterpreted(x: Scalar, dtype: DType) -> Scalar:
    return x.tracer.term("bitcast", dtype, [x])


def _polynomial(x: Scalar, coefficients: Sequence[float]) -> Scalar:
    total = x.tracer.constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(total, x, coefficient)
    return total


def _clamped(x: Scalar, low: float, high: float) -> Scalar:
    return where(x < low, low, where(x > high, high, x))


def _two_to(power: Scalar) -> Scalar:
    return _reinterpreted(power.apply("shl", power + 127, 23), FLOAT32)


def _split_exp(x: Scalar) -> tuple[Scalar, Scalar]:
    """n and q such that exp(x) = 2**n * (1 + q)."""
    shifted = _fma(x, 1 / math.log(2), _ROUNDER)
    n = shifted - _ROUNDER
    r = _fma(n, -_LN2_LOW, _fma(n, -_LN2_HIGH, x))
    tail = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8)])
    return _reinterpreted(shifted, INT32) - _ROUNDER_BITS, _fma(tail, r * r, r)


def _exp(x: Scalar) -> Scalar:
    # Arithmetic that underflows is slow on many CPUs, and masks make very negative inputs common.
    vanishes = x < -104
    n, q = _split_exp(where(vanishes, 0, where(x > 89, 89, x)))
    # Two factors, so that results can overflow and be subnormal.
    return where(vanishes, 0, (q + 1) * _two_to(n >> 1) * _two_to(n - (n >> 1)))


def _bounded_expm1(x: Scalar) -> Scalar:
    n, q = _split_exp(_clamped(x, -20, 20))
    return _fma(_two_to(n), q, _two_to(n) - 1)


def _expm1(x: Scalar) -> Scalar:
    return where(x > 20, _exp(x), where(equal(x, 0), x, _bounded_expm1(x)))


def _tanh(x: Scalar) -> Scalar:
    grown = _bounded_expm1(2 * abs(x))
    size = grown / (grown + 2)
    return where(x < 0, -size, where(x > 0, size, x))


def _log(x: Scalar) -> Scalar:
    subnormal = x < 2.0**-126
    bits = _reinterpreted(where(subnormal, x * 2.0**23, x), INT32) - _SQRT_HALF_BITS
    exponent = (bits >> 23).cast(FLOAT32)
    exponent = where(subnormal, exponent - 23, exponent)
    # x = 2**exponent * (1 + f), and log(1 + f) = 2 * atanh(s).
    f = _reinterpreted((bits & 0x7FFFFF) + _SQRT_HALF_BITS, FLOAT32) - 1
    s, half_square = f / (2 + f), 0.5 * f * f
    series = s * s * _polynomial(s * s, [2 / 3, 2 / 5, 2 / 7, 2 / 9])
    y = _fma(exponent, _LN2_HIGH, f - (half_square - _fma(s, half_square + series, exponent * _LN2_LOW)))
    unusual = where(equal(x, 0), -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & is_finite(x), y, unusual)


def _log1p(x: Scalar) -> Scalar:
    rounded = 1 + x
    y = _log(rounded)
    return where(equal(rounded, 1), x, where(is_finite(y), y + (x - (rounded - 1)) / rounded, y))


def _erf(x: Scalar) -> Scalar:
    taylor = [2 / math.sqrt(math.pi) * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(11)]
    near = _fma(x, _polynomial(x * x, [taylor[0] - 1, *taylor[1:]]), x)
    size = _clamped(abs(x), 1, 4)
    far = 1 - _exp(-size * size) * _polynomial(1 / size, _ERFC)
    return where(abs(x) < 1, near, where(x < 0, -far, far))


_EXPANSIONS: dict[str, Callable[[Scalar], Scalar]] = {
    "exp": _exp,
    "expm1": _expm1,
    "tanh": _tanh,
    "log": _log,
    "log1p": _log1p,
    "erf": _erf,
}


@functools.lru_cache(1024)
def expanded(formula: Formula) -> Formula:
    tracer = Tracer()
    values: list[Scalar] = []
    for term in formula.terms:
        args = [values[i] for i in term.args]
        if term.op in _EXPANSIONS and is_float(term.dtype) and term.dtype.itemsize <= 4:
            values.append(_EXPANSIONS[term.op](args[0].cast(FLOAT32)).cast(term.dtype))
        else:
            values.append(tracer.term(term.op, term.dtype, args, term.value))
    return tracer.finish([values[i] for i in formula.results])
