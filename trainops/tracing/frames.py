"""Calling a spec's functions: each call traces its body in a frame of its own, under its own key."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field

from trainops.base.dtypes import DType, is_float
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.sites import Site
from trainops.compiler.graph.state import State
from trainops.data.schema import Schema
from trainops.errors import InputError
from trainops.ops.registry import Op, Signature
from trainops.ops.values import CONVERTERS, Outputs, Slots, Subroutine, Value, bare
from trainops.spec import syntax
from trainops.spec.entries import check_size
from trainops.spec.model import Function, Variable
from trainops.tracing.evaluator import Evaluator, Located
from trainops.tracing.feeds import table_member
from trainops.tracing.variables import Variables

_NUMBER = "{i}"


@dataclass
class Layer:
    """A call that owns variables, `depth` calls down. `all_variables` includes those of the calls in it."""

    key: str
    function: str
    depth: int
    result: Value = None
    variables: list[State] = field(default_factory=list)
    all_variables: set[State] = field(default_factory=set)


@dataclass
class Trace:
    """What the frames of one step share. `names` are the spec's; `layers` are in the order of the calls."""

    graph: Graph
    variables: Variables
    trace_nan: bool = False
    names: dict[str, Value] = field(default_factory=dict)
    layers: list[Layer] = field(default_factory=list)
    schema: Schema = field(default_factory=dict)
    size: int = 0


@dataclass(frozen=True)
class _Call:
    """`copies` is how often the repeats around it will make it. `layers` are those that it is part of."""

    key: str = ""
    site: Site | None = None
    copies: int = 1
    slots: Slots | None = None
    layers: tuple[Layer, ...] = ()


def joined(outer: str, key: str) -> str:
    """A key under another. One that starts with '/' stands alone, and one with '.' is joined as it is."""
    if key.startswith("/") or not outer:
        return key.lstrip("/")
    return f"{outer}{key}" if key.startswith(".") or not key else f"{outer}/{key}"


