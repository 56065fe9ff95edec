"""A spec once it has been read and checked."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.errors import InputError, did_you_mean
from trainops.ops.registry import Parameter
from trainops.spec.callees import Callees
from trainops.spec.holdout import Holdout
from trainops.spec.parser import Context, parse_expression
from trainops.spec.source import Source
from trainops.spec.syntax import Defined, Expression, callees_in, names_in

TOP_KEYS = (
    "include",
    "define",
    "variables",
    "feeds",
    "batch",
    "ops",
    "outputs",
    "validate",
    "seed",
    "dtype",
    "semantics",
    "version",
)
SEMANTICS = ("exact", "tensorflow")


class Draw(NamedTuple):
    """A random initial value: a distribution's name and its numbers."""

    name: str
    numbers: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class Variable:
    """`init` is a value, a draw, or an expression such as the name of a variable to copy.

    It exists only `when` that holds. A `counter` defaults to int64.
    """

    name: str
    place: str
    key: str
    init: Array | Draw | Expression
    shape: Expression | None = None
    dtype: DType | None = None
    trainable: Expression | None = None
    when: Expression | None = None
    counter: bool = False

    @property
    def expressions(self) -> list[Expression | None]:
        init = self.init
        initial = init.numbers if isinstance(init, Draw) else [] if isinstance(init, np.ndarray) else [init]
        return [self.shape, self.trainable, self.when, *initial]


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

    @property
    def files(self) -> tuple[Path, ...]:
        return self.source.paths if self.source else ()


@dataclass(frozen=True)
class Batch:
    place: str
    feeds: tuple[str, ...]
    size: int
    shuffle: bool = False
    drop_remainder: bool = False
    shards: int | None = None

    @property
    def rows_at_once(self) -> int:
        return -(-self.size // (self.shards or 1))


@dataclass(frozen=True)
class Entry:
    """An op or an output. It `uses` names, and is `stateful` if it changes state.

    An output that is `averaged` is recorded as its mean since the last record.
    """

    name: str
    place: str
    value: Expression
    when: Expression | None = None
    uses: frozenset[str] = frozenset()
    stateful: bool = False
    averaged: bool = False

    @property
    def owns_variables(self) -> bool:
        return any(isinstance(x, Defined) and x.owns_variables for x in callees_in(self.value, self.when))


@dataclass(eq=False)
class Function(Defined):
    """A callable body. `written` is its signature.

    A parameter's default is an expression. With no `returns`, it gives no value.
    """

    name: str
    written: str
    place: str
    arguments: Mapping[str, Parameter]
    variables: Mapping[str, Variable]
    ops: Mapping[str, Entry]
    returns: Mapping[str, Entry]
    doc: str
    stateful: bool
    uses: frozenset[str]
    owns_variables: bool
    size: int
    depth: int

    @functools.cached_property
    def parameters(self) -> dict[str, Parameter]:
        """Its own arguments hide the two that any call may have."""
        settings = Parameter("key", str, None, named=True), Parameter("repeat", int, None, named=True)
        return {**self.arguments, **{each.name: each for each in settings if each.name not in self.arguments}}

    @property
    def signature(self) -> str:
        return self.written


@dataclass(frozen=True)
class Watch:
    """The output that tells which state is the best, and how many validations may fail to beat it."""

    place: str
    output: str
    maximize: bool
    patience: int | None


@dataclass(frozen=True)
class Validation:
    """`feeds` holds just the feeds that differ from those of training.

    Without `every`, each epoch is validated. If it is `closing`, so is the last step of a run.
    `ema` is the place that asks for the moving averages, if one does.
    """

    every: int | None
    feeds: Mapping[str, Feed]
    outputs: Mapping[str, Entry]
    watch: Watch | None = None
    closing: bool = False
    holdout: Holdout | None = None
    ema: str | None = None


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
    callees: Callees = field(default_factory=Callees)
    included: tuple[Path, ...] = ()
    semantics: str = "exact"
    set_aside: tuple[Path, ...] = ()
    """The batch's own files, where `--data` names others."""

    def __getitem__(self, expression: str) -> "Handle":
        try:
            value = parse_expression(
                expression, Context({*self.variables, *self.feeds, *self.ops}, {}, self.callees)
            )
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
            if "." in name and (owner := name.partition(".")[0]) not in self.feeds:
                pending.append(owner)
            elif name in self.ops:
                pending += self.ops[name].uses
            elif variable := self.variables.get(name):
                pending += names_in(*variable.expressions)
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
