"""Walking a transposition in tiles, so that each cache line is used up before it is evicted."""

import math

from trainops.base.memory import CACHE_LINE
from trainops.compiler.plan.instructions import Access, Instruction, Loop, most
from trainops.compiler.plan.merging import is_plain
from trainops.compiler.plan.strides import along, in_blocks

_LEAST_ELEMENTS = 1 << 15
_SIDE = 8


def tile_loops(instructions: list[Instruction]) -> list[Instruction]:
    for each in instructions:
        if isinstance(loop := each.work, Loop) and len(loop.shape) > 1:
            _tile(loop)
    return instructions


def _tile(loop: Loop) -> None:
    sizes, accesses = [*map(most, loop.shape)], [*loop.loads, *loop.stores]
    if math.prod(sizes) < _LEAST_ELEMENTS or sizes != [*loop.shape] or not is_plain(loop):
        return
    across = next((axis for x in accesses if (axis := _contiguous_axis(x)) is not None), None)
    if across is None:
        return
    inner = len(sizes) - 1
    for axis in inner, across:
        side = sizes[axis] if sizes[axis] % _SIDE else _SIDE
        sizes[axis : axis + 1] = sizes[axis] // side, side
        accesses = [in_blocks(x, axis, side) for x in accesses]
    within = [across + 1, inner + 2]
    order = [axis for axis in range(len(sizes)) if axis not in within and sizes[axis] > 1] + within
    accesses = [along(x, order) for x in accesses]
    loop.shape = tuple(sizes[axis] for axis in order)
    loop.loads, loop.stores = tuple(accesses[: len(loop.loads)]), tuple(accesses[len(loop.loads) :])


def _contiguous_axis(x: Access) -> int | None:
    """That of an access which meets a new cache line at each turn of the innermost loop."""
    is_far = x.buffer and not x.lookup and abs(x.strides[-1]) * x.dtype.itemsize >= CACHE_LINE
    return x.strides.index(1) if is_far and 1 in x.strides else None
