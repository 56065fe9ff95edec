"""The element types of tensors, as NumPy dtypes."""

import functools
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from trainops.errors import InputError, did_you_mean

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]

NAMES = (
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool"),
)

# Checkpoints may hold these, and they are read as the float32 of equal value.
FLOAT8_NAMES = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu")

BOOL: DType = np.dtype("bool")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT32: DType = np.dtype("uint32")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")


def named(name: str) -> DType:
    if name not in NAMES:
        raise InputError(f"unknown dtype '{name}'{did_you_mean(name, NAMES)}")
    if name == "bfloat16":
        import ml_dtypes  # Slow to load, so only its users pay.

        bfloat16: DType = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(name)


def stored(name: str) -> DType:
    """One of `NAMES` or `FLOAT8_NAMES`."""
    if name not in FLOAT8_NAMES:
        return named(name)
    import ml_dtypes

    float8: DType = np.dtype(getattr(ml_dtypes, name))
    return float8


@functools.cache
def is_bfloat16(dtype: DType) -> bool:
    return dtype.name == "bfloat16"


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_bfloat16(dtype)


def is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and is_float(dtype)


def is_inexact(dtype: DType) -> bool:
    return dtype.kind == "c" or is_float(dtype)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def exact_integers(dtype: DType) -> int:
    """The magnitude up to which a float type holds every whole number."""
    return 1 << (8 if is_bfloat16(dtype) else int(np.finfo(dtype).nmant) + 1)


def finite_range(dtype: DType) -> tuple[float, float]:
    """The lowest and highest finite values of a real type."""
    if is_integer(dtype):
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    highest = (2 - 2**-7) * 2.0**127 if is_bfloat16(dtype) else float(np.finfo(dtype).max)
    return -highest, highest
