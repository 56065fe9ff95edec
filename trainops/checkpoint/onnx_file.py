"""An ONNX file: its model, and the tensors that it holds or points to."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array, DType
from trainops.base.files import DamagedFile, require_file
from trainops.base.keys import RUN_STATE, VALUE
from trainops.base.memory import require_memory
from trainops.checkpoint.base import TensorType, bytes_of
from trainops.errors import InputError, import_extra

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, TensorProto

_MAX_MESSAGE = (1 << 31) - 1
MAX_AXES = 32

# A protocol buffer must stay under 2 GiB.
MOST_BYTES_IN_ONE_FILE = 2_000_000_000
_ALIGNMENT = 4096


def key_of(name: str) -> str:
    """A tensor's name as a checkpoint key: itself, unless HDF5 or the run's own state would be in the way."""
    parts = [part for part in name.replace("\0", "_").split("/") if part] or ["_"]
    key = "/".join(f"_{part}" if part in (".", VALUE) else part for part in parts)
    return f"_{key}" if f"{key}/".startswith(RUN_STATE) else key


def dtype_of(code: int) -> DType | None:
    """None for an element type that trainops lacks, such as text or an 8-bit float."""
    from onnx import helper

    if code not in helper.get_all_tensor_dtypes():
        return None
    name = helper.tensor_dtype_to_np_dtype(code).name
    return dtypes.named(name) if name in dtypes.NAMES else None


def type_name(code: int) -> str:
    from onnx import TensorProto

    return TensorProto.DataType.Name(code).lower() if code in TensorProto.DataType.values() else f"#{code}"


def data_path_of(model: Path) -> Path:
    """Where the weights go that are too large for the model's own file."""
    return model.with_name(f"{model.name}.data")


def store(tensor: "TensorProto", value: Array, data_file: BinaryIO | None, location: str) -> None:
    """Put the value in the tensor, or else at the end of the file that is to be named `location`."""
    for field, _ in tensor.ListFields():
        if field.name.endswith("_data") or field.name == "data_location":
            tensor.ClearField(field.name)
    if data_file is None:
        tensor.raw_data = value.tobytes()
        return
    data_file.write(bytes(-data_file.tell() % _ALIGNMENT))
    tensor.data_location = tensor.EXTERNAL
    for key, text in {"location": location, "offset": data_file.tell(), "length": value.nbytes}.items():
        tensor.external_data.add(key=key, value=str(text))
    data_file.write(bytes_of(value))


