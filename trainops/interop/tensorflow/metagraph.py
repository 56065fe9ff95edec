"""Reading a graph from a `.meta` file or a frozen `.pb`."""

import lzma
from collections.abc import Iterator
from contextlib import contextmanager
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
_MAX_GUESSED_RESULTS = 16


def proto_module(name: str) -> Any:
    return import_extra(f"tensorboard.compat.proto.{name}_pb2", "tf", "importing a TensorFlow graph")


def read_graph(path: Path) -> Graph:
    with reporting_damage(path, "a graph that tf.train.Saver wrote"):
        return graph_of(path, read_message(path, proto_module("meta_graph").MetaGraphDef))


def read_frozen(path: Path) -> Graph:
    meta = proto_module("meta_graph").MetaGraphDef
    with reporting_damage(path, "a frozen TensorFlow graph"):
        return graph_of(path, meta(graph_def=read_message(path, proto_module("graph").GraphDef)))


def read_message(path: Path, message: Any) -> Any:
    from google.protobuf import text_format
    from google.protobuf.message import DecodeError

    if path.stat().st_size > _MAX_BYTES:
        raise ValueError("it is larger than 2 GiB")
    try:
        if path.suffix == ".pbtxt":
            return text_format.Parse(path.read_bytes(), message(), allow_unknown_field=True)
        return message.FromString(path.read_bytes())
    except (DecodeError, text_format.ParseError, RecursionError):
        raise ValueError("it does not parse") from None


@contextmanager
def reporting_damage(path: Path, kind: str) -> Iterator[None]:
    require_file(path)
    try:
        yield
    except TrainopsError as error:
        raise InputError(f"{path}: {error}") from None
    except (LookupError, TypeError) as error:
        cause = f"it is inconsistent ({str(error)[:200]})"
    except (OSError, ValueError, OverflowError) as error:
        cause = str(error)
    else:
        return
    raise DamagedFile(f"{path}: cut short, damaged, or not {kind}: {cause}")


def graph_of(path: Path, meta: Any) -> Graph:
    """The graph, with the bodies of its conditionals and function calls in their place."""
    if not meta.graph_def.node:
        raise ValueError("it holds no nodes")
    functions = {each.signature.name: each for each in meta.graph_def.library.function}
    definitions = _definitions(meta) | {name: each.signature for name, each in functions.items()}
    collections = {name: _members(name, each) for name, each in meta.collection_def.items()}
    graph = Graph(path, {}, collections, meta.saver_def.restore_op_name)
    for position, proto in enumerate(meta.graph_def.node):
        definition = definitions.get(proto.op) or _guessed_definition(proto)
        node = unconnected_node(proto, definition, proto.name, (position,))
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
    latest = proto_module("op_def").OpList.FromString(lzma.decompress(packed))
    return {each.name: each for each in (*latest.op, *meta.meta_info_def.stripped_op_list.op)}


def _guessed_definition(proto: Any) -> Any:
    """A frozen graph defines no ops. This lets one of an add-on be refused with the rest, or be cut off."""
    tensor = {"type": proto_module("types").DT_FLOAT}
    count = sum(not text.startswith("^") for text in proto.input)
    return proto_module("op_def").OpDef(
        input_arg=[tensor] * count, output_arg=[tensor] * _MAX_GUESSED_RESULTS
    )


def parse_ref(text: str) -> Ref:
    name, _, port = text.rpartition(":")
    return Ref(name, int(port)) if name and port.isdecimal() and len(port) < 10 else Ref(text)


def _members(name: str, collection: Any) -> list[str]:
    names = list(collection.node_list.value)
    if name in ("trainable_variables", "local_variables"):
        variable = proto_module("variable").VariableDef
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
