"""Refusing outputs that would land on an input."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from trainops.base.arguments import refuse_overwrite
from trainops.checkpoint.directory import is_step_file
from trainops.checkpoint.hdf5_reader import is_own_checkpoint
from trainops.errors import InputError
from trainops.spec.model import Spec


def refuse_overwrites(spec: Spec, outputs: Mapping[str, Path | None], restore: Sequence[Path]) -> None:
    """An output may not land on an input or on another output. Only `--save` may replace `--restore`."""
    feeds = [*spec.feeds.values(), *(spec.validation.feeds.values() if spec.validation else ())]
    taken = [("the spec", spec.path), *((f"the data of feed '{feed.name}'", feed.file) for feed in feeds)]
    for flag, path in outputs.items():
        rivals = (
            taken
            if flag == "--save"
            else [*taken, *(("the checkpoint to restore", file) for file in restore)]
        )
        refuse_overwrite(flag, path, rivals)
        if flag != "--save" and path and is_step_file(path):
            raise InputError(f"{flag} {path} has the name of a checkpoint in a checkpoint directory")
        if flag != "--save" and path and is_own_checkpoint(path):
            raise InputError(f"{flag} {path} would overwrite a checkpoint with records")
        taken.append((f"the file of {flag}", path))
