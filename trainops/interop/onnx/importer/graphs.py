"""Finding one's way in ONNX's messages: what a node uses, and which nodes some tensors need."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from trainops.interop.onnx.importer.algebra.ordering import in_order

Functions = dict[tuple[str, str, str], FunctionProto]


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def op_name(node: NodeProto) -> str:
    return f"{node.domain}.{node.op_type}" if domain_of(node.domain) else node.op_type


def local_functions(model: ModelProto) -> Functions:
    return {(each.domain, each.name, each.overload): each for each in model.functions}


def callee(node: NodeProto, functions: Functions) -> FunctionProto | None:
    return functions.get((node.domain, node.op_type, node.overload))


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def with_nested(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from with_nested(graph.node)


def names_used(node: NodeProto) -> list[str]:
    """Its inputs, and what its subgraphs take from around them."""
    found = [name for name in node.input if name]
    for graph in subgraphs(node):
        own = {x.name for x in (*graph.input, *graph.initializer)} | {
            x for each in graph.node for x in each.output
        }
        used = [*(name for each in graph.node for name in names_used(each)), *(x.name for x in graph.output)]
        found += [name for name in used if name not in own]
    return found


def needed(nodes: Sequence[NodeProto], wanted: Iterable[str], given: Collection[str] = ()) -> list[int]:
    """The places of the nodes that compute the `wanted` tensors from those `given`, in order."""
    makers = {name: i for i, node in enumerate(nodes) for name in node.output if name and name not in given}

    def makers_of(names: Iterable[str]) -> list[int]:
        return [makers[name] for name in names if name in makers]

    return in_order(makers_of(wanted), lambda i: makers_of(names_used(nodes[i])), lambda i: i)
