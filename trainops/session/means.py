"""Outputs that are averaged over the steps since the last record.

The step keeps each one's sum and count. A checkpoint taken between two records holds them in a note.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from trainops.base.dtypes import BOOL, FLOAT64, INT64, Array, is_inexact
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.control import assign, update
from trainops.compiler.graph.elementwise import cast, scalar
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.sites import Site
from trainops.compiler.graph.state import State
from trainops.errors import InputError
from trainops.records import Field
from trainops.session.array_notes import as_note, from_note
from trainops.spec.model import Entry
from trainops.tracing.step import TracedStep

NOTE = "means"


class Means:
    """`fields` are those given, with the type of its mean for each output that is averaged."""

    def __init__(self, outputs: Mapping[str, Entry], fields: Sequence[Field]) -> None:
        self._states: dict[str, tuple[State, State]] = {}
        self.fields = [self._averaged(x, outputs[x.name]) if outputs[x.name].averaged else x for x in fields]

    def _averaged(self, field: Field, entry: Entry) -> Field:
        if field.varies or field.texts is not None:
            cause = "is text" if field.texts is not None else "can change its shape from step to step"
            raise InputError(f"{entry.place}: the output '{field.name}' {cause}, so it has no mean")
        wide = np.dtype(np.complex128) if field.dtype.kind == "c" else FLOAT64
        self._states[field.name] = (
            State(f"_trainops/sums/{field.name}", wide, field.bound, transient=True),
            State(f"_trainops/counts/{field.name}", INT64, (), transient=True),
        )
        return field if is_inexact(field.dtype) else replace(field, dtype=FLOAT64)

    def attach(self, step: TracedStep) -> dict[str, Tensor]:
        """The step's outputs as they are to be recorded."""
        outputs = dict(step.outputs)
        for name, states in self._states.items():
            with step.graph.building() as graph, graph.at(Site(entry=name)):
                outputs[name] = _running_mean(outputs[name], *map(graph.declare, states))
        return outputs

    def note(self, arrays: Mapping[str, Array]) -> str | None:
        begun = [states for states in self._states.values() if arrays[states[1].key]]
        return as_note({x.key: arrays[x.key] for states in begun for x in states}) if begun else None

    def resume(self, notes: Mapping[str, str], arrays: Mapping[str, Array]) -> None:
        """Take up the sums in a checkpoint, but not that of an output whose type has changed."""
        saved = from_note(notes.get(NOTE, "{}"))
        for total, count in self._states.values():
            if (x := saved.get(total.key)) is not None and (x.dtype, x.shape) == (total.dtype, total.shape):
                arrays[total.key][...], arrays[count.key][...] = x, saved[count.key]


def _running_mean(x: Tensor, total: State, count: State) -> Tensor:
    """Steps in which `x` has no value do not count, and without any that do there is no mean."""
    graph = current()
    with graph.under(x.guard):
        update([total], lambda old, new: [old + new], [cast(x, total.dtype)])
        update([count], lambda old: [old + 1])
    steps = graph.read(count)
    with graph.under(graph.guard_where(steps > 0) if x.guard else graph.guard):
        mean = cast(graph.read(total) / steps, x.dtype if is_inexact(x.dtype) else FLOAT64)
    with graph.under(graph.guard_where(graph.tick("recorded", BOOL))):
        for state in (total, count):
            assign(state, scalar(0, state.dtype))
    return mean
