"""The table of ops. Validation, help, the reference page and the editor schema all derive from it."""

import functools
import inspect
import types
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from trainops.errors import InputError, did_you_mean

F = TypeVar("F", bound=Callable[..., Any])
REQUIRED: Any = inspect.Parameter.empty


class Parameter(NamedTuple):
    """An argument of an op. Its `kind` is its annotation, which says how a value is converted.

    A `rest` one is the list of all further positional arguments. One that is `named` has no position.
    """

    name: str
    kind: Any
    default: Any = REQUIRED
    rest: bool = False
    named: bool = False

    def __str__(self) -> str:
        if self.rest:
            return f"*{self.name}"
        if self.default is REQUIRED:
            return self.name
        if isinstance(self.default, tuple):
            return f"{self.name}={list(self.default)}"
        shown = {"True": "true", "False": "false", "None": "null"}
        return f"{self.name}={shown.get(repr(self.default), repr(self.default))}"


class Signature(ABC):
    """What a call is checked against, be it of an op or of a spec's function."""

    name: str
    doc: str
    stateful: bool

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Parameter]: ...

    @property
    @abstractmethod
    def signature(self) -> str: ...

    def parameter_at(self, position: int) -> Parameter | None:
        for i, parameter in enumerate(self.parameters.values()):
            if parameter.rest or (i == position and not parameter.named):
                return parameter
        return None

    def match(self, positional: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments of a call by name."""
        given: dict[str, Any] = {}
        for position, value in enumerate(positional):
            if (parameter := self.parameter_at(position)) is None:
                raise InputError(f"too many arguments ({len(positional)}) for {self.signature}")
            given[parameter.name] = [*given.get(parameter.name, ()), value] if parameter.rest else value
        for name, value in named.items():
            if name not in self.parameters:
                hint = did_you_mean(name, self.parameters)
                raise InputError(f"{self.name} has no argument '{name}'{hint}\n  {self.signature}")
            if name in given:
                raise InputError(f"{self.name} is given '{name}' twice")
            given[name] = value
        missing = [name for name, each in self.parameters.items() if each.default is REQUIRED]
        if missing := [f"'{name}'" for name in missing if name not in given]:
            raise InputError(f"{self.name} needs {', '.join(missing)}\n  {self.signature}")
        return given


@dataclass(eq=False)
class Op(Signature):
    """`function` returns one value for each of `outputs`: a tuple if there are several.

    A `stateful` op runs at every step. A `merging` one runs even when an input has no value.
    """

    name: str
    function: Callable[..., Any]
    outputs: tuple[str, ...]
    doc: str
    stateful: bool = False
    merging: bool = False
    declared: Sequence[Parameter] | None = field(default=None, repr=False)

    @functools.cached_property
    def parameters(self) -> dict[str, Parameter]:
        found = parameters_of(self.function) if self.declared is None else self.declared
        return {parameter.name: parameter for parameter in found}

    @property
    def signature(self) -> str:
        results = f" -> {', '.join(self.outputs)}" if self.outputs else ""
        return f"{self.name}({', '.join(map(str, self.parameters.values()))}){results}"


OPS: dict[str, Op] = {}


def parameters_of(function: Callable[..., Any]) -> list[Parameter]:
    found = inspect.signature(function).parameters.values()
    return [Parameter(each.name, _without_none(each.annotation), each.default) for each in found]


def _without_none(annotation: Any) -> Any:
    members = typing.get_args(annotation)
    if isinstance(annotation, types.UnionType) or typing.get_origin(annotation) is typing.Union:
        kept = [member for member in members if member is not types.NoneType]
        return functools.reduce(lambda a, b: a | b, kept)
    return annotation


def op(
    outputs: str = "output",
    *,
    names: str = "",
    doc: str = "",
    stateful: bool = False,
    merging: bool = False,
    parameters: Sequence[Parameter] | None = None,
) -> Callable[[F], F]:
    """Register a function as an op, under its own name or each of the space-separated `names`."""

    def register(function: F) -> F:
        text = inspect.cleandoc(doc or function.__doc__ or "")
        for name in names.split() or [function.__name__]:
            assert text and name not in OPS, name
            OPS[name] = Op(name, function, tuple(outputs.split()), text, stateful, merging, parameters)
        return function

    return register
