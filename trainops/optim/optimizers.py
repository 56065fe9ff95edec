"""`Gradient`, and the optimizers that expand to slots, a count and raw updates."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from trainops.base.dtypes import FLOAT32, INT64, is_float, is_half
from trainops.base.keys import RUN_STATE, check_key
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.control import update
from trainops.compiler.graph.elementwise import cast, literal, meet
from trainops.compiler.graph.gradient import gradient, live_sources
from trainops.compiler.graph.nodes import Tensor, bound
from trainops.compiler.graph.rows import Rows, merge, sparse_rows
from trainops.compiler.graph.state import Owner, State
from trainops.errors import InputError, did_you_mean
from trainops.ops.registry import Parameter, op
from trainops.ops.values import as_scalar
from trainops.optim.accumulation import DenseAccumulator, SparseAccumulator, increment
from trainops.optim.apply import apply_rule
from trainops.optim.clipping import clip_to_norm
from trainops.optim.family import FAMILIES, Family

_COUNTED = ("beta1_power", "beta2_power", "global_step")


@op("output indices values")
def Gradient(y: Tensor, x: Tensor | State) -> tuple[Tensor, Tensor, Tensor]:
    """The gradient of `y` (of its sum, if it is no scalar) with respect to a variable or tensor.

    Where `x` is used only through gathers or a sparse `@`, `indices` (sorted, unique) and `values`
    (summed) cover just the rows touched; otherwise they cover every row.
    """
    for name, dtype in (("y", y.dtype), ("x", x.dtype)):
        if not is_float(dtype):
            raise InputError(f"'{name}' must be a float, not {dtype.name}")
    dense = gradient(y, x)
    if dense is None:
        return _every_row(layout.broadcast(cast(literal(0), x.dtype), x.shape))
    if rows := sparse_rows(dense):
        return dense, *merge(rows, bound(dense.shape[0]), ascending=True)
    return _every_row(dense)


def _every_row(dense: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    values = dense if dense.shape else layout.expand(dense, 0)
    return dense, layout.iota(values.shape[0]), values


@dataclass
class _Optimizer:
    family: Family
    settings: dict[str, Any]
    weight_decay: Tensor | None = None
    clip_norm: Tensor | None = None
    accumulate: int = 1
    lazy: bool = False
    slots: dict[State, dict[str, str]] = field(default_factory=dict)
    count: str | None = None
    initial_accumulator_value: float | None = None

    def __post_init__(self) -> None:
        family, start = self.family, self.initial_accumulator_value
        allowed = {"lr", *family.hyperparameters, *family.attributes} - set(_COUNTED)
        if any(family.slots.values()):
            allowed.add("initial_accumulator_value")
        for name in (*self.settings, *["initial_accumulator_value"] * (start is not None)):
            if name not in allowed:
                raise InputError(
                    f"{family.name} has no setting '{name}' (it has: {', '.join(sorted(allowed))})"
                )
        if start is not None and not 0 <= start < math.inf:
            raise InputError(f"'initial_accumulator_value' must be at least 0 and finite, not {start}")
        if self.accumulate < 1:
            raise InputError(f"'accumulate' must be at least 1, not {self.accumulate}")

    def apply(self, gradients: dict[State, Tensor]) -> None:
        graph = current()
        self._check_adopted(gradients)
        count = self._counter()
        changes = {var: self._prepare(var, g) for var, g in gradients.items()}
        guard = graph.guard
        if self.accumulate != 1:
            changes, guard = self._averaged(changes)
        with graph.under(guard):
            hyperparameters = self._hyperparameters(graph.read(count).cast(INT64) + 1)
            attributes = {
                name: self.settings[name] for name in self.family.attributes if name in self.settings
            }
            for var, change in self._clipped(changes).items():
                indices, values = change if isinstance(change, Rows) else (None, change)
                self._decay(var, hyperparameters["lr"], indices)
                states = [var, *(self._slot(var, name) for name in self.family.slots)]
                apply_rule(self.family, states, values, hyperparameters, attributes, indices, distinct=True)
            increment(count)

    def _check_adopted(self, gradients: dict[State, Tensor]) -> None:
        for var, keys in self.slots.items():
            if var not in gradients:
                raise InputError(f"'slots' names '{var.name}', which this op does not update")
            for slot in keys.keys() - self.family.slots.keys():
                known = ", ".join(self.family.slots) or "none"
                raise InputError(f"{self.family.name} has no slot '{slot}' (it has: {known})")

    def _counter(self) -> State:
        key = _key(self.count, "_count")
        dtype = current().stored_dtype(key) or INT64
        if dtype.kind not in "iuf" or dtype.itemsize < 4:
            raise InputError(f"'{key}' is {dtype.name}, which cannot count updates")
        is_idle = self.count is None and set(_COUNTED).isdisjoint(self.family.hyperparameters)
        owner = self._owner(self.count)
        return current().declare(State(key, dtype, (), name=key, owner=owner, optional=is_idle))

    def _slot(self, var: State, name: str) -> State:
        adopted = self.slots.get(var, {}).get(name)
        key = _key(adopted, f"{var.key}/{name}")
        initial = self.family.slots[name]
        if initial and self.initial_accumulator_value is not None:
            initial = self.initial_accumulator_value
        return current().declare(State(key, var.dtype, var.shape, initial, key, owner=self._owner(adopted)))

    def _owner(self, adopted: str | None) -> Owner:
        return Owner(current().scope.key, self.family.name, bool(self.family.slots), adopted is not None)

    def _prepare(self, var: State, g: Tensor) -> Tensor | Rows:
        """The gradient as merged rows, if only those rows are to move."""
        what = f"the gradient of '{var.name}'"
        g = layout.conform(meet(g, var.dtype, what), var.shape, what)
        # Without slots or shrinkage, a zero gradient leaves a row as it is.
        by_rows = self.family.has_sparse_form or self.lazy or self.family.name == "GradientDescent"
        rows = sparse_rows(g) if by_rows else None
        current().watch(rows.values if rows else g, what)
        return merge(rows, var.shape[0], ascending=False) if rows else g

    def _averaged(
        self, changes: dict[State, Tensor | Rows]
    ) -> tuple[dict[State, Tensor | Rows], frozenset[Tensor]]:
        """The mean of the last `accumulate` gradients, and the guard of the steps that have it."""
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
            guard = guard or graph.guard_where(count >= self.accumulate)
            with graph.under(guard):
                total = held.take(literal(1))
                means[var] = _each_value(total, lambda g, n=count, dtype=var.dtype: cast(g / n, dtype))
        assert guard is not None
        return means, guard

    def _clipped(self, changes: dict[State, Tensor | Rows]) -> dict[State, Tensor | Rows]:
        if self.clip_norm is None:
            return changes
        values = [g.values if isinstance(g, Rows) else g for g in changes.values()]
        clipped = clip_to_norm(values, as_scalar(self.clip_norm, "clip_norm"))
        return {
            var: Rows(g.indices, new) if isinstance(g, Rows) else new
            for (var, g), new in zip(changes.items(), clipped, strict=True)
        }

    def _decay(self, var: State, lr: Tensor, indices: Tensor | None) -> None:
        if self.weight_decay is None or as_scalar(self.weight_decay, "weight_decay").value == 0:
            return
        rate = meet(lr * self.weight_decay, var.dtype, "'weight_decay'")
        rows = indices if self.lazy else None
        update([var], lambda w, rate: [w - rate * w], [rate], indices=rows, distinct=True)

    def _hyperparameters(self, number: Tensor) -> dict[str, Tensor]:
        """The raw op's scalar inputs for update `number`, counted from 1."""
        family = self.family
        values = {name: literal(default) for name, default in family.defaults.items()} | self.settings
        if "lr" not in family.inputs:  # The two plain descents call their rate alpha.
            if "lr" in values and "alpha" in values:
                raise InputError("'lr' and 'alpha' are one setting; give only 'lr'")
            if rate := [values[name] for name in ("lr", "alpha") if name in values]:
                values["lr"] = values["alpha"] = rate[0]
        for name in ("lr", *family.hyperparameters):
            if name in values:
                as_scalar(values[name], name)
            elif name not in _COUNTED:
                raise InputError(f"{family.name} needs '{name}'")
        powers = {f"{beta}_power": values[beta] ** number for beta in ("beta1", "beta2") if beta in values}
        return {**values, **powers, "global_step": number}


