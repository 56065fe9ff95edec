"""IDX, the format of MNIST: two zero bytes, a type code, a rank, the lengths, then big-endian data."""

import struct
from pathlib import Path

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.files import open_binary, read_array
from trainops.errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: Path) -> Array:
    with open_binary(path, unpack=True) as stream:
        magic = stream.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES:
            raise InputError(f"{path}: not an IDX file")
        rank = magic[3]
        lengths = stream.read(4 * rank)
        if len(lengths) < 4 * rank:
            raise InputError(f"{path}: cut short within its header")
        return read_array(stream, path, np.dtype(_TYPES[magic[2]]), struct.unpack(f">{rank}I", lengths))
