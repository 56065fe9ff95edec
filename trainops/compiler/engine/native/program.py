"""Plans as tables of compiled calls, with NumPy stepping in for what has no kernel."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.base.machine import usable_cores
from trainops.compiler.engine.host import HostMemory
from trainops.compiler.engine.native import threads as pools
from trainops.compiler.engine.native.binding import Binder, is_compiled
from trainops.compiler.engine.native.calls import UNSPLIT, Binding
from trainops.compiler.engine.native.driver import DRIVER, Control, Row
from trainops.compiler.engine.native.jit import Source, compile_all
from trainops.compiler.engine.native.pipelines import Pipelines
from trainops.compiler.engine.native.products.panels import with_panels
from trainops.compiler.engine.numpy_kernels import execute
from trainops.compiler.engine.program import Program
from trainops.compiler.plan.instructions import Instruction, Pipeline, Plan, Repeat
from trainops.compiler.plan.pipelines import with_pipelines
from trainops.errors import TrainopsError


class NativeProgram(Program):
    def __init__(
        self, plans: Sequence[Plan], arrays: Mapping[str, Array], ticks: DType, threads: int | None
    ) -> None:
        super().__init__(plans, arrays, ticks, threads)
        threads = threads or usable_cores()
        self._control = control = np.zeros(Control.SIZE, np.int64)
        self._memory = HostMemory(plans, arrays, ticks)
        self._pipelines = Pipelines(plans, threads, control[Control.TIMED :])
        self._binder = Binder(self._memory, threads, self._pipelines)
        bindings = [[self._binder.bind(each.work) for each in plan.instructions] for plan in plans]
        bound = [binding for table in bindings for binding in table if binding]
        shares = any(binding.chunk != UNSPLIT for binding in bound)
        sources = (source for binding in bound for source in binding.sources())
        code = compile_all([DRIVER, *[pools.HELPER] * shares, *sources])
        self._tables = [self._table(plan, table, code) for plan, table in zip(plans, bindings, strict=True)]
        self._drive = pools.KERNEL(code[DRIVER])
        control[Control.TICK], control[Control.TICK_BYTES] = self._memory.tick.ctypes.data, ticks.itemsize
        control[Control.TABLES] = self._binder.keep(
            [n for t in self._tables for n in (t.ctypes.data, len(t))]
        )
        control[Control.POOL] = pools.pool(threads) if shares else 0

    @staticmethod
    def adapted(plan: Plan, arrays: Mapping[str, Array], threads: int | None, fixed: Collection[str]) -> Plan:
        return with_pipelines(with_panels(plan, arrays, fixed), threads or usable_cores(), is_compiled)

    def _table(self, plan: Plan, bindings: Sequence[Binding | None], code: Mapping[Source, int]) -> Array:
        binder, table = self._binder, np.zeros((len(bindings), Row.SIZE), np.int64)
        for row, instruction, binding in zip(table, plan.instructions, bindings, strict=True):
            row[Row.GUARD] = binder.keep([*map(binder.address, instruction.guard), 0])
            if isinstance(instruction.work, Repeat):
                row[Row.BACK] = instruction.work.length
            elif binding:
                words = binding.source, [*binding.args], binding.length, binding.chunk
                row[: Row.GUARD] = [binder.word(each, code) for each in words]
        return table

    def start_timing(self) -> None:
        self._control[Control.TIMED] = 1
        for table in self._tables:
            table[:, Row.NANOSECONDS] = 0
        for stages in self._pipelines.nanoseconds.values():
            stages[:] = 0

    def timings(self) -> Iterator[tuple[Instruction, float]]:
        for plan, table in zip(self.plans, self._tables, strict=True):
            for each, seconds in zip(plan.instructions, table[:, Row.NANOSECONDS] / 1e9, strict=True):
                if isinstance(each.work, Pipeline):
                    stages = self._pipelines.nanoseconds[each.work]
                    shares = stages / max(stages.sum(), 1) * seconds
                    yield from zip(each.work.first.instructions, shares.tolist(), strict=True)
                else:
                    yield each, float(seconds)

    def run(self, ticks: Array, seconds: float) -> int:
        ticks, control = np.ascontiguousarray(ticks, self.ticks), self._control
        control[Control.STEP] = control[Control.CALL] = 0
        control[Control.TICKS] = ticks.ctypes.data
        control[Control.DEADLINE] = time.clock_gettime_ns(time.CLOCK_MONOTONIC) + int(min(seconds, 1e9) * 1e9)
        address = control.ctypes.data
        while True:
            self._drive(address, int(control[Control.STEP]), len(ticks), 0)
            completed, position = int(control[Control.STEP]), int(control[Control.CALL])
            if position < 0:
                return completed
            self._step_in(int(ticks["plan"][completed]), position, completed)
            control[Control.CALL] += 1

    def _step_in(self, plan: int, position: int, completed: int) -> None:
        start = time.perf_counter_ns()
        try:
            with np.errstate(all="ignore"):
                execute(self.plans[plan].instructions[position], self._memory)
        except TrainopsError as error:
            raise self.failure(error, completed, plan, position) from None
        self._tables[plan][position, Row.NANOSECONDS] += time.perf_counter_ns() - start