class Frame(Evaluator):
    """The names of the spec itself, or with a `call` those of one call of a function."""

    def __init__(self, trace: Trace, call: _Call | None = None) -> None:
        super().__init__(trace.graph, trace_nan=trace.trace_nan)
        self._trace, self._call = trace, call or _Call()
        self.names = ChainMap({}, trace.names) if call else trace.names

    def value(self, expression: syntax.Expression) -> Value:
        match expression:
            case syntax.Call(Function() as function, arguments):
                given = {name: self.value(argument) for name, argument in arguments.items()}
                with self.at(self.graph.site._replace(op=function.name)):
                    return self._repeated(function, given)
            case syntax.Reference(callee):
                return _Closure(self, callee)
            case syntax.Output(syntax.Name(name), member):
                if feed := self._table_feed(name):
                    return table_member(feed, self._trace.schema[feed], self.names.get(name), member)
                if name not in self.names and member in syntax.FEED_MEMBERS:
                    raise InputError(f"'{name}' reads no table, so it has no '.{member}'")
        return super().value(expression)

    def _table_feed(self, name: str) -> str | None:
        """The feed that a name stands for, if it reads a table. A function may have been handed one."""
        shared, schema = self._trace.names, self._trace.schema
        if name not in self.names:
            return name if name in schema else None
        return next((feed for feed in schema if feed in shared and shared[feed] is self.names[name]), None)

    def _repeated(self, function: Function, given: dict[str, Value]) -> Value:
        key, count = (_setting(function, given, name) for name in ("key", "repeat"))
        if count is None:
            if key and _NUMBER in key:
                raise InputError(f"the key '{key}' has {_NUMBER}, which only 'repeat' fills in")
            return self.invoke(function, given, key)
        if count < 0:
            raise InputError(f"'repeat' must be at least 0, not {count}")
        if not (function.arguments and function.returns):
            raise InputError("'repeat' makes each result the next first argument, so it needs both")
        check_size(self._trace.size + self._call.copies * count * function.size)
        first, pattern = next(iter(function.arguments)), f"/{self.graph.scope.key}" if key is None else key
        pattern = pattern if _NUMBER in pattern else f"{pattern}/{_NUMBER}".removeprefix("/" * (not pattern))
        result = given.get(first)
        for i in range(count):
            result = self.invoke(function, given, pattern.replace(_NUMBER, str(i)), copies=count - i)
            given[first] = bare(result)
        return result

    def invoke(
        self,
        function: Function,
        given: Mapping[str, Value],
        key: str | None,
        slots: Slots | None = None,
        copies: int = 1,
    ) -> Outputs:
        outer, site = self._call, self.graph.site._replace(op=function.name)
        key = self.graph.scope.key if key is None else joined(outer.key, key)
        slots, layers = slots or (outer.slots and outer.slots._replace(keys={})), outer.layers
        if function.owns_variables and not slots:
            layers = (*layers, Layer(key, function.name, len(layers)))
            self._trace.layers.append(layers[-1])
        before = self._trace.size
        check_size(before + function.size)
        try:
            result = Frame(self._trace, _Call(key, site, outer.copies * copies, slots, layers))._run(
                function, given
            )
        except RecursionError:
            raise InputError("its calls and expressions are nested too deeply") from None
        self._trace.size = max(self._trace.size, before + function.size)
        if layers is not outer.layers:
            layers[-1].result = result
        return result

    def _run(self, function: Function, given: Mapping[str, Value]) -> Outputs:
        call, names = self._call, self.names
        for name, parameter in function.arguments.items():
            with self.at(Site(function.place, call.key, caller=call.site)):
                names[name] = given[name] if name in given else self.value(parameter.default)
        float_dtype = _float_dtype([names[name] for name in function.arguments]) or self.graph.float_dtype
        for name, variable in function.variables.items():
            names[name] = self.variable(variable, float_dtype)
        for name, entry in function.ops.items():
            names[name] = self.entry(entry, joined(call.key, name), call.site)
        members = {name: names[name] for name in (*function.variables, *function.ops)}
        results = {
            name: self.entry(x, joined(call.key, x.name), call.site) for name, x in function.returns.items()
        }
        if list(results) == ["output"] and isinstance(inner := results["output"], Outputs) and inner.values:
            return Outputs(function.name, inner.values, inner.members | members)
        return Outputs(function.name, results, members)

    def variable(self, variable: Variable, float_dtype: DType) -> State | None:
        """None if its `when` says that there is none."""
        call, slots = self._call, self._call.slots
        adopted = slots.keys.get(variable.name) if slots else None
        key = joined(call.key, variable.key if adopted is None else f"/{adopted}")
        site = Site(variable.place, key if call.site else variable.name, caller=call.site)
        with self.graph.at(site), self.graph.under(frozenset()):
            try:
                if variable.when and not self.decide(variable.when, "its 'when'"):
                    return None
                state = self._trace.variables.declare(variable, key, self, float_dtype, call.site, slots)
            except Located:
                raise
            except InputError as error:
                raise Located(site._replace(entry="").explain(f"variable '{site.entry}': {error}")) from None
            self.watch(self.graph.read(state), "this variable", [self.graph.read(state)])
        if call.layers and not slots:
            call.layers[-1].variables.append(state)
            for layer in call.layers:
                layer.all_variables.add(state)
        return state


def _setting(function: Function, given: dict[str, Value], name: str) -> Value:
    """Takes `key` or `repeat` out of the arguments, unless it is one of the function's own."""
    if name in function.arguments or (value := given.pop(name, None)) is None:
        return None
    try:
        return CONVERTERS[function.parameters[name].kind](value)
    except InputError as error:
        raise InputError(f"argument '{name}': {error}") from None


def _float_dtype(arguments: list[Value]) -> DType | None:
    """A call's variables have the float type of its first argument, if that has one."""
    first = next(iter(arguments), None)
    first = bare(first) if isinstance(first, Outputs) and first.values else first
    if isinstance(first, State) or (isinstance(first, Tensor) and not first.weak):
        return first.dtype if is_float(first.dtype) else None
    return None


class _Closure(Subroutine):
    def __init__(self, frame: Frame, callee: Signature) -> None:
        self._frame, self.callee = frame, callee

    def __call__(
        self, arguments: Mapping[str, Value], key: str | None = None, slots: Slots | None = None
    ) -> Outputs:
        if isinstance(self.callee, Op):
            return self._frame.call(self.callee, arguments)
        assert isinstance(self.callee, Function)
        return self._frame.invoke(self.callee, arguments, key, slots)

    def default(self, argument: str) -> Value:
        return self._frame.value(self.callee.parameters[argument].default)
