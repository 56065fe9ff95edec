"""From graphs to running code: plan, bind, run."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.base.maps import mapped_files
from trainops.compiler.engine import Program, StepFailure, load_program
from trainops.compiler.graph.nodes import Node
from trainops.compiler.graph.sites import Site
from trainops.compiler.plan import make_plan
from trainops.compiler.ticks import tick_type


class Executable:
    """A plan for each list of effects, of which a tick picks one. Nothing is allocated until `bind`."""

    program: Program

    def __init__(self, alternatives: Sequence[Sequence[Node]], tick: DType | None = None) -> None:
        self.plans = [make_plan(effects) for effects in alternatives]
        self.scratch_bytes = max(plan.arena_bytes for plan in self.plans)
        self.tick = tick_type() if tick is None else tick

    def bind(
        self,
        arrays: Mapping[str, Array],
        engine: str,
        threads: int | None = None,
        fixed: Collection[str] = (),
    ) -> None:
        """`arrays` holds each input and state by name. An engine may copy those that are `fixed` for good."""
        self.program = load_program(engine, self.plans, arrays, self.tick, threads, fixed)
        self._files = mapped_files(arrays.values())

    def require_inputs_unchanged(self) -> None:
        """Refuse whatever was computed from a mapped file that another program has since written to."""
        for file in self._files:
            file.require_unchanged()

    def ticks(self, count: int, **fields: object) -> Array:
        """Ticks with these fields, and zeros in the others."""
        ticks = np.zeros(count, self.tick)
        for name, value in fields.items():
            ticks[name] = value
        return ticks

    def run(self, ticks: Array, seconds: float = math.inf) -> int:
        """As `Program.run`, for callers to whom it does not matter how far a failed run had got."""
        try:
            return self.program.run(ticks, seconds)
        except StepFailure as failure:
            raise failure.error from None
        finally:
            self.require_inputs_unchanged()

    def profile(self) -> dict[Site, float]:
        """The seconds spent at each site since `Program.start_timing`."""
        seconds: dict[Site, float] = defaultdict(float)
        for instruction, spent in self.program.timings():
            seconds[instruction.site] += spent
        return seconds
