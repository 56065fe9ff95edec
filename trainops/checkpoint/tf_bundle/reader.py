"""Reading a bundle's tensors, whole or from the slices that a partitioned variable is saved in."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.base.files import require_file
from trainops.base.memory import require_memory
from trainops.checkpoint.base import Checkpoint, DamagedCheckpoint, TensorType, bytes_of
from trainops.checkpoint.tf_bundle import messages
from trainops.checkpoint.tf_bundle.table import masked_crc32c, read_table
from trainops.errors import InputError, TrainopsError

# The first byte of a slice's key, which sorts it before every name.
_SLICE = b"\0"


def latest_index(state_file: Path) -> Path:
    """The index that a folder's `checkpoint` file names."""
    with _reporting_damage(state_file):
        named = messages.parse_text("CheckpointState", state_file.read_text("utf-8")).model_checkpoint_path
    index = Path(f"{named}.index")
    # Often the path is absolute, and the folder has since been moved or copied.
    beside = state_file.parent / index.name
    return beside if os.path.exists(beside) else state_file.parent / index


class BundleCheckpoint(Checkpoint):
    format = "TensorFlow"

    def _open(self, resources: ExitStack) -> None:
        require_file(self.path)
        require_memory(self.path.stat().st_size, str(self.path))
        with _reporting_damage(self.path):
            self._table = read_table(self.path.read_bytes())
            header = messages.parse("Header", self._table.pop(b""))
            if header.big_endian:
                raise InputError(f"{self.path} was written on a big-endian machine, and cannot be read")
            self._shards: list[BinaryIO] = []
            for shard in range(header.num_shards):
                path = self.path.with_suffix(f".data-{shard:05}-of-{header.num_shards:05}")
                require_file(path)
                self._shards.append(resources.enter_context(path.open("rb")))
            for key, value in self._table.items():
                if not key.startswith(_SLICE):
                    self._list(key.decode(), messages.parse("Entry", value))
        self.checksummed = self.entries.keys()

    def _list(self, key: str, record: Any) -> None:
        name = messages.dtype_name(record.dtype)
        if name in dtypes.NAMES:
            self.entries[key] = TensorType(tuple(dim.size for dim in record.shape.dim), dtypes.named(name))
        else:
            self.others[key] = "text" if name == "string" else name

    def _read_into(self, key: str, out: Array) -> None:
        with _reporting_damage(self.path):
            record = messages.parse("Entry", self._table[key.encode()])
            if not record.slices:
                self._read_record(key, record, out)
                return
            filled = 0
            for piece in record.slices:
                box: Any = (*map(_as_slice, piece.extent), ...)
                region = out[box]
                values = np.empty(region.shape, out.dtype)
                self._read_record(key, messages.parse("Entry", self._table[_slice_key(key, piece)]), values)
                region[...] = values
                filled += values.size
            if filled != out.size:
                raise ValueError(f"the slices of '{key}' hold {filled} of its {out.size} values")

    def _read_record(self, key: str, record: Any, out: Array) -> None:
        shard: Any = self._shards[record.shard_id]
        shard.seek(record.offset)
        if record.size != out.nbytes or shard.readinto(bytes_of(out)) != out.nbytes:
            raise DamagedCheckpoint(f"{shard.name}: '{key}' is cut short")
        if masked_crc32c(np.asarray(bytes_of(out))) != record.crc32c:
            raise self._checksum_failure(key)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except TrainopsError:
        raise
    except (OSError, LookupError, ValueError) as error:
        raise DamagedCheckpoint(f"{path}: damaged, or not a TensorFlow checkpoint: {error}") from None


def _as_slice(extent: Any) -> slice:
    return slice(extent.start, None if extent.length < 0 else extent.start + extent.length)


def _slice_key(name: str, piece: Any) -> bytes:
    """The name, the rank and each axis's start and length, in TensorFlow's order-preserving code."""
    rank = bytes([1, len(piece.extent)]) if piece.extent else b"\0"
    bounds = (_ordered(bound) for extent in piece.extent for bound in (extent.start, extent.length))
    return _SLICE + name.encode().replace(b"\0", b"\0\xff") + b"\0\1" + rank + b"".join(bounds)


def _ordered(number: int) -> bytes:
    """Two's complement in n bytes, with the first n bits flipped to say how many."""
    length = max(number, ~number).bit_length() // 7 + 1
    marker = ((1 << length) - 1) << 7 * length
    return ((number % (1 << 8 * length)) ^ marker).to_bytes(length)