def _each_value(change: Tensor | Rows, function: Callable[..., Tensor]) -> Tensor | Rows:
    return Rows(change.indices, function(change.values)) if isinstance(change, Rows) else function(change)


def _key(adopted: str | None, own: str) -> str:
    """The checkpoint key of a slot or a count: the one that the spec names, or one under the entry."""
    if adopted is None:
        return f"{current().scope.key}/{own}"
    check_key(key := adopted.lstrip("/"))
    if f"{key}/".startswith(RUN_STATE):
        raise InputError(f"keys under '{RUN_STATE}' are kept for the run's own state")
    return key


_STAGES = [
    Parameter("weight_decay", Tensor, None),
    Parameter("clip_norm", Tensor, None),
    Parameter("accumulate", int, 1),
    Parameter("lazy", bool, False),
    Parameter("slots", dict[State, dict[str, str]], None),
    Parameter("count", str, None),
    Parameter("initial_accumulator_value", float, None),
]
_SETTINGS = {
    name: Parameter(name, bool if name in family.attributes else Tensor, None)
    for family in FAMILIES.values()
    for name in (*family.hyperparameters, *family.attributes)
    if name not in ("lr", *_COUNTED)
}
_CHOICE = [Parameter("optimizer", str), Parameter("lr", Tensor, None)]


