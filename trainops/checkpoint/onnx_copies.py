"""Which of an ONNX file's tensors are one weight, where PyTorch's exporters have blurred that.

They store equal weights once, a weight that two layers share twice, a class token once for each row of a
fixed batch, and a bias of zeros not at all. That changes how a model trains, though not its outputs.
"""

import math
import re
from collections import defaultdict
from itertools import zip_longest
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from trainops.base.dtypes import Array, is_float
from trainops.base.memory import require_memory
from trainops.checkpoint.onnx_file import OnnxFile, dtype_of
from trainops.checkpoint.onnx_origins import (
    FOLDED_FROM,
    folded_from,
    module_of,
    operands_of,
    stored_in_pytorch,
)

if TYPE_CHECKING:
    from onnx import NodeProto, TensorProto

Tensors: TypeAlias = dict[str, "TensorProto"]

MADE_UP = re.compile(r"onnx::.*|(val_|_v_|const(ant)?_?(fold_opt__)?)?\d+(_\d+)?|.*Constant.*")
"""The names that exporters give to tensors which had none."""


def _float_initializers(file: OnnxFile) -> Tensors:
    tensors = file.model.graph.initializer if file.model.producer_name == "pytorch" else ()
    return {x.name: x for x in tensors if (dtype := dtype_of(x.data_type)) is not None and is_float(dtype)}


def separate_merged(file: OnnxFile) -> None:
    """Give its own initializer to each weight that the model has as another, equal one, or as nothing."""
    tensors = _float_initializers(file)
    copies = _separate_identities(file, tensors) | _separate_uses(file, tensors)
    copies |= _restore_biases(file, tensors | copies)
    require_memory(sum(tensor.ByteSize() for tensor in copies.values()), str(file.path))
    graph, origins = file.model.graph, folded_from(file.model.graph)
    for name, tensor in copies.items():
        graph.initializer.append(tensor)
        graph.initializer[-1].name = name
        if tensor.name in origins and not tensor.metadata_props:
            _note_origins(graph.initializer[-1], origins[tensor.name])
    _take_out_repeats(file)


def _note_origins(tensor: "TensorProto", names: set[str]) -> None:
    tensor.metadata_props.add(key=FOLDED_FROM, value=repr(sorted(names)))


def _take_out_repeats(file: OnnxFile) -> None:
    """A weight that was stored after it was expanded becomes an Expand of that weight."""
    from onnx import helper, numpy_helper

    graph, tensors = file.model.graph, _float_initializers(file)
    origins, inputs = folded_from(graph), {each.name for each in graph.input}
    parameters = {each.name for each in stored_in_pytorch(graph).values() if each.is_parameter}
    for name, tensor in tensors.items():
        sources, shape = origins.get(name, set()), tuple(tensor.dims)
        if not (weights := sources & parameters) or name in inputs or name in weights or not math.prod(shape):
            continue
        data = file.read(tensor)
        # A layer on a first state of zeros leaves its bias in each row.
        biases = [x for x in sorted(weights) if x in tensors and tuple(tensors[x].dims) == shape[-1:]]
        is_expanded = any(re.fullmatch(r"(expand|repeat)(_\d+)*", each) for each in (name, *sources))
        if not (source := next((x for x in biases if (file.read(tensors[x]) == data).all()), "")):
            if not is_expanded or len(weights) > 1 or (once := _without_repeats(data)).shape == shape:
                continue
            graph.initializer.append(numpy_helper.from_array(once, source := f"{name}_once"))
            _note_origins(graph.initializer[-1], weights)
        tensor.CopyFrom(numpy_helper.from_array(np.array(shape, np.int64), f"{name}_shape"))
        graph.node.insert(0, helper.make_node("Expand", [source, tensor.name], [name]))


def _without_repeats(data: Array) -> Array:
    """Of a weight that is still all zeros, only the batch axis is known to repeat."""
    for axis in range(data.ndim - 1)[: 1 if data.min() == data.max() else None]:
        data = first if (data == (first := data.take([0], axis))).all() else data
    return data


