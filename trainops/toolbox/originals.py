"""Handing tuned weights back in a copy of the model that they came from."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from trainops.base import dtypes
from trainops.base.arguments import refuse_overwrite
from trainops.base.files import atomic_write, probe_writable
from trainops.checkpoint import Checkpoint, TensorType, open_checkpoint, probe_checkpoint
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.hdf5_reader import Hdf5Checkpoint
from trainops.checkpoint.keras import KerasCheckpoint
from trainops.checkpoint.onnx import OnnxCheckpoint
from trainops.checkpoint.saving import write_contents
from trainops.errors import InputError
from trainops.interop.keras.originals import origins
from trainops.interop.keras.weights import Stored

_SUFFIXES = {KerasCheckpoint: ".keras", OnnxCheckpoint: ".onnx"}


def places_in(original: Checkpoint, source: Checkpoint, tuned: Mapping[str, TensorType]) -> dict[str, Stored]:
    """Where in `original` each of the `tuned` tensors belongs, if anywhere."""
    known = {key: Stored([key]) for key in original.entries} | origins(original, source)
    places = {key: known[key] for key in tuned if key in known}
    if not places:
        raise InputError(
            f"{source.path} has none of the weights of {original.path}: was it imported from that file?"
        )
    misfits = [
        f"  '{key}' is {tuned[key]}, not {wanted}"
        for key, stored in places.items()
        if not _fits(tuned[key], wanted := stored.type(original))
    ]
    if misfits:
        raise InputError("\n".join([f"{source.path} does not fit {original.path}:", *misfits]))
    return places


def _fits(tuned: TensorType, wanted: TensorType) -> bool:
    kinds = {(dtypes.is_float(each.dtype), each.dtype.kind == "c") for each in (tuned, wanted)}
    is_count = not tuned.shape and tuned.dtype.kind == "i"  # Some tools count in a float.
    return tuned.shape == wanted.shape and (len(kinds) == 1 or is_count)


def probe_copy(target: Path, original: Checkpoint, keys: Collection[str], source: Path) -> None:
    """Refuse now a copy that could not be written, or that would replace anything but an earlier copy."""
    refuse_overwrite("TARGET", target, [("the original", original.path), ("the tuned weights", source)])
    if (suffix := _SUFFIXES.get(type(original))) is None:
        if not isinstance(original, Hdf5Checkpoint) and original.format not in ("npz", "safetensors"):
            raise InputError(f"--like {original.path}: its format, {original.format}, is only read")
        suffix = original.path.suffix.lower()
    if target.suffix.lower() != suffix and {target.suffix.lower(), suffix} != {".h5", ".hdf5"}:
        raise InputError(f"cannot write {target}: a copy of {original.path} must end in {suffix}")
    if _is_copy(target, original):
        probe_writable(target)
    elif type(original) not in _SUFFIXES:
        probe_checkpoint(target, {key: original.entries[key] for key in keys}, original)
    elif os.path.isfile(target) and os.path.getsize(target):
        raise InputError(f"{target} is not replaced: it is no copy of {original.path}. Choose another name.")
    else:
        probe_writable(target)


def _is_copy(path: Path, original: Checkpoint) -> bool:
    with suppress(InputError), open_checkpoint(path) as other:
        return type(other) is type(original) and other.entries == original.entries
    return False


def write_copy(target: Path, original: Checkpoint, contents: Contents) -> None:
    if isinstance(original, KerasCheckpoint):
        with atomic_write(target) as file:
            original.write_copy(file, contents)
    elif isinstance(original, OnnxCheckpoint):
        with atomic_write(target) as file:
            original.write_copy(file, target, contents)
    else:
        write_contents(target, contents)
