"""What one batch of all the rows would give, worked out a batch at a time.

Each pass over the data gathers the sums and rows that the next can use; most specs need one.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.memory import aligned_empty, require_memory
from trainops.checkpoint import Checkpoint
from trainops.compiler.executable import Executable
from trainops.compiler.graph import layout
from trainops.data.loaded import Data
from trainops.errors import log
from trainops.session.nans import settle_nans
from trainops.session.passes import NeedsOneBatch, Passes
from trainops.session.store import Store, state_bytes
from trainops.session.tapes import Tapes, field_of
from trainops.spec.model import Entry, Spec
from trainops.tracing.step import Request, TracedStep, any_rows

_SLICE_SECONDS = 0.05
_TICKS_AT_ONCE = 1 << 16


def needed_by(spec: Spec, outputs: Mapping[str, Entry]) -> set[str]:
    return spec.closure(name for entry in outputs.values() for name in entry.uses)


def scoring_store(spec: Spec, checkpoint: Checkpoint | None, *, ema: bool) -> Store:
    if checkpoint and spec.validation and spec.validation.ema and not ema:
        log.info("this spec validates the moving averages; --ema would use them here too")
    return Store(checkpoint, spec.seed, ema=ema)


class Inference:
    """`data` has the feeds that are `needed_by` the outputs.

    A variable whose key is in `averages` takes its value from that other state of the store.
    """

    def __init__(
        self,
        spec: Spec,
        outputs: Mapping[str, Entry],
        store: Store,
        data: Data,
        averages: Mapping[str, str] | None = None,
    ) -> None:
        self._data, self._averages, needed = data, averages or {}, needed_by(spec, outputs)
        self._spec, self._outputs, self._store = spec, outputs, store
        request = Request(spec, data, store.checkpoint, needed, outputs, training=False)
        self._size = spec.batch.rows_at_once if spec.batch else 0
        self._batches: list[Passes] = []
        whole = TracedStep(request, data.rows, any_rows)
        if data.rows and data.rows > self._size:
            try:
                self._batches = [
                    Passes(whole, data.rows, size) for size in (self._size, data.rows % self._size) if size
                ]
            except NeedsOneBatch:
                self._batches = []
        if data.rows and not self._batches:
            whole = TracedStep(request, data.rows, layout.iota)
        self.nodes, self.states = whole.graph.nodes, list(whole.graph.states.values())
        self.fields = [field_of(name, [x], texts=whole.texts.get(name)) for name, x in whole.outputs.items()]
        self.row_wise = self._row_wise(whole)
        self._plan(self._batches[0] if self._batches else whole)

    @property
    def batches(self) -> int:
        return -(-(self._data.rows or 0) // self._size) if self._batches else 1

    def _plan(self, last: Passes | TracedStep) -> None:
        self._gathered = list(last.graph.states.values()) if self._batches else []
        # Gathered rows are the result as they stand; a tape would hold them a second time.
        self._direct = last.direct if isinstance(last, Passes) else {}
        self._tapes = Tapes([field for field in self.fields if field.name not in self._direct], 1)
        self._tapes.attach([last.outputs], [last.graph])
        rounds = zip(*(batch.effects for batch in self._batches), strict=True)
        self._executable = Executable([*(effects for each in rounds for effects in each), last.graph.effects])
        self._averaged = [state for state in self.states if state.key in self._averages]
        own_bytes = state_bytes([*self._gathered, *self._averaged])
        self.scratch_bytes = self._executable.scratch_bytes + self._tapes.nbytes + own_bytes

    def _row_wise(self, whole: TracedStep) -> set[str]:
        """Outputs that have as many rows as the data, and are computed from it."""
        data = self._data
        names = data.batched or [name for name, x in data.feeds.items() if getattr(x.data, "ndim", 2)]
        rows = {name: data.rows or len(data.feeds[name].data) for name in names}
        found: dict[str, int] = {}
        for name, x in whole.outputs.items():
            lengths = {rows[feed] for feed in self._feeds_of(name) if feed in rows}
            if x.shape and isinstance(x.shape[0], int) and x.shape[0] in lengths:
                found[name] = x.shape[0]
        return {name for name, length in found.items() if length == max(found.values())}

    def _feeds_of(self, output: str) -> list[str]:
        return sorted(self._spec.closure(self._outputs[output].uses) & self._data.feeds.keys())

    def digest(self, output: str) -> str:
        """Tells whether the data behind an output has changed. Numbers written in the spec are not data."""
        feeds = (self._data.feeds[name] for name in self._feeds_of(output))
        return " ".join(x.digest() for x in feeds if not x.feed.plain)

    def bind(self, engine: str, threads: int | None, *, fixed_weights: bool = False) -> None:
        """`fixed_weights` lets the engine rearrange them, which takes many batches to repay."""
        self._store.adopt(self.states, 0)
        require_memory(self.scratch_bytes, "infer")
        self._own = {x.key: aligned_empty(x.shape, x.dtype) for x in (*self._gathered, *self._averaged)}
        arrays = {**self._store.arrays, **self._data.arrays(), **self._tapes.allocate(), **self._own}
        fixed = self._store.arrays.keys() - self._own if fixed_weights else ()
        self._executable.bind(arrays, engine, threads, fixed)

    def run(self) -> dict[str, Array]:
        """The outputs that have a value, for the store as it is now."""
        for _ in self.slices():
            pass
        return self.results()

    def slices(self) -> Iterator[bool]:
        """Does the work, pausing with True whenever a slice of time has run out."""
        for state in self._gathered:
            self._own[state.key][...] = state.initial
        for state in self._averaged:
            self._own[state.key][...] = self._store.arrays[self._averages[state.key]]
        self._executable.program.upload([*self._store.arrays, *self._own, *self._tapes.arrays])
        rows, size = self._data.rows or 0, self._size
        for plan in range(0, len(self._executable.plans) - 1, len(self._batches) or 1):
            for start in range(0, rows, size * _TICKS_AT_ONCE):
                firsts = np.arange(start, min(rows, start + size * _TICKS_AT_ONCE), size)
                yield from self._run(plan + (firsts + size > rows), firsts)
                if len(firsts) == _TICKS_AT_ONCE:
                    yield True
        yield from self._run(np.array([len(self._executable.plans) - 1]), np.zeros(1))

    def results(self) -> dict[str, Array]:
        self._executable.program.download([*(state.key for state in self._gathered), *self._tapes.arrays])
        values = {name: column.values[0] for name, column in self._tapes.columns(np.zeros(1, int)).items()}
        for state in self._direct.values():
            settle_nans(self._own[state.key])
        values |= {
            x.name: x.spelt(self._own[self._direct[x.name].key])
            for x in self.fields
            if x.name in self._direct
        }
        return {
            field.name: np.asarray(values[field.name], field.dtype)
            for field in self.fields
            if field.name in values
        }

    def _run(self, plans: Array, firsts: Array) -> Iterator[bool]:
        ticks = self._executable.ticks(
            len(plans), plan=plans, first=firsts, step=self._store.step, recorded=True
        )
        while len(ticks := ticks[self._executable.run(ticks, _SLICE_SECONDS) :]):
            yield True
