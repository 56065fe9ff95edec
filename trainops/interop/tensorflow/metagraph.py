"""Reading a `.meta` file."""

import lzma
from importlib import resources
from pathlib import Path
from typing import Any

from trainops.base.files import DamagedFile, require_file
from trainops.errors import InputError, TrainopsError, import_extra
from trainops.interop.tensorflow.functions import inline_functions
from trainops.interop.tensorflow.model import Graph, Node, Ref
from trainops.interop.tensorflow.protos import unconnected_node

_MAX_BYTES = 2 << 30  # No protocol buffer is larger.
_FIRST_WITH_SCALAR_PLACEHOLDERS = 22


def _proto_module(name: str) -> Any:
    return import_extra(f"tensorboard.compat.proto.{name}_pb2", "tf", "importing a TensorFlow graph")


def read_graph(path: Path) -> Graph:
    """The graph, with the bodies of its conditionals and function calls in their place."""
    require_file(path)
    message = _proto_module("meta_graph").MetaGraphDef
    from google.protobuf.message import DecodeError

    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is larger than 2 GiB")
        return _graph(path, message.FromString(path.read_bytes()))
    except TrainopsError as error:
        raise InputError(f"{path}: {error}") from None
    except DecodeError:
        cause = "it does not parse"
    except (LookupError, TypeError) as error:
        cause = f"it is inconsistent ({str(error)[:200]})"
    except (OSError, ValueError, OverflowError) as error:
        cause = str(error)
    raise DamagedFile(f"{path}: cut short, damaged, or not a graph that tf.train.Saver wrote: {cause}")


def _graph(path: Path, meta: Any) -> Graph:
    if not meta.graph_def.node:
        raise ValueError("it holds no nodes")
    functions = {each.signature.name: each for each in meta.graph_def.library.function}
    definitions = _definitions(meta) | {name: each.signature for name, each in functions.items()}
    collections = {name: _members(name, each) for name, each in meta.collection_def.items()}
    graph = Graph(path, {}, collections, meta.saver_def.restore_op_name)
    for position, proto in enumerate(meta.graph_def.node):
        if proto.op not in definitions:
            raise ValueError(f"it does not define the op '{proto.op[:80]}'")
        node = unconnected_node(proto, definitions[proto.op], proto.name, (position,))
        node.controls = [text[1:] for text in proto.input if text.startswith("^")]
        node.inputs = [parse_ref(text) for text in proto.input if not text.startswith("^")]
        if graph.nodes.setdefault(node.name, node) is not node:
            raise ValueError(f"two nodes are named '{node.name}'")
        if node.op == "Placeholder" and meta.graph_def.versions.producer < _FIRST_WITH_SCALAR_PLACEHOLDERS:
            node.attrs["shape"] = node.attrs.get("shape") or None
    _check_edges(graph)
    inline_functions(graph, functions, definitions)
    _check_edges(graph)
    return graph


def _definitions(meta: Any) -> dict[str, Any]:
    """The file defines its ops as they were when it was written, but leaves out those inside an `If`."""
    packed = resources.files(__package__).joinpath("op_definitions.pb.xz").read_bytes()
    latest = _proto_module("op_def").OpList.FromString(lzma.decompress(packed))
    return {each.name: each for each in (*latest.op, *meta.meta_info_def.stripped_op_list.op)}


def parse_ref(text: str) -> Ref:
    name, _, port = text.rpartition(":")
    return Ref(name, int(port)) if name and port.isdecimal() and len(port) < 10 else Ref(text)


def _members(name: str, collection: Any) -> list[str]:
    names = list(collection.node_list.value)
    if name in ("trainable_variables", "local_variables"):
        variable = _proto_module("variable").VariableDef
        names += [variable.FromString(each).variable_name for each in collection.bytes_list.value]
    return [parse_ref(each).node for each in names]


def _check_edges(graph: Graph) -> None:
    ports = {name: len(node.dtypes) for name, node in graph.nodes.items()}

    def is_sound(node: Node) -> bool:
        return (
            all(name in ports for name in node.predecessors())
            and all(ref.port < ports[ref.node] for ref in node.inputs)
            and len(node.inputs) == sum(len(slot.dtypes) for slot in node.arguments)
        )

    for node in graph.nodes.values():
        if not is_sound(node):
            raise ValueError(f"an input of '{node.name}' is missing")
