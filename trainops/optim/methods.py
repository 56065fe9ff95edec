"""The two ways to move a variable along its gradient: one of TensorFlow's rules, or a spec's function."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

from trainops.base.keys import RUN_STATE, check_key
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.elementwise import literal
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.rows import Rows
from trainops.compiler.graph.state import Owner, State
from trainops.errors import InputError
from trainops.ops.registry import REQUIRED
from trainops.ops.values import Optimizer, Slots, Subroutine, Value, as_scalar, to_tensor
from trainops.optim.apply import apply_rule
from trainops.optim.family import FAMILIES, Family, unknown_optimizer

COUNTED = ("beta1_power", "beta2_power", "global_step")


def state_key(adopted: str | None, own: str) -> str:
    """The checkpoint key of a slot or a count: the one that the spec names, or one under the entry."""
    if adopted is None:
        return f"{current().scope.key}/{own}"
    check_key(key := adopted.lstrip("/"))
    if f"{key}/".startswith(RUN_STATE):
        raise InputError(f"keys under '{RUN_STATE}' are kept for the run's own state")
    return key


class Method(ABC):
    """An optimizer with its settings. It may take only the rows of a sparse gradient."""

    name: str
    reads_count: bool
    takes_rows: bool

    @staticmethod
    def settings_of(optimizer: Optimizer) -> Collection[str]:
        return _kind_of(optimizer)._known(optimizer)

    @staticmethod
    def of(optimizer: Optimizer, settings: Mapping[str, Value], *, lazy: bool) -> "Method":
        known = Method.settings_of(optimizer)
        for name in settings.keys() - known:
            title = optimizer if isinstance(optimizer, str) else optimizer.callee.name
            raise InputError(
                f"{title} has no setting '{name}' (it has: {', '.join(sorted(known)) or 'none'})"
            )
        return _kind_of(optimizer)(optimizer, settings, lazy)

    @abstractmethod
    def __init__(self, optimizer: Any, settings: Mapping[str, Value], lazy: bool) -> None: ...

    @staticmethod
    @abstractmethod
    def _known(optimizer: Any) -> Collection[str]: ...

    @abstractmethod
    def rate(self) -> Tensor: ...

    @abstractmethod
    def move(self, var: State, change: Tensor | Rows, number: Tensor, adopted: Mapping[str, str]) -> bool:
        """Make update `number`, from 1. `adopted` has some slots' keys. Returns whether there are slots."""

    def _owner(self, var: State, *, adopted: bool = False) -> Owner:
        return Owner(current().scope.key, self.name, True, adopted, var.key)

    def _check_adopted(self, adopted: Collection[str], slots: Collection[str]) -> None:
        for slot in adopted:
            if slot not in slots:
                raise InputError(f"{self.name} has no slot '{slot}' (it has: {', '.join(slots) or 'none'})")


def _kind_of(optimizer: Optimizer) -> type[Method]:
    return _BuiltIn if isinstance(optimizer, str) else _Defined


def _family(name: str) -> Family:
    if name not in FAMILIES:
        raise unknown_optimizer(name)
    return FAMILIES[name]


