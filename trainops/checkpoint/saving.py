"""Writing a checkpoint in the format that its name asks for."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from trainops.base.arguments import same_file
from trainops.base.dtypes import Array
from trainops.base.files import atomic_write, probe_writable
from trainops.base.keys import RUN_STATE, check_key
from trainops.checkpoint import hdf5_writer
from trainops.checkpoint.base import Checkpoint, TensorType
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.hdf5_reader import Hdf5Checkpoint
from trainops.checkpoint.targets import format_to_write, require_replaceable
from trainops.errors import InputError

# The other formats are imported where they are used, to keep them out of the start-up time.

_MOST_AXES_IN_HDF5 = 32
_DTYPES_LACKED = {"npz": "bfloat16", "safetensors": "complex128"}


def save_checkpoint(
    path: str | Path,
    tensors: Mapping[str, Array],
    *,
    step: int,
    notes: Mapping[str, str | None] = {},
    carry: Checkpoint | None = None,
    drop: Collection[str] = (),
    only: Collection[str] | None = None,
) -> None:
    """Durably replace `path`. Whatever `carry` holds that `tensors` and `notes` do not replace is kept.

    A note of None is left out, as are the carried keys in `drop`. With `only`, just those keys are saved.
    """
    entries = {key: TensorType(value.shape, value.dtype.newbyteorder("=")) for key, value in tensors.items()}
    written = {name: text for name, text in notes.items() if text is not None}
    dropped = [RUN_STATE + name for name in notes.keys() - written if carry and name in carry.notes]
    contents = Contents(entries, tensors.__getitem__, step, written, carry, dict.fromkeys([*dropped, *drop]))
    write_contents(Path(path), contents if only is None else contents.only(only))


def probe_checkpoint(
    path: str | Path,
    entries: Mapping[str, TensorType],
    carry: Checkpoint | None = None,
    *,
    sources: Iterable[Path] = (),
) -> None:
    """Refuse now a save that would fail later, or that would destroy what lies at `path`.

    `sources` are the files, besides `carry`, that the save is made from, and so may replace.
    """
    path = Path(path)
    probe_writable(path)
    _check_entries(path, entries)
    layers = carry.layers if carry else ()
    require_replaceable(path, entries, [*sources, *(layer.path for layer in layers)])
    if carry is not None:
        carry.verify()
        frame = _frame(carry, path)
        for layer in layers:
            if layer is frame and isinstance(layer, Hdf5Checkpoint) and format_to_write(path) == "HDF5":
                hdf5_writer.rehearse(layer)
            else:
                _check_entries(path, {key: kind for key, kind in layer.entries.items() if key not in entries})


def write_contents(path: Path, contents: Contents) -> None:
    format = format_to_write(path)
    if contents.carry and len(contents.carry.layers) > 1:
        contents = contents.carrying(_frame(contents.carry, path), path)
    carry = contents.carry
    # Only from HDF5 to HDF5 can more than tensors and notes be carried.
    if not (isinstance(carry, Hdf5Checkpoint) and format == "HDF5"):
        contents = contents.without_carry(path)
    _check_entries(path, contents.entries)
    with atomic_write(path) as file:
        if format == "npz":
            from trainops.checkpoint import npz

            npz.write(file, contents)
        elif format == "safetensors":
            from trainops.checkpoint import safetensors

            safetensors.write(file, contents, origin=carry)
        else:
            hdf5_writer.write(file, contents)


def _frame(carry: Checkpoint, path: Path) -> Checkpoint:
    """The layer whose attributes a save keeps: the one that it replaces, or the first of its format."""
    suffix = path.suffix.lower()
    return max(
        carry.layers,
        key=lambda layer: (
            same_file(layer.path, path),
            isinstance(layer, Hdf5Checkpoint)
            if format_to_write(path) == "HDF5"
            else layer.path.suffix == suffix,
        ),
    )


def _check_entries(path: Path, entries: Mapping[str, TensorType]) -> None:
    format = format_to_write(path)
    lacked = _DTYPES_LACKED.get(format)
    for key, entry in entries.items():
        check_key(key)
        if lacked and entry.dtype.name == lacked:
            raise InputError(f"cannot write {path}: '{key}' is {lacked}, which .{format} lacks; use .h5")
        if format == "HDF5" and len(entry.shape) > _MOST_AXES_IN_HDF5:
            raise InputError(f"cannot write {path}: '{key}' has more than HDF5's {_MOST_AXES_IN_HDF5} axes")
        if (format, key) == ("safetensors", "__metadata__"):
            raise InputError(f"cannot write {path}: .{format} reserves the key '{key}'")
