"""Computing a loop's values in the loops that read them through a view, so that they are never stored.

Fusion stops at a transpose, a slice or a reshape. Here those are only strides, which can be composed.
"""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from trainops.compiler.graph.primitives import Move, View
from trainops.compiler.plan.instructions import Access, Buffer, Instruction, Lookup, Loop, Repeat, most
from trainops.compiler.plan.merging import MOST_STREAMS, MOST_TERMS, is_plain
from trainops.compiler.plan.strides import collapse, contiguous, viewed
from trainops.compiler.scalar.formula import Formula, Scalar, Tracer

# A smaller tensor stays in the nearest cache.
_LEAST_ELEMENTS = 1 << 12
# The values' inputs must stay in memory until the last reader.
_FARTHEST = 32
_LEAST_INNER = 16


class _Source(NamedTuple):
    """What fills `buffer` from first to last."""

    buffer: Buffer
    sizes: Sequence[int]
    formula: Formula
    loads: Sequence[Access]


def forward_loops(instructions: list[Instruction]) -> list[Instruction]:
    """The same work without those loops whose readers can do it, and do none of it twice."""
    users, writers = defaultdict[Buffer, list[int]](list), defaultdict[Buffer | None, list[int]](list)
    borders: list[int] = []
    for position, each in enumerate(instructions):
        for buffer in set(each.buffers()):
            users[buffer].append(position)
        for access in each.work.written():
            writers[access.buffer].append(position)
        if isinstance(each.work, Repeat):
            borders += [position - each.work.length, position]
    kept: list[int] = []
    for position, each in enumerate(instructions):
        if (source := _source(each)) and writers[source.buffer] == [position]:
            first, *readers = users[source.buffer]
            span = range(position + 1, max(readers, default=position) + 1)
            obstacles = [*borders, *(i for buffer in each.buffers() for i in writers[buffer])]
            is_clear = (
                first == position and 0 < len(span) <= _FARTHEST and not any(i in span for i in obstacles)
            )
            if is_clear and _forward(source, each.guard, [instructions[i] for i in readers]):
                continue
        if isinstance(each.work, Repeat):
            each.work.length = len(kept) - bisect.bisect_left(kept, position - each.work.length)
        kept.append(position)
    return [instructions[position] for position in kept]


def _is_fixed(loop: Loop) -> bool:
    return all(isinstance(length, int) for length in loop.shape)


def _source(instruction: Instruction) -> _Source | None:
    if not (isinstance(loop := instruction.work, Loop) and len(loop.stores) == 1):
        return None
    buffer = loop.stores[0].buffer
    if not buffer or buffer.name or buffer.size < _LEAST_ELEMENTS or not (is_plain(loop) and _is_fixed(loop)):
        return None
    shape, (store, *loads) = collapse(loop.shape, [*loop.stores, *loop.loads])
    sizes = [*map(most, shape)]
    is_whole = math.prod(sizes) == buffer.size and store == Access(buffer, 0, contiguous(sizes))
    return _Source(buffer, sizes, loop.formula, loads) if is_whole and sizes else None


def _forward(source: _Source, guard: Sequence[Access], readers: Sequence[Instruction]) -> bool:
    """Rewrite all of the readers, or none."""
    loops, computed = [], 0
    for reader in readers:
        if not (isinstance(old := reader.work, Loop) and _is_fixed(old) and set(guard) <= set(reader.guard)):
            return False
        computed += math.prod(map(most, old.shape)) * sum(x.buffer is source.buffer for x in old.loads)
        if computed > source.buffer.size or not (new := _substituted(source, old)):
            return False
        if source.buffer in replace(reader, work=new).buffers() or not _pays(source, old, new):
            return False
        loops.append(new)
    for reader, loop in zip(readers, loops, strict=True):
        reader.work = loop
    return True


def _substituted(source: _Source, reader: Loop) -> Loop | None:
    tracer, loads, values = Tracer(), dict[Access, Scalar](), list[Scalar]()

    def load(access: Access) -> Scalar:
        if access not in loads:
            loads[access] = tracer.input(len(loads), access.dtype)
        return loads[access]

    for access in reader.loads:
        if access.buffer is not source.buffer:
            values.append(load(access))
        elif view := _as_view(access, [*map(most, reader.shape)], source.sizes):
            values += tracer.inline(source.formula, [load(_through(x, view)) for x in source.loads])
        else:
            return None
    return replace(reader, formula=tracer.finish(tracer.inline(reader.formula, values)), loads=tuple(loads))


def _as_view(access: Access, shape: Sequence[int], sizes: Sequence[int]) -> View | None:
    """The access as a view of a contiguous tensor of `sizes`, unless one of its axes runs across two."""
    units, moves = contiguous(sizes), []
    origin = tuple(access.offset // unit % size for unit, size in zip(units, sizes, strict=True))
    lowest, highest = list(origin), list(origin)
    for length, stride in zip(shape, access.strides, strict=True):
        stride = stride if length > 1 else 0
        axis = next((axis for axis, unit in enumerate(units) if unit <= abs(stride)), 0)
        step, rest = divmod(stride, units[axis])
        (highest if step > 0 else lowest)[axis] += step * (length - 1)
        if rest or lowest[axis] < 0 or highest[axis] >= sizes[axis]:
            return None
        moves.append(Move(axis, step))
    return None if access.lookup else View(origin, tuple(moves))


def _through(access: Access, view: View) -> Access:
    lookup = access.lookup and Lookup(viewed(access.lookup.indices, view), access.lookup.stride)
    return viewed(access, view)._replace(lookup=lookup)


def _pays(source: _Source, old: Loop, new: Loop) -> bool:
    """Not if work that was done in whole vectors would be done a lane at a time."""
    if len(new.formula.terms) > MOST_TERMS or len({x for x in new.loads if any(x.strides)}) > MOST_STREAMS:
        return False
    if any(term.dtype.kind == "c" for term in new.formula.terms):
        return False
    (shape, after), (_, before) = (collapse(x.shape, [*x.loads, *x.stores]) for x in (new, old))
    if not shape or len(source.formula.terms) == 1:
        return True
    goes_singly = new.ordered and _is_looked_up(after[-1])
    return most(shape[-1]) >= _LEAST_INNER and _scattered(after) <= _scattered(before) and not goes_singly


def _is_looked_up(x: Access) -> bool:
    return bool(x.lookup and x.lookup.indices.strides[-1])


def _scattered(accesses: Sequence[Access]) -> int:
    """How many are not contiguous along the innermost axis."""
    return sum(bool(x.buffer) and (x.strides[-1] not in (0, 1) or _is_looked_up(x)) for x in accesses)
