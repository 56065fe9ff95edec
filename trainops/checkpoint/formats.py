"""Choosing a file's format by its name, to read it or to write it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TypeGuard

from trainops.base.dtypes import Array
from trainops.base.files import atomic_write, probe_writable
from trainops.base.keys import RUN_STATE, check_key
from trainops.checkpoint import hdf5_writer
from trainops.checkpoint.base import Checkpoint, TensorType
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.hdf5_reader import Hdf5Checkpoint
from trainops.errors import InputError

# The other formats are imported where they are used, to keep them out of the start-up time.

_DTYPES_LACKED = {".npz": "bfloat16", ".safetensors": "complex128"}


def open_file(path: Path) -> Checkpoint:
    suffix = path.suffix.lower()
    if suffix == ".npz":
        from trainops.checkpoint.npz import NpzCheckpoint

        return NpzCheckpoint(path)
    if suffix == ".safetensors":
        from trainops.checkpoint.safetensors import SafetensorsCheckpoint

        return SafetensorsCheckpoint(path)
    if index := _bundle_index(path):
        from trainops.checkpoint.tf_bundle import BundleCheckpoint

        return BundleCheckpoint(index)
    return Hdf5Checkpoint(path)


def _bundle_index(path: Path) -> Path | None:
    """The index of the TensorFlow bundle that `path` is the prefix of, or one of the files of."""
    if path.suffix == ".index":
        return path
    is_part = path.suffix == ".meta" or path.suffix.startswith(".data-")
    index = path.with_suffix(".index") if is_part else Path(f"{path}.index")
    return index if os.path.exists(index) and (is_part or not os.path.isfile(path)) else None


def save_checkpoint(
    path: str | Path,
    tensors: Mapping[str, Array],
    *,
    step: int,
    notes: Mapping[str, str | None] = {},
    carry: Checkpoint | None = None,
) -> None:
    """Durably replace `path`. Whatever `carry` holds that `tensors` and `notes` do not replace is kept.

    A note of None is left out.
    """
    entries = {key: TensorType(value.shape, value.dtype.newbyteorder("=")) for key, value in tensors.items()}
    written = {name: text for name, text in notes.items() if text is not None}
    dropped = {RUN_STATE + name: None for name in notes.keys() - written if carry and name in carry.notes}
    write_contents(Path(path), Contents(entries, tensors.__getitem__, step, written, carry, dropped))


def probe_checkpoint(
    path: str | Path, entries: Mapping[str, TensorType], carry: Checkpoint | None = None
) -> None:
    """Refuse now a save that would fail later, for its place, its format, or what it has to carry."""
    path = Path(path)
    probe_writable(path)
    _check_entries(path, entries)
    if carry is not None:
        carry.verify()
        if _carries_whole(carry, path):
            hdf5_writer.rehearse(carry)
        else:
            _check_entries(path, {key: entry for key, entry in carry.entries.items() if key not in entries})


def _carries_whole(carry: Checkpoint | None, path: Path) -> TypeGuard[Hdf5Checkpoint]:
    """Only from HDF5 to HDF5 can more than tensors and notes be carried."""
    return isinstance(carry, Hdf5Checkpoint) and path.suffix.lower() not in _DTYPES_LACKED


def write_contents(path: Path, contents: Contents) -> None:
    suffix = path.suffix.lower()
    carry = contents.carry
    if not _carries_whole(carry, path):
        contents = contents.without_carry(path)
    _check_entries(path, contents.entries)
    with atomic_write(path) as file:
        if suffix == ".npz":
            from trainops.checkpoint import npz

            npz.write(file, contents)
        elif suffix == ".safetensors":
            from trainops.checkpoint import safetensors

            safetensors.write(file, contents, origin=carry)
        else:
            hdf5_writer.write(file, contents)


def _check_entries(path: Path, entries: Mapping[str, TensorType]) -> None:
    suffix = path.suffix.lower()
    if suffix == ".index":
        raise InputError(f"cannot write {path}: TensorFlow's format is only read; use .h5")
    lacked = _DTYPES_LACKED.get(suffix)
    for key, entry in entries.items():
        check_key(key)
        if lacked and entry.dtype.name == lacked:
            raise InputError(f"cannot write {path}: '{key}' is {lacked}, which {suffix} lacks; use .h5")
        if (suffix, key) == (".safetensors", "__metadata__"):
            raise InputError(f"cannot write {path}: {suffix} reserves the key '{key}'")
