"""Reading format 1, and any other HDF5 file as a checkpoint at step 0."""

import functools
import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import h5py
import numpy as np
import xxhash
from h5py import h5a, h5o, h5s, h5t

from trainops.base.dtypes import Array
from trainops.base.hdf5 import (
    dataset_dtype,
    hdf5_type,
    holds_pointers,
    memory_type,
    open_hdf5,
    read_dataset,
    reporting_damage,
    with_filters,
)
from trainops.base.keys import RUN_STATE
from trainops.base.memory import require_memory
from trainops.base.netcdf import Packing, packing_of
from trainops.checkpoint import layout
from trainops.checkpoint.base import (
    BLOCK_ELEMENTS,
    Checkpoint,
    DamagedCheckpoint,
    TensorType,
    bytes_of,
    checksum_of,
)
from trainops.checkpoint.hdf5_tree import build_tree, encoded, leaves, read_names
from trainops.errors import InputError

CHECKSUM_NAME = layout.CHECKSUM_ATTRIBUTE.encode()
CHECKSUM_DTYPE = np.dtype("S16")

_KINDS = {
    h5t.STRING: "text",
    h5t.COMPOUND: "records",
    h5t.REFERENCE: "references",
    h5t.VLEN: "ragged",
    h5t.ARRAY: "arrays",
    h5t.OPAQUE: "opaque",
}


def is_own_checkpoint(path: Path) -> bool:
    """Whether trainops saved this file as a checkpoint. Other HDF5 may as well be records."""
    if os.path.isfile(path):
        with suppress(InputError), open_hdf5(path) as file:
            return layout.FORMAT_ATTRIBUTE in file.attrs
    return False


