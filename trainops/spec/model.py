"""A spec once it has been read and checked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from trainops.base.dtypes import Array, DType
from trainops.errors import InputError, did_you_mean
from trainops.spec.parser import parse_expression
from trainops.spec.source import Source
from trainops.spec.syntax import Expression, names_in

TOP_KEYS = ("variables", "feeds", "batch", "ops", "outputs", "validate", "seed", "dtype", "version")


class Draw(NamedTuple):
    """A random initial value: a distribution's name and its numbers."""

    name: str
    numbers: tuple[float, ...] = ()


@dataclass(frozen=True)
class Variable:
    """`init` is a value, a draw, or the name of a variable to copy. A `counter` defaults to int64."""

    name: str
    place: str
    key: str
    init: Array | Draw | str
    shape: Expression | None = None
    dtype: DType | None = None
    trainable: bool = True
    counter: bool = False


@dataclass(frozen=True)
class Feed:
    """Data from `value` or from `file`. A `plain` value was written as numbers, and has no dtype yet."""

    name: str
    place: str
    value: Array | None = None
    plain: bool = False
    file: Path | None = None
    selection: Mapping[str, Any] = field(default_factory=dict)
    dtype: DType | None = None
    shape: tuple[int | None, ...] | None = None

    @property
    def source(self) -> Source | None:
        return None if self.file is None else Source(self.file, **self.selection)

    def with_file(self, path: Path, key: str | None = None) -> "Feed":
        source = Source(self.file or Path(), **self.selection).with_file(path, key)
        selection = {key: value for key, value in vars(source).items() if key != "path" and value is not None}
        return replace(self, value=None, plain=False, file=path, selection=selection)


@dataclass(frozen=True)
class Batch:
    place: str
    feeds: tuple[str, ...]
    size: int
    shuffle: bool = False
    drop_remainder: bool = False


@dataclass(frozen=True)
class Entry:
    """An op or an output. It `uses` names, and is `stateful` if it changes state."""

    name: str
    place: str
    value: Expression
    when: Expression | None = None
    uses: frozenset[str] = frozenset()
    stateful: bool = False


@dataclass(frozen=True)
class Validation:
    """`feeds` holds just the feeds that differ from those of training."""

    every: int
    feeds: Mapping[str, Feed]
    outputs: Mapping[str, Entry]


@dataclass(frozen=True, eq=False)
class Spec:
    """A checked spec. `spec["loss"]` is a handle on one of its names, or on an expression of them."""

    path: Path | None
    variables: Mapping[str, Variable]
    feeds: Mapping[str, Feed]
    batch: Batch | None
    ops: Mapping[str, Entry]
    outputs: Mapping[str, Entry]
    validation: Validation | None
    seed: int
    dtype: DType
    settings: Mapping[str, Any]
    """All that was written, overrides included, as nested text."""

    def __getitem__(self, expression: str) -> "Handle":
        try:
            value = parse_expression(expression, {*self.variables, *self.feeds, *self.ops}, {})
        except InputError as error:
            raise UnknownName(f"{self.label}: {error}") from None
        return Handle(self, Entry(expression, self.label, value, uses=names_in(value)))

    def __contains__(self, name: object) -> bool:
        return name in self.variables or name in self.feeds or name in self.ops

    def __repr__(self) -> str:
        return f"<Spec {self.label}>"

    @property
    def label(self) -> str:
        return str(self.path or "spec")

    def feed(self, name: str) -> Feed:
        if name not in self.feeds:
            hint = did_you_mean(name, self.feeds) or f" (it has: {', '.join(self.feeds) or 'none'})"
            raise InputError(f"{self.label} has no feed '{name}'{hint}")
        return self.feeds[name]

    def closure(self, names: Iterable[str]) -> set[str]:
        """These names, and every name that they need."""
        needed: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) in needed:
                continue
            needed.add(name)
            if name in self.ops:
                pending += self.ops[name].uses
            elif variable := self.variables.get(name):
                pending += names_in(variable.shape)
                if isinstance(variable.init, str):
                    pending.append(variable.init)
        return needed


class UnknownName(InputError, KeyError):
    __str__ = InputError.__str__


@dataclass(frozen=True, eq=False)
class Handle:
    """Something to fetch from a spec."""

    spec: Spec
    entry: Entry

    def __repr__(self) -> str:
        return f"<Handle {self.entry.name} of {self.spec.label}>"
