"""Arrays that steps write their outputs to, so that an engine can run many steps in one call."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from trainops.base.dtypes import BOOL, INT64, Array, DType
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.control import update
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.elementwise import as_tensor, cast, literal
from trainops.compiler.graph.nodes import Tensor, bounds
from trainops.compiler.graph.sites import Site
from trainops.compiler.graph.state import State
from trainops.errors import InputError
from trainops.ops.values import stack
from trainops.records import TEXT, Column, Field
from trainops.session.nans import settle_nans

_TAPE_BYTES = 4 << 20


def field_of(
    name: str, forms: Sequence[Tensor], others: Sequence[Tensor] = (), texts: tuple[str, ...] | None = None
) -> Field:
    """An output that takes these forms in different steps. `others` show further axes that can vary."""
    first = forms[0]
    # A sum over more rows may need a wider integer.
    dtype = max((x.dtype for x in forms), key=lambda dtype: dtype.itemsize)
    if any(
        x.rank != first.rank or not (x.dtype == dtype or x.dtype.kind == dtype.kind == "i") for x in forms
    ):
        raise InputError(f"the output '{name}' is {first} for a full batch, but {forms[-1]} for the last one")
    shapes = [x.shape for x in (*forms, *others) if x.rank == first.rank]
    axes = zip(*shapes, strict=True)
    shape = tuple(dims[0] if len(set(dims)) == 1 and isinstance(dims[0], int) else None for dims in axes)
    most = tuple(map(max, zip(*(bounds(x.shape) for x in forms), strict=True)))
    return Field(name, dtype if texts is None else TEXT, shape, most, texts)


class Tapes:
    """For each field, room for `capacity` values, and beside each a 1 and the lengths of its axes."""

    def __init__(self, fields: Sequence[Field], most: int) -> None:
        self.fields = fields
        size = sum(math.prod(field.bound) * field.dtype.itemsize for field in fields)
        self.capacity = max(1, min(most, _TAPE_BYTES // max(size, 1)))
        self.nbytes = size * self.capacity
        self._values = {
            f.name: self._state("values", f.name, INT64 if f.dtype == TEXT else f.dtype, f.bound)
            for f in fields
        }
        self._marks: dict[str, State] = {}
        self.arrays: dict[str, Array] = {}

    def _state(self, kind: str, name: str, dtype: DType, shape: tuple[int, ...]) -> State:
        return State(f"_trainops/{kind}/{name}", dtype, (self.capacity, *shape), transient=True)

    def attach(self, outputs: Sequence[Mapping[str, Tensor]], graphs: Sequence[Graph]) -> None:
        """Make each graph write its outputs in the steps that are recorded."""
        for field in self.fields:
            if field.varies or any(each[field.name].guard for each in outputs):
                self._marks[field.name] = self._state("marks", field.name, INT64, (1 + len(field.shape),))
        for graph, tensors in zip(graphs, outputs, strict=True):
            with graph.building():
                for field in self.fields:
                    self._record(field.name, tensors[field.name])

    def _record(self, name: str, x: Tensor) -> None:
        graph = current()
        guard = graph.guard_where(graph.tick("recorded", BOOL)) | x.guard
        with graph.at(Site(entry=name)), graph.under(guard):
            # Under this guard, so that ranks gather the rows of an output only when it is recorded.
            self._write(tape := self._values[name], cast(graph.alias(x), tape.dtype, weak=x.weak))
            if name in self._marks:
                marks = stack([literal(1), *(as_tensor(layout.length(dim)) for dim in x.shape)])
                self._write(self._marks[name], cast(marks, INT64))

    def _write(self, tape: State, x: Tensor) -> None:
        graph = current()
        update([graph.declare(tape)], lambda _, new: [new], [x], indices=graph.tick("slot"), distinct=True)

    def allocate(self) -> dict[str, Array]:
        states = [*self._values.values(), *self._marks.values()]
        self.arrays = {state.key: np.zeros(state.shape, state.dtype) for state in states}
        return self.arrays

    def columns(self, steps: Array) -> dict[str, Column]:
        """Copies of what these recorded steps wrote. The tapes are then free again."""
        columns = {}
        for field in self.fields:
            values = self.arrays[self._values[field.name].key][: len(steps)]
            settle_nans(values)
            if field.name not in self._marks:
                columns[field.name] = Column(steps, field.spelt(values.copy()))
                continue
            tape = self.arrays[self._marks[field.name].key]
            marks = tape[: len(steps)]
            present = np.flatnonzero(marks[:, 0])
            if field.varies:
                cut = [values[i][tuple(map(slice, marks[i, 1:].tolist()))].copy() for i in present.tolist()]
                columns[field.name] = Column(steps[present], list(map(field.spelt, cut)))
            else:
                columns[field.name] = Column(steps[present], field.spelt(values[present]))
            tape[:, 0] = 0
        return {name: column for name, column in columns.items() if len(column.steps)}
