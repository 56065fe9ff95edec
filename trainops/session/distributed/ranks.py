"""A team of MPI ranks. Each holds the whole state, and all apply the same updates to it."""

import math
import time
from collections.abc import Callable
from typing import Any, Self

from trainops.base.dtypes import Array
from trainops.base.files import HOST
from trainops.base.machine import allowed_cores, usable_cores
from trainops.base.signals import Stopped
from trainops.compiler.engine import Program, StepFailure
from trainops.compiler.graph.nodes import Node, Tensor
from trainops.errors import InputError, TrainopsError, log
from trainops.session.distributed import launch
from trainops.session.distributed.link import Link
from trainops.session.distributed.sharing import own_effects
from trainops.session.team import ReportedByLead, Team
from trainops.tracing.step import TracedStep


class Ranks(Team):
    def __init__(self) -> None:
        self._link = Link()
        self.size, self.leads = self._link.size, self._link.rank == 0
        self._pace = 1
        if self.size == 1 and (tasks := launch.task_count()) > 1:
            raise InputError(
                f"{tasks} tasks were launched, but MPI sees each alone. Launch them with the mpiexec of "
                "the MPI library that mpi4py loads, or give srun its interface (--mpi=pmix or --mpi=pmi2)."
            )

    def __enter__(self) -> Self:
        self._was_silent, log.disabled = log.disabled, log.disabled or not self.leads
        return self

    def __exit__(self, _kind: object, own: BaseException | None, _traceback: object) -> None:
        log.disabled = self._was_silent
        self._link.report(own)
        failure = self._link.failure
        if failure is None or not isinstance(own, TrainopsError | Stopped | MemoryError | None):
            return
        if failure.signal:
            raise Stopped(failure.signal)
        error = failure.error if self.leads else ReportedByLead(str(failure.error))
        error.exit_status = failure.status
        raise error from None

    def exchange(self, value: Any) -> list[Any]:
        return self._link.exchange(value)

    def highest(self, *numbers: int) -> list[int]:
        return list(self._link.meet(*numbers).max(0).tolist())

    def threads(self, asked: int | None) -> int:
        """By default its cores, divided among the ranks on its host that may use any of them."""
        cores = allowed_cores()
        everyone = self.exchange([HOST, list(cores)])
        sharers = sum(host == HOST and not set(theirs).isdisjoint(cores) for host, theirs in everyone)
        return max(1, usable_cores() // sharers) if asked is None else asked

    def own_part(self, step: TracedStep, number_rows: Callable[[int], Tensor]) -> list[Node]:
        if self.size == 1:
            return super().own_part(step, number_rows)
        if step.rows is None:
            log.warning("no batch is used, so there is nothing to share: every rank does all the work")
            return step.graph.effects
        return own_effects(step, number_rows, self._link)

    def run(self, program: Program, ticks: Array, seconds: float) -> int:
        """No rank may stop by its own clock, so they agree how many steps should take `seconds`."""
        link, started, whole = self._link, time.perf_counter_ns(), True
        try:
            done = program.run(ticks[: self._pace], math.inf)
        except StepFailure as own:
            done, whole = own.completed, own.whole
            link.report(own.error, done)
        try:
            (nanoseconds,) = self.highest(time.perf_counter_ns() - started)
        except TrainopsError as error:
            assert link.failure
            # This rank may have gone past the step in which another failed.
            completed = link.failure.completed
            raise StepFailure(error, completed, whole and done == completed) from None
        self._pace = max(1, min(2 * self._pace, int(done * seconds * 1e9 / nanoseconds)))
        return done
