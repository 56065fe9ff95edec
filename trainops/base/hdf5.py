"""Reading anyone's HDF5 safely, and writing HDF5 whose damage cannot go unnoticed."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import h5py
import numpy as np
from h5py import h5d, h5f, h5fd, h5l, h5o, h5p, h5s, h5t, h5z

from trainops.base import dtypes
from trainops.base.dtypes import Array, DType
from trainops.base.files import DamagedFile, require_file
from trainops.base.memory import checked_empty
from trainops.errors import InputError, TrainopsError, import_extra

T = TypeVar("T")

H5PY_ERRORS = (OSError, LookupError, RuntimeError, ValueError, TypeError, OverflowError)

# The positions and widths of the sign, the exponent and the mantissa.
_BFLOAT16_FIELDS = (15, 7, 8, 0, 7)
_BFLOAT16_BIAS = 127


@contextmanager
def open_hdf5(path: Path, member: BinaryIO | None = None) -> Iterator[h5py.File]:
    """Open a self-contained file, or a `member` of it. Damage met here or in the body is a `DamagedFile`."""
    require_file(path)
    with reporting_damage(path):
        if not (member or h5py.is_hdf5(path)):
            raise DamagedFile(f"{path}: not an HDF5 file{_classic_netcdf_hint(path)}")
        with h5py.File(member, "r") if member else _open_unlocked(path) as file:
            _refuse_other_files(path, file)
            yield file


def _classic_netcdf_hint(path: Path) -> str:
    with path.open("rb") as file:
        return ": it is classic netCDF, which `nccopy -k nc4` converts" * (file.read(3) == b"CDF")


def _open_unlocked(path: Path) -> h5py.File:
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking flag" not in str(error):
            raise
        # The calling program has it open in h5py, and HDF5 shares a file only on the first opener's terms.
        return h5py.File(path, "r")


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    """Turn the many ways in which h5py meets a damaged file into one."""
    try:
        yield
    except TrainopsError:
        raise
    except H5PY_ERRORS as error:
        cause = " ".join(str(error.args[-1] if error.args else error).split())
        raise DamagedFile(f"{path}: damaged or unreadable HDF5 file: {cause}") from None


def links(file: h5py.File) -> list[tuple[bytes, int]]:
    """The path and `h5l.TYPE_*` of every link, parents first. A tied object appears under each name."""
    found: list[tuple[bytes, int]] = []
    file.id.links.visit(lambda name, info: found.append((name, info.type)), info=True)
    return found


def _refuse_other_files(path: Path, file: h5py.File) -> None:
    for name, link_type in links(file):
        if kind := _outside_reference(file, name, link_type):
            raise InputError(
                f"{path}: '{name.decode(errors='replace')}' is {kind}, which would read another file. "
                "Copy the data into this one."
            )


def _outside_reference(file: h5py.File, name: bytes, link_type: int) -> str | None:
    if link_type != h5l.TYPE_HARD:
        return None if link_type == h5l.TYPE_SOFT else "an external link"
    member = h5o.open(file.id, name)
    if not isinstance(member, h5d.DatasetID):
        return None
    properties = member.get_create_plist()
    if properties.get_layout() == h5d.VIRTUAL:
        return "a virtual dataset"
    return "a dataset with external storage" if properties.get_external_count() else None


def dataset_dtype(dataset: h5py.Dataset) -> DType | None:
    """The dataset's dtype in native byte order, or None if it is not a numeric tensor."""
    if dataset.shape is None:
        return None
    stored = dataset.id.get_type()
    if is_keras_bfloat16(dataset) or (
        isinstance(stored, h5t.TypeFloatID)
        and stored.get_fields() == _BFLOAT16_FIELDS
        and stored.get_ebias() == _BFLOAT16_BIAS
    ):
        return dtypes.named("bfloat16")
    try:
        return _numeric(stored.dtype)
    except (TypeError, ValueError):  # NumPy has no such type.
        return None


def is_keras_bfloat16(dataset: h5py.Dataset) -> bool:
    """Keras 3 stores them as opaque pairs of bytes, with an attribute that says what they are."""
    stored = dataset.id.get_type()
    if not (isinstance(stored, h5t.TypeOpaqueID) and stored.get_size() == 2):
        return False
    name = dataset.attrs.get("dtype")
    return isinstance(name, str | bytes) and name in ("bfloat16", b"bfloat16")


@functools.cache
def _numeric(dtype: DType) -> DType | None:
    return np.dtype(dtype.name) if dtype.name in dtypes.NAMES else None


def read_dataset(dataset: h5py.Dataset, out: Array | None = None) -> Array:
    """All of a numeric dataset, read straight into `out` (C-contiguous, of its shape) if that is given."""
    if out is None:
        dtype = dataset_dtype(dataset)
        where = place_of(dataset)
        if dtype is None:
            raise InputError(f"{where} is not a numeric tensor")
        out = checked_empty(dataset.shape, dtype, where)
    assert out.shape == dataset.shape, "HDF5 would write past the end of `out`"
    if out.size:
        in_memory = memory_type(dataset, out.dtype)
        with_filters(dataset.id, lambda: dataset.id.read(h5s.ALL, h5s.ALL, out, in_memory))
    return out


