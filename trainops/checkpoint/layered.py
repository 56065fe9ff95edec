"""Several checkpoints restored as one, such as a base model and its adapter."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from trainops.base.arguments import Paths, as_paths
from trainops.base.dtypes import Array
from trainops.checkpoint.base import Checkpoint
from trainops.checkpoint.directory import open_checkpoint

# Notes on where a run stands, which mean nothing beside another file's step.
_OF_THE_STEP = ("position", "held_record", "means", "watch")


def open_restored(restore: Paths) -> AbstractContextManager[Checkpoint | None]:
    """What `--restore` names: nothing, one checkpoint, or several."""
    paths = as_paths(restore, "--restore")
    if len(paths) > 1:
        return LayeredCheckpoint(paths)
    return open_checkpoint(paths[0]) if paths else nullcontext()


class LayeredCheckpoint(Checkpoint):
    """Each key and note comes from the last file that has it, and the step from the last of all."""

    format = "layers"

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        super().__init__(paths[-1])

    def _open(self, resources: ExitStack) -> None:
        self._layers = [resources.enter_context(open_checkpoint(path)) for path in self._paths]
        self.path, self.step = self._layers[-1].path, self._layers[-1].step
        for layer in self._layers:
            self.entries |= layer.entries
            self.others |= layer.others
        self.others = {key: kind for key, kind in self.others.items() if key not in self.entries}

    @property
    def layers(self) -> Sequence[Checkpoint]:
        return self._layers

    @property
    def notes(self) -> Mapping[str, str]:
        *earlier, last = self._layers
        kept = {
            name: text for layer in earlier for name, text in layer.notes.items() if name not in _OF_THE_STEP
        }
        return {**kept, **last.notes}

    def _read_into(self, key: str, out: Array) -> None:
        self.origin(key).read(key, out)

    def verify(self) -> None:
        for layer in self._layers:
            layer.verify()
