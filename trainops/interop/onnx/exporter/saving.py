"""Writing a model to its file, and large weights to a second beside it."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnx

from trainops.base.arguments import refuse_overwrite
from trainops.base.files import atomic_write, probe_writable
from trainops.base.memory import require_memory
from trainops.checkpoint import onnx_file
from trainops.errors import InputError
from trainops.interop.onnx.exporter.model import PRODUCER, Model
from trainops.interop.onnx.exporter.writer import type_code

# Runtimes read shapes and axes while they load the graph, so small tensors stay in it.
_LARGEST_KEPT_INSIDE = 1024


class Destination:
    """Refuses at once a file that cannot be written, is one of the `inputs`, or is not an earlier export."""

    def __init__(self, path: Path, inputs: Iterable[tuple[str, Path | None]]) -> None:
        self._path, self._inputs = path, list(inputs)
        refuse_overwrite("--save", path, self._inputs)
        if path.suffix.lower() != ".onnx":
            raise InputError(f"--save {path}: the name of an ONNX model ends in .onnx")
        probe_writable(path)
        if _has_contents(path) and not _is_export(path):
            raise _foreign(path)

    def write(self, model: Model) -> list[Path]:
        """Returns the files. The model's own is replaced last."""
        size = sum(array.nbytes for array in model.arrays.values())
        is_large, data_path = size > onnx_file.MOST_BYTES_IN_ONE_FILE, onnx_file.data_path_of(self._path)
        if is_large:
            refuse_overwrite("the weights' file", data_path, self._inputs)
            if _has_contents(data_path) and not self._refers_to(data_path):
                raise _foreign(data_path)
        else:
            require_memory(2 * size, f"writing {self._path}")
        with ExitStack() as files:
            file = files.enter_context(atomic_write(self._path))
            data_file = files.enter_context(atomic_write(data_path)) if is_large else None
            for name, array in model.arrays.items():
                tensor = model.proto.graph.initializer.add(
                    name=name, data_type=type_code(array.dtype), dims=array.shape
                )
                outside = data_file if array.nbytes > _LARGEST_KEPT_INSIDE else None
                onnx_file.store(tensor, np.asarray(array, order="C"), outside, data_path.name)
            file.write(model.proto.SerializeToString())
        return [self._path, *[data_path] * is_large]

    def _refers_to(self, data_path: Path) -> bool:
        if not _has_contents(self._path):
            return False
        entries = (each for x in onnx_file.OnnxFile(self._path).tensors() for each in x.external_data)
        return any((entry.key, entry.value) == ("location", data_path.name) for entry in entries)


def _has_contents(path: Path) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0


def _is_export(path: Path) -> bool:
    """The producer's name follows the two bytes of the format's version."""
    mark = onnx.ModelProto(producer_name=PRODUCER).SerializeToString()
    try:
        with path.open("rb") as file:
            return bool(file.read(2 + len(mark))[2:] == mark)
    except OSError:
        return False


def _foreign(path: Path) -> InputError:
    return InputError(
        f"{path} is not replaced: trainops did not export it. Choose another name, or remove it first."
    )
