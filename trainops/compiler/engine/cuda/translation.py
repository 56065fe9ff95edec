"""Plans as lists of launches, worked out without a GPU. What has no device code is refused here."""

from collections.abc import Sequence
from typing import TypeAlias

from trainops.base.dtypes import BOOL, INT64, DType
from trainops.compiler.engine.cuda.detours import Detour
from trainops.compiler.engine.cuda.journal import Journal
from trainops.compiler.engine.cuda.kernel import THREADS, Kernel, Launch, Status, temporary
from trainops.compiler.engine.cuda.loops import copy, loop_launches
from trainops.compiler.engine.cuda.products import Gemm, product_launches
from trainops.compiler.engine.cuda.reductions import reduction_launches
from trainops.compiler.engine.cuda.routines import ON_DEVICE, call_launches
from trainops.compiler.engine.cuda.scalars import Unsupported
from trainops.compiler.plan.instructions import (
    Access,
    Buffer,
    Call,
    Instruction,
    Loop,
    Pipeline,
    Plan,
    Product,
    Reduction,
    Repeat,
    Report,
)
from trainops.errors import InputError

Command: TypeAlias = Launch | Gemm | Detour

_QUEUE_BYTES = 4 << 20


class Translation:
    """`commands[plan][position]` carry out one instruction.

    Each step starts with `begin`, which moves the next tick from `queue` to `tick`. A step is thus
    the same launches with the same arguments every time. At most `most_steps` can be queued at once.
    """

    def __init__(self, plans: Sequence[Plan], ticks: DType) -> None:
        self.journal = Journal(plans)
        self.most_steps = min(self.journal.most_steps, max(1, _QUEUE_BYTES // ticks.itemsize))
        self.tick = Buffer(INT64, ticks.itemsize // INT64.itemsize)
        self.queue = Buffer(INT64, self.tick.size * self.most_steps)
        self.begin = self._begin()
        self._refusals: dict[str, None] = {}
        self.commands = [[self._attempt(*each) for each in enumerate(plan.instructions)] for plan in plans]
        if self._refusals:
            raise InputError("\n".join([*self._refusals, "Use --engine native for this spec."]))

    def instructions(self) -> list[list[Command]]:
        return [[self.begin], *(commands for plan in self.commands for commands in plan)]

    def _begin(self) -> Launch:
        k = Kernel(())
        tick, queue, words = k.pointer(Access(self.tick)), k.pointer(Access(self.queue)), self.tick.size
        k.add(
            f"for (int64 i = threadIdx.x; i < {words}; i += {THREADS})",
            f"  {tick}[i] = {queue}[{k.status(Status.BEGUN)} * {words} + i];",
            "__syncthreads();",
            f"if (threadIdx.x == 0) ++{k.status(Status.BEGUN)};",
        )
        return k.finish()

    def _attempt(self, position: int, instruction: Instruction) -> list[Command]:
        try:
            return list(self._translate(position, instruction))
        except Unsupported as what:
            self._refusals[f"{instruction.site}: the cuda engine cannot run {what}"] = None
            return []

    def _translate(self, position: int, instruction: Instruction) -> Sequence[Command]:
        guard = instruction.guard
        match instruction.work:
            case Loop() as loop:
                return _guarded_loop(loop, guard)
            case Reduction() as reduction:
                return reduction_launches(reduction, guard)
            case Product() as product:
                return product_launches(product, guard)
            case Call() as call:
                return (
                    call_launches(call, guard)
                    if call.routine.function in ON_DEVICE
                    else [Detour(instruction)]
                )
            case Report() as report:
                return [self.journal.launch(report, position, guard)]
            case Repeat():  # The host queues every pass.
                return []
            case Pipeline():
                raise AssertionError("only the native engine makes these")


def _guarded_loop(loop: Loop, guard: Sequence[Access]) -> list[Launch]:
    """Each thread reads the guard for itself, so a loop that overwrites its own must go by a copy."""
    launches, flags = [], list(guard)
    for i, flag in enumerate(guard):
        if any(flag.buffer is store.buffer for store in loop.stores):
            flags[i] = Access(temporary(BOOL, 1).buffer)
            launches += copy(flag, flags[i], (), ())
    return launches + loop_launches(loop, flags)
