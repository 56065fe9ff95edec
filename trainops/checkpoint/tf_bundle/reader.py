"""Reading a bundle, whose index says where each tensor lies in its data files."""

import functools
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.files import require_file
from trainops.base.memory import require_memory
from trainops.checkpoint.base import Checkpoint, DamagedCheckpoint, bytes_of
from trainops.checkpoint.tf_bundle import messages
from trainops.checkpoint.tf_bundle.slices import SLICE, join_slices, list_tensor, reporting_damage
from trainops.checkpoint.tf_bundle.table import Table, masked_crc32c
from trainops.errors import InputError


class BundleCheckpoint(Checkpoint):
    """An index without its data files still lists the tensors."""

    format = "TensorFlow"

    def _open(self, resources: ExitStack) -> None:
        require_file(self.path)
        require_memory(self.path.stat().st_size, str(self.path))
        with reporting_damage(self.path), self.path.open("rb") as file:
            self._table = dict(Table(file).items())
            header = messages.parse("Header", self._table.pop(b""))
            if header.big_endian:
                raise InputError(f"{self.path} was written on a big-endian machine, and cannot be read")
            self._shard_count = header.num_shards
            self._shards: dict[int, BinaryIO] = {}
            for key, value in self._table.items():
                record = messages.parse("Entry", value)
                if record.shard_id not in self._shards and (path := self._shard(record)).is_file():
                    require_file(path)
                    self._shards[record.shard_id] = resources.enter_context(path.open("rb"))
                if not key.startswith(SLICE):
                    list_tensor(self, key.decode(), record)
        self.checksummed = self.entries.keys()

    def _shard(self, record: Any) -> Path:
        prefix = str(self.path).removesuffix(".index")
        return Path(f"{prefix}.data-{record.shard_id:05}-of-{self._shard_count:05}")

    def _read_into(self, key: str, out: Array) -> None:
        with reporting_damage(self.path):
            read = functools.partial(self._read_record, key)
            if pieces := messages.parse("Entry", self._table[key.encode()]).slices:
                join_slices(key, pieces, read, out)
            else:
                read(key.encode(), out)

    def _read_record(self, key: str, place: bytes, out: Array) -> None:
        record = messages.parse("Entry", self._table[place])
        shard = self._seek(record)
        if record.size != out.nbytes or shard.readinto(bytes_of(out)) != out.nbytes:
            raise DamagedCheckpoint(f"{shard.name}: '{key}' is cut short")
        if masked_crc32c(np.asarray(bytes_of(out))) != record.crc32c:
            raise self._checksum_failure(key)

    def _seek(self, record: Any) -> Any:
        if record.shard_id not in self._shards:
            raise InputError(f"{self._shard(record)}: no such file, and it holds the values of {self.path}")
        self._shards[record.shard_id].seek(record.offset)
        return self._shards[record.shard_id]

    def stored_bytes(self, key: str) -> bytes | None:
        with reporting_damage(self.path):
            record = messages.parse("Entry", self._table[key.encode()])
            require_memory(record.size, f"{self.path}: '{key}'")
            kind: bytes = record.shape.SerializeToString()
            return None if record.slices else kind + bytes(self._seek(record).read(record.size))
