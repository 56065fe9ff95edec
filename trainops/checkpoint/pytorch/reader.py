"""A PyTorch file as a checkpoint: the path to each tensor through dicts and lists is its key."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.base.files import require_file
from trainops.base.memory import require_memory
from trainops.checkpoint.archives import refuse_swelling, reporting_damage
from trainops.checkpoint.base import Checkpoint, TensorType, bytes_of, split_into_blocks
from trainops.checkpoint.pytorch.containers import open_container
from trainops.checkpoint.pytorch.unpickling import LONGEST_KEY, ForbiddenName
from trainops.checkpoint.pytorch.values import NumpyArray, Storage, Unread, View
from trainops.errors import InputError

_KIND = "a PyTorch checkpoint"

# Containers that hold each other twice over would give a tiny file any number of keys.
_MOST_VALUES = 1_000_000


class TorchCheckpoint(Checkpoint):
    format = "PyTorch"

    def _open(self, resources: ExitStack) -> None:
        require_file(self.path)
        self._values: dict[str, View | Array] = {}
        self._shared: tuple[str, Array] | None = None
        with reporting_damage(self.path, _KIND):
            try:
                self._container = open_container(self.path, resources)
            except ForbiddenName as name:
                raise InputError(
                    f"{self.path}: its pickle asks for {str(name)[:200]!r}, which could run code. "
                    "Only tensors and plain containers are read: save a state_dict(), or export to ONNX."
                ) from None
            for key, value in _leaves(self._container.root):
                self._list(key or "tensor", value)
        self.entries = dict(sorted(self.entries.items()))
        first_keys: dict[View, str] = {}
        for key in self.entries:
            if isinstance(view := self._values[key], View) and first_keys.setdefault(view, key) != key:
                self.ties[key] = first_keys[view]
        self.checksummed = self.entries.keys() if self._container.has_checksums else ()

    def _list(self, key: str, value: Any) -> None:
        if key in self.entries:
            raise InputError(f"{self.path}: two of its values would have the key '{key}'")
        if isinstance(value, NumpyArray):
            value = value.value
        elif isinstance(value, int | float | complex | list | tuple):
            value = np.array(value)
        if isinstance(value, View) and value.dtype in (*dtypes.NAMES, *dtypes.FLOAT8_NAMES):
            if value.dtype in dtypes.FLOAT8_NAMES:
                self.widened[key] = value.dtype
            dtype = dtypes.FLOAT32 if key in self.widened else dtypes.named(value.dtype)
            self.entries[key], self._values[key] = TensorType(value.shape, dtype), value
            if self.entries[key].size and _end(value) > value.storage.nbytes:
                raise ValueError(f"'{key}' reaches past the end of its storage")
            refuse_swelling(self.path, value.storage.nbytes, self.entries[key].nbytes)
        elif isinstance(value, np.ndarray) and value.dtype.name in dtypes.NAMES:
            self.entries[key], self._values[key] = TensorType(value.shape, np.dtype(value.dtype.name)), value
        elif isinstance(value, View | Unread):
            self.others[key] = value.dtype if isinstance(value, View) else value.kind
        else:
            self.others[key] = "text" if isinstance(value, str) else "unsupported type"

    def _read_into(self, key: str, out: Array) -> None:
        view = self._values[key]
        if not isinstance(view, View):
            out[...] = view
        elif key in self.widened:
            self._read_view(view, narrow := np.empty(out.shape, dtypes.stored(view.dtype)))
            out[...] = narrow
        else:
            self._read_view(view, out)

    def _read_view(self, view: View, out: Array) -> None:
        if not out.size:
            return
        strides = [
            stride * out.itemsize * (size > 1) for size, stride in zip(view.shape, view.strides, strict=True)
        ]
        in_order = all(stride in (own, 0) for stride, own in zip(strides, out.strides, strict=True))
        with reporting_damage(self.path, _KIND):
            if in_order and not view.start and _end(view) == out.nbytes == view.storage.nbytes:
                self._fill(np.asarray(bytes_of(out)), view.storage)
            else:
                out[...] = np.ndarray(
                    out.shape, out.dtype, self._whole(view.storage), view.start * out.itemsize, strides
                )
        if self._container.big_endian:
            out.byteswap(inplace=True)
        if view.conjugated:
            np.conjugate(out, out)
        if view.negated:
            np.negative(out, out)

    def _whole(self, storage: Storage) -> Array:
        """The last one is kept, since a model's tensors may all be views of one."""
        if self._shared is None or self._shared[0] != storage.key:
            self._shared = None
            require_memory(storage.nbytes, f"{self.path}: the storage '{storage.key}'")
            self._fill(data := np.empty(storage.nbytes, np.uint8), storage)
            self._shared = storage.key, data
        return self._shared[1]

    def _fill(self, data: Array, storage: Storage) -> None:
        with self._container.open(storage) as stream:
            for block in split_into_blocks(data):
                block[:] = np.frombuffer(stream.read(block.size), np.uint8, block.size)


def _end(view: View) -> int:
    """The number of bytes of its storage up to the end of a tensor that is not empty."""
    last = sum((size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True))
    return (view.start + last + 1) * dtypes.stored(view.dtype).itemsize


def _leaves(root: Any) -> Iterator[tuple[str, Any]]:
    """A list of plain numbers is one leaf. None and empty containers hold nothing."""
    pending, count = [("", root)], 0
    while pending:
        key, value = pending.pop()
        is_container = isinstance(value, dict | list | tuple)
        count += len(value) if is_container else 0
        if count > _MOST_VALUES or len(key) > LONGEST_KEY:
            raise ValueError(
                f"it has over {_MOST_VALUES:,} values, or a key of over {LONGEST_KEY:,} characters"
            )
        if isinstance(value, dict) or (is_container and not _are_numbers(value)):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [
                (f"{key}/{name}"[: LONGEST_KEY + 1] if key else str(name) or "/", member)
                for name, member in members
            ]
        elif value is not None:
            yield key, value


def _are_numbers(values: list[Any] | tuple[Any, ...]) -> bool:
    return bool(values) and all(isinstance(value, int | float) for value in values)
