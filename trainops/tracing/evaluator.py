"""Evaluating expressions: each op call adds its nodes to the current graph."""

import math
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from trainops.base.dtypes import INT64, is_float
from trainops.compiler.graph.alerts import alert, keep
from trainops.compiler.graph.contraction import reduce
from trainops.compiler.graph.control import compact
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.elementwise import literal
from trainops.compiler.graph.nodes import Guard, Tensor
from trainops.compiler.graph.primitives import Update
from trainops.compiler.graph.rows import SparseRows
from trainops.compiler.graph.sites import Site
from trainops.compiler.graph.state import State
from trainops.compiler.scalar.algebra import equal, is_finite, is_nan
from trainops.errors import InputError, NonFiniteError, did_you_mean
from trainops.ops.indexing import Index, subscript
from trainops.ops.registry import Op
from trainops.ops.values import (
    Outputs,
    Texts,
    Value,
    bare,
    convert_arguments,
    guard_of_call,
    tensors_in,
    to_condition,
    to_tensor,
)
from trainops.optim.accumulation import increment
from trainops.spec import syntax
from trainops.spec.model import Entry
from trainops.tracing.sparse import call_on_sparse

_BY_VALUE = (Tensor, Tensor | SparseRows, list[Tensor])


class Located(InputError):
    """An error that already says where it arose."""


class Evaluator:
    """Expressions of ops over `names`. With `trace_nan`, every op's results are checked in each step."""

    def __init__(self, graph: Graph, *, trace_nan: bool = False) -> None:
        self.graph = graph
        self.names: MutableMapping[str, Value] = {}
        self._trace_nan = trace_nan
        if trace_nan:
            graph.watch = self.watch

    def entry(self, entry: Entry, key: str | None = None, caller: Site | None = None) -> Value:
        """An entry's value, which later updates cannot change and no other name shares."""
        graph, key = self.graph, key or entry.name
        with self.at(Site(entry.place, key, caller=caller)), graph.within(graph.scope._replace(key=key)):
            guard = graph.guard_where(to_condition(self.value(entry.when))) if entry.when else graph.guard
            with graph.under(guard):
                return self._named(self.value(entry.value))

    @contextmanager
    def at(self, site: Site) -> Iterator[None]:
        """What is added in the block belongs to `site`, and so do errors that name no other."""
        with self.graph.at(site):
            try:
                yield
            except Located:
                raise
            except InputError as error:
                raise Located(site.explain(str(error))) from None

    def _named(self, value: Value) -> Value:
        if isinstance(value, Outputs):
            return replace(value, values={name: self._named(each) for name, each in value.values.items()})
        if isinstance(value, list):
            # Were inner lists kept, a few entries could name a list of astronomical length.
            return [self._named(to_tensor(each) if isinstance(each, list) else each) for each in value]
        if isinstance(value, Texts):
            return value._replace(codes=self._named(value.codes))
        if isinstance(value, Tensor | State):
            x = to_tensor(value)
            return self.graph.alias(x, identity=object(), guard=compact(x.guard | self.graph.guard))
        return value

    def value(self, expression: syntax.Expression) -> Value:
        match expression:
            case syntax.Literal(value):
                if isinstance(value, np.ndarray):
                    return self.graph.constant(value)
                return literal(value) if isinstance(value, int | float | complex) else value
            case syntax.Name("step"):
                return self.graph.step
            case syntax.Name("training"):
                return self.graph.in_training
            case syntax.Name(name):
                if name not in self.names:
                    raise InputError(f"'{name}' is needed here, before its own line")
                return self.names[name]
            case syntax.ListOf(items):
                return [self.value(item) for item in items]
            case syntax.MappingOf(pairs):
                return {_hashable(self.value(key)): self.value(value) for key, value in pairs}
            case syntax.Call(Op() as op, arguments):
                return self.call(op, {name: self._argument(op, name, x) for name, x in arguments.items()})
            case syntax.Chain(first, rest):
                result = self._operand(first)
                for op, operand in rest:
                    result = self._operate(op, result, self.value(operand))
                return result
            case syntax.Choice(condition, chosen, otherwise):
                return self.value(chosen if self.decide(condition, "the condition after 'if'") else otherwise)
            case syntax.Placed(of, place):
                with self.at(self.graph.site._replace(place=place)):
                    return self.value(of)
            case syntax.Output(of, name):
                return _output(self.value(of), name)
            case syntax.Subscript(of, items):
                target, indices = bare(self._operand(of)), [self.value(item) for item in items]
                with self.graph.under(self.graph.guard | _guard_of(indices)):
                    return self._guarded(_subscript(target, indices))
            case syntax.Slice(parts):
                return slice(*(None if end is None else to_tensor(end) for end in map(self.value, parts)))

    def decide(self, condition: syntax.Expression, what: str) -> bool:
        x = to_tensor(self.value(condition))
        if x.value is None or x.shape:
            raise InputError(
                f"{what} must be one value that is known before step 1; to choose by the data, "
                "use SelectV2(condition, t, e)"
            )
        return self.graph.decide(x)

    def _operate(self, op: Op, left: Value, right: Value) -> Value:
        """Null and text can be compared too, to tell how a function was called."""
        if op.name in ("Equal", "NotEqual") and any(x is None or isinstance(x, str) for x in (left, right)):
            return literal((type(left) is type(right) and left == right) == (op.name == "Equal"))
        return self.call(op, op.match([left, right], {}))

    def _argument(self, op: Op, name: str, expression: syntax.Expression) -> Value:
        return self._operand(expression) if op.parameters[name].kind in _BY_VALUE else self.value(expression)

    def _operand(self, expression: syntax.Expression) -> Value:
        """Reads variables at once, so that an update further right in the expression cannot change them."""
        if isinstance(expression, syntax.ListOf):
            return [self._operand(item) for item in expression.items]
        value = self.value(expression)
        return self.graph.read(value) if isinstance(value, State) else value

    def call(self, op: Op, given: Mapping[str, Value]) -> Outputs:
        graph = self.graph
        with self.at(graph.site._replace(op=op.name)):
            if sparse := call_on_sparse(op, given, self.call):
                return sparse
            arguments = convert_arguments(op, given)
            first_effect = len(graph.effects)
            used = frozenset() if op.merging else _guard_of(list(given.values()))
            with graph.under(guard_of_call(op, arguments) | used):
                result = op.function(**arguments)
                if not isinstance(result, Outputs):
                    results = result if len(op.outputs) > 1 else [result]
                    result = Outputs(op.name, dict(zip(op.outputs, results, strict=False)))
                if op.stateful and graph.guard and graph.training:
                    self._tally_runs()
                if self._trace_nan:
                    self._watch_call(arguments, list(result.values.values())[:1], first_effect)
                values = {name: self._guarded(each) for name, each in result.values.items()}
                return Outputs(op.name, values, result.members)

    def _guarded(self, result: Value) -> Value:
        """An op whose result is a constant, or one of its inputs, still has none when it is skipped."""
        if isinstance(result, list):
            return [self._guarded(each) for each in result]
        if isinstance(result, Tensor) and not result.guard >= self.graph.guard:
            return self.graph.alias(result)
        return result

    def _tally_runs(self) -> None:
        graph, site = self.graph, self.graph.site
        key = f"_trainops/runs/{graph.scope.key}/{site.op}"
        runs = graph.states.get(key) or graph.declare(State(key, INT64, (), transient=True))
        warning = f"{site} never ran: it was skipped at every step"
        graph.tallies[runs] = lambda count: None if count else warning
        increment(runs)

    def _watch_call(self, arguments: Mapping[str, Any], result: Value, first_effect: int) -> None:
        inputs = list(tensors_in(list(arguments.values())))
        for node in self.graph.effects[first_effect:]:
            if isinstance(node.primitive, Update):
                for state, new in zip(node.primitive.states, node.outputs, strict=True):
                    self.watch(new, f"'{state.name}'", node.inputs)
        for tensor in tensors_in(result):
            self.watch(tensor, "its result", inputs)

    def watch(self, x: Tensor | SparseRows, what: str, sources: Sequence[Tensor] = ()) -> None:
        """Stop the run at a NaN in `x`, or at an infinity that none of its `sources` holds."""
        x = x.values if isinstance(x, SparseRows) else x
        if not self._trace_nan or not is_float(x.dtype):
            return
        keep(alert(is_nan(x), lambda: f"the first NaN is in {what}", error=NonFiniteError))
        new = ~is_finite(x)
        for source in sources:
            if is_float(source.dtype):
                new = new & ~reduce("max", equal(abs(source), math.inf))
        keep(alert(new, lambda: f"the first infinity is in {what}", error=NonFiniteError))


