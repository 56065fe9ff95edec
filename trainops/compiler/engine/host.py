"""The memory of plans that run on the CPU."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.base.memory import aligned_empty
from trainops.compiler.graph.builder import TICK
from trainops.compiler.plan.instructions import Access, Buffer, Count, Length, Plan, Region

_BYTE = np.dtype(np.uint8)


def strided(flat: Array, access: Access, sizes: Sequence[int]) -> Array:
    if 0 in sizes:
        return np.empty(sizes, flat.dtype)
    strides = [stride * flat.itemsize for stride in access.strides]
    return np.ndarray(sizes, flat.dtype, flat.view(_BYTE), access.offset * flat.itemsize, strides)


class Memory(ABC):
    """Buffers as arrays, each found when it is first used."""

    def __init__(self) -> None:
        self._flat: dict[Buffer, Array] = {}

    @abstractmethod
    def _find(self, buffer: Buffer) -> Array: ...

    def flat(self, buffer: Buffer | None) -> Array:
        assert buffer
        if (found := self._flat.get(buffer)) is None:
            found = self._flat[buffer] = self._find(buffer)
        return found

    def scalar(self, access: Access) -> int:
        return int(self.flat(access.buffer)[access.offset])

    def sizes(self, shape: Sequence[Length]) -> tuple[int, ...]:
        return tuple(self.scalar(length.place) if isinstance(length, Count) else length for length in shape)

    def view(self, access: Access, sizes: Sequence[int]) -> Array:
        """An access without a lookup, as an array."""
        return strided(self.flat(access.buffer), access, sizes)

    def region(self, region: Region) -> Array:
        return self.view(region.access, self.sizes(region.shape))


class HostMemory(Memory):
    def __init__(self, plans: Sequence[Plan], arrays: Mapping[str, Array], ticks: DType) -> None:
        super().__init__()
        self.tick = np.zeros(1, ticks)
        self._named = {**arrays, **{TICK + name: self.tick[name] for name in ticks.names or ()}}
        # One plan runs at a time, so they share the arena.
        self._arena = aligned_empty((max(plan.arena_bytes for plan in plans),), _BYTE)
        self._offsets = {buffer: offset for plan in plans for buffer, offset in plan.offsets.items()}

    def _find(self, buffer: Buffer) -> Array:
        if (offset := self._offsets.get(buffer)) is not None:
            return self._arena[offset : offset + buffer.nbytes].view(buffer.dtype)
        array = buffer.data if buffer.name is None else self._named[buffer.name]
        if array is None:
            return np.zeros(buffer.size, buffer.dtype)
        # Compiled loops trust this, so it is no mere assertion.
        if not (array.flags.c_contiguous and array.dtype == buffer.dtype and array.size == buffer.size):
            raise TypeError(f"the array '{buffer.name}' is not the one that the plan was made for")
        return np.asarray(array).reshape(-1)
