"""Plans on the GPU. The host queues a burst of steps, and only then waits to hear how they went."""

import functools
import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.compiler.engine.cuda.detours import Detour
from trainops.compiler.engine.cuda.device import Action, Device, reporting_faults
from trainops.compiler.engine.cuda.kernel import STATUS, Launch, Status, module_source
from trainops.compiler.engine.cuda.memory import DeviceMemory
from trainops.compiler.engine.cuda.translation import Command, Translation
from trainops.compiler.engine.program import Program, report
from trainops.compiler.plan.instructions import Access, Instruction, Plan, Report
from trainops.errors import TrainopsError


class CudaProgram(Program):
    @reporting_faults()
    def __init__(
        self, plans: Sequence[Plan], arrays: Mapping[str, Array], ticks: DType, threads: int | None
    ) -> None:
        super().__init__(plans, arrays, ticks, threads)
        self._device = device = Device()
        self._translation = translation = Translation(plans, ticks)
        self._memory = DeviceMemory(device, plans, translation, arrays, ticks)
        commands = itertools.chain(*translation.instructions())
        source, self._names = module_source(x.code for x in commands if isinstance(x, Launch))
        self._module = device.compile(source)
        self._steps = [self._step(*each) for each in zip(plans, translation.commands, strict=True)]
        self._timed: list[list[list[Action]]] = []
        self._seconds = defaultdict[Instruction, float](float)
        self._steps_per_second = 0.0

    def _bind(self, command: Command) -> Action:
        if isinstance(command, Detour):
            return functools.partial(command.run, self._memory.read, self._memory.write)
        addresses = [self._memory.address(access) for access in command.arguments]
        if isinstance(command, Launch):
            return self._device.kernel(self._module, self._names[command.code], command.blocks, addresses)
        return self._device.product(command, addresses)

    def _step(self, plan: Plan, commands: Sequence[Sequence[Command]]) -> list[Action]:
        """A loop's body is bound once, and queued for each pass."""
        first, *rest = plan.stretches() or [range(0)]
        opening = self._batched(itertools.chain([self._translation.begin], *(commands[i] for i in first)))
        bound = {each: self._batched(itertools.chain(*(commands[i] for i in each))) for each in set(rest)}
        return opening + [action for each in rest for action in bound[each]]

    def _batched(self, commands: Iterable[Command]) -> list[Action]:
        """All the kernels from one product or detour to the next make one graph."""
        actions: list[Action] = []
        for are_kernels, group in itertools.groupby(commands, lambda command: isinstance(command, Launch)):
            bound = [self._bind(command) for command in group]
            actions += [self._device.graph(bound)] if are_kernels and len(bound) > 1 else bound
        return actions

    @reporting_faults()
    def start_timing(self) -> None:
        self._timed = [[list(map(self._bind, each)) for each in plan] for plan in self._translation.commands]
        self._seconds.clear()

    def timings(self) -> Iterable[tuple[Instruction, float]]:
        return self._seconds.items()

    @reporting_faults()
    def download(self, names: Iterable[str]) -> None:
        self._memory.download(names)

    @reporting_faults()
    def upload(self, names: Iterable[str]) -> None:
        self._memory.upload(names)

    @reporting_faults()
    def run(self, ticks: Array, seconds: float) -> int:
        ticks = np.ascontiguousarray(ticks, self.ticks)
        completed, now = 0, time.perf_counter()
        deadline = now + seconds
        while completed < len(ticks) and (not completed or now < deadline):
            # Queued steps cannot be called back, so a burst is what the last one's pace says will fit.
            fitting = (deadline - now) * self._steps_per_second if self._steps_per_second else 1
            burst = ticks[completed:][: int(max(1, min(fitting, self._translation.most_steps)))]
            self._run_burst(burst, completed)
            started, now = now, time.perf_counter()
            self._steps_per_second = len(burst) / (now - started)
            completed += len(burst)
        return completed

    def _run_burst(self, ticks: Array, earlier: int) -> None:
        device, address = self._device, self._memory.address
        status = np.zeros(STATUS.size, STATUS.dtype)
        device.write(address(Access(STATUS)), status)
        device.write(address(Access(self._translation.queue)), ticks)
        for plan in ticks["plan"].tolist():
            if self._timed:
                self._time_step(plan)
            else:
                for action in self._steps[plan]:
                    action()
        device.read(address(Access(STATUS)), status)
        if status[Status.LOGGED]:
            self._report(int(status[Status.LOGGED]), ticks, earlier)

    def _time_step(self, plan: int) -> None:
        self._bind(self._translation.begin)()
        self._device.wait()
        for position in itertools.chain(*self.plans[plan].stretches()):
            start = time.perf_counter()
            for action in self._timed[plan][position]:
                action()
            self._device.wait()
            self._seconds[self.plans[plan].instructions[position]] += time.perf_counter() - start

    def _report(self, nbytes: int, ticks: Array, earlier: int) -> None:
        journal, logged = self._translation.journal, np.empty(nbytes, np.uint8)
        self._device.read(self._memory.address(Access(journal.buffer)), logged)
        for completed, position, details in journal.entries(logged, ticks):
            plan, step = int(ticks["plan"][completed]), ticks["step"][completed]
            instruction = self.plans[plan].instructions[position]
            assert isinstance(instruction.work, Report)
            try:
                report(instruction.work.alert, instruction.site, step, details)
            except TrainopsError as error:
                raise self.failure(error, earlier + completed, plan, position) from None
