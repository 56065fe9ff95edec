"""Finding the NaNs and infinities that end a run, and giving NaNs one spelling."""

import numpy as np

from trainops.base.dtypes import Array, is_inexact
from trainops.records import Block, Column

_BLOCK = 1 << 16


def until_first_nan(block: Block) -> tuple[Block, list[str]]:
    """The records up to the first that holds a NaN, and the outputs that hold one there."""
    firsts = {name: step for name, column in block.columns.items() if (step := _first_nan(column))}
    if not firsts:
        return block, []
    step = min(firsts.values())
    return block.until(step), [name for name, first in firsts.items() if first == step]


def _first_nan(column: Column) -> int | None:
    values = column.values
    if not is_inexact(values[0].dtype):
        return None
    if isinstance(values, list):
        flags = np.array([np.isnan(value).any() for value in values])
    else:
        flags = np.asarray(np.isnan(values).any(tuple(range(1, values.ndim))))
    return int(column.steps[flags.argmax()]) if flags.any() else None


def all_finite(array: Array) -> bool:
    return not is_inexact(array.dtype) or all(np.isfinite(block).all() for block in _blocks(array))


def settle_nans(array: Array) -> None:
    """Make each NaN of a contiguous array NumPy's own. Its sign and payload would depend on the CPU."""
    if is_inexact(array.dtype):
        for block in _blocks(array):
            parts = block.view(block.real.dtype)
            np.copyto(parts, parts.dtype.type(np.nan), where=np.isnan(parts))


def became_non_finite(array: Array, before: Array) -> bool:
    """Whether a NaN or an infinity stands where that very value did not stand before."""
    return not all(
        np.all(np.isfinite(new) | (new == old) | (np.isnan(new) & np.isnan(old)))
        for new, old in zip(_blocks(array), _blocks(before), strict=True)
    )


def _blocks(array: Array) -> list[Array]:
    flat = array.reshape(-1)
    return [flat[start : start + _BLOCK] for start in range(0, flat.size, _BLOCK)]
