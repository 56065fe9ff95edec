"""Choosing each instruction's kernel, its argument words, and how it is shared among threads."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, INT64, Array, is_half
from trainops.compiler.engine.host import HostMemory
from trainops.compiler.engine.native import lines, loops
from trainops.compiler.engine.native import routines as compiled
from trainops.compiler.engine.native.approximations import expanded
from trainops.compiler.engine.native.assembly import Function
from trainops.compiler.engine.native.calls import CHUNKS_PER_THREAD, UNSPLIT, Argument, Binding
from trainops.compiler.engine.native.jit import Source
from trainops.compiler.engine.native.nests import Operand
from trainops.compiler.engine.native.pipelines import Pipelines
from trainops.compiler.engine.native.products.binding import bind_product
from trainops.compiler.engine.native.reductions import write_reduction
from trainops.compiler.graph import routines
from trainops.compiler.plan.instructions import (
    Access,
    Call,
    Count,
    Length,
    Loop,
    Pipeline,
    Product,
    Reduction,
    Work,
    most,
)

# Below about this many scalar operations a second thread costs more than it saves.
_LOOP_GRAIN = 100_000
_LINE_COST = 10
_UNCACHED_COST = 12
_LEAST_ROOM = 12
_CACHED_BYTES = 1 << 19
_STREAMED_BYTES = 1 << 24


class Binder:
    def __init__(self, memory: HostMemory, threads: int, pipelines: Pipelines) -> None:
        self._memory, self._threads, self._pipelines = memory, threads, pipelines
        self._kept: list[Array] = []

    def keep(self, words: Sequence[int] | Array) -> int:
        """The address of a copy of these words, which lives as long as the binder."""
        self._kept.append(np.array(words, np.int64))
        return int(self._kept[-1].ctypes.data)

    def address(self, access: Access) -> int:
        if access.buffer is None:
            return access.offset
        return int(self._memory.flat(access.buffer).ctypes.data) + access.offset * access.dtype.itemsize

    def word(self, argument: Argument, code: Mapping[Source, int]) -> int:
        match argument:
            case Access():
                return self.address(argument)
            case Source():
                return code[argument]
            case np.ndarray():
                self._kept.append(argument)
                return int(argument.ctypes.data)
            case list():
                return self.keep([self.word(each, code) for each in argument])
        return argument

    def _length(self, length: Length) -> int:
        return self.address(length.place) if isinstance(length, Count) else self.keep([length])

    def bind(self, work: Work) -> Binding | None:
        """None for work that is left to NumPy."""
        match work:
            case Call():
                return self._routine(work)
            case Pipeline():
                stages = [self._arithmetic(each.work, 1) for each in work.first.instructions]
                return self._pipelines.bind(work, stages)
        return self._arithmetic(work, self._threads) if is_compiled(work) else None

    def _arithmetic(self, work: Work, threads: int) -> Binding:
        if isinstance(work, Product):
            return bind_product(work, threads)
        assert isinstance(work, Loop | Reduction)
        return self._nest(work)

    def _nest(self, work: Loop | Reduction) -> Binding:
        args: list[Argument] = []
        operands: dict[Access, Operand] = {}
        stores = work.stores if isinstance(work, Loop) else (work.store,)
        for access in dict.fromkeys((*work.loads, *stores)):
            operands[access] = _operand(access, len(args))
            args += access.parts()
        args += [self._length(length) for length in work.shape[1:] if isinstance(length, Count)]
        # The first length is always given at run time, so the kernel does not name it.
        lengths = tuple(n if i and isinstance(n, int) else None for i, n in enumerate(work.shape))
        loads, outputs = (tuple(operands[access] for access in side) for side in (work.loads, stores))
        if isinstance(work, Loop):
            source = Source(
                loops.write_loop, (lengths, work.formula, loads, outputs, work.ordered, work.accumulates)
            )
            splits = not work.ordered
        else:
            long = math.prod(most(work.shape[axis]) for axis in work.reduced) >= 1 << 31
            source = Source(
                write_reduction, (lengths, work.kind, work.reduced, work.formula, loads, *outputs, long)
            )
            splits = work.reduced.start > 0
        first = work.shape[0] if work.shape else 1
        chunk = self._chunk(work) if splits and work.shape else UNSPLIT
        return Binding(source, args, self._length(first), chunk)

    def _chunk(self, work: Loop | Reduction) -> int:
        rows, *inner = map(most, work.shape)
        scattered = sum(bool(load.lookup) and _operand(load, 0).prefetch for load in work.loads)
        uncached = sum(_is_slice_of_large(access) for access, _ in work.regions())
        terms = len(expanded(work.formula).terms) + 2 + _UNCACHED_COST * uncached
        cost = math.prod(inner) * terms + 100 * scattered
        chunks = min(rows * cost // _LOOP_GRAIN, self._threads * CHUNKS_PER_THREAD)
        if self._threads == 1 or chunks < 2:
            return UNSPLIT
        # Chunks of a flat loop end on whole vectors and cache lines.
        unit = 1 if inner else 64
        return -(-rows // (unit * max(self._threads, chunks - chunks % self._threads))) * unit

    def _routine(self, call: Call) -> Binding | None:
        (source, shape), settings = call.inputs[0], call.routine.settings
        if source.dtype.kind == "c" or not shape or not 0 < max(map(most, shape)) < 1 << 31:
            return None
        match call.routine.function:
            case routines.running_sum | routines.running_product if not is_half(source.dtype):
                axis, *directions = settings
                assert isinstance(axis, int)
                op = "add" if call.routine.function is routines.running_sum else "mul"
                return self._lines(call, axis, lines.write_running_total, [op, *directions])
            case routines.ascending_places:
                return self._lines(call, len(shape) - 1, lines.write_first_places, [False], most(shape[-1]))
            case routines.largest_places if isinstance(kept := settings[0], int) and kept:
                return self._lines(call, len(shape) - 1, lines.write_first_places, [True], kept)
            case routines.nonzero_places:
                args = [self.address(access) for access, _ in call.regions()]
                args += [n for i, size in enumerate(shape) for n in (source.strides[i], self._length(size))]
                return Binding(
                    Source(lines.write_nonzero_places, (len(shape), source.dtype)), args, self.keep([1])
                )
        return self._of_indices(call)

    def _lines(
        self,
        call: Call,
        axis: int,
        write: Callable[..., Function],
        settings: Sequence[Hashable],
        kept: int = 0,
    ) -> Binding:
        """A sort that has `kept` values of a line gets scratch for each chunk of lines."""
        (source, shape), (result, _) = call.regions()
        others = [i for i in range(len(shape)) if i != axis]
        count, length = math.prod(most(shape[i]) for i in others), most(shape[axis])
        chunks = max(1, min(self._threads, count, count * length * _LINE_COST // _LOOP_GRAIN))
        chunk, room = UNSPLIT if chunks == 1 else -(-count // chunks), min(length, max(2 * kept, _LEAST_ROOM))
        self._kept.append(
            np.empty(bool(kept) * chunks * 2 * room * lines.entry_bytes(source.dtype), np.uint8)
        )
        scratch = int(self._kept[-1].ctypes.data)
        args = [self.address(source), self.address(result), source.strides[axis], result.strides[axis]]
        args += [self._length(shape[axis]), kept, room, scratch, chunk]
        for i in others:
            args += [most(shape[i]), self._length(shape[i]), source.strides[i], result.strides[i]]
        return Binding(Source(write, (len(others), source.dtype, *settings)), args, self.keep([count]), chunk)

    def _of_indices(self, call: Call) -> Binding | None:
        write = {
            routines.distinct: compiled.write_distinct,
            routines.enumerate_runs: compiled.write_enumerate_runs,
        }
        function, (first, shape) = call.routine.function, call.inputs[0]
        if function not in write or first.dtype != INT64 or most(shape[0]) >= 1 << 30:
            return None
        args = [word for access, _ in call.inputs for word in (self.address(access), access.strides[0])]
        args += [self.address(access) for access, _ in call.outputs]
        if function is routines.distinct:
            self._kept.append(np.empty(4 * most(shape[0]) + 2, np.int32))
            args.append(int(self._kept[-1].ctypes.data))
        return Binding(Source(write[function]), args, self._length(shape[0]))


def is_compiled(work: Work) -> bool:
    """Whether it is a loop, a reduction or a product of a type that has kernels."""
    if isinstance(work, Loop | Reduction):
        return not any(term.dtype.kind == "c" for term in work.formula.terms)
    return isinstance(work, Product) and work.out.access.dtype in (FLOAT32, FLOAT64)


def _is_slice_of_large(access: Access) -> bool:
    """As each pass of a loop takes one. However small, it comes from memory."""
    buffer, lookup = access.buffer, access.lookup
    return bool(buffer and lookup and buffer.nbytes > 4 * _CACHED_BYTES and not any(lookup.indices.strides))


def _operand(access: Access, slot: int) -> Operand:
    buffer, lookup = access.buffer, access.lookup
    if lookup is None:
        streams = buffer is not None and buffer.nbytes > _STREAMED_BYTES
        return Operand(slot, access.dtype, access.strides, buffer is None, prefetch=streams)
    far = buffer is not None and buffer.nbytes > _CACHED_BYTES
    return Operand(
        slot, access.dtype, access.strides, buffer is None, lookup.indices.strides, lookup.stride, far
    )
