"""The arrays that steps update: restored or initialised once, checked, and handed to a save."""

import json
import math
from collections.abc import Iterable

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.memory import aligned_empty, require_memory
from trainops.checkpoint import Checkpoint, TensorType
from trainops.compiler.executable import Executable
from trainops.compiler.graph.control import assign
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.primitives import Product
from trainops.compiler.graph.sites import Scope
from trainops.compiler.graph.state import State
from trainops.errors import log
from trainops.session.nans import all_finite, became_non_finite
from trainops.tracing import restoring

_LISTED = 8
# So many results of nodes take NumPy about as long as compiling them would.
_WORTH_COMPILING = 5_000_000


def state_bytes(states: Iterable[State]) -> int:
    """State with a `length` is left out: memory that it never fills is never committed."""
    return sum(math.prod(state.shape) * state.dtype.itemsize for state in states if not state.length)


def _engine_to_start(graph: Graph) -> str:
    """Every run starts from the same bits. The CPU engines agree, but for NumPy's products."""
    has_products = any(isinstance(node.primitive, Product) for node in graph.nodes)
    work = sum(x.size for node in graph.nodes for x in node.outputs if x.value is None)
    return "native" if has_products or work > _WORTH_COMPILING else "numpy"


class Store:
    """With `ema`, each variable that has a moving average in the checkpoint starts from that."""

    def __init__(
        self,
        checkpoint: Checkpoint | None,
        seed: int,
        *,
        init_missing: bool = False,
        fresh_optimizer: bool = False,
        ema: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self.step = checkpoint.step if checkpoint else 0
        self.states: dict[str, State] = {}
        self.arrays: dict[str, Array] = {}
        self._seed, self._init_missing = seed, init_missing
        self._fresh_optimizer = fresh_optimizer
        self._sources = restoring.stored_averages(checkpoint) if ema else {}
        # What the checkpoint holds, and the run neither takes nor carries along.
        self._ignored = restoring.left_by_optimizers(checkpoint) if checkpoint and fresh_optimizer else set()

    def check(self, states: Iterable[State]) -> None:
        """Refuse a checkpoint that does not fit these states."""
        checkpoint, saved = self.checkpoint, [state for state in states if not state.transient]
        if checkpoint is None:
            return
        if self._fresh_optimizer:
            fresh = restoring.of_optimizers(saved)
            saved = [state for state in saved if state.key not in fresh]
        absent = restoring.missing(checkpoint, saved)
        if restoring.unfit(checkpoint, saved) or (absent and not self._init_missing):
            raise restoring.mismatch_error(checkpoint, saved, may_lack=self._init_missing)
        if absent:
            # A large model's slots would hide the variables among them.
            slots = [x.key for x in absent if x.owner]
            hidden = set(slots[_LISTED:])
            named = listing([x.key for x in absent if x.key not in hidden], 100)
            more = f", and {len(hidden)} more slots" if hidden else ""
            log.warning("%s lacks these, so they start afresh: %s%s", checkpoint, named, more)

    def adopt(self, states: Iterable[State], scratch_bytes: int) -> None:
        """Allocate and fill those of the states that are new."""
        new = [state for state in states if state.key not in self.states]
        self.check(new)
        if self.checkpoint:
            self._ignored -= {state.key for state in new}
            self._ignored.update(
                restoring.of_optimizers(new)
                if self._fresh_optimizer
                else restoring.foreign(self.checkpoint, new)
            )
        what = "this run"
        if new:
            largest = max(new, key=lambda state: state_bytes([state]))
            kind = TensorType(largest.shape, largest.dtype)
            what = f"this run, whose largest state is '{largest.name}' ({kind}),"
        require_memory(state_bytes(new) + scratch_bytes, what)
        for state in new:
            self.states[state.key] = state
            self.arrays[state.key] = self._first_value(state)
        for state in new:
            if state.length and (stored := self._stored(state)):
                self.arrays[state.length.key][...] = stored.shape[0]

    def _stored(self, state: State) -> TensorType | None:
        """The checkpoint's entry, if the state starts from it."""
        afresh = state.transient or state.key in self._ignored
        return self.checkpoint.entries.get(self._source(state)) if self.checkpoint and not afresh else None

    def _source(self, state: State) -> str:
        return self._sources.get(state.key, state.key)

    def _first_value(self, state: State, *, again: bool = False) -> Array:
        """With `again`, the arrays of other states have moved on, and cannot be copied."""
        # Rows beyond a `length` are never read as values, but `--nan trace` looks at them.
        array, initial = (
            (np.zeros if state.length else aligned_empty)(state.shape, state.dtype),
            state.initial,
        )
        if self.checkpoint and (stored := self._stored(state)):
            used = array[: stored.shape[0]] if state.length else array
            if stored.dtype == state.dtype:
                self.checkpoint.read(self._source(state), used)
            else:
                used[...] = self.checkpoint.read(self._source(state))
        elif isinstance(initial, State):
            array[...] = (
                self._first_value(self.states[initial.key], again=True) if again else self.arrays[initial.key]
            )
        elif callable(initial):
            with Graph(seed=self._seed).building() as graph, graph.within(Scope(state.name)):
                value = initial()
                assign(graph.declare(state), value)
            if value.value is None:
                executable = Executable([graph.effects])
                executable.bind({state.key: array}, _engine_to_start(graph), threads=1)
                executable.run(executable.ticks(1))
            else:
                array[...] = value.value
        elif not state.length:
            array[...] = initial
        return array

    def saved(self) -> dict[str, Array]:
        return {
            key: self.arrays[key][: int(self.arrays[state.length.key])] if state.length else self.arrays[key]
            for key, state in self.states.items()
            if not state.transient
        }

    def notes(self) -> dict[str, str]:
        """What a save must say about its tensors."""
        if optimizers := restoring.optimizers_after(self.checkpoint, self.states.values()):
            return {restoring.OPTIMIZERS_NOTE: json.dumps(optimizers, sort_keys=True)}
        return {}

    def unused(self) -> list[str]:
        """The tensors of the checkpoint that no state has taken, and that saves carry along."""
        keys = self.checkpoint.entries if self.checkpoint else {}
        return [key for key in keys if key not in self.states and key not in self._ignored]

    def dropped(self) -> list[str]:
        """Those that saves leave behind."""
        return sorted(self._ignored - self.states.keys())

    def entries(self) -> dict[str, TensorType]:
        """All that a save holds."""
        carried = {key: self.checkpoint.entries[key] for key in self.unused()} if self.checkpoint else {}
        return carried | {key: TensorType(array.shape, array.dtype) for key, array in self.saved().items()}

    def non_finite(self) -> dict[str, Array]:
        return {key: array for key, array in self.saved().items() if not all_finite(array)}

    def is_spoilt(self, key: str, array: Array) -> bool:
        """Whether a non-finite array holds a NaN or an infinity where it did not at the start."""
        state = self.states[key]
        return bool(state.length) or became_non_finite(array, self._first_value(state, again=True))


def listing(names: list[str], most: int = _LISTED) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"'{name}'" for name in names[:most]) + more