def holds_pointers(stored: h5t.TypeID) -> bool:
    try:
        return bool(stored.dtype.hasobject)
    except (TypeError, ValueError):  # NumPy has no such type; plain bytes can still be copied.
        if stored.detect_class(h5t.VLEN) or stored.detect_class(h5t.REFERENCE):
            raise
        return False


def place_of(dataset: h5py.Dataset) -> str:
    return f"{dataset.file.filename}: '{dataset.name[1:]}'"


def memory_type(dataset: h5py.Dataset, dtype: DType) -> h5t.TypeID:
    """How to describe an array of the dataset's `dtype` to HDF5, which converts nothing that is opaque."""
    stored = dataset.id.get_type()
    return stored if isinstance(stored, h5t.TypeOpaqueID) else hdf5_type(dtype)


def with_filters(dataset: h5d.DatasetID, read: Callable[[], T]) -> T:
    """Call `read`. Filters that HDF5 lacks, such as Blosc, Zstandard and LZ4, are loaded if it needs them."""
    try:
        return read()
    except OSError:
        if not (lacked := _lacked_filter(dataset)):
            raise
    where = f"{place_of(h5py.Dataset(dataset, readonly=True))} is compressed with {lacked}"
    import_extra("hdf5plugin", "hdf5", f"{where}, which")
    if _lacked_filter(dataset):
        raise InputError(f"{where}, which neither HDF5 nor hdf5plugin can read")
    return read()


def _lacked_filter(dataset: h5d.DatasetID) -> str | None:
    properties = dataset.get_create_plist()
    for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5z.filter_avail(code):
            return f"filter {code}" + f" ({name.decode(errors='replace').partition(';')[0]})" * bool(name)
    return None


@functools.cache
def hdf5_type(dtype: DType) -> h5t.TypeID:
    """The HDF5 type of a numeric dtype. bfloat16 keeps its bits, and plain h5py reads it as float32.

    Use it for the file, `create_dataset(dtype=h5py.Datatype(hdf5_type(dtype)))`, and for memory,
    `dataset.id.write(memory_space, file_space, array, hdf5_type(dtype))`.
    """
    if not dtypes.is_bfloat16(dtype):
        return h5t.py_create(dtype, logical=True)
    bfloat16 = h5t.IEEE_F32LE.copy()
    bfloat16.set_fields(*_BFLOAT16_FIELDS)
    bfloat16.set_precision(16)
    bfloat16.set_size(2)
    bfloat16.set_ebias(_BFLOAT16_BIAS)
    return bfloat16


@contextmanager
def create_hdf5(binary_file: BinaryIO) -> Iterator[h5py.File]:
    """Write HDF5 into a readable, seekable file. A failed write is raised on leaving the block."""
    guard = _FailureGuard(binary_file)
    creation, access = h5p.create(h5p.FILE_CREATE), h5p.create(h5p.FILE_ACCESS)
    creation.set_obj_track_times(False)  # Before h5py 3.15, `File` stamps the root group with the time.
    access.set_fileobj_driver(h5fd.fileobj_driver, guard)
    # The 1.8 format is the oldest to checksum its metadata, and the newest to reopen after a kill.
    access.set_libver_bounds(h5f.LIBVER_V18, h5f.LIBVER_V18)
    try:
        with h5py.File(h5f.create(repr(guard).encode(), fcpl=creation, fapl=access)) as file:
            yield file
    finally:
        del access  # A traceback would keep it until Python has shut down, and HDF5 then crashes on it.
        if guard.failure:
            raise guard.failure


class _FailureGuard:
    """A file that keeps its first failure from HDF5, which can crash on one, and then does nothing."""

    def __init__(self, file: BinaryIO) -> None:
        self._file: Any = file
        self.failure: BaseException | None = None

    def _attempt(self, operation: Callable[..., Any], *arguments: object) -> Any:
        if self.failure is None:
            try:
                return operation(*arguments)
            except (OSError, KeyboardInterrupt) as failure:
                self.failure = failure
        return 0

    def read(self, size: int = -1) -> bytes:
        return self._attempt(self._file.read, size) or b""

    def readinto(self, buffer: memoryview) -> int:
        return int(self._attempt(self._file.readinto, buffer))

    def write(self, buffer: memoryview) -> None:
        self._attempt(self._file.write, buffer)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._attempt(self._file.seek, offset, whence)

    def tell(self) -> int:
        return int(self._attempt(self._file.tell))

    def truncate(self, size: int) -> None:
        self._attempt(self._file.truncate, size)

    def flush(self) -> None:
        self._attempt(self._file.flush)