def _separate_identities(file: OnnxFile, tensors: Tensors) -> Tensors:
    """The older exporter keeps each weight's name, as that of an Identity."""
    graph, copies = file.model.graph, {}
    outputs = {each.name for each in graph.output}
    users = {name: node for node in graph.node if node.op_type != "Identity" for name in node.input}
    for place, node in reversed(list(enumerate(graph.node))):
        if re.fullmatch(r"Identity_\d+", node.name) and len(node.input) == len(node.output) == 1:
            (original,), (name,) = node.input, node.output
            is_shared = MADE_UP.fullmatch(name) and _is_same_module(users.get(original), users.get(name))
            if node.op_type == "Identity" and original in tensors and name not in outputs and not is_shared:
                copies[name] = tensors[original]
                del graph.node[place]
    return copies


def _is_same_module(first: "NodeProto | None", again: "NodeProto | None") -> bool:
    """The older exporter numbers a module's later calls, and transposes its weight anew for each."""
    if first is None or again is None or first.op_type != again.op_type or not (path := module_of(first)):
        return False
    pairs = zip_longest(path.split("."), module_of(again).split("."), fillvalue="")
    return all(a in (b, re.sub(r"_\d+$", "", b)) for a, b in pairs)


def _separate_uses(file: OnnxFile, tensors: Tensors) -> Tensors:
    """The newer exporter leaves one name, and only its notes tell what each use of it was."""
    graph, copies = file.model.graph, Tensors()
    stored, uses = stored_in_pytorch(graph), defaultdict[str, list[tuple["NodeProto", int]]](list)
    for node in graph.node if stored else ():
        for place, name in enumerate(node.input):
            uses[name].append((node, place))
    real, taken = (
        {each.name for each in stored.values()},
        {*tensors, *(name for node in graph.node for name in (*node.input, *node.output))},
    )

    def original_of(node: "NodeProto", place: int) -> str:
        """A layer that became several nodes has its weight first, and adds its bias last."""
        names = [stored[operand].name for operand in operands_of(node) if operand in stored]
        places = [i for i, name in enumerate(node.input) if name in tensors or name in copies]
        if len(names) == len(places):
            return names[places.index(place)]
        return names[-(node.op_type == "Add")] if names and len(places) == 1 else ""

    for name, tensor in tensors.items():
        if len(uses[name]) < 2 or (name not in real and math.prod(tensor.dims) < 2):
            continue
        is_uniform, names = len(np.unique(file.read(tensor))) == 1, dict[str, str]()
        for node, place in uses[name]:
            new = original_of(node, place)
            use = f"{module_of(node)} {node.op_type}" if is_uniform and module_of(node) else ""
            if name not in real and (owner := new or use):
                new = names.setdefault(owner, f"{name}_{len(names)}" if names else name)
            if new and new not in taken and copies.setdefault(new, tensor) is tensor:
                node.input[place] = new
    return copies


def _restore_biases(file: OnnxFile, tensors: Tensors) -> Tensors:
    from onnx import numpy_helper

    graph, biases = file.model.graph, Tensors()
    stored = stored_in_pytorch(graph)
    taken = {*tensors, *(name for node in graph.node for name in (*node.input, *node.output))}
    for node in graph.node if stored else ():
        if node.op_type not in ("Gemm", "Conv", "ConvTranspose") or len(node.input) != 2:
            continue
        known = [stored[operand] for operand in operands_of(node) if operand in stored]
        names = [x.name for x in known if x.is_parameter and x.name.endswith("bias") and x.name not in taken]
        kernel = tensors.get(node.input[1])
        if len(known) == 2 and len(names) == 1 and kernel is not None and len(kernel.dims) > 1:
            settings = {attribute.name: attribute.i for attribute in node.attribute}
            is_first = node.op_type == "Conv" or settings.get("transB")
            rows, columns = (data := file.read(kernel)).shape[:2]
            size = rows if is_first else columns * min(max(settings.get("group", 1), 1), rows)
            biases[names[0]] = numpy_helper.from_array(np.zeros(size, data.dtype))
            node.input.append(names[0])
    return biases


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
