"""What a SavedModel adds to a graph: tags, signatures, and the objects that own its variables."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainops.errors import InputError
from trainops.interop.tensorflow.metagraph import (
    graph_of,
    parse_ref,
    proto_module,
    read_message,
    reporting_damage,
)
from trainops.interop.tensorflow.model import Graph, Ref, Signature
from trainops.interop.tensorflow.protos import shape_of
from trainops.interop.tensorflow.variables import saved_names

FILES = ("saved_model.pb", "saved_model.pbtxt")

_DEFAULT = "serving_default"
_CALLS = re.compile(r"(Stateful)?PartitionedCall(_\d+)?/")

_SCHEMA = """
name: "trainops/saved_model.proto"
package: "trainops.saved_model"
dependency: "tensorboard/compat/proto/meta_graph.proto"
message_type {
  name: "SavedModel"
  field { number: 1 name: "saved_model_schema_version" type: TYPE_INT64 }
  field { number: 2 name: "meta_graphs" type_name: ".tensorboard.MetaGraphDef" label: LABEL_REPEATED }
}
"""


@functools.cache
def _message() -> Any:
    pool = proto_module("meta_graph").DESCRIPTOR.pool
    from google.protobuf import descriptor_pb2, message_factory, text_format

    schema = text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()).SerializeToString()
    return message_factory.GetMessageClass(pool.AddSerializedFile(schema).message_types_by_name["SavedModel"])


def read_saved_model(path: Path, targets: Sequence[str]) -> Graph:
    """Of several graphs, it takes one that has the `targets`, and then the one that is tagged to serve."""

    def rank(meta: Any) -> tuple[bool, bool, int]:
        has_targets = {parse_ref(text).node for text in targets} <= {
            node.name for node in meta.graph_def.node
        }
        return not has_targets, "serve" not in meta.meta_info_def.tags, len(meta.meta_info_def.tags)

    with reporting_damage(path, "a SavedModel"):
        if not (metas := read_message(path, _message()).meta_graphs):
            raise ValueError("it holds no graph")
        graph = graph_of(path, meta := min(metas, key=rank))
        graph.labels = {name: _CALLS.sub("", name) for name in graph.nodes}
        for name, signature in sorted(meta.signature_def.items()):
            if not name.startswith("__saved_model_"):
                graph.signatures[name] = _signature(graph, signature)
        if trainable := _trainable_keys(meta.object_graph_def.nodes):
            places = saved_names(graph).items()
            graph.collections["trainable_variables"] = [
                name for name, place in places if place.key in trainable
            ]
    return graph


def _signature(graph: Graph, proto: Any) -> Signature:
    """Sparse and ragged tensors, which have no one name, get the names of their parts."""
    found = Signature({}, {}, {})
    for infos, refs in ((proto.inputs, found.inputs), (proto.outputs, found.outputs)):
        for name, info in sorted(infos.items()):
            if info.name:
                found.shapes[parse_ref(info.name)] = shape_of(info.tensor_shape)
            for part, text in _parts(name, info).items():
                graph.dtype(ref := parse_ref(text))  # It must exist.
                refs[part] = ref
    return found


def _parts(name: str, info: Any) -> dict[str, str]:
    if info.HasField("coo_sparse"):
        parts = ("indices", "values", "dense_shape")
        return {f"{name}_{part}": getattr(info.coo_sparse, f"{part}_tensor_name") for part in parts}
    components = enumerate(info.composite_tensor.components)
    return {name: info.name} if info.name else {f"{name}_{i}": each.name for i, each in components}


def _trainable_keys(objects: Sequence[Any]) -> set[str]:
    """A variable's key in the checkpoint is the first of the shortest paths to it from the root object."""
    paths, order = {0: ""}, [0] if objects else []
    for parent in order:
        for child in objects[parent].children:
            if child.node_id not in paths:
                paths[child.node_id] = (
                    f"{paths[parent]}{child.local_name.replace('.', '..').replace('/', '.S')}/"
                )
                order.append(child.node_id)
    return {f"{paths[i]}.ATTRIBUTES/VARIABLE_VALUE" for i in order if objects[i].variable.trainable}


def default_signature(graph: Graph) -> Signature | None:
    only = next(iter(graph.signatures.values())) if len(graph.signatures) == 1 else None
    return graph.signatures.get(_DEFAULT, only)


def chosen_outputs(graph: Graph, fetch: Sequence[str]) -> tuple[dict[str, Ref], list[Signature], list[str]]:
    """The outputs that `fetch` names by their signature or their own name, those signatures, and the rest."""
    outputs, used, rest = dict[str, Ref](), list[Signature](), list[str]()
    candidates = [*filter(None, [default_signature(graph)]), *graph.signatures.values()]
    for text in fetch:
        if signature := graph.signatures.get(text):
            found = signature.outputs
        elif signature := next((each for each in candidates if text in each.outputs), None):
            found = {text: signature.outputs[text]}
        else:
            rest.append(text)
            continue
        if clash := next((name for name, ref in found.items() if outputs.get(name, ref) != ref), None):
            raise InputError(
                f"--fetch {text}: another signature also has the output '{clash}'; import one at a time"
            )
        outputs |= found
        used.append(signature)
    return outputs, used or candidates[:1], rest
