"""safetensors files. The step, the notes and each tensor's checksum go in the header's metadata."""

import json
import struct
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.base.files import require_file
from trainops.checkpoint.base import Checkpoint, DamagedCheckpoint, TensorType, bytes_of, checksum_of
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.layout import CHECKSUM_ATTRIBUTE
from trainops.errors import import_extra

_STATE = "trainops"

_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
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
            for key in sorted(self._file.keys()):
                tensor = self._file.get_slice(key)
                if name := _DTYPES.get(tensor.get_dtype()):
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
            out[...] = self._file.get_tensor(key)
        if key in self._checksums and checksum_of(bytes_of(out)) != self._checksums[key]:
            raise self._checksum_failure(key)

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
    # Widest first, which aligns every tensor.
    keys = sorted(
        contents.entries.keys() - ties, key=lambda key: (-contents.entries[key].dtype.itemsize, key)
    )
    checksums = dict.fromkeys(keys, checksum_of(b""))
    file.write(_header(contents, checksums, metadata))
    for key in keys:
        data = bytes_of(contents.tensor(key))
        checksums[key] = checksum_of(data)
        file.write(data)
    file.seek(0)
    file.write(_header(contents, checksums, metadata))


def _header(contents: Contents, checksums: Mapping[str, str], metadata: Mapping[str, str]) -> bytes:
    state = json.dumps({"step": contents.step, "notes": contents.all_notes(), "checksums": checksums})
    header: dict[str, object] = {
        "__metadata__": {**metadata, _STATE: state, CHECKSUM_ATTRIBUTE: checksum_of(state.encode())}
    }
    start = 0
    for key in checksums:
        entry = contents.entries[key]
        extent = [start, start := start + entry.nbytes]
        header[key] = {"dtype": _CODES[entry.dtype.name], "shape": entry.shape, "data_offsets": extent}
    text = json.dumps(header, separators=(",", ":"), sort_keys=True).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text