class OnnxFile:
    """`model` is the message as stored. External data stays in its files until it is read."""

    def __init__(self, path: Path) -> None:
        onnx = import_extra("onnx", "onnx", f"reading {path}")
        from google.protobuf.message import DecodeError

        self.path = path
        require_file(path)
        if (size := path.stat().st_size) > _MAX_MESSAGE:
            raise DamagedFile(f"{path} is damaged: an ONNX file is smaller than 2 GiB")
        require_memory(2 * size, str(path))
        try:
            self.model: ModelProto = onnx.load_model_from_string(path.read_bytes())
        except DecodeError:
            raise DamagedFile(f"{path} is damaged: it is cut short, or is not an ONNX model") from None
        if not self.model.HasField("graph") or not self.model.opset_import:
            raise DamagedFile(
                f"{path} is damaged: it lacks a graph or an opset, so it is cut short or not an ONNX model"
            )
        if not all(isinstance(name, str) for name in _names_of_model(self.model)):
            raise DamagedFile(f"{path} is damaged: a name in it is not UTF-8")

    def tensors(self) -> Iterator["TensorProto"]:
        """Initializers and attributes, also those of subgraphs and functions."""
        yield from _tensors_of_graph(self.model.graph)
        for function in self.model.functions:
            for node in function.node:
                yield from _tensors_of_node(node)

    @property
    def data_files(self) -> list[Path]:
        """The files of external data, each checked to lie in the model's folder and to hold its tensors."""
        return list(dict.fromkeys(self._place(x)[0] for x in self.tensors() if x.data_location == x.EXTERNAL))

    def type_of(self, tensor: "TensorProto") -> TensorType:
        if (dtype := dtype_of(tensor.data_type)) is None:
            raise InputError(f"{self.path}: '{tensor.name}' holds {type_name(tensor.data_type)} values")
        if min(tensor.dims, default=0) < 0 or len(tensor.dims) > MAX_AXES:
            raise DamagedFile(
                f"{self.path} is damaged: '{tensor.name}' has the shape {tensor.dims[:MAX_AXES]}"
            )
        return TensorType(tuple(tensor.dims), dtype)

    def read(self, tensor: "TensorProto") -> Array:
        from onnx import numpy_helper

        entry = self.type_of(tensor)
        try:
            if tensor.data_location != tensor.EXTERNAL:
                return numpy_helper.to_array(tensor).view(entry.dtype)
            file, offset = self._place(tensor)
            require_memory(entry.nbytes, f"'{tensor.name}' in {self.path}")
            return (
                np.fromfile(file, np.uint8, entry.nbytes, offset=offset)
                .view(entry.dtype)
                .reshape(entry.shape)
            )
        except OSError as error:
            raise InputError(f"cannot read '{tensor.name}' of {self.path}: {error}") from None
        except InputError:
            raise
        except (ValueError, TypeError):
            raise DamagedFile(
                f"{self.path} is damaged: the data of '{tensor.name}' is not that of {entry}"
            ) from None

    def _place(self, tensor: "TensorProto") -> tuple[Path, int]:
        """The file and the offset of external data."""
        given = {entry.key: str(entry.value) for entry in tensor.external_data}
        location, what = given.get("location", ""), f"the data of '{tensor.name}'"
        file = self.path.parent / location
        if not location or "\0" in location or not self._is_own(file):
            raise InputError(f"{self.path}: {what} is at '{location}', which is outside the model's folder")
        if not os.path.isfile(file):
            raise InputError(f"{self.path}: {what} is in {file}, which is missing or is not a file")
        wanted = self.type_of(tensor).nbytes if dtype_of(tensor.data_type) else 0
        offset, length = given.get("offset", "0"), given.get("length", str(wanted))
        if not (offset.isdecimal() and len(offset) < 20) or (wanted and length != str(wanted)):
            raise DamagedFile(
                f"{self.path} is damaged: {what} has the offset '{offset}' and the length '{length}'"
            )
        if int(offset) + wanted > file.stat().st_size:
            raise DamagedFile(f"{file} is damaged: it ends before {what} does")
        return file, int(offset)

    def _is_own(self, file: Path) -> bool:
        """Hugging Face's cache makes both a model and its data links into one other folder."""
        real, model, folder = (Path(os.path.realpath(each)) for each in (file, self.path, self.path.parent))
        is_named_within = Path(os.path.abspath(file)).is_relative_to(os.path.abspath(self.path.parent))
        return is_named_within and (real.is_relative_to(folder) or real.parent == model.parent)


def _names_of_model(model: "ModelProto") -> Iterator[object]:
    """Protobuf gives bytes for one that it cannot decode."""
    graphs, nodes = [model.graph], [node for function in model.functions for node in function.node]
    yield from (each.domain for owner in (model, *model.functions) for each in owner.opset_import)
    while graphs or nodes:
        if nodes:
            node = nodes.pop()
            yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
            yield from (attribute.name for attribute in node.attribute)
            graphs += [attribute.g for attribute in node.attribute if attribute.HasField("g")]
        else:
            graph = graphs.pop()
            yield from (each.name for each in (*graph.input, *graph.output, *graph.initializer))
            yield from (each.values.name for each in graph.sparse_initializer)
            yield from (dim.dim_param for each in graph.input for dim in each.type.tensor_type.shape.dim)
            nodes += graph.node


def _tensors_of_graph(graph: "GraphProto") -> Iterator["TensorProto"]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    for node in graph.node:
        yield from _tensors_of_node(node)


def _tensors_of_node(node: "NodeProto") -> Iterator["TensorProto"]:
    for attribute in node.attribute:
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("g"):
            yield from _tensors_of_graph(attribute.g)
