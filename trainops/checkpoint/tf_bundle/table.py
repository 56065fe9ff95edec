"""The index file's container: a LevelDB table of sorted keys and values, in checksummed blocks."""

import io
import struct
from collections.abc import Iterator

from trainops.base.dtypes import Array
from trainops.errors import import_extra

_FOOTER_BYTES = 48
_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)


def masked_crc32c(data: bytes | Array) -> int:
    """The CRC as TensorFlow stores it, rotated and offset."""
    crc: int = import_extra("google_crc32c", "tf", "reading a TensorFlow checkpoint").value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(table: bytes) -> dict[bytes, bytes]:
    """Raises ValueError on damage."""
    if len(table) < _FOOTER_BYTES or not table.endswith(_MAGIC):
        raise ValueError("it does not end as an index does")
    footer = io.BytesIO(table[-_FOOTER_BYTES:])
    _block(table, footer)  # The metaindex, which TensorFlow leaves empty.
    handles = (io.BytesIO(handle) for _, handle in _pairs(_block(table, footer)))
    return {key: value for handle in handles for key, value in _pairs(_block(table, handle))}


def _block(table: bytes, handle: io.BytesIO) -> bytes:
    start = _varint(handle)
    end = start + _varint(handle)
    trailer = table[end : end + 5]
    if len(trailer) < 5 or masked_crc32c(table[start : end + 1]) != int.from_bytes(trailer[1:], "little"):
        raise ValueError("a block does not match its checksum")
    if trailer[0]:
        raise ValueError("it is compressed, which TensorFlow's own never are")
    return table[start:end]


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
