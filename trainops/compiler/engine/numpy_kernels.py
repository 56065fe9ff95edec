"""Every instruction in NumPy. Loops go block by block, so no temporary is as large as a variable."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from trainops.base.dtypes import Array
from trainops.compiler.engine.host import HostMemory, Memory
from trainops.compiler.engine.program import report
from trainops.compiler.plan.instructions import Access, Call, Instruction, Loop, Product, Reduction, Report
from trainops.compiler.scalar import reducing, reference

_BLOCK = 1 << 14

Block: TypeAlias = Sequence[range]


def execute(instruction: Instruction, memory: HostMemory) -> None:
    match instruction.work:
        case Loop() as loop:
            _loop(loop, memory)
        case Reduction() as reduction:
            _reduce(reduction, memory)
        case Product(a, b, out):
            left, right = (memory.region(x.region).reshape(memory.sizes(x.shape)) for x in (a, b))
            np.matmul(left, right, out=memory.region(out.region))
        case Call() as call:
            run_call(call, memory)
        case Report(alert, details):
            report(alert, instruction.site, memory.tick["step"][0], map(memory.region, details))


def _cuts(sizes: Sequence[int], whole: range = range(0)) -> list[list[range]]:
    """For each axis, the pieces that make blocks of about `_BLOCK` elements. `whole` axes stay uncut."""
    cuts, room = [], _BLOCK
    for axis in sorted(range(len(sizes)), key=lambda axis: (axis not in whole, -axis)):
        size = sizes[axis]
        step = max(1, size if axis in whole else min(size, room))
        cuts.append((axis, [range(start, min(start + step, size)) for start in range(0, size, step)]))
        room //= step
    return [pieces for _, pieces in sorted(cuts, key=lambda cut: cut[0])]


def _addresses(access: Access, block: Block, memory: HostMemory) -> Array:
    addresses = np.full((1,) * len(block), access.offset)
    for axis, (piece, stride) in enumerate(zip(block, access.strides, strict=True)):
        if stride:
            steps = np.arange(piece.start, piece.stop) * stride
            addresses = addresses + steps.reshape(-1, *[1] * (len(block) - axis - 1))
    if access.lookup:
        addresses = addresses + _read(access.lookup.indices, block, memory) * access.lookup.stride
    return np.asarray(addresses)


def _window(access: Access, block: Block, memory: HostMemory) -> Array:
    """The block as a view, with length 1 wherever the access does not move."""
    pairs = list(zip(block, access.strides, strict=True))
    offset = access.offset + sum(piece.start * stride for piece, stride in pairs)
    return memory.view(
        access._replace(offset=offset), [len(piece) if stride else 1 for piece, stride in pairs]
    )


def _read(access: Access, block: Block, memory: HostMemory) -> Array:
    if access.buffer is None:
        return _addresses(access, block, memory)
    if access.lookup:
        return np.asarray(memory.flat(access.buffer)[_addresses(access, block, memory)])
    return _window(access, block, memory)


def _settled(access: Access, memory: HostMemory) -> Access:
    """Without its lookup, if that is the same at every position."""
    if not access.lookup or any(access.lookup.indices.strides):
        return access
    indices, stride = access.lookup
    index = memory.scalar(indices) if indices.buffer else indices.offset
    return access._replace(offset=access.offset + index * stride, lookup=None)


def _loop(loop: Loop, memory: HostMemory) -> None:
    if any(store.lookup for store in loop.stores) and not loop.accumulates and all(memory.sizes(loop.shape)):
        loads, stores = (tuple(_settled(x, memory) for x in side) for side in (loop.loads, loop.stores))
        loop = replace(loop, loads=loads, stores=stores)
    for block in itertools.product(*_cuts(memory.sizes(loop.shape))):
        inputs = [_read(load, block, memory) for load in loop.loads]
        if loop.stores[0].lookup:
            _scatter(loop, block, inputs, memory)
            continue
        results = reference.evaluate(loop.formula, inputs)
        # A result that is just a load must not change when another is stored over that.
        results[1:] = (x.copy() if any(x is each for each in inputs) else x for x in results[1:])
        for store, result in zip(loop.stores, results, strict=True):
            target = _window(store, block, memory)
            target[...] = target + result if loop.accumulates else result


def _scatter(loop: Loop, block: Block, inputs: list[Array], memory: HostMemory) -> None:
    sizes = [len(piece) for piece in block]
    targets = {
        store: (memory.flat(store.buffer), np.broadcast_to(_addresses(store, block, memory), sizes))
        for store in loop.stores
    }
    flat, addresses = targets[loop.stores[0]]
    if loop.accumulates:
        np.add.at(flat, addresses, reference.evaluate(loop.formula, inputs)[0])
        return
    waves = _waves(addresses.reshape(sizes[0], -1)[:, 0]) if loop.ordered else [...]
    for wave in waves:
        values = [
            targets[load][0][targets[load][1][wave]]
            if load in targets
            else np.broadcast_to(value, sizes)[wave]
            for load, value in zip(loop.loads, inputs, strict=True)
        ]
        results = reference.evaluate(loop.formula, [np.asarray(value) for value in values])
        for (flat, addresses), result in zip(targets.values(), results, strict=True):
            flat[addresses[wave]] = result


def _waves(rows: Array) -> Iterator[Array]:
    """The positions of each row's first visit, then those of its second, and so on."""
    order = np.argsort(rows, kind="stable")
    visit = np.arange(len(rows)) - np.searchsorted(rows[order], rows[order])
    yield from np.split(order[np.argsort(visit, kind="stable")], np.cumsum(np.bincount(visit))[:-1])


