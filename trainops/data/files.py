"""Getting bytes and raw arrays out of files, within the memory there is."""

import io
import math
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.base.maps import map_file
from trainops.base.memory import require_memory
from trainops.data.packing import MAGIC_BYTES, unpacked
from trainops.errors import InputError

MAP_FROM_BYTES = 64 << 20
_CHUNK_BYTES = 16 << 20


@contextmanager
def open_binary(path: Path, *, unpack: bool = False) -> Iterator[io.BufferedIOBase]:
    try:
        with (
            path.open("rb") as file,
            unpacked(file, file.peek(MAGIC_BYTES) if unpack else b"", path) as stream,
        ):
            yield stream
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise InputError(f"{path}: {cause}") from None


def is_plain_file(stream: io.BufferedIOBase, path: Path) -> bool:
    """Whether the stream's bytes lie on disk as they are: not so for a pipe or a compressed file."""
    return isinstance(stream, io.BufferedReader) and path.is_file()


def read_to_end(stream: io.BufferedIOBase, path: Path) -> bytearray:
    """Read in pieces, since a pipe has no size."""
    if path.is_file():
        require_memory(path.stat().st_size, f"{path}: reading it")
    data = bytearray()
    while chunk := stream.read(_CHUNK_BYTES):
        data += chunk
        require_memory(len(data), f"{path}: reading it")
    return data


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


def joined(arrays: Sequence[Array], paths: Sequence[Path]) -> Array:
    """The rows of several files, in turn."""
    first = arrays[0]
    for array, path in zip(arrays, paths, strict=True):
        if not array.ndim or (array.shape[1:], array.dtype) != (first.shape[1:], first.dtype):
            forms = (f"{x.dtype.name}{list(x.shape)}" for x in (array, first))
            raise InputError(
                "{}: the rows of {} cannot follow those of {} in {}".format(path, *forms, paths[0])
            )
    require_memory(sum(array.nbytes for array in arrays), f"{paths[0]} and the files after it")
    return np.concatenate(arrays)


def _wrong_length(path: Path, declared: int, found: int) -> InputError:
    if found < declared:
        return InputError(
            f"{path}: cut short: it declares {declared} bytes of data and holds {max(found, 0)}"
        )
    return InputError(f"{path}: it holds more than the {declared} bytes of data that its header declares")