def _guard_of(value: Value) -> Guard:
    """When a value exists. That binds its users even if they take it as a constant, such as a shape."""
    match value:
        case Tensor():
            return value.guard
        case Outputs():
            return _guard_of(list(value.values.values())[:1])
        case slice():
            return _guard_of([value.start, value.stop, value.step])
        case list():
            return frozenset[Tensor]().union(*map(_guard_of, value))
    return frozenset()


def _subscript(target: Value, items: Sequence[Value]) -> Value:
    indices: list[Index] = [x if x is None or x is ... or type(x) is slice else to_tensor(x) for x in items]
    match target, indices:
        case Texts(codes, vocabulary), _:
            return Texts(subscript(codes, indices), vocabulary)
        case list(), [Tensor(shape=(), value=np.ndarray() as known)]:
            if (position := known.item()) not in range(-len(target), len(target)):
                raise InputError(f"a list of {len(target)} has no item {position}")
            return target[int(position.real)]
    return subscript(to_tensor(target), indices)


def _hashable(key: Value) -> Value:
    if not isinstance(key, State | str):
        raise InputError("the keys of this mapping must be names of variables")
    return key


def _output(value: Value, name: str) -> Value:
    if not isinstance(value, Outputs):
        hint = {"T": "; use Transpose(x)", "shape": "; use Shape(x)", "size": "; use Size(x)"}.get(name, "")
        raise InputError(f"only an op has outputs such as '.{name}'{hint}")
    known = value.members | value.values
    if name not in known:
        hint = did_you_mean(name, known) or f" (it has: {', '.join(known) or 'none'})"
        raise InputError(f"{value.op} has no output '{name}'{hint}")
    return known[name]
