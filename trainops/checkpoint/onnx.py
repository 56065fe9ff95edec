"""An ONNX model as a checkpoint: its initializers and its constants."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.files import atomic_write
from trainops.base.memory import require_memory
from trainops.checkpoint.base import Checkpoint
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.onnx_copies import separate_merged, transposed_copies
from trainops.checkpoint.onnx_file import (
    MOST_BYTES_IN_ONE_FILE,
    OnnxFile,
    data_path_of,
    dtype_of,
    key_of,
    store,
    type_name,
)
from trainops.errors import InputError

if TYPE_CHECKING:
    from onnx import GraphProto, TensorProto

# A smaller `Constant` node is a shape or a coefficient of the graph, of which there can be thousands.
_FEWEST_VALUES_OF_A_CONSTANT = 65


class OnnxCheckpoint(Checkpoint):
    format = "ONNX"

    def _open(self, resources: ExitStack) -> None:
        self._file = OnnxFile(self.path)
        self.data_files = self._file.data_files
        separate_merged(self._file)
        self._tensors: dict[str, TensorProto] = {}
        for name, tensor in _named_tensors(self._file.model.graph):
            self._tensors.setdefault(key_of(name), tensor)
        for key, tensor in sorted(self._tensors.items()):
            if dtype_of(tensor.data_type) is None:
                self.others[key] = type_name(tensor.data_type)
            else:
                self.entries[key] = self._file.type_of(tensor)
        self.others |= {
            key_of(each.values.name): "sparse" for each in self._file.model.graph.sparse_initializer
        }

    def _read_into(self, key: str, out: Array) -> None:
        out[...] = self._file.read(self._tensors[key])

    def write_copy(self, file: BinaryIO, target: Path, contents: Contents) -> None:
        """The same model with `contents` for some weights. It is one file, if one can hold it.

        This uses up the checkpoint, whose tensors it changes in place.
        """
        replaced = {id(self._tensors[key]): key for key in contents.entries}
        copies = {id(copy): replaced.get(id(table)) for copy, table in transposed_copies(self._file)}
        external = [each for each in self._file.tensors() if each.data_location == each.EXTERNAL]
        size = self.path.stat().st_size + sum(self._file.type_of(each).nbytes for each in external)
        is_large = size > MOST_BYTES_IN_ONE_FILE
        with ExitStack() as resources:
            data_path = data_path_of(target)
            if is_large and data_path.exists() and not target.exists():
                raise InputError(f"cannot write {target}: its data would replace {data_path}")
            data_file = resources.enter_context(atomic_write(data_path)) if is_large else None
            require_memory(0 if is_large else 2 * size, f"writing {target}")
            for tensor in self._file.tensors():
                is_external = tensor.data_location == tensor.EXTERNAL
                if key := replaced.get(id(tensor)):
                    value = contents.tensor(key)
                elif key := copies.get(id(tensor)):
                    value = contents.tensor(key).T
                elif is_external:
                    value = self._file.read(tensor)
                else:
                    continue
                store(
                    tensor, np.asarray(value, order="C"), data_file if is_external else None, data_path.name
                )
            file.write(self._file.model.SerializeToString())


def _named_tensors(graph: "GraphProto") -> Iterator[tuple[str, "TensorProto"]]:
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _named_tensors(attribute.g)
            elif node.op_type == "Constant" and node.output and _is_large(attribute.t):
                yield node.output[0], attribute.t


def _is_large(tensor: "TensorProto") -> bool:
    return bool(np.prod(tensor.dims, dtype=float) >= _FEWEST_VALUES_OF_A_CONSTANT)
