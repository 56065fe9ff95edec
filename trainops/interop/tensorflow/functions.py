"""Inlining functions. TensorFlow 2 branches with `If` and `Case`, which here become Switch and Merge."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from trainops.errors import InputError
from trainops.interop.tensorflow.model import Graph, Loop, Node, Ref, Slot
from trainops.interop.tensorflow.protos import unconnected_node

_MAX_NODES = 500_000
_MAX_NESTING = 200


def inline_functions(graph: Graph, functions: Mapping[str, Any], definitions: Mapping[str, Any]) -> None:
    inliner = _Inliner(graph, functions, definitions)
    while inliner.pending:
        node = inliner.pending.pop()
        if len(graph.nodes) > _MAX_NODES or len(node.position) > _MAX_NESTING:
            raise InputError(
                f"the graph may have {_MAX_NODES:,} nodes, and calls {_MAX_NESTING} deep, at most"
            )
        if node.op in ("If", "StatelessIf"):
            inliner.conditional(node)
        elif node.op in ("Case", "StatelessCase"):
            inliner.case(node)
        elif node.op in ("While", "StatelessWhile"):
            inliner.loop(node)
        elif node.op in ("PartitionedCall", "StatefulPartitionedCall"):
            inliner.call(node, node.attrs["f"])
        elif node.op in functions:
            inliner.call(node, node.op)


class _Branch(NamedTuple):
    """A function that runs when `predicate` is `side`."""

    name: str
    function: str
    predicate: Ref
    side: bool


class _Inliner:
    def __init__(self, graph: Graph, functions: Mapping[str, Any], definitions: Mapping[str, Any]) -> None:
        self._graph, self._functions, self._definitions = graph, functions, definitions
        self._choices: dict[tuple[Ref, int], list[Ref]] = {}
        self.pending = list(graph.nodes.values())

    def call(self, node: Node, function: str) -> None:
        start = self._graph.add(f"{node.name}/start", "NoOp", node, [])
        start.controls = list(node.controls)
        node.become("IdentityN", self._body(node, function, node.name, node.inputs, start))

    def loop(self, node: Node) -> None:
        graph = self._graph
        carries = [
            Ref(graph.add(f"{node.name}/carry_{i}", "Placeholder", node, [], x).name)
            for i, x in enumerate(node.dtypes)
        ]
        calls = []
        for function, dtypes in (("cond", ["bool"]), ("body", node.dtypes)):
            calls.append(call := graph.add(f"{node.name}/{function}", "IdentityN", node, carries, *dtypes))
            call.controls = list(node.controls)
            self.call(call, node.attrs[function])
        node.loop = Loop(carries, *(call.name for call in calls))

    def conditional(self, node: Node) -> None:
        predicate = node.inputs[0]
        sides = {"else": False, "then": True}
        self._branch(node, [_Branch(x, node.attrs[f"{x}_branch"], predicate, sides[x]) for x in sides])

    def case(self, node: Node) -> None:
        """The last branch also takes every index that is out of range."""
        *numbered, default = node.attrs["branches"]
        # A Case and its gradient share their predicates, which shows what belongs to which branch.
        if (key := (node.inputs[0], len(numbered))) not in self._choices:
            self._choices[key] = self._predicates(node, len(numbered))
        *chosen, is_numbered = self._choices[key]
        branches = [_Branch(f"branch_{i}", each, chosen[i], True) for i, each in enumerate(numbered)]
        self._branch(node, [*branches, _Branch("default", default, is_numbered, False)])

    def _predicates(self, node: Node, count: int) -> list[Ref]:
        """Whether a Case's index is each of 0..count-1, and then whether it is any of them."""
        graph = self._graph

        def test(name: str, op: str, *inputs: Ref) -> Ref:
            return Ref(graph.add(f"{node.name}/{name}", op, node, inputs, "bool").name)

        numbers = [graph.constant(f"{node.name}/n", node, i, "int32") for i in range(count)]
        chosen = [test(f"is_{i}", "Equal", node.inputs[0], number) for i, number in enumerate(numbers)]
        tests = chosen or [graph.constant(f"{node.name}/false", node, False, "bool")]
        return [*chosen, functools.reduce(functools.partial(test, "is_numbered", "LogicalOr"), tests)]

    def _branch(self, node: Node, branches: Sequence[_Branch]) -> None:
        graph, results = self._graph, []
        for name, function, predicate, side in branches:
            scope = f"{node.name}/{name}"
            taken = graph.gate(f"{scope}/switch", node, predicate, predicate, side)
            start = graph.add(f"{scope}/start", "Identity", node, [taken], "bool")
            start.controls = list(node.controls)
            results.append(self._body(node, function, scope, node.inputs[1:], start))
        merged = []
        for port, (dtype, *choices) in enumerate(zip(node.dtypes, *results, strict=True)):
            merge = graph.add(f"{node.name}/Merge_{port}", "Merge", node, choices, dtype, "int32")
            merge.arguments = [Slot((dtype,) * len(choices), is_list=True)]
            merged.append(Ref(merge.name))
        node.become("IdentityN", merged)

    def _body(self, caller: Node, name: str, scope: str, arguments: Sequence[Ref], start: Node) -> list[Ref]:
        """Add a function's nodes, which run only if `start` does, and return its results."""
        graph, function = self._graph, self._functions[name]
        tensors = dict(zip((each.name for each in function.signature.input_arg), arguments, strict=True))
        nodes: dict[str, Node] = {}
        for position, proto in enumerate(function.node_def):
            if proto.op not in self._definitions:
                raise InputError(f"the function '{name}' holds the unknown op '{proto.op}'")
            own_name = graph.add(f"{scope}/{proto.name}", proto.op, caller, []).name
            node = unconnected_node(
                proto, self._definitions[proto.op], own_name, (*caller.position, position)
            )
            nodes[proto.name] = graph.nodes[own_name] = node
            ports = [f"{slot.name}:{item}" for slot in node.results for item in range(len(slot.dtypes))]
            tensors |= {f"{proto.name}:{text}": Ref(own_name, port) for port, text in enumerate(ports)}
        for proto in function.node_def:
            node = nodes[proto.name]
            node.inputs = [tensors[text] for text in proto.input if not text.startswith("^")]
            earlier = [text[1:] for text in proto.input if text.startswith("^")]
            node.controls = [start.name, *(nodes[x].name if x in nodes else tensors[x].node for x in earlier)]
        self.pending += nodes.values()
        caller.follows += [nodes[each].name for each in sorted(function.control_ret.values())]
        results: list[Ref] = []
        for each, dtype in zip(function.signature.output_arg, caller.dtypes, strict=True):
            value = tensors[function.ret[each.name]]
            result = graph.add(f"{scope}/result_{len(results)}", "Identity", caller, [value], dtype)
            result.controls = [start.name]
            results.append(Ref(result.name))
        return results
