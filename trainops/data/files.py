"""Getting bytes, lines and raw arrays out of files, within the memory there is."""

import io
import math
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.base.maps import map_file
from trainops.base.memory import require_memory
from trainops.errors import InputError

MAP_FROM_BYTES = 64 << 20
_CHUNK_BYTES = 16 << 20
_GZIP_MAGIC = b"\x1f\x8b"
# While text is parsed it is held as bytes, as a string, as lines and as rows.
_TEXT_COPIES = 4
_BYTES_PER_LINE = 200


@contextmanager
def open_binary(path: Path, *, gunzip: bool = False) -> Iterator[io.BufferedIOBase]:
    try:
        with path.open("rb") as file:
            if gunzip and file.peek(2).startswith(_GZIP_MAGIC):
                import gzip

                with gzip.GzipFile(fileobj=file) as unzipped:
                    yield unzipped
            else:
                yield file
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise InputError(f"{path}: {cause}") from None


def is_plain_file(stream: io.BufferedIOBase, path: Path) -> bool:
    """Whether the stream's bytes lie on disk as they are: not so for a pipe or a compressed file."""
    return isinstance(stream, io.BufferedReader) and path.is_file()


def read_to_end(stream: io.BufferedIOBase, path: Path, copies: int = 1) -> bytearray:
    """Read in pieces, since a pipe has no size and a gzip file can lie about its own."""
    if path.is_file():
        require_memory(path.stat().st_size * copies, f"{path}: reading it")
    data = bytearray()
    while chunk := stream.read(_CHUNK_BYTES):
        data += chunk
        require_memory(len(data) * copies, f"{path}: reading it")
    return data


def read_lines(path: Path) -> list[str]:
    """The lines of a UTF-8 file, gzipped or not. None of them holds a NUL."""
    with open_binary(path, gunzip=True) as stream:
        data = read_to_end(stream, path, _TEXT_COPIES)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    require_memory(data.count(b"\n") * _BYTES_PER_LINE, f"{path}: reading it")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None
    del data
    if (nul := text.find("\0")) >= 0:
        line = text.count("\n", 0, nul) + 1
        raise InputError(f"{path}:{line}: a NUL byte, so the file is damaged or is not UTF-8 text")
    return text.split("\n")


def map_array(path: Path, offset: int, dtype: DType, shape: tuple[int, ...]) -> Array | None:
    """A read-only map of C-ordered data, or None if it is small or cannot be used as it lies."""
    size = math.prod(shape) * dtype.itemsize
    if size < MAP_FROM_BYTES or not dtype.isnative or offset % dtype.alignment:
        return None
    if (found := path.stat().st_size - offset) < size:
        raise _wrong_length(path, size, found)
    return map_file(path, offset, dtype, shape)


def read_array(
    stream: io.BufferedIOBase, path: Path, dtype: DType, shape: tuple[int, ...], *, fortran: bool = False
) -> Array:
    """The array that fills the rest of the stream, in C order and native byte order."""
    size = math.prod(shape) * dtype.itemsize
    extent = math.prod(length or 1 for length in shape) * dtype.itemsize
    if len(shape) > 32 or min(shape, default=0) < 0 or extent > sys.maxsize:
        raise InputError(f"{path}: its header declares the impossible shape {list(shape[:33])}")
    if is_plain_file(stream, path):
        if (found := path.stat().st_size - stream.tell()) != size:
            raise _wrong_length(path, size, found)
        if not fortran and (mapped := map_array(path, stream.tell(), dtype, shape)) is not None:
            return mapped
    require_memory(size * (2 if fortran else 1), f"{path}: an array that cannot be memory-mapped")
    raw = np.empty(size, np.uint8)
    filled = 0
    while filled < size and (count := stream.readinto(raw.data[filled : filled + _CHUNK_BYTES])):
        filled += count
    # Reading past the end also makes gzip and zip verify their checksums.
    if (found := filled + len(stream.read(1))) != size:
        raise _wrong_length(path, size, found)
    array = raw.view(dtype)
    if not dtype.isnative:
        array = array.byteswap(inplace=True).view(dtype.newbyteorder("="))
    return np.asarray(array.reshape(shape, order="F" if fortran else "C"), order="C")


def read_bytes(path: Path) -> Array:
    with open_binary(path) as stream:
        if is_plain_file(stream, path):
            mapped = map_array(path, 0, np.dtype(np.uint8), (path.stat().st_size,))
            if mapped is not None:
                return mapped
        return np.frombuffer(read_to_end(stream, path), np.uint8)


def _wrong_length(path: Path, declared: int, found: int) -> InputError:
    if found < declared:
        return InputError(
            f"{path}: cut short: it declares {declared} bytes of data and holds {max(found, 0)}"
        )
    return InputError(f"{path}: it holds more than the {declared} bytes of data that its header declares")
