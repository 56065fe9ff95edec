"""Memory maps of files that other programs may change while a run reads them."""

import ctypes
import mmap
import os
import signal
import weakref
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.errors import RunError

_MAP_FIXED = 0x10
# Each thread faults at most once on a map, so a fault that comes more often has another cause.
_MOST_FAULTS = 2048


class MappedFile:
    """The file behind a map, as it was when it was mapped. Renaming or removing it changes nothing."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path, self._descriptor = path, os.dup(descriptor)
        weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._current_stamp()
        self.faults = 0

    def _current_stamp(self) -> tuple[int, int] | None:
        try:
            status = os.fstat(self._descriptor)
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    def has_changed(self) -> bool:
        return self._current_stamp() != self._stamp

    def require_unchanged(self) -> None:
        """A write sets the time before it changes a byte, so this vouches for all that was read before it."""
        if self.has_changed():
            raise RunError(
                f"{self.path} was changed while this run was reading it. To replace the data of a live run, "
                "write a new file and rename it."
            )
        if self.faults:
            raise RunError(f"{self.path} could not be read any more")


_files: weakref.WeakKeyDictionary[mmap.mmap, MappedFile] = weakref.WeakKeyDictionary()


def map_file(path: Path, offset: int, dtype: DType, shape: tuple[int, ...]) -> Array:
    """A read-only map. Trust what was read from it only after asking `mapped_files`."""
    _libc.signal(signal.SIGBUS, ctypes.cast(_on_fault, ctypes.c_void_p))
    with path.open("rb") as opened:
        file = MappedFile(path, opened.fileno())
        array = np.memmap(opened, dtype, "r", offset, shape)
    assert isinstance(array.base, mmap.mmap)
    _files[array.base] = file
    return array


def mapped_files(arrays: Iterable[object]) -> list[MappedFile]:
    """The files that these arrays are views of."""
    found = []
    for owner in arrays:
        while isinstance(owner, np.ndarray):
            owner = owner.base
        if isinstance(owner, mmap.mmap) and (file := _files.get(owner)) and file not in found:
            found.append(file)
    return found


_libc = ctypes.CDLL(None)
_libc.signal.argtypes, _libc.signal.restype = [ctypes.c_int, ctypes.c_void_p], ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]


@ctypes.CFUNCTYPE(None, ctypes.c_int)  # type: ignore[untyped-decorator]
def _on_fault(_number: int) -> None:
    """Reading past the end of a file that was cut short raises SIGBUS. Lay zeros over the map, and go on.

    Python's own handlers would run too late: the read is retried as soon as the C handler returns.
    """
    suspects = [(map, file) for map, file in _files.items() if file.has_changed()] or list(_files.items())
    for map, file in suspects:
        file.faults += 1
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
        _libc.mmap(np.frombuffer(map, np.uint8).ctypes.data, len(map), mmap.PROT_READ, flags, -1, 0)
    if all(file.faults > _MOST_FAULTS for _, file in suspects):
        _libc.signal(signal.SIGBUS, None)
