"""Which of an ONNX file's tensors are one weight, where PyTorch's exporters have blurred that.

They store equal weights once, and a weight that two layers share twice. Neither changes the model's outputs,
but both would change how it trains.
"""

import re
from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from trainops.base.dtypes import is_float
from trainops.base.memory import require_memory
from trainops.checkpoint.onnx_file import OnnxFile, dtype_of

if TYPE_CHECKING:
    from onnx import TensorProto

MADE_UP = re.compile(r"onnx::.*|(val_|_v_|const(ant)?_?(fold_opt__)?)?\d+|.*Constant.*")
"""The names that exporters give to tensors which had none."""


def _float_initializers(file: OnnxFile) -> dict[str, "TensorProto"]:
    tensors = file.model.graph.initializer if file.model.producer_name == "pytorch" else ()
    return {x.name: x for x in tensors if (dtype := dtype_of(x.data_type)) is not None and is_float(dtype)}


def separate_merged(file: OnnxFile) -> None:
    """Give its own initializer to each weight that the model has as an Identity of an equal one."""
    graph, tensors = file.model.graph, _float_initializers(file)
    outputs = {each.name for each in graph.output}
    merged = {
        place: (tensors[node.input[0]], node.output[0])
        for place, node in enumerate(graph.node)
        if node.op_type == "Identity" and re.fullmatch(r"Identity_\d+", node.name)
        if len(node.input) == len(node.output) == 1 and node.input[0] in tensors
        if node.output[0] not in outputs
    }
    require_memory(sum(tensor.ByteSize() for tensor, _ in merged.values()), str(file.path))
    for place, (tensor, name) in sorted(merged.items(), reverse=True):
        graph.initializer.append(tensor)
        graph.initializer[-1].name = name
        del graph.node[place]


def transposed_copies(file: OnnxFile) -> list[tuple["TensorProto", "TensorProto"]]:
    """Each nameless matrix that is the transpose of an embedding, as a tied head is, and that embedding."""
    tensors = _float_initializers(file)
    tables = defaultdict[tuple[int, ...], list["TensorProto"]](list)
    for name in {node.input[0] for node in file.model.graph.node if node.op_type == "Gather" and node.input}:
        if name in tensors and len(tensors[name].dims) == 2 and not MADE_UP.fullmatch(name):
            tables[(tensors[name].data_type, *tensors[name].dims[::-1])].append(tensors[name])
    return [
        (copy, table)
        for copy in tensors.values()
        for table in tables.get((copy.data_type, *copy.dims), ())
        if MADE_UP.fullmatch(copy.name) and np.array_equal(data := file.read(table), file.read(copy).T)
        if data.any()
    ]
