"""What PyTorch's exporters note of the model that an ONNX graph came from."""

import re
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

FOLDED_FROM = "pkg.onnxscript.optimizer.folded_from"


class Stored(NamedTuple):
    """A parameter, a buffer or a constant, under its name in PyTorch."""

    name: str
    is_parameter: bool


def _note(owner: "GraphProto | NodeProto", key: str) -> str:
    return next((str(note.value) for note in owner.metadata_props if note.key == f"pkg.torch.{key}"), "")


def module_of(node: "NodeProto") -> str:
    """Its path, such as `encoder.layer.0`. It is empty for the model itself, and for other exporters."""
    if scopes := _note(node, "onnx.name_scopes"):
        return "".join(re.findall(r"'([^']*)'", scopes)[-2:-1])
    # The older exporter writes `/layer1/layer1.0/conv/Conv` for `layer1.0.conv`.
    parts = node.name.split("/")[1:] if node.name.startswith("/") else []
    return ".".join(part for part, inner in pairwise(parts) if not inner.startswith(f"{part}."))


def stored_in_pytorch(graph: "GraphProto") -> dict[str, Stored]:
    """By the names that `operands_of` gives. Only the newer exporter tells."""
    signature = _note(graph, "export.ExportedProgram.graph_signature")
    rows = re.findall(r"^(\w+): (PARAMETER|BUFFER|CONSTANT_TENSOR) target='([^'\n]+)'", signature, re.M)
    return {operand: Stored(name, kind == "PARAMETER") for operand, kind, name in rows}


def folded_from(graph: "GraphProto") -> dict[str, set[str]]:
    """For each tensor that the newer exporter computed in advance, the names of all that went into it."""
    return {
        str(owner.name): set(re.findall(r"'([^']*)'", str(note.value)))
        for owner in (*graph.value_info, *graph.initializer)
        for note in owner.metadata_props
        if note.key == FOLDED_FROM
    }


def operands_of(node: "NodeProto") -> list[str]:
    """Those of the PyTorch op that the node is, or is a part of."""
    return re.findall(r"%(\w+)", _note(node, "onnx.fx_node"))[1:]
