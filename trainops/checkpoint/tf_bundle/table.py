"""The container of an index or a single file: a LevelDB table of sorted pairs, in checksummed blocks."""

import bisect
import io
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from trainops.base.dtypes import Array
from trainops.base.memory import require_memory
from trainops.errors import import_extra

_SNAPPY = 1
_FOOTER_BYTES = 48
_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)


def masked_crc32c(data: bytes | Array) -> int:
    """The CRC as TensorFlow stores it, rotated and offset."""
    crc: int = import_extra("google_crc32c", "tf", "reading a TensorFlow checkpoint").value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_table(path: Path) -> bool:
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            file.seek(-len(_MAGIC), os.SEEK_END)
            return file.read() == _MAGIC
    return False


class Table:
    """Reads a block at a time. Raises ValueError on damage."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        file.seek(max(0, self._size - _FOOTER_BYTES))
        if len(footer := file.read()) < _FOOTER_BYTES or not footer.endswith(_MAGIC):
            raise ValueError("it does not end as an index does")
        handles = io.BytesIO(footer)
        self._block(handles)  # The metaindex, which TensorFlow leaves empty.
        # For each block, a key that none of its own comes after, and its place.
        self._index = list(_pairs(self._block(handles)))

    def items(self) -> Iterator[tuple[bytes, bytes]]:
        for _, handle in self._index:
            yield from _pairs(self._block(io.BytesIO(handle)))

    def __getitem__(self, key: bytes) -> bytes:
        _, handle = self._index[bisect.bisect_left(self._index, key, key=lambda pair: pair[0])]
        return dict(_pairs(self._block(io.BytesIO(handle))))[key]

    def _block(self, handle: io.BytesIO) -> bytes:
        start, length = _varint(handle), _varint(handle)
        if start + length + 5 > self._size:
            raise ValueError("a block lies past its end")
        require_memory(3 * length, self._file.name)
        self._file.seek(start)
        stored = self._file.read(length + 1)
        if masked_crc32c(stored) != int.from_bytes(self._file.read(4), "little"):
            raise ValueError("a block does not match its checksum")
        if stored[-1] > _SNAPPY:
            raise ValueError("a block is compressed, and not with Snappy")
        return self._decompressed(stored[:-1]) if stored[-1] else stored[:-1]

    def _decompressed(self, block: bytes) -> bytes:
        import pyarrow

        require_memory(3 * (length := _varint(io.BytesIO(block))), self._file.name)
        return bytes(pyarrow.decompress(block, length, "snappy", asbytes=True))


def _pairs(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key is stored as the length that it shares with the one before, and the rest."""
    restart_count = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restart_count + 1)
    stream, key = io.BytesIO(block), b""
    while stream.tell() < end:
        shared, unshared, value_length = _varint(stream), _varint(stream), _varint(stream)
        key = key[:shared] + stream.read(unshared)
        yield key, stream.read(value_length)


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 63, 7):
        if not (byte := stream.read(1)):
            break
        value |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return value
    raise ValueError("a number in it has no end")
