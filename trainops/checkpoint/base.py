"""What every checkpoint offers, whatever its file format."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import xxhash

from trainops.base.dtypes import Array, DType
from trainops.base.files import DamagedFile
from trainops.base.memory import checked_empty
from trainops.errors import InputError, did_you_mean

DamagedCheckpoint = DamagedFile

BLOCK_ELEMENTS = 1 << 19


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype.name}{list(self.shape)}"


class Checkpoint(ABC):
    """An open checkpoint. It stays readable until closed, even if its file is replaced or removed."""

    format: str
    # Whether trainops saved it.
    is_own = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.step = 0
        self.entries: dict[str, TensorType] = {}
        # What the file holds besides numeric tensors and notes, each with a word or two on what it is.
        self.others: dict[str, str] = {}
        # Entries that are further names of another, each with that one's key.
        self.ties: dict[str, str] = {}
        # Entries that are read as float32, each with the narrower type that the file holds it in.
        self.widened: dict[str, str] = {}
        self.checksummed: Collection[str] = ()
        self._verified: set[str] = set()
        with ExitStack() as resources:
            self._open(resources)
            self._resources = resources.pop_all()

    @abstractmethod
    def _open(self, resources: ExitStack) -> None:
        """Open the file, for `resources` to close, and list what it holds."""

    @abstractmethod
    def _read_into(self, key: str, out: Array) -> None:
        """Fill a C-contiguous array of the entry's shape and dtype, and check the checksum."""

    @property
    def notes(self) -> Mapping[str, str]:
        """Text saved beside the tensors, by name."""
        return {}

    @property
    def layers(self) -> Sequence["Checkpoint"]:
        """The files that make it up, the one that wins last."""
        return (self,)

    def extras(self) -> list[str]:
        """The names of all that it holds besides tensors and notes."""
        return list(self.others)

    def stored_bytes(self, key: str) -> bytes | None:
        """One of the `others`, as bytes that tell whether it is the same in another file of this format."""
        return None

    def origin(self, key: str) -> "Checkpoint":
        """The layer that an entry is read from."""
        return next(layer for layer in reversed(self.layers) if key in layer.entries)

    def read(self, key: str, out: Array | None = None) -> Array:
        """One tensor, verified, and read straight into `out` if that is given."""
        if key not in self.entries:
            raise InputError(f"{self.path} has no tensor '{key}'{did_you_mean(key, self.entries)}")
        entry = self.entries[key]
        if out is None:
            out = checked_empty(*entry, f"{self.path}: '{key}'")
        elif (wanted := TensorType(out.shape, out.dtype)) != entry:
            raise InputError(f"{self.path}: '{key}' is {entry}, not {wanted}")
        if out.flags.c_contiguous:
            self._read_into(key, out)
        else:
            out[...] = self.read(key)
        self._verified.add(key)
        return out

    def blocks(self, key: str) -> Iterator[Array]:
        """A tensor as short vectors, in C order. It has been verified only once they run out."""
        return split_into_blocks(self.read(key))

    def verify(self) -> None:
        """Check every checksum that `read` has not already checked, in little memory."""
        _ = self.notes
        for key in self.entries:
            if key not in self._verified:
                for _block in self.blocks(key):
                    pass
                self._verified.add(key)

    def _checksum_failure(self, key: str) -> DamagedCheckpoint:
        return DamagedCheckpoint(
            f"{self.path}: '{key}' does not match its checksum: it was damaged or edited after it was saved"
        )

    def __str__(self) -> str:
        return " with ".join(str(layer.path) for layer in self.layers)

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def split_into_blocks(array: Array) -> Iterator[Array]:
    flat = array.reshape(-1)
    return (flat[start : start + BLOCK_ELEMENTS] for start in range(0, flat.size, BLOCK_ELEMENTS))


def bytes_of(array: Array) -> memoryview:
    """A view of a C-contiguous array's bytes."""
    return array.reshape(-1).view(np.uint8).data


def checksum_of(data: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(data)
