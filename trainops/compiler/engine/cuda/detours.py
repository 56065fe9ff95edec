"""Routines that have no device code. The host fetches their inputs, runs them, and sends back the results."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import Array
from trainops.compiler.engine.cuda.kernel import STATUS, Status
from trainops.compiler.engine.host import Memory
from trainops.compiler.engine.numpy_kernels import run_call
from trainops.compiler.plan.instructions import Access, Buffer, Call, Instruction

Transfer = Callable[[Buffer, Array], None]


class Detour(NamedTuple):
    instruction: Instruction

    @property
    def arguments(self) -> tuple[Access, ...]:
        return tuple(map(Access, (STATUS, *self.instruction.buffers())))

    def run(self, read: Transfer, write: Transfer) -> None:
        """Like a kernel, it does nothing once a step has failed, or unless its guard holds."""
        instruction, copies = self.instruction, _Copies(read)
        assert isinstance(instruction.work, Call)
        if copies.flat(STATUS)[Status.FAILED] or not all(map(copies.scalar, instruction.guard)):
            return
        with np.errstate(all="ignore"):
            run_call(instruction.work, copies)
        for buffer in {access.buffer for access in instruction.work.written() if access.buffer}:
            write(buffer, copies.flat(buffer))


class _Copies(Memory):
    def __init__(self, read: Transfer) -> None:
        super().__init__()
        self._read = read

    def _find(self, buffer: Buffer) -> Array:
        self._read(buffer, copy := np.empty(buffer.size, buffer.dtype))
        return copy
