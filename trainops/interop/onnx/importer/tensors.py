"""The tensors that a model stores: each becomes a variable, or numbers in the spec."""

from collections.abc import Iterable, Mapping

import numpy as np
from onnx import SparseTensorProto, TensorProto

from trainops.base.dtypes import Array, is_inexact
from trainops.base.memory import require_memory
from trainops.checkpoint import TensorType
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.onnx_copies import transposed_copies
from trainops.checkpoint.onnx_file import OnnxFile, key_of
from trainops.interop.onnx.importer.algebra.layout import fill, transpose
from trainops.interop.onnx.importer.algebra.lengths import fixed
from trainops.interop.onnx.importer.algebra.values import Value, constant, leaf
from trainops.interop.onnx.importer.rules.table import element_type
from trainops.interop.onnx.importer.weights import Role, Roles
from trainops.interop.writer.terms import MAX_INLINE_VALUES


class Tensors:
    def __init__(self, file: OnnxFile) -> None:
        self._file, self._roles = file, Roles(file)
        self._originals = {copy.name: each for copy, each in transposed_copies(file)}
        self._values: dict[int, Value] = {}
        self._stored: dict[Value, TensorProto] = {}
        self._held: list[TensorProto] = []  # So that no other message gets the id of one that was seen.
        self.trained: set[Value] = set()

    def initializer(self, tensor: TensorProto) -> Value:
        if id(tensor) not in self._values:
            self._held.append(tensor)
            self._values[id(tensor)] = self._initializer(tensor)
        return self._values[id(tensor)]

    def _initializer(self, tensor: TensorProto) -> Value:
        if original := self._originals.get(tensor.name):
            return transpose(self.initializer(original), [1, 0])
        dtype, data = element_type(tensor.data_type), self._file.read(tensor)
        role = self._roles.role_of(tensor.name, data)
        if role == Role.CONSTANT and data.size <= MAX_INLINE_VALUES:
            return constant(data)
        value = leaf("variable", tensor.name, dtype, data.shape)
        value.is_natural = not is_inexact(dtype) and bool(data.min(initial=0) >= 0)
        self._stored[value] = tensor
        if role == Role.WEIGHT:
            self.trained.add(value)
        return value

    def constant(self, tensor: TensorProto) -> Value:
        element_type(tensor.data_type)
        data = self._file.read(tensor)
        if data.size > MAX_INLINE_VALUES and data.tobytes() == data.flat[:1].tobytes() * data.size:
            return fill(data.shape, constant(data.flat[0]))
        return constant(data)

    def sparse(self, tensor: SparseTensorProto) -> Value:
        values, places = self._file.read(tensor.values), self._file.read(tensor.indices)
        require_memory(TensorType(tuple(tensor.dims), values.dtype).nbytes, f"'{tensor.values.name}'")
        data = np.zeros(tuple(tensor.dims), values.dtype)
        data.flat[places if places.ndim == 1 else np.ravel_multi_index(tuple(places.T), data.shape)] = values
        return constant(data)

    def keys(self, values: Iterable[Value]) -> dict[Value, str]:
        """A key for each variable: its name in the model, with a number if another has that name too."""
        keys: dict[str, Value] = {}
        variables = [x for x in values if x.op == "variable"]
        for value in sorted(variables, key=lambda x: x not in self._stored):
            key = key_of(value.name or "constant")
            keys[f"{key}#{value.number}" if key in keys else key] = value
        return {value: key for key, value in keys.items()}

    def contents(self, keys: Mapping[Value, str]) -> Contents:
        values = {key: value for value, key in keys.items()}

        def read(key: str) -> Array:
            value = values[key]
            return self._file.read(self._stored[value]) if value.data is None else value.data

        return Contents(
            {
                key: TensorType(tuple(fixed(dim, key) for dim in x.shape), x.dtype)
                for key, x in values.items()
            },
            read,
            0,
        )
