"""Ordered nodes as the entries of a spec. A node gets a line unless it reads well inside its one user."""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from trainops.interop.tensorflow import calls
from trainops.interop.tensorflow.flow import ALWAYS, Flow, Guard
from trainops.interop.tensorflow.model import ACCUMULATORS, VARIABLES, Body, Node, Ref
from trainops.interop.tensorflow.ordering import in_order
from trainops.interop.tensorflow.selection import select, written
from trainops.interop.writer import terms
from trainops.interop.writer.draft import Entry, Function
from trainops.interop.writer.names import Identifiers
from trainops.interop.writer.terms import Term
from trainops.spec import operators

_MAX_INLINE_TEXT = 72
_REPEATABLE = frozenset({"Const", "ReadVariableOp", "Shape"})


@dataclass
class Sections:
    """By identifier. `variables` includes the constants that are too large to write out."""

    define: dict[str, str | Function] = field(default_factory=dict)
    variables: dict[str, Node] = field(default_factory=dict)
    feeds: dict[str, Node] = field(default_factory=dict)
    ops: dict[str, Entry] = field(default_factory=dict)
    outputs: dict[str, Entry] = field(default_factory=dict)


class _Value(NamedTuple):
    """A term, the conditions without which the spec skips it, and the state that it reads on the spot."""

    term: Term
    guard: Guard = ALWAYS
    reads: frozenset[str] = frozenset()


def translate(flow: Flow, nodes: Sequence[Node], fetches: Mapping[str, Ref]) -> Sections:
    return _Translator(flow, nodes, fetches).sections


