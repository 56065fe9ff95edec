"""What the runner asks of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.compiler.graph.primitives import Alert
from trainops.compiler.graph.sites import Site
from trainops.compiler.plan.instructions import Instruction, Plan
from trainops.errors import log


@dataclass
class StepFailure(Exception):
    """`error` ended a run after `completed` steps. If `whole`, the failed step had changed no state."""

    error: Exception
    completed: int
    whole: bool


class Program(ABC):
    """Plans bound to memory.

    A step is described by a tick: a record whose first field, `plan`, picks the plan to run, and
    whose fields the plans read as inputs, `step` among them.
    """

    def __init__(
        self, plans: Sequence[Plan], arrays: Mapping[str, Array], ticks: DType, threads: int | None
    ) -> None:
        self.plans = plans
        self.arrays = arrays
        self.ticks = ticks
        self.threads = threads

    @staticmethod
    def adapted(plan: Plan, arrays: Mapping[str, Array], threads: int | None, fixed: Collection[str]) -> Plan:
        """The plan as this engine had best run it. The arrays named in `fixed` never change."""
        return plan

    @abstractmethod
    def run(self, ticks: Array, seconds: float) -> int:
        """Run a step for each tick, or at least one if `seconds` run out. Returns how many ran."""

    @abstractmethod
    def start_timing(self) -> None: ...

    @abstractmethod
    def timings(self) -> Iterable[tuple[Instruction, float]]:
        """The seconds that each instruction has taken since `start_timing`."""

    def download(self, names: Iterable[str]) -> None:  # noqa: B027
        """Bring these arrays up to date, on an engine that works on copies of them."""

    def upload(self, names: Iterable[str]) -> None:  # noqa: B027
        """Take in changes made to these arrays, on an engine that works on copies of them."""

    def failure(self, error: Exception, completed: int, plan: int, position: int) -> StepFailure:
        changed = any(each.changes_state for each in self.plans[plan].instructions[:position])
        return StepFailure(error, completed, not changed)


def report(alert: Alert, site: Site, step: int, details: Iterable[Array]) -> None:
    """Raise or log an alert whose condition has held. A warning may have nothing more to say."""
    with np.errstate(all="ignore"):
        if not (description := alert.describe(*details)) and not alert.error:
            return
    message = site.explain(description)
    message = f"step {step}: {message}" if step else message
    if alert.error:
        raise alert.error(message)
    log.warning("%s", message)
