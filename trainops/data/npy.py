"""NumPy's .npy and .npz files. Only numeric arrays are read, so nothing is ever unpickled."""

import io
import tokenize
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from numpy.lib import format as npy_format

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.data.files import open_binary, read_array
from trainops.data.keys import choose_key
from trainops.data.messages import blaming
from trainops.errors import InputError, printable

# The header is a Python literal, and these are the ways in which parsing one fails.
_BAD_HEADER = (
    ValueError,
    SyntaxError,
    TypeError,
    IndexError,
    RecursionError,
    MemoryError,
    tokenize.TokenError,
)
_MAX_HEADER_BYTES = 10_000


def read_npy(path: Path) -> Array:
    with open_binary(path) as stream:
        return _read_stream(stream, path)


def read_npz(path: Path, keys: Mapping[str, str | None]) -> dict[str, Array]:
    """The array for each feed, given each feed's key."""
    import lzma
    import zipfile

    with open_binary(path) as stream:
        try:
            archive = zipfile.ZipFile(stream)
            members = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
            arrays: dict[str, Array] = {}
            chosen = {}
            for feed, key in keys.items():
                with blaming(feed):
                    chosen[feed] = name = choose_key(path, key, members)
                if name not in arrays:
                    with archive.open(f"{name}.npy") as member:
                        label = Path(f"{path}:{printable(name)}")
                        arrays[name] = _read_stream(cast(io.BufferedIOBase, member), label)
        except InputError:
            raise
        except (zipfile.BadZipFile, lzma.LZMAError, RuntimeError, ValueError) as error:
            raise InputError(f"{path}: not a readable .npz file ({printable(str(error))})") from None
    return {feed: arrays[name] for feed, name in chosen.items()}


def _read_stream(stream: io.BufferedIOBase, path: Path) -> Array:
    try:
        major, _ = npy_format.read_magic(stream)
        if major not in (1, 2, 3):
            raise ValueError
        # NumPy would read all that the length field claims before it applies its own limit.
        field = stream.read(2 if major == 1 else 4)
        header = stream.read(min(int.from_bytes(field, "little"), _MAX_HEADER_BYTES))
        parse = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
        with warnings.catch_warnings(action="ignore"):
            shape, fortran, dtype = parse(io.BytesIO(field + header))
    except _BAD_HEADER:
        raise InputError(f"{path}: not a .npy array, or its header is damaged") from None
    if dtype.name not in dtypes.NAMES:
        kind = "Python objects, which are never unpickled" if dtype.hasobject else printable(str(dtype))
        raise InputError(f"{path}: it holds {kind}; a feed must be an array of numbers or booleans")
    return read_array(stream, path, dtype, tuple(map(int, shape)), fortran=fortran and len(shape) > 1)