def _optimizer(optimizer: str, **given: Any) -> _Optimizer:
    if optimizer not in FAMILIES:
        hint = did_you_mean({"sgd": "GradientDescent"}.get(optimizer.lower(), optimizer), FAMILIES)
        raise InputError(f"unknown optimizer '{optimizer}'{hint}\n  the optimizers are {', '.join(FAMILIES)}")
    stages = {stage.name: given.pop(stage.name) for stage in _STAGES if stage.name in given}
    return _Optimizer(FAMILIES[optimizer], given, **stages)


@op(
    "",
    stateful=True,
    parameters=[
        Parameter("loss", Tensor),
        *_CHOICE,
        Parameter("var_list", list[State], None),
        *_STAGES,
        *_SETTINGS.values(),
    ],
)
def Minimize(loss: Tensor, var_list: list[State] | None = None, **given: Any) -> None:
    """Takes one step of `optimizer` down the gradient of `loss`, with its own slots and count.

    `var_list` defaults to the trainable variables that the loss depends on. The other settings are
    those of ApplyGradients.
    """
    optimizer = _optimizer(**given)
    if not is_float(loss.dtype):
        raise InputError(f"'loss' must be a float, not {loss.dtype.name}")
    candidates = var_list or [state for state in current().states.values() if state.trainable]
    gradients = {var: g for var in candidates if (g := gradient(loss, var)) is not None}
    for var in var_list or ():
        if var not in gradients:
            raise InputError(f"the loss has no gradient with respect to '{var.name}'")
    if not gradients:
        raise InputError("the loss has no gradient with respect to any trainable variable")
    optimizer.apply(gradients)
    _excuse_dormant_slots(loss, gradients)


def _excuse_dormant_slots(loss: Tensor, variables: Iterable[State]) -> None:
    """Version 0.1.0 saved no slots for a variable that a constant condition keeps out of the loss."""
    graph, live = current(), live_sources(loss)
    folders = {f"{graph.scope.key}/{var.key}" for var in variables if live.isdisjoint(graph.versions[var])}
    for state in graph.states.values() if folders else ():
        state.optional |= state.owner is not None and state.key.rpartition("/")[0] in folders


@op(
    "",
    stateful=True,
    parameters=[Parameter("grads", dict[State, Tensor]), *_CHOICE, *_STAGES, *_SETTINGS.values()],
)
def ApplyGradients(grads: dict[State, Tensor], **given: Any) -> None:
    """Takes one step of `optimizer` with the gradient that `grads` gives for each variable.

    In order: `accumulate` averages that many steps, `clip_norm` bounds the global norm, and
    `weight_decay` subtracts lr * weight_decay * var. With `lazy`, a sparse gradient moves only its
    own rows. `slots` and `count` name checkpoint keys, to adopt another tool's state.
    """
    if not grads:
        raise InputError("'grads' is empty")
    _optimizer(**given).apply(grads)
