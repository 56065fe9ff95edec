"""Cutting the graph at a tensor, which then comes from a feed."""

from collections.abc import Sequence

from trainops.interop.tensorflow.flow import Flow
from trainops.interop.tensorflow.model import Graph, Ref


def cut_at(graph: Graph, tensors: Sequence[Ref]) -> dict[Ref, Ref]:
    """Put a placeholder in the place of each tensor, and return what stands for each."""
    flow = Flow(graph, [ref.node for ref in tensors])
    stand_ins = {}
    for ref in dict.fromkeys(tensors):
        node = graph[ref]
        feed = graph.add(f"{ref.node}:{ref.port}", "Placeholder", node, [], graph.dtype(ref))
        graph.labels[feed.name] = f"{graph.labels.get(ref.node, ref.node)}:{ref.port}"
        shapes = node.attrs.get("_output_shapes") or []
        feed.attrs["shape"] = shapes[ref.port] if ref.port < len(shapes) else None
        stand_in = Ref(feed.name)
        # A tensor inside a `cond` still has a value only when its branch is taken.
        for predicate, side in sorted(flow.guard(ref)):
            stand_in = graph.gate(f"{feed.name}/gate", node, stand_in, predicate, side)
        stand_ins[ref] = stand_in
    gone = {
        ref.node: graph.add(f"{ref.node}/fed", "Identity", graph[ref], [new], graph.dtype(new)).name
        for ref, new in stand_ins.items()
    }
    for node in graph.nodes.values():
        node.inputs = [stand_ins.get(ref, ref) for ref in node.inputs]
        node.controls = [gone.get(name, name) for name in node.controls]
    return stand_ins
