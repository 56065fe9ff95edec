"""Training steps of one spec on one set of data: traced, planned, bound to a store, and run."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import Array
from trainops.compiler.engine import StepFailure
from trainops.compiler.executable import Executable
from trainops.compiler.graph import layout
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.ticks import tick_type
from trainops.errors import InputError, RunError, log
from trainops.records import Block
from trainops.session.means import Means
from trainops.session.order import Order
from trainops.session.store import Store
from trainops.session.tapes import Tapes, field_of
from trainops.session.team import Team
from trainops.tracing.step import Request, TracedStep, any_rows

# One call into the engine ends after this long, so that signals and the progress bar are served.
_SLICE_SECONDS = 0.05
_MOST_STEPS = 4096
_TICK_BYTES = 2 << 20


class Advance(NamedTuple):
    """The records of the steps that ran, and the failure that ended them, if one did."""

    block: Block
    failure: StepFailure | None


class TrainingSteps:
    def __init__(self, request: Request, team: Team | None = None) -> None:
        spec, data = request.spec, request.data
        self.request, self._team = request, team or Team()
        self.order = Order(spec.batch, data, spec.seed) if spec.batch and data.rows else None
        tick = tick_type(self.order.shuffled_rows if self.order else 0)
        self._most = max(1, min(_MOST_STEPS, _TICK_BYTES // tick.itemsize))
        self._stride = self._most
        self.steps = self._trace()
        others = self._with_other_batch()
        outputs = [step.outputs for step in self.steps]
        fields = [
            field_of(
                name, [each[name] for each in outputs], others.get(name, ()), self.steps[0].texts.get(name)
            )
            for name in outputs[0]
        ]
        self.means = Means(request.outputs, fields)
        outputs = [self.means.attach(step) for step in self.steps]
        self.tapes = Tapes(self.means.fields, self._most)
        self.states = list(self.steps[0].graph.states.values())
        self._check_states_agree()
        self.tapes.attach(outputs, [step.graph for step in self.steps])
        number_rows = self.order.number_rows if self.order else layout.iota
        self.executable = Executable([self._team.own_part(step, number_rows) for step in self.steps], tick)
        self.scratch_bytes = self.executable.scratch_bytes + self.tapes.nbytes
        for warning in {text: None for step in self.steps for text in step.graph.warnings}:
            log.warning("%s", warning)

    def _trace(self) -> list[TracedStep]:
        if self.order is None:
            return [TracedStep(self.request, None, layout.iota)]
        full, *short = self.order.sizes
        batch = self.request.spec.batch
        is_split = self._team.size > 1 or (batch and batch.shards not in (None, 1))
        number_rows = any_rows if is_split else self.order.number_rows
        steps = [TracedStep(self.request, full, number_rows)]
        try:
            return steps + [TracedStep(self.request, size, number_rows) for size in short]
        except InputError as error:
            raise InputError(f"{error}\n{self._about_short_batch()}") from None

    def _about_short_batch(self) -> str:
        assert self.order
        return (
            f"  This is for each epoch's last batch, of {self.order.sizes[-1]} rows. Let the spec work "
            "for any number of rows (-1 in a Reshape), or set 'drop_remainder: true' in 'batch'."
        )

    def _check_states_agree(self) -> None:
        short = self.steps[-1].graph.states
        for state in self.states:
            if (other := short.get(state.key)) is None or (other.shape, other.dtype) != (
                state.shape,
                state.dtype,
            ):
                raise InputError(
                    f"the shape of '{state.name}' depends on the batch.\n{self._about_short_batch()}"
                )

    def _with_other_batch(self) -> dict[str, list[Tensor]]:
        """Outputs for one more row, so that they are stored alike whether or not a batch is short."""
        batch, outputs = self.request.spec.batch, self.steps[0].outputs
        if self.order and batch and not batch.drop_remainder and any(x.rank for x in outputs.values()):
            with contextlib.suppress(InputError):
                other = TracedStep(self.request, self.order.size + 1, any_rows)
                return {name: [x] for name, x in other.outputs.items()}
        return {}

    def bind(self, store: Store, engine: str, threads: int | None) -> None:
        self._store = store
        store.adopt(self.states, self.scratch_bytes)
        if store.checkpoint:
            self.means.resume(store.checkpoint.notes, store.arrays)
        arrays = {**store.arrays, **self.request.data.arrays(), **self.tapes.allocate()}
        # Ranks must stop after the same steps, and a GPU has a copy of the data already.
        if self.order and self._team.size == 1 and engine != "cuda":
            arrays |= self.order.copied_arrays()
        self.executable.bind(arrays, engine, threads)
        self.program = self.executable.program

    def advance(self, most: int, is_recorded: Callable[[Array], Array]) -> Advance:
        """Run up to `most` steps: at least one, unless their rows have yet to be put in order."""
        store = self._store
        try:
            self.executable.require_inputs_unchanged()
            most = self.order.ready(store.step, most) if self.order else most
        except RunError as error:  # No step has seen the fault, so the state can still be saved.
            return Advance(Block.empty(), StepFailure(error, 0, whole=True))
        if not most:
            return Advance(Block.empty(), None)
        steps = np.arange(store.step + 1, store.step + 1 + min(most, self._stride))
        recorded = is_recorded(steps)
        slots = np.cumsum(recorded) - 1
        count = int(np.searchsorted(slots, self.tapes.capacity))
        ticks = self.executable.ticks(
            count, step=steps[:count], recorded=recorded[:count], slot=slots[:count]
        )
        if self.order:
            self.order.fill(ticks)
        failure = None
        try:
            done = self._team.run(self.program, ticks, _SLICE_SECONDS)
        except StepFailure as error:
            done, failure = error.completed, error
        self.executable.require_inputs_unchanged()
        # Slow steps leave ticks unused, so fewer are prepared for them.
        self._stride = min(self._most, 2 * done + 1 if done < count else 2 * self._stride)
        store.step += done
        self.program.download(self.tapes.arrays)
        kept = steps[:done][recorded[:done]]
        block = Block(kept, self.tapes.columns(kept))
        self.program.upload(self.tapes.arrays)
        return Advance(block, failure)
