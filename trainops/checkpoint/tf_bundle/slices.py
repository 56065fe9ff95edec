"""What both of TensorFlow's formats share: how tensors are listed, and joined from their slices."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.checkpoint.base import Checkpoint, DamagedCheckpoint, TensorType
from trainops.checkpoint.tf_bundle import messages
from trainops.errors import TrainopsError

# The first byte of a slice's key, which sorts it before every name.
SLICE = b"\0"


def list_tensor(checkpoint: Checkpoint, key: str, record: Any) -> None:
    name = messages.dtype_name(record.dtype)
    if name in dtypes.NAMES:
        checkpoint.entries[key] = TensorType(tuple(dim.size for dim in record.shape.dim), dtypes.named(name))
    else:
        checkpoint.others[key] = "text" if name == "string" else name


def join_slices(key: str, pieces: Sequence[Any], read: Callable[[bytes, Array], None], out: Array) -> None:
    """`read` fills an array with the slice that the table holds under a key."""
    filled = 0
    for piece in pieces:
        box: Any = (*map(_as_slice, piece.extent), ...)
        region = out[box]
        values = region if region.flags.c_contiguous else np.empty(region.shape, out.dtype)
        read(slice_key(key, piece), values)
        region[...] = values
        filled += values.size
    if filled != out.size:
        raise ValueError(f"the slices of '{key}' hold {filled} of its {out.size} values")


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except TrainopsError:
        raise
    except (OSError, LookupError, ValueError) as error:
        raise DamagedCheckpoint(f"{path}: damaged, or not a TensorFlow checkpoint: {error}") from None


def _as_slice(extent: Any) -> slice:
    return slice(extent.start, None if extent.length < 0 else extent.start + extent.length)


def slice_key(name: str, piece: Any) -> bytes:
    """The name, the rank and each axis's start and length, in TensorFlow's order-preserving code."""
    rank = bytes([1, len(piece.extent)]) if piece.extent else b"\0"
    bounds = (_ordered(bound) for extent in piece.extent for bound in (extent.start, extent.length))
    return SLICE + name.encode().replace(b"\0", b"\0\xff") + b"\0\1" + rank + b"".join(bounds)


def _ordered(number: int) -> bytes:
    """Two's complement in n bytes, with the first n bits flipped to say how many."""
    length = max(number, ~number).bit_length() // 7 + 1
    marker = ((1 << length) - 1) << 7 * length
    return ((number % (1 << 8 * length)) ^ marker).to_bytes(length)
