"""Restating, before they are translated, the ops that a spec says in another way."""

import numpy as np

from trainops.interop.tensorflow.flow import Flow
from trainops.interop.tensorflow.model import Graph, Node, Ref
from trainops.interop.writer.terms import MAX_INLINE_VALUES

_RENAMED = {
    "BiasAddV1": "BiasAdd",
    "InTopK": "InTopKV2",
    "MatrixDiagPartV2": "MatrixDiagPartV3",
    "MatrixDiagV2": "MatrixDiagV3",
    "MatrixSetDiagV2": "MatrixSetDiagV3",
    "MaxPoolGradV2": "MaxPoolGrad",
    "MaxPoolV2": "MaxPool",
    "ParallelDynamicStitch": "DynamicStitch",
    "PlaceholderV2": "Placeholder",
    "RefMerge": "Merge",
    "RefSwitch": "Switch",
    "TopK": "TopKV2",
    "VariableShape": "Shape",
}
# They concern gradients, which the graph has already, or what TensorFlow knew of shapes, or its log.
_IDENTITIES = frozenset({"EnsureShape", "PreventGradient", "Print", "RefIdentity", "StopGradient"})


def rewrite(graph: Graph) -> None:
    for node in list(graph.nodes.values()):
        _restate(graph, node)
    _hold_predicates(graph)


def _hold_predicates(graph: Graph) -> None:
    """Read a reference variable that steers a `cond` once, since a branch may change it."""
    switches = [node for node in graph.nodes.values() if node.op == "Switch"]
    flow, held = Flow(graph, [node.name for node in switches]), dict[Ref, Ref]()
    for node in switches:
        if flow.states([predicate := node.inputs[1]]):
            if predicate not in held:
                held[predicate] = Ref(
                    graph.add(f"{node.name}/flag", "Snapshot", node, [predicate], "bool").name
                )
            node.inputs[1] = held[predicate]


def _restate(graph: Graph, node: Node) -> None:
    node.op = _RENAMED.get(node.op, node.op)
    if node.op in _IDENTITIES:
        node.become("Identity", node.inputs[:1])
    elif node.op == "Assert":
        node.become("Assert", node.inputs[:1])
    elif node.op == "PrintV2":
        node.become("NoOp", [])
    elif node.op in ("IsVariableInitialized", "VarIsInitializedOp"):
        node.become("Const", [])
        node.attrs["value"] = np.array(True)
    elif node.op == "ShapeN":
        shapes = [graph.add(f"{node.name}/Shape", "Shape", node, [x], node.dtypes[0]) for x in node.inputs]
        for shape in shapes:
            shape.attrs, shape.defaults, shape.settings = node.attrs, node.defaults, node.settings
        node.become("IdentityN", [Ref(shape.name) for shape in shapes])
    elif node.op == "Range":
        _count_from_zero(graph, node)
    elif node.op == "Tile":
        _broadcast_over_reduced_axes(graph, node)
    elif node.op == "SparseMatMul" and {graph.dtype(ref) for ref in node.inputs} == {"float32"}:
        node.op, node.settings = "MatMul", ("transpose_a", "transpose_b")  # The rest are hints.
    elif node.op == "TruncateDiv" and "int" in node.dtypes[0]:
        node.op = "Div"
    elif node.op == "PlaceholderWithDefault":
        default = graph[node.inputs[0]]
        value = default.attrs.get("value") if default.op == "Const" else None
        if isinstance(value, np.ndarray) and value.size <= MAX_INLINE_VALUES:
            node.become("Placeholder", [])
            node.attrs["value"] = value
        else:
            node.become("Identity", node.inputs)


def _count_from_zero(graph: Graph, node: Node) -> None:
    """`range(a, a + n)` as `range(0, n) + a`, whose length a spec knows even where it does not know `a`."""
    (start, limit, step), dtype = node.inputs, node.dtypes[0]
    end, stride = graph[limit], graph[step].attrs.get("value", 0)
    if end.op in ("Add", "AddV2") and end.inputs[0] == start and np.array_equal(stride, 1) and "int" in dtype:
        zero = graph.constant(f"{node.name}/zero", node, 0, dtype)
        places = graph.add(f"{node.name}/places", "Range", node, [zero, end.inputs[1], step], dtype)
        node.become("AddV2", [Ref(places.name), start])


def _broadcast_over_reduced_axes(graph: Graph, node: Node) -> None:
    """TensorFlow 1 undoes a reduction by tiling `shape // max(reduced shape, 1)` times, a number that a spec
    does not know if the shape depends on the data. Broadcasting to `shape` does the same."""
    reshape, multiples = (graph[ref] for ref in node.inputs)
    if (reshape.op, multiples.op) == ("Reshape", "FloorDiv"):
        (shape, divisor), reduced = multiples.inputs, reshape.inputs[1]
        is_reduced = graph[reduced].op == "DynamicStitch" and graph[reduced].inputs[2:3] == [shape]
        if is_reduced and graph[divisor].op == "Maximum" and graph[divisor].inputs[0] == reduced:
            node.op, node.inputs[1] = "BroadcastTo", shape
