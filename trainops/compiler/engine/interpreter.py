"""The `numpy` engine."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.compiler.engine.host import HostMemory
from trainops.compiler.engine.numpy_kernels import execute
from trainops.compiler.engine.program import Program
from trainops.compiler.plan.instructions import Instruction, Plan, Repeat
from trainops.errors import TrainopsError


class NumpyProgram(Program):
    def __init__(
        self, plans: Sequence[Plan], arrays: Mapping[str, Array], ticks: DType, threads: int | None
    ) -> None:
        super().__init__(plans, arrays, ticks, threads)
        self._memory = HostMemory(plans, arrays, ticks)
        self._blas = None
        if threads is not None:
            from threadpoolctl import ThreadpoolController

            self._blas = ThreadpoolController()
        self.start_timing()

    def start_timing(self) -> None:
        self._seconds = defaultdict[Instruction, float](float)

    def timings(self) -> Iterable[tuple[Instruction, float]]:
        return self._seconds.items()

    def run(self, ticks: Array, seconds: float) -> int:
        deadline = time.perf_counter() + seconds
        limit = self._blas.limit(limits=self.threads) if self._blas else contextlib.nullcontext()
        with limit, np.errstate(all="ignore"):
            for completed, tick in enumerate(ticks):
                if completed and time.perf_counter() > deadline:
                    return completed
                self._memory.tick[0] = tick
                self._step(int(tick["plan"]), completed)
        return len(ticks)

    def _step(self, plan: int, completed: int) -> None:
        memory, instructions, position = self._memory, self.plans[plan].instructions, 0
        while position < len(instructions):
            instruction = instructions[position]
            if all(map(memory.scalar, instruction.guard)):
                if isinstance(instruction.work, Repeat):
                    position -= instruction.work.length
                    continue
                start = time.perf_counter()
                try:
                    execute(instruction, memory)
                except TrainopsError as error:
                    raise self.failure(error, completed, plan, position) from None
                self._seconds[instruction] += time.perf_counter() - start
            position += 1