class _Translator:
    def __init__(self, flow: Flow, nodes: Sequence[Node], fetches: Mapping[str, Ref]) -> None:
        self.sections = Sections()
        self._flow, self._names = flow, Identifiers()
        self._identifiers: dict[str, str] = {}
        self._values: dict[str, _Value] = {}
        self._lines = {node: line for line, node in enumerate(nodes)}
        self._users: dict[str, list[Node]] = defaultdict(list)
        self._writes: dict[str, list[int]] = defaultdict(list)
        # What is fetched or is a condition always has a name.
        self._named = {flow.source(ref).node for ref in fetches.values()}
        for line, node in enumerate(nodes):
            for ref in (operands := flow.operands(node)):
                self._users[ref.node].append(node)
            self._named.update(ref.node for ref in operands[len(node.inputs) :])
            for state in written(flow, node):
                self._writes[state].append(line)
        self._named.update(predicate.node for ref in fetches.values() for predicate, _ in flow.guard(ref))

        # Users type these names, so they are the last to give way in a clash.
        typed = [node.name for ops in ({"Placeholder"}, VARIABLES) for node in nodes if node.op in ops]
        identifiers = {name: self._identifier(name) for name in (*typed, *fetches)}
        for node in nodes:
            self._values[node.name] = self._translated(node)
        for name, ref in fetches.items():
            value = self._value(ref)
            entry = self._entry(value._replace(term=value.term.typed()), flow.guard(ref))
            self.sections.outputs[identifiers[name]] = entry

    def _identifier(self, name: str) -> str:
        if name not in self._identifiers:
            label = self._flow.graph.labels.get(name, name)
            self._identifiers[name] = self._names.fresh(label.removesuffix(":0"))
        return self._identifiers[name]

    def _value(self, ref: Ref) -> _Value:
        ref = self._flow.source(ref)
        value = self._values[ref.node]
        return value._replace(term=calls.result(self._flow.graph[ref], value.term, ref.port))

    def _translated(self, node: Node) -> _Value:
        term = terms.constant(node.attrs["value"]) if node.op == "Const" else None
        if node.op == "Placeholder" or node.op in VARIABLES or (node.op == "Const" and term is None):
            section = self.sections.feeds if node.op == "Placeholder" else self.sections.variables
            section[name := self._identifier(node.name)] = node
            return _Value(Term(name), reads=frozenset({node.name}))
        guard = self._flow.guard(node)
        if node.op == "Merge":
            inputs = [self._branch(node, position) for position in range(len(node.inputs))]
        else:
            inputs = [self._value(ref) for ref in node.inputs]
        if node.op == "ReadVariableOp":
            term = inputs[0].term
        elif node.body:
            term = self._scan(node.body, [each.term for each in inputs])
        elif node.op == "Assert":  # TensorFlow runs it only when it would fail.
            guard -= {(self._flow.source(node.inputs[0]), False)}
        guards = [each.guard for each in inputs]
        value = _Value(
            term or calls.expression(node, [each.term for each in inputs]),
            frozenset.intersection(*guards) if node.op == "Merge" else ALWAYS.union(*guards),
            frozenset[str]().union(*(each.reads for each in inputs)),
        )
        if self._goes_inline(node, value):
            return value
        named = self._add(node.name, value, guard)
        return named._replace(reads=frozenset({node.name})) if node.op in ACCUMULATORS else named

    def _scan(self, body: Body, inputs: Sequence[Term]) -> Term:
        flow = Flow(body.graph, [ref.node for ref in body.results])
        results = {f"next_{i}": ref for i, ref in enumerate(body.results)}
        inner = _Translator(flow, in_order(flow, select(flow, body.results)), results)
        name = self._names.fresh("Pass")
        signature = f"{name}({', '.join(inner._identifier(ref.node) for ref in body.arguments)})"
        returns = f"[{', '.join(map(str, inner.sections.outputs.values()))}]"
        self.sections.define[signature] = Function(returns, ops=inner.sections.ops)
        texts, carried = [term.typed().text for term in inputs], len(body.results)
        starts, passes = f"[{', '.join(texts[:carried])}]", f"Range(0, {texts[carried]})"
        return terms.call("Scan", [name, starts, passes, *texts[carried + 1 :]])

    def _branch(self, merge: Node, position: int) -> _Value:
        """An input of a Merge, which must have no value when its branch is not taken."""
        ref = merge.inputs[position]
        value, guard = self._value(ref), self._flow.guard(ref)
        if guard <= value.guard | self._flow.guard(merge):
            return value
        return self._add(f"{merge.name}:input_{position}", value, guard)

    def _goes_inline(self, node: Node, value: _Value) -> bool:
        users = self._users[node.name]
        is_active = node.stateful and node.op != "ReadVariableOp"
        if is_active or node.name in self._named or not users or len(value.term.text) > _MAX_INLINE_TEXT:
            return False
        first, last = self._lines[node], self._lines[users[-1]]
        if any(first < line < last for state in value.reads for line in self._writes[state]):
            return False
        if node.op in _REPEATABLE:
            return True
        return len(users) == 1 and len(node.dtypes) == 1 and _is_part_of(node.name, users[0].name)

    def _add(self, name: str, value: _Value, guard: Guard) -> _Value:
        identifier = self._identifier(name)
        self.sections.ops[identifier] = self._entry(value._replace(term=value.term.typed()), guard)
        return _Value(Term(identifier), value.guard | guard)

    def _entry(self, value: _Value, guard: Guard) -> Entry:
        """Its `when` holds only the conditions that its inputs do not bring along."""
        conditions = [
            self._value(predicate).term if side else terms.negated(self._value(predicate).term)
            for predicate, side in sorted(guard - value.guard)
        ]
        if not conditions:
            return value.term.text
        return {"value": value.term.text, "when": functools.reduce(_both, conditions).text}


def _both(left: Term, right: Term) -> Term:
    return terms.binary(left, "and", right, operators.AND)


def _is_part_of(name: str, user: str) -> bool:
    """Whether a node is a step within the call that made its user, as `dense/MatMul` is for `dense/Relu`."""
    scope = posixpath.dirname(name)
    return bool(scope) and (scope == posixpath.dirname(user) or name.startswith(f"{user}/"))
