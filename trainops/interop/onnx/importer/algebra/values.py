"""Values, and the program that holds each of them once."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np

from trainops.base.dtypes import INT64, UINT64, Array, DType
from trainops.errors import InputError
from trainops.interop.onnx.importer.algebra.folding import evaluate
from trainops.interop.onnx.importer.algebra.ordering import in_order
from trainops.interop.writer import draft
from trainops.interop.writer.terms import MAX_INLINE_VALUES

MAX_VALUES = 200_000

Dim: TypeAlias = "int | Value"
"""The length of an axis: a number, or the int64 scalar that holds it. Equal ones are the same object."""

Operand: TypeAlias = "Value | float"


class Unsupported(InputError):
    """Why a node cannot be imported, in words that can follow the name of its op."""


class TooLarge(Exception):
    """Functions or loops that expand without measure."""


def _operator(op: str, *, swapped: bool = False) -> Callable[["Value", Operand], "Value"]:
    return lambda a, b: current().apply(op, b, a) if swapped else current().apply(op, a, b)


@dataclass(eq=False, repr=False)
class Value:
    """`op` is an op, a function that the spec defines, or one of these in lower case:

    constant, variable, feed, parameter; list (of scalars), index, length (of an axis); call (of a
    `Function`), output (of a call or an op), choice (made before step 1), when (a condition holds).
    """

    op: str
    arguments: tuple[Any, ...]
    settings: dict[str, Any]
    dtype: DType
    shape: tuple[Dim, ...]
    number: int
    name: str = ""
    module: str = ""
    """The path of the part of the model that computes it, where the exporter tells."""
    data: Array | None = None
    is_natural: bool = False
    """Whether it is known to hold no negative number."""

    __add__, __radd__ = _operator("AddV2"), _operator("AddV2", swapped=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("RealDiv"), _operator("RealDiv", swapped=True)
    __floordiv__, __rfloordiv__ = _operator("FloorDiv"), _operator("FloorDiv", swapped=True)
    __mod__, __rmod__ = _operator("FloorMod"), _operator("FloorMod", swapped=True)
    __lt__, __le__ = _operator("Less"), _operator("LessEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterEqual")
    __and__, __or__ = _operator("LogicalAnd"), _operator("LogicalOr")

    def __pow__(self, power: Operand) -> "Value":
        return current().apply("Pow", self, power)

    def __neg__(self) -> "Value":
        return current().apply("Neg", self)

    def __invert__(self) -> "Value":
        return current().apply("LogicalNot", self)

    def __bool__(self) -> bool:
        raise Unsupported("a value that must be a constant is computed")

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int | None:
        sizes = [dim for dim in self.shape if isinstance(dim, int)]
        return math.prod(sizes) if len(sizes) == self.rank else None

    @property
    def first(self) -> "Value":
        """Its first argument, which for most ops is their input."""
        first: Value = self.arguments[0]
        return first

    def inputs(self) -> list["Value"]:
        return list(_values_in((*self.arguments, *self.settings.values())))


@dataclass(frozen=True)
class Span:
    """A slice."""

    start: "Dim | None" = None
    stop: "Dim | None" = None
    step: Dim = 1


@dataclass(eq=False)
class Function:
    """Its body is all that lies between its `parameters` and its `results`."""

    name: str
    parameters: Sequence[Value]
    results: Sequence[Value]
    variables: Mapping[Value, str] = field(default_factory=dict)
    """Those that each call owns, with their keys under the call's."""

    def paths(self) -> list[str]:
        """What follows a call to give each of its results."""
        return [""] if len(self.results) == 1 else [f".result_{i}" for i in range(len(self.results))]


def _values_in(argument: Any) -> Iterator[Value]:
    if isinstance(argument, Value):
        yield argument
    elif isinstance(argument, Span):
        yield from _values_in((argument.start, argument.stop, argument.step))
    elif isinstance(argument, tuple):
        for each in argument:
            yield from _values_in(each)


def substituted(argument: Any, change: Callable[[Value], Any]) -> Any:
    """An argument with something else in place of each value in it."""
    if isinstance(argument, Value):
        return change(argument)
    if isinstance(argument, Span):
        return Span(*substituted((argument.start, argument.stop, argument.step), change))
    return tuple(substituted(each, change) for each in argument) if isinstance(argument, tuple) else argument


def ancestry(roots: Iterable[Value], leaves: Collection[Value] = ()) -> list[Value]:
    """All that `roots` are computed from, down to `leaves`, with inputs before their users."""
    return in_order(
        roots, lambda value: () if value in leaves else value.inputs(), lambda value: value.number
    )


_current: ContextVar["Program"] = ContextVar("program")


