"""A directory of `step-000001000.h5` files, and opening whatever a user calls a checkpoint."""

import itertools
import os
import re
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from trainops.base.claim import Claim
from trainops.base.dtypes import Array
from trainops.base.files import sync_folder, temporary_target
from trainops.checkpoint.base import Checkpoint, DamagedCheckpoint
from trainops.checkpoint.formats import open_file
from trainops.checkpoint.saving import save_checkpoint
from trainops.errors import InputError, RunError, log

_NAME = re.compile(r"step-([0-9]{9,})\.h5")

# Where the weights lie in the folder of a SavedModel, a Hugging Face model or an unzipped Keras model.
_WEIGHTS_OF_A_MODEL = (
    "variables/variables.index",
    *(
        "model.safetensors.index.json",
        "model.safetensors",
        "pytorch_model.bin.index.json",
        "pytorch_model.bin",
    ),
    "model.weights.h5",
)


def open_checkpoint(path: str | Path) -> Checkpoint:
    """Open a checkpoint in any format. A directory means its newest sound one, or its model's weights."""
    path = Path(path)
    if not os.path.isdir(path):
        return open_file(path)
    if newest := _newest_sound(path, {}):
        return newest
    from trainops.checkpoint.tf_bundle import open_latest

    weights = next((path / name for name in _WEIGHTS_OF_A_MODEL if os.path.isfile(path / name)), None)
    if weights and not os.path.isfile(path / "checkpoint"):
        return open_file(weights)
    if latest := open_latest(path):
        return latest
    raise InputError(f"{path} holds no checkpoint (no file named like step-000001000.h5)")


def is_step_file(path: Path) -> bool:
    return bool(_NAME.fullmatch(path.name))


class CheckpointDirectory:
    """One run's hold on its directory. `keep` is how many sound checkpoints stay; None keeps all."""

    def __init__(self, path: str | Path, keep: int | None) -> None:
        if keep is not None and keep < 1:
            raise InputError(f"cannot keep {keep} checkpoints: at least 1 must stay")
        self.path = Path(path)
        self._keep = keep
        self._soundness: dict[Path, bool] = {}
        try:
            if not self.path.is_dir():
                self.path.mkdir(parents=True, exist_ok=True)
                sync_folder(self.path.parent)
            self._claim = Claim(self.path)
        except FileExistsError:
            raise InputError(f"cannot keep checkpoints in {self.path}: it is not a directory") from None
        except OSError as error:
            raise InputError(f"cannot keep checkpoints in {self.path}: {error.strerror}") from None
        for name in os.listdir(self.path):
            if _NAME.fullmatch(temporary_target(name) or ""):
                with suppress(OSError):
                    (self.path / name).unlink()

    def file_of(self, step: int) -> Path:
        return self.path / f"step-{step:09}.h5"

    def newest(self) -> Checkpoint | None:
        """The newest checkpoint that verifies, or None if there is none at all."""
        return _newest_sound(self.path, self._soundness)

    def save(
        self,
        tensors: Mapping[str, Array],
        *,
        step: int,
        notes: Mapping[str, str | None] = {},
        carry: Checkpoint | None = None,
        drop: Collection[str] = (),
    ) -> Path:
        """Write the step's checkpoint, and only then remove those that it makes surplus."""
        self._claim.confirm()
        path = self.file_of(step)
        if path.exists() and not self._is_sound(path):
            _set_aside(path)
        save_checkpoint(path, tensors, step=step, notes=notes, carry=carry, drop=drop)
        self._soundness[path] = True
        self.prune(path)
        return path

    def prune(self, newest: Path) -> None:
        """Remove the sound checkpoints before `newest` that are beyond `keep`."""
        if self._keep is None:
            return
        older = itertools.dropwhile(lambda other: other != newest, _newest_first(self.path))
        for surplus in [other for other in older if self._is_sound(other)][self._keep :]:
            try:
                surplus.unlink(missing_ok=True)
            except OSError as error:
                log.warning("cannot remove %s: %s", surplus, error.strerror)
            del self._soundness[surplus]

    def _is_sound(self, path: Path) -> bool:
        if path not in self._soundness:
            try:
                _open_verified(path).close()
                self._soundness[path] = True
            except InputError as error:
                log.warning("%s; it is left in place", error)
                self._soundness[path] = False
        return self._soundness[path]

    def close(self) -> None:
        self._claim.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _newest_first(folder: Path) -> list[Path]:
    try:
        steps = {name: int(match[1]) for name in os.listdir(folder) if (match := _NAME.fullmatch(name))}
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    return [folder / name for name in sorted(steps, key=steps.__getitem__, reverse=True)]


def _open_verified(path: Path) -> Checkpoint:
    with ExitStack() as on_failure:
        checkpoint = on_failure.enter_context(open_file(path))
        checkpoint.verify()
        on_failure.pop_all()
    return checkpoint


def _newest_sound(folder: Path, soundness: dict[Path, bool]) -> Checkpoint | None:
    """Also notes in `soundness` what it finds out."""
    # Listing afresh each time, because a live job may prune a file between the listing and the opening.
    while path := next((path for path in _newest_first(folder) if soundness.get(path, True)), None):
        try:
            checkpoint = _open_verified(path)
        except InputError as error:
            if not os.path.lexists(path):
                continue
            if not isinstance(error, DamagedCheckpoint):
                raise
            log.warning("%s; it is left in place, and an earlier checkpoint is tried", error)
            soundness[path] = False
        else:
            soundness[path] = True
            return checkpoint
    if not all(soundness.values()):
        raise DamagedCheckpoint(f"every checkpoint in {folder} is damaged; move them away to start afresh")
    return None


def _set_aside(path: Path) -> None:
    names = (f"{path.name}.damaged{f'-{count}' if count > 1 else ''}" for count in itertools.count(1))
    aside = next(path.with_name(name) for name in names if not os.path.lexists(path.with_name(name)))
    try:
        path.rename(aside)
    except OSError as error:
        raise RunError(f"cannot set the damaged {path} aside: {error.strerror}") from None
    log.warning("the damaged %s is now %s", path, aside.name)
