"""Conditional accumulators, built from state that checkpoints keep and ordinary updates of it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from trainops.base.dtypes import INT64, DType, is_float
from trainops.compiler.graph import layout
from trainops.compiler.graph.alerts import alert, keep, require
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.control import assign, update
from trainops.compiler.graph.elementwise import as_float, full_like, meet, scalar
from trainops.compiler.graph.nodes import Dim, Tensor, bound, show
from trainops.compiler.graph.rows import Rows, as_integers, checked, join, merge, segment_sum, take, unique
from trainops.compiler.graph.state import State
from trainops.errors import InputError, did_you_mean
from trainops.ops.values import as_scalar, spanning

# With no declared first axis, a sparse accumulator has room for this many values or rows.
_DEFAULT_VALUES = 1 << 22
_DEFAULT_ROWS = 1 << 16


def whole_scalar(x: Tensor, name: str) -> Tensor:
    return as_integers(as_scalar(x, name), f"'{name}'")


def increment(counter: State) -> None:
    update([counter], lambda count: [count + 1])


class Accumulator(ABC):
    """A step, a count and a running sum, whose shape the first gradient settles."""

    def __init__(
        self, name: str, dtype: DType | None, shape: Sequence[int | None] | None, reduction: str
    ) -> None:
        if reduction not in ("MEAN", "SUM"):
            hint = did_you_mean(reduction, ("MEAN", "SUM"))
            raise InputError(f"reduction_type must be 'MEAN' or 'SUM', not '{reduction}'{hint}")
        if dtype is not None and not is_float(dtype):
            raise InputError(f"an accumulator holds floats, not {dtype.name}")
        self.name, self.dtype, self.shape, self.reduction = name, dtype, shape, reduction
        self.parts: tuple[State, ...] = ()
        self.step = self._declare("step", INT64, ())
        self.count = self._declare("count", INT64, ())
        self._dropped = self._declare("dropped", INT64, (), transient=True)
        current().tallies[self._dropped] = self._describe_dropped

    def _describe_dropped(self, count: int) -> str | None:
        return f"'{self.name}' dropped {count} stale gradient{'s' * (count != 1)}" if count else None

    def _declare(
        self,
        part: str,
        dtype: DType,
        shape: tuple[int, ...],
        length: State | None = None,
        transient: bool = False,
    ) -> State:
        key = f"_trainops/accumulators/{self.name}/{part}"
        return current().declare(State(key, dtype, shape, name=self.name, length=length, transient=transient))

    @abstractmethod
    def settle(self, dtype: DType, shape: tuple[int, ...]) -> tuple[State, ...]:
        """The states that hold gradients, or rows, of this type. The first call declares them."""

    def set_step(self, new_step: Tensor) -> None:
        old, new = current().read(self.step), whole_scalar(new_step, "new_global_step")
        describe = lambda old, new: f"the accumulator's step is lowered from {old} to {new}"  # noqa: E731
        keep(alert(new < old, describe, old, new, error=None))
        assign(self.step, new)

    def _admit(self, local_step: Tensor) -> frozenset[Tensor]:
        """Count the gradient as dropped or taken in, and return the guard of taking it in."""
        graph = current()
        fresh = whole_scalar(local_step, "local_step") >= graph.read(self.step)
        with graph.under(graph.guard_where(~fresh)):
            increment(self._dropped)
        return graph.guard_where(fresh)

    def _in_dtype(self, gradient: Tensor) -> Tensor:
        if self.dtype is None:
            self.dtype = current().float_dtype if gradient.weak else as_float(gradient).dtype
        return meet(gradient, self.dtype, "the gradient")

    def _check_declared(self, shape: Sequence[Dim | None], what: str) -> None:
        declared = self.shape
        if declared is not None and (
            len(declared) != len(shape)
            or any(
                None not in (want, have) and want != have for want, have in zip(declared, shape, strict=True)
            )
        ):
            raise InputError(f"{what} has shape {show(shape)}, but '{self.name}' holds {show(declared)}")

    def _known(self, skip: int) -> tuple[DType, tuple[int, ...]]:
        """The declared dtype and axes, for a take that stands above every apply."""
        if self.shape is None or None in self.shape[skip:]:
            raise InputError(
                f"no gradient is applied to '{self.name}' above this line, so declare its 'shape'"
            )
        self.dtype = self.dtype or current().float_dtype
        return self.dtype, tuple(size or 0 for size in self.shape[skip:])

    def _require(self, needed: Tensor) -> Tensor:
        """Fail rather than wait for gradients that cannot come. Returns the count."""
        count, needed = current().read(self.count), whole_scalar(needed, "num_required")
        keep(require(needed >= 1, lambda n: f"'num_required' must be at least 1, not {n}", needed))

        def describe(have: int, need: int) -> str:
            return (
                f"'{self.name}' holds {have} of the {need} gradients required; to wait for them, add "
                f"'when: AccumulatorNumAccumulated({self.name}) >= {need}'"
            )

        keep(require(count >= needed, describe, count, needed))
        return count

    def _finish_round(self) -> None:
        update([self.count, self.step], lambda count, step: [count * 0, step + 1])


class DenseAccumulator(Accumulator):
    def settle(self, dtype: DType, shape: tuple[int, ...]) -> tuple[State, ...]:
        self.parts = self.parts or (self._declare("sum", dtype, shape),)
        return self.parts

    def apply(self, local_step: Tensor, gradient: Tensor) -> None:
        gradient = self._in_dtype(gradient)
        self._check_declared(gradient.shape, "the gradient")
        (total,) = self.parts or self.settle(gradient.dtype, tuple(map(layout.fixed, gradient.shape)))
        gradient = layout.conform(gradient, total.shape, "the gradient")
        with current().under(self._admit(local_step)):
            update([total], lambda old, new: [old + new], [gradient])
            increment(self.count)

    def take(self, needed: Tensor) -> Tensor:
        count = self._require(needed)
        (total,) = self.parts or self.settle(*self._known(0))
        held = current().read(total)
        result = held / count if self.reduction == "MEAN" else current().alias(held)
        assign(total, scalar(0, total.dtype))
        self._finish_round()
        return result


class SparseAccumulator(Accumulator):
    """Holds the rows seen so far in ascending order, their sums, and how many gradients had each."""

    @property
    def height(self) -> int | None:
        return self.shape[0] if self.shape else None

    def settle(self, dtype: DType, shape: tuple[int, ...]) -> tuple[State, ...]:
        if not self.parts:
            room = self.height
            if room is None:
                room = max(_DEFAULT_ROWS, _DEFAULT_VALUES // max(1, math.prod(shape)))
            self._length = self._declare("length", INT64, (), transient=True)
            self.parts = (
                self._declare("sum", dtype, (room, *shape), self._length),
                self._declare("indices", INT64, (room,), self._length),
                self._declare("counts", INT64, (room,), self._length),
            )
        return self.parts

    def _held(self) -> list[Tensor]:
        graph = current()
        # Adding zero keeps this length apart from the state, which a later update overwrites.
        extent = graph.extent(self.parts[0].shape[0], graph.read(self._length) + 0)
        return [layout.narrow(graph.read(part), 0, 0, extent) for part in self.parts]

    def apply(self, local_step: Tensor, gradient: Rows, dense_shape: Sequence[int] | None = None) -> None:
        graph = current()
        indices, values = gradient.indices, self._in_dtype(gradient.values)
        if indices.rank != 1 or not values.rank:
            raise InputError("'gradient_indices' must be a vector, with a row of 'gradient_values' for each")
        if self.shape:
            self._check_declared([None, *values.shape[1:]], "'gradient_values'")
            if dense_shape is not None:
                self._check_declared([None if size < 0 else size for size in dense_shape], "the gradient")
        with graph.under(self._admit(local_step)):
            self.settle(values.dtype, tuple(map(layout.fixed, values.shape[1:])))
            sums, held, counts = self._held()
            values = layout.conform(values, [*indices.shape, *sums.shape[1:]], "'gradient_values'")
            indices = checked(indices, (1 << 62) if self.height is None else self.height)
            new = merge(Rows(indices, values), self.height, ascending=False)
            both = join([Rows(held, sums), new])
            rows, places = unique(both.indices, ascending=True, limit=self.height)
            tally = join([Rows(held, counts), Rows(new.indices, full_like(new.indices, 1))]).values
            sums, counts = (segment_sum(Rows(places, x), rows.shape[0]) for x in (both.values, tally))
            self._store([sums, rows, counts])
            increment(self.count)

    def _store(self, results: Sequence[Tensor]) -> None:
        length, room = results[0].shape[0], self.parts[0].shape[0]
        count = layout.length_tensor(length)
        fits = []
        if bound(length) > room:
            message = f"'{self.name}' has room for {room} rows; declare the first axis of its 'shape'"
            fits = require(count <= room, lambda: message)
        places = current().alias(layout.iota(length), *fits)
        for part, result in zip(self.parts, results, strict=True):
            update([part], lambda _, new: [new], [result], indices=places, distinct=True)
        assign(self._length, count)

    def take(self, needed: Tensor) -> Rows:
        self._require(needed)
        if not self.parts:
            self.settle(*self._known(1))
        # Copying just the rows in use spares the planner from preserving the whole state.
        sums, indices, counts = (take(x, layout.iota(x.shape[0])) for x in self._held())
        if self.reduction == "MEAN":
            sums = sums / spanning(counts, sums.rank)
        assign(self._length, scalar(0, INT64))
        self._finish_round()
        return Rows(indices, sums)
