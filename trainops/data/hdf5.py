"""Feeds from HDF5 datasets, memory-mapped where they lie in the file as one block."""

from collections.abc import Mapping
from pathlib import Path

import h5py

from trainops.base.dtypes import Array
from trainops.base.hdf5 import dataset_dtype, links, memory_type, open_hdf5, read_dataset
from trainops.base.netcdf import packing_of
from trainops.data.files import map_array
from trainops.data.keys import choose_key
from trainops.data.messages import blaming


def read_hdf5(path: Path, keys: Mapping[str, str | None]) -> dict[str, Array]:
    """The array for each feed, given each feed's key."""
    with open_hdf5(path) as file:
        chosen = {}
        for feed, key in keys.items():
            with blaming(feed):
                chosen[feed] = _find(path, file, key)
        arrays = {name: _read(path, file[name]) for name in dict.fromkeys(chosen.values())}
    return {feed: arrays[name] for feed, name in chosen.items()}


def _find(path: Path, file: h5py.File, key: str | None) -> str:
    if key and isinstance(file.get(key), h5py.Dataset):
        return key.lstrip("/")
    members = ((name.decode(errors="replace"), file.get(name)) for name, _ in links(file))
    datasets = ((name, member) for name, member in members if isinstance(member, h5py.Dataset))
    arrays = [name for name, dataset in datasets if dataset_dtype(dataset) is not None]
    return choose_key(path, key, arrays)


def _read(path: Path, dataset: h5py.Dataset) -> Array:
    dtype, offset = dataset_dtype(dataset), dataset.id.get_offset()
    packing = None if dtype is None else packing_of(dataset, dtype)
    if packing and (offset is None or packing.changes(dataset)):
        return packing.unpack(dataset)
    # A dataset that was never written has no storage, whatever offset it reports.
    is_one_block = offset is not None and dataset.id.get_storage_size() > 0
    if dtype is not None and is_one_block and dataset.id.get_type() == memory_type(dataset, dtype):
        mapped = map_array(path, offset, dtype, dataset.shape)
        if mapped is not None:
            return mapped
    return read_dataset(dataset)
