"""What comes before and after an optimizer's own rule: accumulation, clipping, decay and averaging."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from trainops.base.dtypes import FLOAT32, is_half
from trainops.base.keys import AVERAGE
from trainops.compiler.graph.alerts import keep, require
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.control import update
from trainops.compiler.graph.elementwise import cast, literal, meet
from trainops.compiler.graph.nodes import Guard, Tensor
from trainops.compiler.graph.rows import Rows
from trainops.compiler.graph.state import Owner, State
from trainops.compiler.scalar.algebra import maximum, minimum, where
from trainops.ops.values import as_scalar
from trainops.optim.accumulation import DenseAccumulator, SparseAccumulator
from trainops.optim.clipping import clip_to_norm
from trainops.optim.methods import state_key

Changes: TypeAlias = Mapping[State, Tensor | Rows]
"""Each variable's gradient: as merged rows, if only those rows are to move."""


def values_of(changes: Changes) -> list[Tensor]:
    return [g.values if isinstance(g, Rows) else g for g in changes.values()]


def _each_value(change: Tensor | Rows, function: Callable[..., Tensor]) -> Tensor | Rows:
    return Rows(change.indices, function(change.values)) if isinstance(change, Rows) else function(change)


def accumulated(changes: Changes, steps: int) -> tuple[Changes, Guard]:
    """The mean of the last so many gradients, and the guard of the steps that have it."""
    graph = current()
    means: dict[State, Tensor | Rows] = {}
    guard = None
    for var, change in changes.items():
        kind = SparseAccumulator if isinstance(change, Rows) else DenseAccumulator
        # The mean fits a half type where the sum need not.
        wide = FLOAT32 if is_half(var.dtype) else var.dtype
        held: Any = kind(f"{graph.scope.key}/{var.key}", wide, var.shape, "SUM")
        held.apply(graph.read(held.step), _each_value(change, lambda g, wide=wide: cast(g, wide)))
        count = graph.read(held.count) + 0
        guard = guard or graph.guard_where(count >= steps)
        with graph.under(guard):
            total = held.take(literal(1))
            means[var] = _each_value(total, lambda g, n=count, dtype=var.dtype: cast(g / n, dtype))
    assert guard is not None
    return means, guard


def clipped(changes: Changes, limit: Tensor) -> Changes:
    values = clip_to_norm(values_of(changes), as_scalar(limit, "clip_norm"))
    return {
        var: Rows(g.indices, new) if isinstance(g, Rows) else new
        for (var, g), new in zip(changes.items(), values, strict=True)
    }


def each_to_norm(change: Tensor | Rows, limit: Tensor) -> Tensor | Rows:
    return _each_value(change, lambda g: clip_to_norm([g], _positive(limit, "clip_each_norm"))[0])


def each_value_within(change: Tensor | Rows, limit: Tensor) -> Tensor | Rows:
    def within(g: Tensor) -> Tensor:
        bound = meet(_positive(limit, "clip_value"), g.dtype, "'clip_value'")
        return minimum(maximum(g, -bound), bound)

    return _each_value(change, within)


def _positive(limit: Tensor, name: str) -> Tensor:
    keep(require(as_scalar(limit, name) > 0, lambda value: f"'{name}' must be above 0, not {value}", limit))
    return limit


def decay(var: State, rate: Tensor, rows: Tensor | None) -> None:
    rate = meet(rate, var.dtype, "'weight_decay'")
    update([var], lambda w, rate: [w - rate * w], [rate], indices=rows, distinct=True)


def track_average(var: State, momentum: Tensor, number: Tensor) -> None:
    """As in Keras, it starts as the variable after update 1, and so owes nothing to a random start."""
    graph, key = current(), state_key(None, f"{var.key}/{AVERAGE}")
    is_fraction = (as_scalar(momentum, "ema") >= 0) & (momentum <= 1)
    keep(require(is_fraction, lambda value: f"'ema' must be from 0 to 1, not {value}", momentum))
    owner = Owner(graph.scope.key, "", False, variable=var.key)
    # A half type would round a small share of each new value away.
    dtype = FLOAT32 if is_half(var.dtype) else var.dtype
    average = graph.declare(State(key, dtype, var.shape, var, key, owner=owner, flushed=True))
    kept = where(number > 1, momentum, 0)
    shares = [meet(share, dtype, "'ema'") for share in (kept, 1 - kept)]
    update([average], lambda old, new, a, b: [a * old + b * new], [cast(graph.read(var), dtype), *shares])
