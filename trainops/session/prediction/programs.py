"""A model compiled for calls of one form."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.memory import aligned_empty, require_memory
from trainops.compiler.executable import Executable
from trainops.data.loaded import Data
from trainops.data.tables import Tables
from trainops.errors import InputError
from trainops.session.inference import Inference
from trainops.session.passes import NeedsOneBatch, Passes
from trainops.session.prediction.buffers import Buffers
from trainops.session.prediction.inputs import Given
from trainops.session.store import Store, state_bytes
from trainops.session.tapes import field_of
from trainops.spec.model import Batch, Spec
from trainops.tracing.step import Request, TracedStep, any_rows

_USUAL_BATCH, _LARGEST_BATCH = 32, 256
# The buffers should stay in the cache, and yet make the Python around each run negligible.
_BUFFER_ROWS, _BUFFER_BYTES = 4096, 4 << 20


class Model(NamedTuple):
    spec: Spec
    needed: Collection[str]
    store: Store
    engine: str
    threads: int | None

    @property
    def batch_size(self) -> int:
        return self.spec.batch.rows_at_once if self.spec.batch else _USUAL_BATCH

    def data_without(self, feeds: Collection[str], tables: Tables) -> Data:
        rest = {name: feed for name, feed in self.spec.feeds.items() if name not in feeds}
        return Data(replace(self.spec, feeds=rest, batch=None), self.needed, tables=tables)


class RowByRow:
    """For outputs whose every row comes from that row alone: a plan for a batch, and one for a single row."""

    def __init__(self, model: Model, buffers: Buffers, whole: TracedStep, passes: list[Passes]) -> None:
        self._buffers, self._size, self.row_wise = buffers, passes[0].size, set(whole.outputs)
        self._executable = executable = Executable([each.effects[0] for each in passes])
        gathered = list(passes[0].graph.states.values())
        model.store.adopt(whole.graph.states.values(), 0)
        require_memory(executable.scratch_bytes + state_bytes(gathered), "the predictor")
        own = {state.key: aligned_empty(state.shape, state.dtype) for state in gathered}
        arrays = {**model.store.arrays, **buffers.data.arrays(), **own}
        executable.bind(arrays, model.engine, model.threads, fixed=set(model.store.arrays))
        self._results = [
            (field_of(name, [x], texts=whole.texts.get(name)), own[passes[0].direct[name].key])
            for name, x in whole.outputs.items()
        ]
        self._own_keys = list(own)
        firsts, step = np.arange(buffers.count), model.store.step
        self._singles = executable.ticks(len(firsts), plan=len(passes) - 1, first=firsts, step=step)
        self._batches = executable.ticks(len(firsts) // self._size, first=firsts[:: self._size], step=step)

    @classmethod
    def compiled(cls, model: Model, data: Data, given: Given) -> Self | None:
        """None if the outputs are not of that kind."""
        if not given.rows:
            return None
        most = _BUFFER_ROWS
        for _ in range(2):  # The first trace tells how large a row is.
            size = min(model.batch_size, _LARGEST_BATCH, most)
            buffers = Buffers(model.spec, data, given, most // size * size)
            request = Request(
                model.spec, buffers.data, model.store.checkpoint, model.needed, model.spec.outputs, False
            )
            try:
                whole = TracedStep(request, buffers.count, any_rows)
            except InputError:  # It may work for the very number of rows that is given.
                return None
            if (fitting := max(2, _BUFFER_BYTES // _row_bytes(whole, given))) >= most:
                break
            most = 1 << fitting.bit_length() - 1  # Calls tend to bring a power of two, and leave no rest.
        try:
            passes = [Passes(whole, buffers.count, each) for each in sorted({size, 1}, reverse=True)]
        except NeedsOneBatch:
            return None
        return cls(model, buffers, whole, passes) if all(each.is_row_by_row for each in passes) else None

    def run(self, given: Given) -> dict[str, Array]:
        total = given.size
        if total == 1:
            self._run(given, 0)
            return {field.name: field.spelt(array[:1].copy()) for field, array in self._results}
        values = [np.empty((total, *array.shape[1:]), array.dtype) for _, array in self._results]
        start = 0
        while start < total:
            stop = self._run(given, start)
            for value, (_, array) in zip(values, self._results, strict=True):
                value[start:stop] = array[: stop - start]
            start = stop
        return {field.name: field.spelt(x) for (field, _), x in zip(self._results, values, strict=True)}

    def _run(self, given: Given, start: int) -> int:
        executable = self._executable
        stop = self._buffers.fill(given, start)
        executable.program.upload(self._buffers.keys)
        batches, rest = divmod(count := stop - start, self._size)
        if batches:
            executable.run(self._batches[:batches])
        if rest:
            executable.run(self._singles[count - rest : count])
        executable.program.download(self._own_keys)
        return stop


def _row_bytes(whole: TracedStep, given: Given) -> int:
    inputs = sum(
        x.itemsize * math.prod(x.shape[1:]) for x in given.rows.values() if isinstance(x, np.ndarray)
    )
    outputs = (field_of(name, [x]) for name, x in whole.outputs.items())
    return max(1, inputs + sum(x.dtype.itemsize * math.prod(x.bound[1:]) for x in outputs))


class AllAtOnce:
    """For any other outputs, such as a mean: `infer` on just so many rows."""

    def __init__(self, model: Model, data: Data, given: Given) -> None:
        if given.rows and not given.size:
            raise InputError("these outputs need at least one row")
        self._buffers = Buffers(model.spec, data, given, given.size, all_at_once=True)
        spec = replace(model.spec, batch=Batch(model.spec.label, tuple(given.rows), model.batch_size))
        self._inference = Inference(spec, spec.outputs, model.store, self._buffers.data)
        self._inference.bind(model.engine, model.threads, fixed_weights=True)
        self.row_wise = self._inference.row_wise

    def run(self, given: Given) -> dict[str, Array]:
        self._buffers.fill(given, 0)
        return {name: value.copy() for name, value in self._inference.run().items()}
