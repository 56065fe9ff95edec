"""The memory of plans on the GPU: one allocation, with a copy of each array that they use."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.compiler.engine.cuda.device import Device
from trainops.compiler.engine.cuda.kernel import Temporary
from trainops.compiler.engine.cuda.translation import Translation
from trainops.compiler.graph.builder import TICK
from trainops.compiler.plan.instructions import Access, Buffer, Loop, Plan

# cuBLAS picks its kernels by alignment, up to this. If it varied, so might the bits of a product.
_ALIGNMENT = 256


def _rounded(nbytes: int) -> int:
    return max(1, -(-nbytes // _ALIGNMENT)) * _ALIGNMENT


class DeviceMemory:
    def __init__(
        self,
        device: Device,
        plans: Sequence[Plan],
        translation: Translation,
        arrays: Mapping[str, Array],
        ticks: DType,
    ) -> None:
        self._device, self._size = device, 0
        self._offsets: dict[Buffer | str, int] = {}
        self._arrays: dict[str, Array] = {}
        uses = [
            list(dict.fromkeys(at.buffer for command in commands for at in command.arguments if at.buffer))
            for commands in translation.instructions()
        ]
        self._overlay(_arena(plan) for plan in plans)
        self._overlay([(x, x.nbytes) for x in used if isinstance(x, Temporary)] for used in uses)
        self._reserve(translation.tick, translation.tick.nbytes)
        for name, (_, offset, *_) in (ticks.fields or {}).items():
            self._offsets[TICK + name] = self._offsets[translation.tick] + offset
        buffers = dict.fromkeys(itertools.chain(*uses))
        for buffer in buffers:
            if _key(buffer) not in self._offsets:
                self._reserve(_key(buffer), buffer.nbytes)
                if buffer.name is not None:
                    self._arrays[buffer.name] = _checked(arrays[buffer.name], buffer)
        self._base = device.allocate(self._size)
        for buffer in buffers:
            if buffer.data is not None:
                self.write(buffer, np.ascontiguousarray(buffer.data))
        self.upload(self._arrays)
        loops = (each.work for plan in plans for each in plan.instructions if isinstance(each.work, Loop))
        self._written = {store.buffer.name for loop in loops for store in loop.stores if store.buffer}

    def _reserve(self, key: Buffer | str, nbytes: int) -> None:
        self._offsets[key] = self._size
        self._size += _rounded(nbytes)

    def _overlay(self, groups: Iterable[Iterable[tuple[Buffer, int]]]) -> None:
        """Lay out groups that are never in use together, each from the same start.

        Each buffer comes with the distance to the next, which may be zero where they share memory.
        """
        start = self._size
        for group in groups:
            offset = start
            for buffer, distance in group:
                self._offsets[buffer] = offset
                self._size = max(self._size, offset + _rounded(buffer.nbytes))
                offset += distance and _rounded(distance)

    def address(self, access: Access) -> int:
        assert access.buffer
        return self._base + self._offsets[_key(access.buffer)] + access.offset * access.dtype.itemsize

    def read(self, buffer: Buffer, array: Array) -> None:
        self._device.read(self.address(Access(buffer)), array)

    def write(self, buffer: Buffer, array: Array) -> None:
        self._device.write(self.address(Access(buffer)), array)

    def upload(self, names: Iterable[str]) -> None:
        for name in self._arrays.keys() & names:
            self._device.write(self._base + self._offsets[name], self._arrays[name])

    def download(self, names: Iterable[str]) -> None:
        for name in self._arrays.keys() & self._written & set(names):
            self._device.read(self._base + self._offsets[name], self._arrays[name])


def _key(buffer: Buffer) -> Buffer | str:
    return buffer if buffer.name is None else buffer.name


def _arena(plan: Plan) -> list[tuple[Buffer, int]]:
    """Widening the distances between a plan's buffers keeps apart those that were apart."""
    buffers = sorted(plan.offsets, key=plan.offsets.__getitem__)
    starts = itertools.pairwise([*(plan.offsets[buffer] for buffer in buffers), plan.arena_bytes])
    return [(buffer, end - start) for buffer, (start, end) in zip(buffers, starts, strict=True)]


def _checked(array: Array, buffer: Buffer) -> Array:
    # Copies trust this, so it is no mere assertion.
    if not (array.flags.c_contiguous and array.dtype == buffer.dtype and array.size == buffer.size):
        raise TypeError(f"the array '{buffer.name}' is not the one that the plan was made for")
    return array
