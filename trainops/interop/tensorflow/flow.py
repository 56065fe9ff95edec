"""What each tensor really is, behind the nodes that only pass it on, and when it has a value."""

from collections.abc import Iterable
from typing import TypeAlias

from trainops.interop.tensorflow.model import ACCUMULATORS, VARIABLES, Graph, Node, Ref

Guard: TypeAlias = frozenset[tuple[Ref, bool]]
"""The predicates of the `cond`s that a node is inside, each with the branch."""

ALWAYS: Guard = frozenset()

_PASSING = frozenset({"Identity", "IdentityN", "Switch"})


class Flow:
    """The part of a graph that the `roots` reach.

    A reference variable shares its memory with its Identity and with the result of an update, so
    all three are the variable, and whatever uses them reads it as it is by then.
    """

    def __init__(self, graph: Graph, roots: Iterable[str]) -> None:
        self.graph = graph
        self.nodes = graph.reached(roots)
        self._sources: dict[Ref, Ref] = {}
        self._guards: dict[str, Guard] = {}
        for node in self.nodes:
            self._guards[node.name] = self._guard_from_inputs(node)
            if node.op == "IdentityN":
                self._sources |= {Ref(node.name, i): self.source(x) for i, x in enumerate(node.inputs)}
            elif node.op in _PASSING or self._hands_on_a_variable(node):
                source = self.source(node.inputs[0])
                self._sources |= {Ref(node.name, i): source for i in range(1 + (node.op == "Switch"))}

    def _hands_on_a_variable(self, node: Node) -> bool:
        if not (node.inputs and node.results and node.results[0].is_ref):
            return False
        return node.op != "Merge" or len(set(map(self.source, node.inputs))) == 1

    def _guard_from_inputs(self, node: Node) -> Guard:
        guards = [self.guard(ref) for ref in node.inputs]
        if node.op == "Merge":
            return frozenset.intersection(*guards) if guards else ALWAYS
        return ALWAYS.union(*guards, *(self._guards.get(name, ALWAYS) for name in node.controls))

    def source(self, ref: Ref) -> Ref:
        return self._sources.get(ref, ref)

    def guard(self, of: Node | Ref) -> Guard:
        if isinstance(of, Node):
            return self._guards[of.name]
        node, guard = self.graph[of], self._guards.get(of.node, ALWAYS)
        return guard | {(self.source(node.inputs[1]), bool(of.port))} if node.op == "Switch" else guard

    def operands(self, node: Node) -> list[Ref]:
        """The tensors that a node's entry mentions: its inputs, and the predicates of its guards."""
        guard = self.guard(node).union(*map(self.guard, node.inputs))
        return [*map(self.source, node.inputs), *sorted({predicate for predicate, _ in guard})]

    def states(self, refs: Iterable[Ref]) -> set[str]:
        """The variables and accumulators among some tensors."""
        nodes = (self.graph[self.source(ref)] for ref in refs)
        return {node.name for node in nodes if node.op in VARIABLES or node.op in ACCUMULATORS}
