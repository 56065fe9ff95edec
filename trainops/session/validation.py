"""Validation, in slices between which signals are served.

A step's record is held back until it has the results. A checkpoint taken meanwhile keeps that record in a
note, so a job that is stopped there loses neither the step nor its validation.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from trainops.base.dtypes import Array
from trainops.compiler.graph.nodes import show
from trainops.data.loaded import Data
from trainops.data.tables import Tables
from trainops.errors import InputError
from trainops.records import Block, Column, Field
from trainops.session.array_notes import as_note, from_note
from trainops.session.inference import Inference, needed_by
from trainops.session.scoreboard import Score, Scoreboard
from trainops.session.store import Store
from trainops.spec.model import Spec, Validation, Watch
from trainops.tracing import restoring

NOTE = "held_record"


class Validator:
    """`outputs` and `keys` are the fields and the state of training.

    `held` is the record whose validation is under way, if any.
    """

    def __init__(
        self,
        spec: Spec,
        validation: Validation,
        store: Store,
        tables: Tables,
        outputs: list[Field],
        keys: Collection[str],
    ) -> None:
        averages = restoring.averages(keys) if validation.ema else {}
        if validation.ema and not averages:
            raise InputError(
                f"{validation.ema}: there are no moving averages to validate; give Minimize an 'ema'"
            )
        on_other_data = replace(spec, feeds={**spec.feeds, **validation.feeds})
        data = Data(on_other_data, needed_by(spec, validation.outputs), tables=tables, part="validation")
        self.inference = Inference(on_other_data, validation.outputs, store, data, averages)
        self.fields = [replace(field, name=f"val_{field.name}") for field in self.inference.fields]
        for name in (field.name for field in self.fields if field.name in spec.outputs):
            raise InputError(f"{spec.outputs[name].place}: the name '{name}' is that of a validation result")
        self._store, self._by_name = store, {field.name: field for field in (*outputs, *self.fields)}
        self.scoreboard = self._scoreboard(validation.watch, bool(averages)) if validation.watch else None
        self.held: dict[str, Array] | None = None
        self._slices: Iterator[bool] = iter(())
        self._is_regular = True

    def _scoreboard(self, watch: Watch, ema: bool) -> Scoreboard:
        x = self._by_name.get(f"val_{watch.output}")
        if x is None or x.varies or math.prod(x.bound) != 1 or x.dtype.kind in "cO":
            found = f"{x.dtype.name}{show(x.shape)}" if x else "an op without a value"
            raise InputError(f"{watch.place}: '{watch.output}' must be one real number, not {found}")
        return Scoreboard(watch, self.inference.digest(watch.output) + " ema" * ema)

    def begin(self, record: dict[str, Array], *, regular: bool) -> None:
        """One that is not `regular` is made only because the run ends here."""
        self.held, self._slices, self._is_regular = record, self.inference.slices(), regular
        if self.scoreboard:
            self.scoreboard.is_awaited = True

    def advance(self) -> Block:
        """Work for a moment. The block is empty until the record is complete."""
        if next(self._slices, False):
            return Block.empty()
        assert self.held is not None
        self.held |= {f"val_{name}": value.copy() for name, value in self.inference.results().items()}
        if board := self.scoreboard:
            value = float(self.held[board.name].item()) if board.name in self.held else math.nan
            board.enter(Score(self._store.step, value), regular=self._is_regular)
        return self.release()

    def release(self) -> Block:
        """The held record, as far as it has got."""
        assert self.held is not None
        record, self.held, steps = self.held, None, np.array([self._store.step])
        columns = {
            name: Column(steps, [value] if self._by_name[name].varies else value[None])
            for name, value in record.items()
        }
        return Block(steps, columns)

    def note(self) -> str | None:
        return None if self.held is None else as_note(self.held)

    def record_in(self, note: str) -> dict[str, Array]:
        """The record that was held, less any output that the spec has changed since."""
        fields = self._by_name
        return {name: x for name, x in from_note(note).items() if name in fields and fields[name].fits(x)}