class Program:
    """`apply` builds the values that operators stand for. `definitions` are bodies, by their signatures."""

    def __init__(self, apply: Callable[..., Value]) -> None:
        self.apply = apply
        self.values: list[Value] = []
        self.known: dict[object, Value] = {}
        self.definitions: dict[str, str | draft.Function] = {}
        # For a length that came of broadcasting, the lengths that met in it.
        self.covers: dict[Value, frozenset[Value]] = {}

    @contextmanager
    def building(self) -> Iterator[Self]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)


def current() -> Program:
    return _current.get()


def _frozen(argument: Any) -> Any:
    return tuple(map(_frozen, argument)) if isinstance(argument, list | tuple) else argument


def make(
    op: str, arguments: Sequence[Any], dtype: DType, shape: Iterable["Dim | None"], **settings: Any
) -> Value:
    """A value, or the equal one that exists. A length of None is whatever the run finds it to be."""
    program, arguments = current(), _frozen(arguments)
    settings = {name: _frozen(setting) for name, setting in settings.items() if setting is not None}
    if (key := (op, arguments, tuple(settings.items()))) not in program.known:
        if len(program.values) >= MAX_VALUES:
            raise TooLarge
        program.known[key] = value = Value(op, tuple(arguments), settings, dtype, (), len(program.values))
        program.values.append(value)
        lengths = enumerate(shape)
        value.shape = tuple(
            make("length", [value, axis], INT64, ()) if x is None else x for axis, x in lengths
        )
        for length in _values_in(value.shape):
            length.is_natural = True
    return program.known[key]


def leaf(op: str, name: str, dtype: DType, shape: Iterable["Dim | None"]) -> Value:
    """A variable, a feed or a parameter, which equals no other."""
    value = make(op, [object()], dtype, shape)
    value.name = name
    return value


def drawn(op: str, arguments: Sequence[Any], dtype: DType, shape: Sequence[Dim], **settings: Any) -> Value:
    """A random value, which equals no other."""
    value = leaf(op, "", dtype, shape)
    value.arguments = _frozen(arguments)
    value.settings = {name: setting for name, setting in settings.items() if setting is not None}
    return value


def output(of: Value, path: str, dtype: DType, shape: Iterable["Dim | None"]) -> Value:
    """One of several results, such as `.indices` or `.last[0]`."""
    return make("output", [of, path], dtype, shape)


def constant(numbers: Any, dtype: DType | None = None) -> Value:
    """It is written out if it can be, and is otherwise stored as a variable."""
    data = np.asarray(numbers, dtype)
    is_huge = data.dtype == UINT64 and int(data.max(initial=0)) >= 2**63
    op = "variable" if data.size > MAX_INLINE_VALUES or is_huge else "constant"
    value = make(op, [data.dtype.name, data.shape, data.tobytes()], data.dtype, data.shape)
    value.data, value.is_natural = data, data.dtype.kind in "iu" and int(data.min(initial=0)) >= 0
    return value


def _plain(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return tuple(map(_plain, argument))
    return argument.data if isinstance(argument, Value) else argument


def call(
    op: str, arguments: Sequence[Any], dtype: DType, shape: Sequence["Dim | None"], **settings: Any
) -> Value:
    """`make` for a built-in op that depends only on its arguments: a small result of constants is one."""
    is_small = math.prod(dim if isinstance(dim, int) else math.inf for dim in shape) <= MAX_INLINE_VALUES
    if is_small and all(x.data is not None for x in _values_in(_frozen([arguments, *settings.values()]))):
        given = {name: _plain(setting) for name, setting in settings.items() if setting is not None}
        if (data := evaluate(op, _plain(arguments), given)) is not None and data.size <= MAX_INLINE_VALUES:
            return constant(data.astype(dtype))
    return make(op, arguments, dtype, shape, **settings)


def defined(signature: str, body: str | draft.Function, arguments: Sequence[Any], like: Value) -> Value:
    """A call of a function that the spec will define, whose result has the type of `like`."""
    current().definitions[signature] = body
    return make(signature.partition("(")[0], arguments, like.dtype, like.shape)


def enclose(name: str, start: int, parameters: Sequence[Value], results: Sequence[Value]) -> Function:
    """The function of the values numbered from `start`. What it needs of others becomes more parameters."""
    inner = {x for x in current().values[start:] if x.op != "variable"}
    needed = in_order(results, lambda x: x.inputs() if x in inner else (), lambda x: x.number)
    captured = [x for x in needed if x not in inner and x.op != "constant"]
    return Function(name, [*parameters, *captured], results)


def known(x: Value, what: str) -> Any:
    """The numbers of a constant, in nested lists."""
    if x.data is None:
        raise Unsupported(f"{what} must be a constant")
    return x.data.tolist()


def sources(x: Value) -> list[Value]:
    """The feeds, variables and parameters on whose numbers, and not just on whose shapes, a value depends."""
    parts = in_order([x], lambda y: () if y.op == "length" else y.inputs(), lambda y: y.number)
    return [y for y in parts if y.op in ("feed", "variable", "parameter")]
