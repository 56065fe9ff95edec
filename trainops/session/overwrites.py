"""Refusing outputs that would land on an input."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import h5py

from trainops.base.arguments import refuse_overwrite
from trainops.base.files import DamagedFile
from trainops.base.hdf5 import open_hdf5
from trainops.checkpoint.directory import is_step_file
from trainops.checkpoint.hdf5_reader import is_own_checkpoint
from trainops.errors import InputError
from trainops.records.formats import STDOUT, named_format
from trainops.spec.model import Spec


def inputs_of(spec: Spec) -> list[tuple[str, Path | None]]:
    """Every file that the spec reads, each named by a few words."""
    feeds = [*spec.feeds.values(), *(spec.validation.feeds.values() if spec.validation else ())]
    return [
        ("the spec", spec.path),
        *(("an included spec", path) for path in spec.included),
        *((f"the data of feed '{feed.name}'", path) for feed in feeds for path in feed.files),
        *(("the spec's own data", path) for path in spec.set_aside if os.path.exists(path)),
    ]


def refuse_overwrites(spec: Spec, outputs: Mapping[str, Path | None], restore: Sequence[Path]) -> None:
    """An output may not land on an input or on another output. Only a save may replace `--restore`."""
    taken = inputs_of(spec)
    restored = [("the checkpoint to restore", file) for file in restore]
    for flag, path in outputs.items():
        if path is None or path == STDOUT:
            continue
        refuse_overwrite(flag, path, [*restored, *taken] if flag == "--out" else taken)
        if flag != "--save" and is_step_file(path):
            raise InputError(f"{flag} {path} has the name of a checkpoint in a checkpoint directory")
        if flag == "--out":
            require_only_records(path, spec.outputs)
        taken.append((f"the file of {flag}", path))


def require_only_records(path: Path, outputs: Iterable[str]) -> None:
    """Records and results replace their like, and never a checkpoint, a model or another tool's HDF5."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return
    if is_own_checkpoint(path):
        raise InputError(f"--out {path} would overwrite a checkpoint with records")
    if h5py.is_hdf5(path):
        if key := _foreign_contents(path, outputs):
            raise InputError(f"--out {path} would overwrite HDF5 that is not records: it holds '{key}'")
    elif named_format(path) is None:  # `--format` allows any name.
        with path.open("rb") as file:
            if b"\0" in file.read(1 << 16):
                raise InputError(f"--out {path} would overwrite a file that is not text")


def _foreign_contents(path: Path, outputs: Iterable[str]) -> str | None:
    """Something that would be lost, in HDF5 that holds neither records nor results."""
    from trainops.records.hdf5_layout import STEPS
    from trainops.records.hdf5_tables import RESULTS_MARK

    with suppress(DamagedFile), open_hdf5(path) as file:
        if STEPS not in file and RESULTS_MARK not in file.attrs:
            groups = {name.partition("/")[0] for name in outputs}
            return next((name for name in [*file, *file.attrs] if name not in groups), None)
    return None
