"""A spec with its state: stepping, validating, and what a checkpoint of it holds."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, Literal

import numpy as np

from trainops.base.arguments import LAST_STEP
from trainops.base.dtypes import Array
from trainops.checkpoint import Checkpoint
from trainops.data.loaded import Data
from trainops.data.tables import Tables
from trainops.errors import InputError, NonFiniteError, RunError, log
from trainops.records import Block, Field
from trainops.session import means, row_types, scoreboard, validation
from trainops.session.nans import settle_nans, until_first_nan
from trainops.session.stepper import TrainingSteps
from trainops.session.store import Store, listing
from trainops.session.stored import spec_notes
from trainops.session.team import Team
from trainops.spec.model import Spec
from trainops.tracing.step import Request

_LISTED_WARNINGS = 20

NanPolicy = Literal["stop", "trace", "allow"]


class Session:
    """Planning happens here, and nothing is allocated until `start`.

    Every state-changing op runs, unless `only_fetched`: then just those that the outputs need.
    After a failure `error` is set, and `is_whole` says whether the state is still that of a step.
    """

    def __init__(
        self,
        spec: Spec,
        checkpoint: Checkpoint | None,
        *,
        init_missing: bool = False,
        fresh_optimizer: bool = False,
        refit: bool = False,
        nan: NanPolicy = "stop",
        only_fetched: bool = False,
        changing: Collection[str] = (),
        needs_rows: bool = False,
        store: Store | None = None,
        team: Team | None = None,
    ) -> None:
        if nan not in ("stop", "trace", "allow"):
            raise InputError(f"nan must be 'stop', 'trace' or 'allow', not '{nan}'")
        self.spec, self._nan, self.team = spec, nan, team or Team()
        self.store = store or Store(
            checkpoint, spec.seed, init_missing=init_missing, fresh_optimizer=fresh_optimizer
        )
        self.error: Exception | None = None
        self.is_whole = True
        self._only_fetched = only_fetched
        roots = [*spec.variables, *(name for entry in spec.outputs.values() for name in entry.uses)]
        if not only_fetched:
            roots += [name for name, entry in spec.ops.items() if entry.stateful or entry.owns_variables]
        needed = spec.closure(roots)
        self._validation = plan = None if only_fetched else spec.validation
        needs_rows |= bool(plan and plan.every is None)
        if needs_rows and spec.batch and not needed.intersection(spec.batch.feeds):
            needed.add(spec.batch.feeds[0])
        self.tables = (
            Tables.stored(checkpoint.notes, checkpoint.path) if checkpoint and not refit else Tables()
        )
        data = Data(spec, needed, changing, tables=self.tables, part="training")
        everything = not only_fetched and nan != "trace"
        self.stepper = TrainingSteps(
            Request(spec, data, checkpoint, needed, spec.outputs, True, everything, nan == "trace"), self.team
        )
        self.fields: list[Field] = list(self.stepper.tapes.fields)
        self.validator: validation.Validator | None = None
        if plan and self.team.leads:
            keys = {state.key for state in self.stepper.states}
            self.validator = validation.Validator(spec, plan, self.store, self.tables, self.fields, keys)
            self.fields += self.validator.fields
        self.scoreboard = self.validator.scoreboard if self.validator else None

    def start(self, engine: str, threads: int | None) -> None:
        store, stepper = self.store, self.stepper
        stepper.bind(store, engine, threads)
        if self.validator:
            self.validator.inference.bind(engine, threads)
        if store.checkpoint:
            self._resume(store.checkpoint)
        self._first_step = store.step
        if not self._only_fetched and (unused := store.unused()):
            log.info("the spec does not use these, and saves will carry them along: %s", listing(unused))
        for warning in filter(None, (audit(store.arrays) for audit in stepper.steps[0].graph.audits)):
            log.warning("%s", warning)

    def _resume(self, checkpoint: Checkpoint) -> None:
        order, board = self.stepper.order, self.scoreboard
        if order and self.team.leads:
            order.resume(checkpoint.step, checkpoint.notes)
        if self.validator and board:
            board.resume(checkpoint.notes, self.spec, same_data=not order or order.is_continued)
            if board.is_awaited:
                self._begin_validation({})

    def advance(self, last: int, *, every: int = 1, pause_at: int | None = None, ends: bool = False) -> Block:
        """Work for a moment towards step `last`, but not past `pause_at`. Returns the finished records.

        `ends` says that the run ends at `last`, which some specs then validate.
        """
        if self.error and not self.is_whole:
            raise RunError(f"this run cannot go on after its failure: {self.error}")
        if self.validator and self.is_validating:
            return self._until_nan(self._validate(self.validator))
        step = self.store.step
        due = self._next_validation(step)
        if ends and self._validation and self._validation.closing:
            due = min(due, last)
        end = min(last, pause_at or last, due)

        def is_recorded(steps: Array) -> Array:
            return np.asarray((steps % min(every, last + 1) == 0) | (steps == min(due, last)))

        self.error, self.is_whole = RunError("a step was interrupted"), False
        block, failure = self.stepper.advance(end - step, is_recorded)
        self.error, self.is_whole = None, True
        if failure:
            self._fail(failure.error, whole=failure.whole and not isinstance(failure.error, NonFiniteError))
        block = self._until_nan(block)
        if self.validator and not self.error and self.store.step == due:
            self._begin_validation(block.last())
            return block.until(due - 1)
        return block

    def _next_validation(self, step: int) -> int:
        """The first step after this one that is validated in the regular way."""
        if not self._validation:
            return LAST_STEP + 1
        began, period = 0, self._validation.every
        if period is None:
            assert self.stepper.order
            began, period = self.stepper.order.began, self.stepper.order.per_epoch
        return step + period - (step - began) % period

    def _begin_validation(self, record: dict[str, Array]) -> None:
        assert self.validator
        self.stepper.program.download(self.store.arrays)
        self.validator.begin(record, regular=self._next_validation(self.store.step - 1) == self.store.step)

    @property
    def is_validating(self) -> bool:
        """Whether the last step's record still waits for its validation."""
        return self.validator is not None and self.validator.held is not None

    @property
    def is_out_of_patience(self) -> bool:
        return self.scoreboard is not None and self.scoreboard.is_out_of_patience

    def resume_validation(self, checkpoint: Checkpoint) -> None:
        if self.validator and (note := checkpoint.notes.get(validation.NOTE)):
            self._begin_validation(self.validator.record_in(note))

    def is_job_of(self, checkpoint: Checkpoint) -> bool:
        """Whether this very spec wrote the checkpoint, on the same data."""
        order, notes = self.stepper.order, checkpoint.notes
        return notes.get("spec") == spec_notes(self.spec)["spec"] and (
            not order or notes.get("position") == order.note()
        )

    def _fail(self, error: Exception, *, whole: bool) -> None:
        self.error, self.is_whole = error, whole

    def _validate(self, validator: validation.Validator) -> Block:
        try:
            return validator.advance()
        except RunError as error:
            # Saving now would let a rerun skip the validation that failed.
            self._fail(RunError(f"while validating: {error}"), whole=False)
            return validator.release()

    def _until_nan(self, block: Block) -> Block:
        if self._nan == "allow":
            return block
        block, names = until_first_nan(block)
        if names:
            self._fail(self._not_finite(block.steps[-1], f"NaN in the output {listing(names)}"), whole=False)
        return block

    def _not_finite(self, step: int, what: str) -> NonFiniteError:
        hint = " To find the op that made it, rerun with --nan trace." * (self._nan == "stop")
        return NonFiniteError(f"step {step}: {what}; this state is not saved.{hint}")

    def snapshot(self) -> dict[str, Any]:
        """The arguments of a save. Refuses state that is not that of a whole, finite step."""
        if not self.is_whole:
            raise RunError(f"the state is not saved after this failure: {self.error}")
        store = self.store
        self.stepper.program.download(store.arrays)
        unusual = store.non_finite()
        if self._nan != "allow" and (
            spoilt := [key for key, x in unusual.items() if store.is_spoilt(key, x)]
        ):
            raise self._not_finite(store.step, f"NaN or infinity in {listing(spoilt)}")
        for array in unusual.values():
            settle_nans(array)
        notes = {
            **store.notes(),
            **self.tables.notes(),
            **spec_notes(self.spec),
            row_types.NOTE: row_types.note(self.stepper.request.data),
            validation.NOTE: self.validator.note() if self.validator else None,
            means.NOTE: self.stepper.means.note(store.arrays),
            scoreboard.NOTE: self.scoreboard.note(store.step) if self.scoreboard else None,
        }
        if self.stepper.order:
            notes["position"] = self.stepper.order.note()
        return {
            "tensors": store.saved(),
            "step": store.step,
            "notes": notes,
            "carry": store.checkpoint,
            "drop": store.dropped(),
        }

    def report_tallies(self) -> None:
        """Warn of stale gradients, and of ops that never ran."""
        tallies = self.stepper.steps[0].graph.tallies
        self.stepper.program.download(state.key for state in tallies)
        if self.store.step == self._first_step:
            return
        counts = ((describe, int(self.store.arrays[state.key])) for state, describe in tallies.items())
        warnings = [warning for describe, count in counts if (warning := describe(count))]
        for warning in warnings[:_LISTED_WARNINGS]:
            log.warning("%s", warning)
        if len(warnings) > _LISTED_WARNINGS:
            log.warning("and %d more like these", len(warnings) - _LISTED_WARNINGS)

    def profile(self) -> dict[str, float]:
        """Seconds spent on each entry of the spec since `start_timing`, the longest first."""
        seconds: dict[str, float] = defaultdict(float)
        for site, spent in self.stepper.executable.profile().items():
            seconds[f"{site.entry or 'batch'}{' (gradient)' * site.backward}"] += spent
        return dict(sorted(seconds.items(), key=lambda item: -item[1]))
