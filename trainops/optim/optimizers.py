"""`Minimize` and `ApplyGradients`: which variables move, by which optimizer, and through which stages."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any

from trainops.base.dtypes import FLOAT32, FLOAT64, INT64, is_float
from trainops.base.keys import RUN_STATE, matching
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.elementwise import cast, literal, meet
from trainops.compiler.graph.gradient import gradient, live_sources
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.rows import Rows, merge, sparse_rows
from trainops.compiler.graph.state import Owner, State
from trainops.errors import InputError
from trainops.ops.registry import OPS, Parameter, op
from trainops.ops.values import Groups, Optimizer, Outputs, Selection, Value, as_scalar, convert_arguments
from trainops.optim import stages
from trainops.optim.accumulation import increment
from trainops.optim.clipping import global_norm
from trainops.optim.family import FAMILIES
from trainops.optim.methods import COUNTED, Method, state_key

_CHOICE = [Parameter("optimizer", Optimizer), Parameter("lr", Tensor, None)]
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
    if name not in ("lr", *COUNTED)
}
_AFTER_CHOICE = [
    *_STAGES,
    *_SETTINGS.values(),
    Parameter("groups", Groups, None, named=True),
    Parameter("ema", Tensor, None, named=True),
    Parameter("clip_each_norm", Tensor, None, named=True),
    Parameter("clip_value", Tensor, None, named=True),
]
_FOR_EACH_GROUP = ("weight_decay", "lazy", "ema", "clip_each_norm", "clip_value")
_FOR_ALL_AT_ONCE = ("clip_norm", "accumulate", "slots", "count", "groups", "var_list", "loss", "grads")


class _Group:
    """Some variables' optimizer, and their stages. A function may take a stage's setting for itself."""

    def __init__(self, optimizer: Optimizer, given: Mapping[str, Any]) -> None:
        self.optimizer, self.given = optimizer, given
        own = Method.settings_of(optimizer)
        self._stages = {name: x for name, x in given.items() if name in _FOR_EACH_GROUP and name not in own}
        settings = {name: x for name, x in given.items() if name not in self._stages}
        self.method = Method.of(optimizer, settings, lazy=self._stages.get("lazy", False))
        self.reads_count = self.method.reads_count or "ema" in self._stages

    def changed(self, changes: Mapping[str, Value]) -> "_Group":
        """Another optimizer inherits those of the settings that it has too."""
        for name in changes.keys() & set(_FOR_ALL_AT_ONCE):
            raise InputError(f"'{name}' holds for all the variables at once, so a group cannot change it")
        declared = OPS["Minimize"].parameters
        given = {
            **changes,
            **convert_arguments(OPS["Minimize"], {k: x for k, x in changes.items() if k in declared}),
        }
        optimizer = given.pop("optimizer", self.optimizer)
        known = {*Method.settings_of(optimizer), *_FOR_EACH_GROUP}
        return _Group(optimizer, {name: x for name, x in self.given.items() if name in known} | given)

    def prepare(self, var: State, g: Tensor) -> Tensor | Rows:
        what = f"the gradient of '{var.name}'"
        g = layout.conform(meet(g, var.dtype, what), var.shape, what)
        rows = sparse_rows(g) if self.method.takes_rows else None
        current().watch(rows.values if rows else g, what)
        return merge(rows, var.shape[0], ascending=False) if rows else g

    def move(self, var: State, change: Tensor | Rows, number: Tensor, adopted: Mapping[str, str]) -> bool:
        decay, ema = self._stages.get("weight_decay"), self._stages.get("ema")
        if "clip_each_norm" in self._stages:
            change = stages.each_to_norm(change, self._stages["clip_each_norm"])
        if "clip_value" in self._stages:
            change = stages.each_value_within(change, self._stages["clip_value"])
        if decay is not None and as_scalar(decay, "weight_decay").value != 0:
            rows = change.indices if isinstance(change, Rows) and self._stages.get("lazy") else None
            stages.decay(var, self.method.rate() * decay, rows)
        has_slots = self.method.move(var, change, number, adopted)
        if ema is not None:
            stages.track_average(var, ema, number)
        return has_slots


class _Step:
    """One op's update of all its variables."""

    def __init__(self, optimizer: Optimizer, **given: Any) -> None:
        own = Method.settings_of(optimizer)
        self._shared = {
            name: given.pop(name) for name in _FOR_ALL_AT_ONCE if name in given and name not in own
        }
        self._main = _Group(optimizer, given)
        if (accumulate := self._shared.get("accumulate", 1)) < 1:
            raise InputError(f"'accumulate' must be at least 1, not {accumulate}")

    def _groups(self, variables: Iterable[State]) -> dict[State, _Group]:
        chosen: dict[State, _Group] = {}
        for settings in self._shared.get("groups", ()):
            group = self._main.changed({name: x for name, x in settings.items() if name != "match"})
            chosen = dict.fromkeys(_matching(settings["match"], "a group"), group) | chosen
        return {var: chosen.get(var, self._main) for var in variables}

    def apply(self, gradients: Mapping[State, Tensor]) -> Outputs:
        graph, shared, groups = current(), self._shared, self._groups(gradients)
        slots = shared.get("slots", {})
        for var in slots.keys() - gradients.keys():
            raise InputError(f"'slots' names '{var.name}', which this op does not update")
        count = _counter(shared.get("count"), is_read=any(each.reads_count for each in groups.values()))
        changes: stages.Changes = {var: groups[var].prepare(var, g) for var, g in gradients.items()}
        guard = graph.guard
        if (steps := shared.get("accumulate", 1)) != 1:
            changes, guard = stages.accumulated(changes, steps)
        with graph.under(guard):
            number, values = graph.read(count).cast(INT64) + 1, stages.values_of(changes)
            norm = cast(global_norm(values), FLOAT64 if any(x.dtype == FLOAT64 for x in values) else FLOAT32)
            if "clip_norm" in shared:
                changes = stages.clipped(changes, shared["clip_norm"])
            has_slots = [groups[var].move(var, g, number, slots.get(var, {})) for var, g in changes.items()]
            increment(count)
        count.owner = Owner(graph.scope.key, self._main.method.name, any(has_slots), "count" in shared)
        return Outputs(graph.site.op, {}, {"grad_norm": norm})


