"""Refusing outputs that would land on an input."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import h5py

from trainops.base.arguments import refuse_overwrite
from trainops.base.files import DamagedFile
from trainops.base.hdf5 import open_hdf5
from trainops.checkpoint.directory import is_step_file
from trainops.checkpoint.hdf5_reader import is_own_checkpoint
from trainops.errors import InputError
from trainops.records.formats import STDOUT
from trainops.spec.model import Spec


def refuse_overwrites(spec: Spec, outputs: Mapping[str, Path | None], restore: Sequence[Path]) -> None:
    """An output may not land on an input or on another output. Only a save may replace `--restore`."""
    feeds = [*spec.feeds.values(), *(spec.validation.feeds.values() if spec.validation else ())]
    taken = [("the spec", spec.path), *((f"the data of feed '{feed.name}'", feed.file) for feed in feeds)]
    restored = [("the checkpoint to restore", file) for file in restore]
    for flag, path in outputs.items():
        if path is None or path == STDOUT:
            continue
        is_state = flag != "--out"
        refuse_overwrite(flag, path, taken if is_state else [*taken, *restored])
        if flag != "--save" and is_step_file(path):
            raise InputError(f"{flag} {path} has the name of a checkpoint in a checkpoint directory")
        if not is_state and is_own_checkpoint(path):
            raise InputError(f"{flag} {path} would overwrite a checkpoint with records")
        if not is_state and (key := _foreign_contents(path, spec)):
            raise InputError(f"{flag} {path} would overwrite HDF5 that is not records: it holds '{key}'")
        taken.append((f"the file of {flag}", path))


def _foreign_contents(path: Path, spec: Spec) -> str | None:
    """Something that would be lost, in HDF5 that holds neither records nor results."""
    if os.path.isfile(path) and os.access(path, os.R_OK) and h5py.is_hdf5(path):
        from trainops.records.hdf5_layout import STEPS
        from trainops.records.hdf5_tables import RESULTS_MARK

        with suppress(DamagedFile), open_hdf5(path) as file:
            if STEPS not in file and RESULTS_MARK not in file.attrs:
                outputs = {name.partition("/")[0] for name in spec.outputs}
                return next((name for name in [*file, *file.attrs] if name not in outputs), None)
    return None
