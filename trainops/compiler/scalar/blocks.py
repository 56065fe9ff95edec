"""How a large reduction is cut, so that threads can share it and the order still follows from its shape."""

import math
from collections.abc import Sequence

_LARGE = 1 << 16
_BLOCK_ELEMENTS = 1 << 14
_LEAST_TERMS = 64


def block_of(kind: str, shape: Sequence[int], axes: Sequence[int]) -> tuple[int, int] | None:
    """The axis to cut and the length of its blocks, which are reduced first. The last may be shorter.

    Nothing is cut if a kept axis comes first, for threads can share that.
    """
    if (size := math.prod(shape)) <= _LARGE or kind.startswith("arg"):
        return None
    axis = next(axis for axis, length in enumerate(shape) if length > 1)
    terms = math.prod(shape[each] for each in axes if each != axis)
    length = max(-(-_LEAST_TERMS // terms), _BLOCK_ELEMENTS * shape[axis] // size)
    return (axis, length) if axis in axes and length < shape[axis] else None