class _BuiltIn(Method):
    def __init__(self, optimizer: str, settings: Mapping[str, Value], lazy: bool) -> None:
        self._family = family = _family(optimizer)
        self.name, self.reads_count = family.name, not set(COUNTED).isdisjoint(family.hyperparameters)
        # Without slots or shrinkage, a zero gradient leaves a row as it is.
        self.takes_rows = family.has_sparse_form or lazy or family.name == "GradientDescent"
        self._attributes = {name: settings[name] for name in family.attributes if name in settings}
        self._start = settings.get("initial_accumulator_value")
        if self._start is not None and not 0 <= self._start < math.inf:
            raise InputError(f"'initial_accumulator_value' must be at least 0 and finite, not {self._start}")
        self._values = values = {name: literal(x) for name, x in family.defaults.items()} | dict(settings)
        if "lr" not in family.inputs:  # The two plain descents call their rate alpha.
            if "lr" in values and "alpha" in values:
                raise InputError("'lr' and 'alpha' are one setting; give only 'lr'")
            if rate := [values[name] for name in ("lr", "alpha") if name in values]:
                values["lr"] = values["alpha"] = rate[0]
        for name in ("lr", *family.hyperparameters):
            if name in values:
                as_scalar(values[name], name)
            elif name not in COUNTED:
                raise InputError(f"{family.name} needs '{name}'")

    @staticmethod
    def _known(optimizer: str) -> Collection[str]:
        family = _family(optimizer)
        start = ["initial_accumulator_value"] * any(family.slots.values())
        return {"lr", *family.hyperparameters, *family.attributes, *start} - set(COUNTED)

    def rate(self) -> Tensor:
        return self._values["lr"]

    def move(self, var: State, change: Tensor | Rows, number: Tensor, adopted: Mapping[str, str]) -> bool:
        family, values = self._family, self._values
        self._check_adopted(adopted, family.slots)
        powers = {f"{beta}_power": values[beta] ** number for beta in ("beta1", "beta2") if beta in values}
        inputs = {**values, **powers, "global_step": number}
        states = [var, *(self._slot(var, name, adopted.get(name)) for name in family.slots)]
        indices, gradient = change if isinstance(change, Rows) else (None, change)
        apply_rule(family, states, gradient, inputs, self._attributes, indices, distinct=True)
        return bool(family.slots)

    def _slot(self, var: State, name: str, adopted: str | None) -> State:
        key, initial = state_key(adopted, f"{var.key}/{name}"), self._family.slots[name]
        if initial and self._start is not None:
            initial = self._start
        owner = self._owner(var, adopted=adopted is not None)
        return current().declare(State(key, var.dtype, var.shape, initial, key, owner=owner))


class _Defined(Method):
    takes_rows = False

    def __init__(self, optimizer: Subroutine, settings: Mapping[str, Value], lazy: bool) -> None:
        self._function, parameters = optimizer, optimizer.callee.parameters
        self.name = optimizer.callee.name
        self.reads_count = "count" in parameters
        self._settings = {
            name: literal(x) if isinstance(x, bool | float) else x for name, x in settings.items()
        }
        if lazy:
            raise InputError(
                f"{self.name} is a function, and moves every row: 'lazy' needs a built-in optimizer"
            )
        for name in self._known(optimizer):
            if name not in settings and parameters[name].default is REQUIRED:
                raise InputError(f"{self.name} needs '{name}'")

    @staticmethod
    def _known(optimizer: Subroutine) -> Collection[str]:
        callee = optimizer.callee
        names = [name for name, each in callee.parameters.items() if not each.named]
        if names[:2] != ["var", "grad"]:
            raise InputError(
                f"an optimizer's first arguments are var and grad, unlike those of {callee.signature}"
            )
        return [name for name in names[2:] if name != "count"]

    def rate(self) -> Tensor:
        if "lr" not in self._known(self._function):
            raise InputError(f"'weight_decay' is scaled by 'lr', which {self.name} does not have")
        given = self._settings.get("lr")
        return as_scalar(to_tensor(self._function.default("lr") if given is None else given), "lr")

    def move(self, var: State, change: Tensor | Rows, number: Tensor, adopted: Mapping[str, str]) -> bool:
        graph = current()
        arguments = {"var": var, "grad": change, **self._settings} | (
            {"count": number} if self.reads_count else {}
        )
        slots = Slots(self._owner(var), {name: state_key(key, name) for name, key in adopted.items()})
        version, states = graph.read(var), len(graph.states)
        members = self._function(arguments, f"/{state_key(None, var.key)}", slots).members
        self._check_adopted(adopted, [name for name, x in members.items() if isinstance(x, State)])
        if graph.read(var) is version and graph.never not in graph.guard:
            raise InputError(f"{self.name} leaves 'var' as it is; move it, as in AssignSub(var, lr * grad)")
        return len(graph.states) > states
