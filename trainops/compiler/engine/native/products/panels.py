"""Laying out once, in panels, the weights that never change and that each product would have to transpose."""

import math
import weakref
from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace

from trainops.base.dtypes import Array
from trainops.base.memory import aligned_empty, fits
from trainops.compiler.engine.host import strided
from trainops.compiler.engine.native.jit import target
from trainops.compiler.plan.instructions import (
    PANEL_COLUMNS,
    Access,
    Buffer,
    Matrices,
    Plan,
    Product,
    Run,
    most,
)

_LEAST_ELEMENTS = 1 << 12
# The copies are made only if memory has room for so many times as much.
_ROOM = 4

# Programs that are bound to the same weights share the copies. Each keeps both alive.
_copies = weakref.WeakValueDictionary[Hashable, Array]()


def with_panels(plan: Plan, arrays: Mapping[str, Array], fixed: Collection[str]) -> Plan:
    chosen = {
        each: (work, arrays[buffer.name])
        for each in plan.instructions
        if isinstance(work := each.work, Product)
        and (buffer := work.b.access.buffer)
        and buffer.name
        and buffer.name in fixed
        and _is_worth_copying(work.b)
    }
    if not (chosen and fits(_ROOM * sum(_size(work.b) * array.itemsize for work, array in chosen.values()))):
        return plan
    new = {
        each: replace(each, work=replace(work, b=_in_panels(work.b, array)))
        for each, (work, array) in chosen.items()
    }
    return replace(plan, instructions=[new.get(each, each) for each in plan.instructions])


def _is_worth_copying(b: Matrices) -> bool:
    is_one_matrix = all(length == 1 or not stride for length, stride in b.stack)
    return is_one_matrix and b.columns[-1].stride != 1 and _size(b) >= _LEAST_ELEMENTS


def _size(b: Matrices) -> int:
    """Of one matrix, or 0 if it varies."""
    return math.prod(length if isinstance(length, int) else 0 for length in b.shape[-2:])


def _in_panels(b: Matrices, array: Array) -> Matrices:
    depth, count = map(most, b.shape[-2:])
    widths = (2 * PANEL_COLUMNS, PANEL_COLUMNS) if target().vector_bytes == 64 else (PANEL_COLUMNS,)
    width = next((each for each in widths if count % each == 0), count)
    key = array.ctypes.data, array.dtype, b.access.offset, b.rows, b.columns
    if (copy := _copies.get(key)) is None:
        access, shape = b._replace(stack=()).region
        matrix = strided(array.reshape(-1), access, [*map(most, shape)]).reshape(depth, -1, width)
        copy = _copies[key] = aligned_empty((count // width, depth, width), array.dtype)
        copy[...] = matrix.swapaxes(0, 1)
    columns = (Run(count // width, depth * width),) * (count > width) + (Run(width, 1),)
    stack = tuple(Run(run.length, 0) for run in b.stack)
    return Matrices(Access(Buffer(copy.dtype, copy.size, data=copy)), stack, (Run(depth, width),), columns)
