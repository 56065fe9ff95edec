"""Seeing through the optionals in which an `If` hands what a branch computed to its gradient."""

import contextlib
from collections.abc import Sequence

from trainops.interop.tensorflow.flow import Flow, Guard
from trainops.interop.tensorflow.model import Graph, Node, Ref, Slot

_COMBINING = ("AddN", "Merge")


class _Opaque(Exception):
    """An optional of another origin, such as an iterator."""


def unwrap_optionals(graph: Graph, roots: Sequence[str]) -> None:
    """Outer branches come first, because the predicate of an inner one arrives in an optional too."""
    flow = Flow(graph, roots)
    waiting = {node.name for node in flow.nodes if node.op == "OptionalGetValue"}
    while ready := [
        node
        for node in flow.nodes
        if node.name in waiting and waiting.isdisjoint(predicate.node for predicate, _ in flow.guard(node))
    ]:
        for node in ready:
            waiting.remove(node.name)
            with contextlib.suppress(_Opaque, RecursionError):
                if contents := _contents(flow, node.inputs[0], flow.guard(node)):
                    node.become("IdentityN", contents)
        flow = Flow(graph, roots) if waiting else flow


def _contents(flow: Flow, ref: Ref, reader: Guard) -> list[Ref]:
    """The tensors that a reader finds in an optional, which have no value when it is empty."""
    node = flow.graph[ref := flow.source(ref)]
    if node.op == "IdentityN":
        return _contents(flow, node.inputs[ref.port], reader)
    if node.op in ("OptionalFromValue", "OptionalNone"):
        return node.inputs
    if node.op not in (*_COMBINING, "ZerosLike"):
        raise _Opaque
    # Branches put tensors of any shape into one optional, and a gradient reads only that of its own.
    own = [each for each in node.inputs if node.op == "Merge" and flow.guard(each) <= reader]
    full = [contents for each in own or node.inputs if (contents := _contents(flow, each, reader))]
    if len(full) == 1 and node.op in _COMBINING:
        return full[0]
    return [_same_op_on(flow.graph, node, tensors) for tensors in zip(*full, strict=False)]


def _same_op_on(graph: Graph, node: Node, tensors: Sequence[Ref]) -> Ref:
    dtype = graph.dtype(tensors[0])
    made = graph.add(f"{node.name}/contents", node.op, node, tensors, dtype)
    made.arguments = [Slot((dtype,) * len(tensors), is_list=node.op in _COMBINING)]
    return Ref(made.name)
