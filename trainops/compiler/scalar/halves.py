"""The 16-bit floats to and from float32, in integer arithmetic, for CPUs that have no instruction for it.

The bits of a half are held in an int32. Narrowing rounds to the nearest, and ties to even.
"""

import functools

from trainops.base.dtypes import FLOAT32, INT32, DType, is_bfloat16
from trainops.compiler.scalar.algebra import equal, where
from trainops.compiler.scalar.formula import Formula, Scalar, trace
from trainops.compiler.scalar.functions.parts import bits_of, reinterpreted, shifted_left

_BIAS_DIFFERENCE = (127 - 15) << 23


@functools.cache
def widening(dtype: DType) -> Formula:
    convert = _from_bfloat16 if is_bfloat16(dtype) else _from_float16
    return trace(lambda bits: [reinterpreted(convert(bits), FLOAT32)], [INT32])


@functools.cache
def narrowing(dtype: DType) -> Formula:
    convert = _to_bfloat16 if is_bfloat16(dtype) else _to_float16
    return trace(lambda x: [convert(x)], [FLOAT32])


def _without_low_bits(bits: Scalar, count: int) -> Scalar:
    return (bits + (((bits >> count) & 1) + ((1 << count - 1) - 1))) >> count


def _from_bfloat16(bits: Scalar) -> Scalar:
    return shifted_left(bits, 16)


def _to_bfloat16(x: Scalar) -> Scalar:
    return where(equal(x, x), _without_low_bits(bits_of(x), 16), 0x7FC0)


def _from_float16(bits: Scalar) -> Scalar:
    size = bits & 0x7FFF
    normal = shifted_left(size, 13) + _BIAS_DIFFERENCE
    finite = where(size < 0x400, bits_of(size.cast(FLOAT32) * 2.0**-24), normal)
    return where(size < 0x7C00, finite, normal | 0x7F800000) | shifted_left(bits & 0x8000, 16)


def _to_float16(x: Scalar) -> Scalar:
    size = abs(x)
    # The last place of a float32 near 0.5 is float16's smallest step, so the sum does the rounding.
    subnormal = bits_of(size + 0.5) & 0x7FF
    finite = where(size < 2.0**-14, subnormal, _without_low_bits(bits_of(size) - _BIAS_DIFFERENCE, 13))
    unsigned = where(equal(x, x), where(size < 2.0**16, finite, 0x7C00), 0x7E00)
    return unsigned | (bits_of(x) >> 16) & 0x8000