def _reduce(work: Reduction, memory: HostMemory) -> None:
    axes, positional = tuple(work.reduced), work.kind.startswith("arg")
    cuts = _cuts(memory.sizes(work.shape), work.reduced if positional else range(0))
    for kept in itertools.product(*([range(1)] if axis in axes else cut for axis, cut in enumerate(cuts))):
        blocks = itertools.product(*(cut if axis in axes else [kept[axis]] for axis, cut in enumerate(cuts)))
        values = (_terms(work, block, memory) for block in blocks)
        if positional:
            total = next((reducing.reduce(work.kind, each, axes) for each in values), np.array(0))
        else:
            total = _total(work, [len(piece) for piece in kept], values)
        _window(work.store, kept, memory)[...] = reference.convert(total, work.store.dtype)


def _terms(work: Reduction, block: Block, memory: HostMemory) -> Array:
    (values,) = reference.evaluate(work.formula, [_read(load, block, memory) for load in work.loads])
    return np.broadcast_to(values, [len(piece) for piece in block])


def _total(work: Reduction, shape: Sequence[int], blocks: Iterator[Array]) -> Array:
    """In an order that the blocks' layout and cut, set by fusion, cannot change."""
    dtype, first, stop = (
        work.formula.terms[work.formula.results[0]].dtype,
        work.reduced.start,
        work.reduced.stop,
    )
    outer, inner = math.prod(shape[:first]), math.prod(shape[stop:])
    by_rows = first < stop == len(shape)
    totals = (
        reducing.RowTotals(
            work.kind, dtype, outer, is_tail_whole=stop > 1 and isinstance(work.shape[-1], int)
        )
        if by_rows
        else reducing.ColumnTotals(work.kind, dtype, outer, inner)
    )
    for block in blocks:
        totals.add(block.reshape(outer, -1, block.shape[-1] if by_rows else inner))
    return totals.result().reshape(shape)


def run_call(call: Call, memory: Memory) -> None:
    routine = call.routine
    if routine.fills:
        routine.function(*map(memory.region, call.regions()), *routine.settings)
        return
    results = [np.asarray(x) for x in routine.function(*map(memory.region, call.inputs), *routine.settings)]
    if routine.counted:
        results.append(np.array(len(results[0])))
    for output, result in zip(call.outputs, results, strict=True):
        memory.view(output.access, result.shape)[...] = reference.convert(result, output.access.dtype)