class Hdf5Checkpoint(Checkpoint):
    format = "HDF5"

    def _open(self, resources: ExitStack) -> None:
        self.file = self._open_file(resources)
        self._paths: dict[str, str] = {}
        self._checksums: dict[str, str] = {}
        self._packings: dict[str, Packing] = {}
        self._note_keys: list[str] = []
        self.checksummed = self._checksums.keys()
        self._read_header()
        self.names = read_names(self.file)
        first_keys: dict[str, str] = {}
        for key, link in sorted(leaves(build_tree(self.names), self.path), key=lambda leaf: leaf[0]):
            if link.node and link.node.source:
                self._paths[key] = link.node.source
                self._list(key)
                if key in self.entries and (first := first_keys.setdefault(link.node.source, key)) != key:
                    self.ties[key] = first
            else:
                self.others[key] = "dangling link"

    def _open_file(self, resources: ExitStack) -> h5py.File:
        return resources.enter_context(open_hdf5(self.path))

    def _read_header(self) -> None:
        attributes = self.file.attrs
        if layout.FORMAT_ATTRIBUTE not in attributes:
            return
        version, step = attributes[layout.FORMAT_ATTRIBUTE], attributes.get(layout.STEP_ATTRIBUTE, 0)
        if not (isinstance(version, np.integer) and version == layout.FORMAT):
            raise InputError(
                f"{self.path} is in checkpoint format {version}, and this version of trainops reads "
                f"format {layout.FORMAT}. Upgrade trainops."
            )
        if not (isinstance(step, int | np.integer) and 0 <= step < 1 << 63):
            raise DamagedCheckpoint(f"{self.path}: its step, {step}, is not a count")
        self.format, self.step = f"trainops format {version}", int(step)
        self.is_own = True

    def _list(self, key: str) -> None:
        member = h5o.open(self.file.id, encoded(self._paths[key]))
        if not isinstance(member, h5py.h5d.DatasetID):
            self.others[key] = "named type"
            return
        dataset = h5py.Dataset(member, readonly=True)
        if h5a.exists(member, CHECKSUM_NAME):
            self._checksums[key] = _read_checksum(h5a.open(member, CHECKSUM_NAME))
        if (dtype := dataset_dtype(dataset)) is not None:
            # What has a checksum was saved from a run's state, whatever attributes it inherited.
            if key not in self._checksums and (packing := packing_of(dataset, dtype)):
                self._packings[self._paths[key]], dtype = packing, packing.dtype
            self.entries[key] = TensorType(dataset.shape, dtype)
        elif key.startswith(RUN_STATE) and dataset.shape == () and dataset.dtype.kind == "S":
            self._note_keys.append(key)
        elif dataset.shape is None:
            self.others[key] = "no data"
        else:
            self.others[key] = _KINDS.get(member.get_type().get_class(), "unsupported type")

    def _dataset(self, key: str) -> h5py.Dataset:
        return h5py.Dataset(h5o.open(self.file.id, encoded(self._paths[key])), readonly=True)

    def _check(self, key: str, found: str) -> None:
        if self._checksums.get(key, found) != found:
            raise self._checksum_failure(key)

    @functools.cached_property
    def notes(self) -> Mapping[str, str]:
        return {key.removeprefix(RUN_STATE): self._read_note(key) for key in self._note_keys}

    def _read_note(self, key: str) -> str:
        with reporting_damage(self.path):
            dataset = self._dataset(key)
            require_memory(dataset.dtype.itemsize, f"{self.path}: '{key}'")
            stored = np.empty((), dataset.dtype)
            dataset.id.read(h5s.ALL, h5s.ALL, stored, dataset.id.get_type())
            self._check(key, checksum_of(bytes_of(stored)))
            return stored.tobytes().removesuffix(b"\0").decode(errors="surrogatepass")

    def _read_into(self, key: str, out: Array) -> None:
        with reporting_damage(self.path):
            packing = self._packings.get(self._paths[key])
            (packing.unpack if packing else read_dataset)(self._dataset(key), out)
        if key in self._checksums:
            self._check(key, checksum_of(bytes_of(out)))

    def blocks(self, key: str) -> Iterator[Array]:
        entry = self.entries[key]
        with reporting_damage(self.path):
            dataset = self._dataset(key)
            # Slicing across compressed chunks would inflate each many times.
            if (
                entry.size <= BLOCK_ELEMENTS
                or dataset.id.get_offset() is None
                or self.is_packed(self._paths[key])
            ):
                yield from super().blocks(key)
                return
            digest = xxhash.xxh3_64()
            selection = dataset.id.get_space()
            for start, count in _slabs(entry.shape):
                block = np.empty(math.prod(count), entry.dtype)
                selection.select_hyperslab(start, count)
                dataset.id.read(h5s.create_simple(count), selection, block, memory_type(dataset, entry.dtype))
                digest.update(bytes_of(block))
                yield block
        self._check(key, digest.hexdigest())

    def is_packed(self, path: str) -> bool:
        return path in self._packings

    def stored_bytes(self, key: str) -> bytes | None:
        if self.others[key] in ("dangling link", "named type", "no data"):
            return b""
        with reporting_damage(self.path):
            dataset = self._dataset(key)
            stored = dataset.id.get_type()
            require_memory(dataset.size * stored.get_size(), f"{self.path}: '{key}'")
            return with_filters(dataset.id, lambda: _bytes_of_values(dataset))

    @functools.cached_property
    def paths_with_attributes(self) -> set[str]:
        """Those with any that format 1 does not define."""
        defined = {self._paths[key]: 1 for key in self._checksums}
        defined["/"] = sum(name in self.file.attrs for name in layout.ROOT_ATTRIBUTES)
        return {name.path for name in self.names if name.attribute_count > defined.get(name.path, 0)}

    def extras(self) -> list[str]:
        with reporting_damage(self.path):
            described = sorted(self.paths_with_attributes)
            return [*self.others, *(name for path in described for name in self.file[path].attrs)]

    @functools.cached_property
    def _keys_by_path(self) -> dict[str, str]:
        return {self._paths[key]: key for key in self.entries}

    def checksum_at(self, path: str) -> str | None:
        """The checksum of the tensor stored at `path`, verified if it had one. None for anything else."""
        if (key := self._keys_by_path.get(path)) is None or self.is_packed(path):
            return None
        digest = xxhash.xxh3_64()
        for block in self.blocks(key):
            digest.update(bytes_of(block))
        return digest.hexdigest()


def _bytes_of_values(dataset: h5py.Dataset) -> bytes | None:
    """None for references, which mean nothing outside their file."""
    stored = dataset.id.get_type()
    if stored.detect_class(h5t.REFERENCE):
        return None
    if holds_pointers(stored):
        with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
            return repr(dataset[()]).encode()
    values = np.zeros(dataset.shape, f"V{stored.get_size()}")
    if values.size:
        dataset.id.read(h5s.ALL, h5s.ALL, values, stored)
    return bytes(stored.encode()) + repr(dataset.shape).encode() + values.tobytes()


def _read_checksum(attribute: h5a.AttrID) -> str:
    if attribute.shape != ():
        return ""
    stored = np.empty((), CHECKSUM_DTYPE)
    attribute.read(stored, hdf5_type(CHECKSUM_DTYPE))
    return stored.tobytes().decode(errors="replace")


def _slabs(shape: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], tuple[int, ...]]]:
    """The starts and extents of small boxes that cover `shape` in C order."""
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= BLOCK_ELEMENTS)
    inner = shape[axis + 1 :]
    rows = BLOCK_ELEMENTS // math.prod(inner)
    for outer in np.ndindex(shape[:axis]):
        for row in range(0, shape[axis], rows):
            yield (*outer, row, *[0] * len(inner)), (*[1] * axis, min(rows, shape[axis] - row), *inner)
