"""safetensors files. The step, the notes and each tensor's checksum go in the header's metadata."""

import functools
import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.base.files import require_file
from trainops.base.memory import require_memory
from trainops.checkpoint.base import Checkpoint, DamagedCheckpoint, TensorType, bytes_of, checksum_of
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.layout import CHECKSUM_ATTRIBUTE
from trainops.errors import import_extra

_STATE = "trainops"

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_CODES = {name: code for code, name in _DTYPES.items()}


class SafetensorsCheckpoint(Checkpoint):
    format = "safetensors"

    def _open(self, resources: ExitStack) -> None:
        require_file(self.path)
        self._library = import_extra("safetensors", "safetensors", f"reading {self.path}")
        with self._reporting_damage():
            self._file = resources.enter_context(self._library.safe_open(self.path, "numpy", backend="pread"))
            self._bytes = resources.enter_context(self.path.open("rb"))
            for key in sorted(self._file.keys()):
                tensor = self._file.get_slice(key)
                if (name := _DTYPES.get(tensor.get_dtype())) in dtypes.FLOAT8_NAMES:
                    self.entries[key] = TensorType(tuple(tensor.get_shape()), dtypes.FLOAT32)
                    self.widened[key] = name
                elif name:
                    self.entries[key] = TensorType(tuple(tensor.get_shape()), dtypes.named(name))
                else:
                    self.others[key] = tensor.get_dtype()
            self.metadata: dict[str, str] = self._file.metadata() or {}
            self._read_state(self.metadata.pop(_STATE, None), self.metadata.pop(CHECKSUM_ATTRIBUTE, None))
        # The library stores a shared tensor once, and each of its other names as metadata.
        stored = set(self.entries)
        for name, key in sorted(self.metadata.items()):
            if key in stored and name not in stored and name != "format":
                self.ties[name], self.entries[name] = self.metadata.pop(name), self.entries[key]
        self.widened |= {name: self.widened[key] for name, key in self.ties.items() if key in self.widened}
        self.checksummed = {key for key in self.entries if self.ties.get(key, key) in self._checksums}

    def _read_state(self, text: str | None, checksum: str | None) -> None:
        self._notes: dict[str, str] = {}
        self._checksums: dict[str, str] = {}
        if text is None and checksum is None:
            return
        if text is None or checksum_of(text.encode()) != checksum:
            raise self._checksum_failure("__metadata__")
        state = json.loads(text)
        self.step, self._notes, self._checksums = int(state["step"]), state["notes"], state["checksums"]
        self.is_own = True
        if missing := self._checksums.keys() - self.entries.keys():
            raise self._checksum_failure(min(missing))

    @property
    def notes(self) -> Mapping[str, str]:
        return self._notes

    def _read_into(self, key: str, out: Array) -> None:
        key = self.ties.get(key, key)
        with self._reporting_damage():
            if key in self.widened:  # The library gives NumPy none of these.
                out[...] = np.frombuffer(self._data(key), dtypes.stored(self.widened[key])).reshape(out.shape)
            else:
                out[...] = self._file.get_tensor(key)
        if key in self._checksums and checksum_of(bytes_of(out)) != self._checksums[key]:
            raise self._checksum_failure(key)

    def stored_bytes(self, key: str) -> bytes | None:
        with self._reporting_damage():
            return f"{self.others[key]}{self._file.get_slice(key).get_shape()}".encode() + self._data(key)

    @functools.cached_property
    def _extents(self) -> dict[str, list[int]]:
        length = int.from_bytes(self._bytes.read(8), "little")
        header = json.loads(self._bytes.read(length))
        header.pop("__metadata__", None)
        return {key: [8 + length + at for at in each["data_offsets"]] for key, each in header.items()}

    def _data(self, key: str) -> bytes:
        start, end = self._extents[key]
        require_memory(end - start, f"{self.path}: '{key}'")
        self._bytes.seek(start)
        if len(data := self._bytes.read(end - start)) < end - start:
            raise OSError(f"'{key}' is cut short")
        return data

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyError, json.JSONDecodeError, self._library.SafetensorError) as error:
            raise DamagedCheckpoint(f"{self.path}: damaged, or not a safetensors file: {error}") from None


def write(file: BinaryIO, contents: Contents, origin: Checkpoint | None) -> None:
    """The library's writer wants every tensor in memory at once and a file of its own, so this streams."""
    ties, metadata = contents.ties, {}
    if isinstance(origin, SafetensorsCheckpoint):
        metadata = {**origin.metadata, **ties}
    else:  # Few readers look for names in the metadata.
        ties = {}
    stored = {key: _stored_type(contents, key, origin) for key in contents.entries.keys() - ties}
    # Widest first, which aligns every tensor.
    stored = dict(sorted(stored.items(), key=lambda item: (-item[1].dtype.itemsize, item[0])))
    checksums = dict.fromkeys(stored, checksum_of(b""))
    file.write(_header(contents, stored, checksums, metadata))
    for key, entry in stored.items():
        values = contents.tensor(key)
        checksums[key] = checksum_of(bytes_of(values))
        file.write(bytes_of(values.astype(entry.dtype, copy=False)))
    file.seek(0)
    file.write(_header(contents, stored, checksums, metadata))


@np.errstate(all="ignore")
def _stored_type(contents: Contents, key: str, origin: Checkpoint | None) -> TensorType:
    """What was read from 8-bit floats goes back into them, unless that would change a value."""
    entry = contents.entries[key]
    if origin and key in origin.widened and entry.dtype == dtypes.FLOAT32:
        values, narrow = contents.tensor(key), dtypes.stored(origin.widened[key])
        if bytes_of(values.astype(narrow).astype(entry.dtype)) == bytes_of(values):
            return TensorType(entry.shape, narrow)
    return entry


def _header(
    contents: Contents,
    stored: Mapping[str, TensorType],
    checksums: Mapping[str, str],
    metadata: Mapping[str, str],
) -> bytes:
    state = json.dumps({"step": contents.step, "notes": contents.all_notes(), "checksums": checksums})
    header: dict[str, object] = {
        "__metadata__": {**metadata, _STATE: state, CHECKSUM_ATTRIBUTE: checksum_of(state.encode())}
    }
    start = 0
    for key, entry in stored.items():
        extent = [start, start := start + entry.nbytes]
        header[key] = {"dtype": _CODES[entry.dtype.name], "shape": entry.shape, "data_offsets": extent}
    text = json.dumps(header, separators=(",", ":"), sort_keys=True).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text
