"""Seeing through the optionals in which an `If` hands what a branch computed to its gradient."""

from collections.abc import Sequence

from trainops.tfimport.flow import Flow
from trainops.tfimport.model import Graph, Node, Ref, Slot

_COMBINING = ("AddN", "Merge")


class _Opaque(Exception):
    """An optional of another origin, such as an iterator."""


def unwrap_optionals(graph: Graph, roots: Sequence[str]) -> None:
    flow = Flow(graph, roots)
    for node in flow.nodes:
        if node.op == "OptionalGetValue":
            try:
                if contents := _contents(flow, node.inputs[0]):
                    node.become("IdentityN", contents)
            except (_Opaque, RecursionError):
                continue


def _contents(flow: Flow, ref: Ref) -> list[Ref]:
    """The tensors in an optional, which have no value when it is empty."""
    node = flow.graph[ref := flow.source(ref)]
    if node.op == "IdentityN":
        return _contents(flow, node.inputs[ref.port])
    if node.op in ("OptionalFromValue", "OptionalNone"):
        return node.inputs
    if node.op not in (*_COMBINING, "ZerosLike"):
        raise _Opaque
    full = [contents for each in node.inputs if (contents := _contents(flow, each))]
    if len(full) == 1 and node.op in _COMBINING:
        return full[0]
    return [_same_op_on(flow.graph, node, tensors) for tensors in zip(*full, strict=False)]


def _same_op_on(graph: Graph, node: Node, tensors: Sequence[Ref]) -> Ref:
    dtype = graph.dtype(tensors[0])
    made = graph.add(f"{node.name}/contents", node.op, node, tensors, dtype)
    made.arguments = [Slot((dtype,) * len(tensors), is_list=node.op in _COMBINING)]
    return Ref(made.name)
