"""An append-only file of growing tables, which a kill at any moment leaves readable.

It is a series of frames: a length, a checksum, and that many bytes. The first describes the tables in
JSON. Each other holds how many rows it adds to each table, then those rows' bytes, table by table.
"""

import json
import math
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from xxhash import xxh3_64_intdigest

from trainops.base import dtypes
from trainops.base.dtypes import Array, DType
from trainops.base.files import DamagedFile
from trainops.errors import log

_MAGIC = b"trainops records journal 1\n"
_FRAME = struct.Struct("<QQ")


@dataclass(frozen=True)
class Table:
    """An array that grows along its first axis."""

    name: str
    dtype: DType
    row_shape: tuple[int, ...] = ()

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * self.dtype.itemsize

    def rows(self, count: int, data: bytes | bytearray | memoryview) -> Array:
        return np.frombuffer(data, self.dtype).reshape(count, *self.row_shape)


def journal_of(path: Path) -> Path:
    return Path(f"{os.path.realpath(path)}.journal")


def encode_header(tables: Sequence[Table]) -> bytes:
    described = [(table.name, _name_of(table.dtype), list(map(int, table.row_shape))) for table in tables]
    return _MAGIC + _frame(json.dumps(described).encode())


def encode_rows(tables: Sequence[Table], rows: Mapping[str, Array]) -> bytes:
    counts = struct.pack(f"<{len(tables)}Q", *(len(rows.get(table.name, ())) for table in tables))
    data = (np.asarray(rows[table.name], table.dtype).tobytes() for table in tables if table.name in rows)
    return _frame(b"".join([counts, *data]))


def _name_of(dtype: DType) -> str:
    return dtype.str if dtype.kind == "S" else dtype.name


def _named(name: str) -> DType:
    return np.dtype(name) if name.startswith("|S") else dtypes.named(name)


def _frame(payload: bytes) -> bytes:
    return _FRAME.pack(len(payload), xxh3_64_intdigest(payload)) + payload


class JournalReader:
    """Iterates over `(table, count, bytes)` in the frames that were whole when it was opened."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._end = os.fstat(file.fileno()).st_size
        if file.read(len(_MAGIC)) != _MAGIC or (header := self._next_frame()) is None:
            raise DamagedFile(f"{file.name}: not a journal of records; move it away")
        self.tables = [Table(name, _named(dtype), tuple(shape)) for name, dtype, shape in json.loads(header)]
        self._start = file.tell()

    def __iter__(self) -> Iterator[tuple[Table, int, memoryview]]:
        counts = struct.Struct(f"<{len(self.tables)}Q")
        row_bytes = [table.row_bytes for table in self.tables]
        self._file.seek(self._start)
        while (frame := self._next_frame()) is not None:
            data, start = memoryview(frame), counts.size
            for table, count, size in zip(self.tables, counts.unpack_from(frame), row_bytes, strict=True):
                if count:
                    yield table, count, data[start : start + count * size]
                    start += count * size

    def _next_frame(self) -> bytes | None:
        start = self._file.tell()
        left = self._end - start - _FRAME.size
        if left < 0:
            return None
        length, checksum = _FRAME.unpack(self._file.read(_FRAME.size))
        if length > left:
            return None
        payload = self._file.read(length)
        if xxh3_64_intdigest(payload) != checksum:
            log.warning("%s is damaged at byte %d; the records from there are lost", self._file.name, start)
            self._end = start
            return None
        return payload
