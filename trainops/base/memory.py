"""Allocating arrays, and refusing beforehand what this machine could not hold."""

import itertools
import math

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.base.machine import available_bytes
from trainops.errors import InputError

CACHE_LINE = 64
_PAGE = 4096
_page_offsets = itertools.count(0, 17 * CACHE_LINE)

# Below this, asking the system costs more than the allocation.
_ALWAYS_FITS = 64 << 20


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.4g} TiB"


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """An uninitialised array that starts on a cache line, so that vectors never straddle two.

    Large ones start at different places in their pages. A loop over several at the same place makes
    them fight for one set of the cache, which slowed Adam by half.
    """
    size = math.prod(shape) * dtype.itemsize
    unit, shift = (_PAGE, next(_page_offsets)) if size >= 16 * _PAGE else (CACHE_LINE, 0)
    raw = np.empty(size + unit, np.uint8)
    start = (shift - raw.ctypes.data) % unit
    return raw[start : start + size].view(dtype).reshape(shape)


def fits(count: int) -> bool:
    return count <= _ALWAYS_FITS or count <= available_bytes()


def require_memory(count: int, what: str) -> None:
    if not fits(count):
        available = available_bytes()
        raise InputError(
            f"{what} needs {format_bytes(count)} of memory, and {format_bytes(available)} is available"
        )


def checked_empty(shape: tuple[int, ...], dtype: DType, what: str) -> Array:
    """An uninitialised array of a shape that a file declares."""
    require_memory(math.prod(shape) * dtype.itemsize, what)
    try:
        return np.empty(shape, dtype)
    except ValueError:
        raise InputError(f"{what} has an impossible shape: {dtype.name}{list(shape)}") from None
