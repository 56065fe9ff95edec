"""Carrying datasets and attributes of any type from one HDF5 file into another.

HDF5's own object copy would keep unchecksummed headers, refuse files in a newer format, and break references.
"""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5o, h5p, h5r, h5s, h5t, h5z

from trainops.base.dtypes import Array, DType, is_bfloat16
from trainops.base.hdf5 import H5PY_ERRORS, hdf5_type, holds_pointers, is_keras_bfloat16, with_filters
from trainops.base.memory import require_memory
from trainops.base.netcdf import PACKING_ATTRIBUTES
from trainops.checkpoint import layout
from trainops.checkpoint.hdf5_reader import CHECKSUM_NAME, Hdf5Checkpoint
from trainops.checkpoint.hdf5_tree import decoded, encoded

# Other filters may change values when applied again, or be missing where the file is next read.
_LOSSLESS_FILTERS = (h5z.FILTER_DEFLATE, h5z.FILTER_SHUFFLE, h5z.FILTER_FLETCHER32, h5z.FILTER_LZF)


class Carrier:
    """Copies from `source` into `target`. Whatever may refer to other objects waits for `finish`."""

    def __init__(self, source: Hdf5Checkpoint, target: h5py.File) -> None:
        self.source = source
        self._target = target
        self._heirs: list[tuple[str, str]] = []
        self._unfilled: list[tuple[str, str]] = []
        # By new path, the attributes that said how the old values were stored.
        self._outdated: dict[str, Collection[str]] = {}

    def copy(self, old_path: str, new_path: str, link_properties: h5p.PropLCID) -> Any:
        """Copy a dataset or a named type, without its attributes."""
        old, name = h5o.open(self.source.file.id, encoded(old_path)), encoded(new_path)
        if isinstance(old, h5t.TypeID):
            return _with_same_type(old, lambda stored: stored.commit(self._target.id, name, link_properties))
        space, storage = old.get_space(), _storage_like(old)
        new = _with_same_type(
            old.get_type(),
            lambda stored: h5d.create(self._target.id, name, stored, space, storage, link_properties),
        )
        if holds_pointers(old.get_type()):
            self._unfilled.append((old_path, new_path))
        else:
            self._copy_values(old_path, old, new, (h5s.ALL, h5s.ALL))
        return new

    def replacement_type(self, old_path: str, new_path: str, dtype: DType) -> h5t.TypeID:
        """The type in which to store new values for a dataset, so that the file's own tool reads them."""
        if self.source.is_packed(old_path):
            self._outdated[new_path] = PACKING_ATTRIBUTES
        elif old_path in self.source.paths_with_attributes:
            old = self.source.file[encoded(old_path)]
            if isinstance(old, h5py.Dataset) and is_keras_bfloat16(old):
                if is_bfloat16(dtype):
                    return old.id.get_type().copy()
                self._outdated[new_path] = ["dtype"]
        return hdf5_type(dtype)

    def inherit(self, old_path: str, new_path: str) -> None:
        """Let the new object take the old one's attributes, and the references to it."""
        self._heirs.append((old_path, new_path))

    def finish(self) -> None:
        for old_path, new_path in self._unfilled:
            old, new = self._open(old_path, new_path)
            self._copy_values(old_path, old, new, (h5s.ALL, h5s.ALL))
        for old_path, new_path in self._heirs:
            if old_path in self.source.paths_with_attributes:
                self._copy_attributes(old_path, new_path)

    def _copy_attributes(self, old_path: str, new_path: str) -> None:
        old, new = self._open(old_path, new_path)
        names: list[bytes] = []
        h5a.iterate(old, names.append)
        left_out = layout.ROOT_ATTRIBUTES if new_path == "/" else self._outdated.get(new_path, ())
        for name in sorted(names):
            if name != CHECKSUM_NAME and decoded(name) not in left_out:
                attribute = h5a.open(old, name)
                create = functools.partial(h5a.create, new, name, space=attribute.get_space())
                self._copy_values(old_path, attribute, _with_same_type(attribute.get_type(), create), ())

    def _open(self, old_path: str, new_path: str) -> tuple[Any, Any]:
        return h5o.open(self.source.file.id, encoded(old_path)), h5o.open(self._target.id, encoded(new_path))

    def _copy_values(self, path: str, old: Any, new: Any, selections: tuple[Any, ...]) -> None:
        if old.shape is None or 0 in old.shape:
            return
        stored = old.get_type()
        require_memory(math.prod(old.shape) * stored.get_size(), f"{self.source.path}: '{path}'")
        if holds_pointers(stored):
            values, in_memory = np.zeros(old.shape, old.dtype), h5t.py_create(old.dtype)
        else:
            values, in_memory = np.empty(old.shape, f"V{stored.get_size()}"), stored
        read = functools.partial(old.read, *selections, values, in_memory)
        if isinstance(old, h5d.DatasetID):
            with_filters(old, read)
        else:
            read()
        self._repoint(values)
        new.write(*selections, values, in_memory)

    def _repoint(self, values: Array) -> None:
        """Make every reference in `values`, however nested, refer to the new file."""
        if values.dtype.names:
            for name in values.dtype.names:
                self._repoint(values[name])
        elif values.dtype.hasobject:
            for index, value in np.ndenumerate(values):
                if isinstance(value, np.ndarray):
                    self._repoint(value)
                elif isinstance(value, h5r.Reference) and value:
                    values[index] = self._new_reference(value)

    @functools.cached_property
    def _new_paths(self) -> dict[int | None, str]:
        """By the old object's address."""
        addresses = {name.path: name.address for name in self.source.names}
        return {addresses[old]: new for old, new in reversed(self._heirs)}

    def _new_reference(self, old: h5r.Reference) -> h5r.Reference:
        file = self.source.file.id
        try:
            path = encoded(self._new_paths[h5o.get_info(h5r.dereference(old, file)).addr])
        except (KeyError, ValueError):  # It was left out, or was already gone.
            return type(old)()
        if isinstance(old, h5r.RegionReference):
            return h5r.create(self._target.id, path, h5r.DATASET_REGION, h5r.get_region(old, file))
        return h5r.create(self._target.id, path, h5r.OBJECT)


def _with_same_type(stored: h5t.TypeID, create: Callable[[h5t.TypeID], Any]) -> Any:
    try:
        return create(stored.copy())
    except H5PY_ERRORS:  # Its encoding is too new for format 1: describe it afresh.
        return create(h5t.py_create(stored.dtype, logical=True))


def _storage_like(dataset: h5d.DatasetID) -> h5p.PropDCID:
    old, new = dataset.get_create_plist(), h5p.create(h5p.DATASET_CREATE)
    new.set_obj_track_times(False)
    if old.get_layout() == h5d.CHUNKED:
        new.set_chunk(old.get_chunk())
        for code, flags, settings, _ in map(old.get_filter, range(old.get_nfilters())):
            if code in _LOSSLESS_FILTERS:
                new.set_filter(code, flags, settings)
    if old.fill_value_defined() == h5d.FILL_VALUE_USER_DEFINED and dataset.dtype.kind in "iuf":
        fill = np.zeros(1, dataset.dtype)
        old.get_fill_value(fill)
        new.set_fill_value(fill)
    return new