def _counter(adopted: str | None, *, is_read: bool) -> State:
    key = state_key(adopted, "_count")
    dtype = current().stored_dtype(key) or INT64
    if dtype.kind not in "iuf" or dtype.itemsize < 4:
        raise InputError(f"'{key}' is {dtype.name}, which cannot count updates")
    return current().declare(State(key, dtype, (), name=key, optional=adopted is None and not is_read))


def _matching(patterns: Iterable[str], what: str) -> list[State]:
    """The variables whose keys, or names in the spec, fit any of the patterns."""
    variables = [x for x in current().states.values() if not x.owner and not x.key.startswith(RUN_STATE)]
    try:
        names = matching({name for x in variables for name in (x.key, x.name)}, patterns)
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
    return [x for x in variables if x.key in names or x.name in names]


def _skipped() -> Outputs:
    graph = current()
    return Outputs(graph.site.op, {}, {"grad_norm": graph.alias(literal(0.0))})


def _selected(loss: Tensor, selector: State | str) -> dict[State, Tensor]:
    """A variable that is named is trained whatever it says of itself."""
    if isinstance(selector, State):
        return _gradients(loss, [selector], f"'{selector.name}'")
    variables = [x for x in _matching([selector], "'var_list'") if x.trainable]
    return _gradients(loss, variables, f"any trainable variable that matches '{selector}'")


def _gradients(loss: Tensor, variables: Iterable[State], what: str) -> dict[State, Tensor]:
    if not (gradients := {var: g for var in variables if (g := gradient(loss, var)) is not None}):
        raise InputError(f"the loss has no gradient with respect to {what}")
    return gradients


@op(
    "",
    stateful=True,
    parameters=[Parameter("loss", Tensor), *_CHOICE, Parameter("var_list", Selection, None), *_AFTER_CHOICE],
)
def Minimize(loss: Tensor, var_list: Selection | None = None, **given: Any) -> Outputs:
    """Takes one step of `optimizer` down the gradient of `loss`, with its own slots and count.

    `var_list` holds variables, and patterns of keys such as 'head/*'. It defaults to the trainable
    variables that the loss depends on. The other settings, and `grad_norm`, are those of ApplyGradients.
    """
    graph, step = current(), _Step(**given)
    if not graph.training:
        return _skipped()
    if not is_float(loss.dtype):
        raise InputError(f"'loss' must be a float, not {loss.dtype.name}")
    if var_list:
        gradients = functools.reduce(dict.__or__, [_selected(loss, each) for each in var_list])
    else:
        gradients = _gradients(
            loss, [x for x in graph.states.values() if x.trainable], "any trainable variable"
        )
    outputs = step.apply(gradients)
    _excuse_dormant_slots(loss, gradients)
    return outputs


def _excuse_dormant_slots(loss: Tensor, variables: Iterable[State]) -> None:
    """Version 0.1.0 saved no slots for a variable that a constant condition keeps out of the loss."""
    graph, live = current(), live_sources(loss)
    dormant = {var.key for var in variables if live.isdisjoint(graph.versions[var])}
    for state in graph.states.values() if dormant else ():
        if (owner := state.owner) and owner.entry == graph.scope.key and not owner.adopted:
            state.optional |= owner.variable in dormant


@op("", stateful=True, parameters=[Parameter("grads", dict[State, Tensor]), *_CHOICE, *_AFTER_CHOICE])
def ApplyGradients(grads: dict[State, Tensor], **given: Any) -> Outputs:
    """Takes one step of `optimizer` with the gradient that `grads` gives for each variable.

    In order: `accumulate` averages that many steps, `clip_norm` bounds the global norm, `clip_each_norm`
    each gradient's own, and `clip_value` each of its values; `weight_decay` subtracts
    lr * weight_decay * var, the optimizer moves var, and `ema` averages it. `name.grad_norm` is the norm
    before clipping. With `lazy`, a sparse gradient moves only its own rows. `groups` gives other settings to
    the variables that they `match`. `slots` and `count` name checkpoint keys, to adopt another tool's state.
    """
    if not grads:
        raise InputError("'grads' is empty")
    step = _Step(**given)
    return step.apply(grads) if current().training else _skipped()
