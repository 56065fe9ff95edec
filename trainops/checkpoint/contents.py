"""What a checkpoint that is about to be written will hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.keys import RUN_STATE
from trainops.checkpoint.base import Checkpoint, TensorType
from trainops.errors import log


@dataclass(frozen=True)
class Contents:
    """New tensors, made one at a time by `compute`, laid over everything that `carry` holds."""

    entries: Mapping[str, TensorType]
    compute: Callable[[str], Array]
    step: int
    notes: Mapping[str, str] = field(default_factory=dict)
    carry: Checkpoint | None = None
    # The new names of some of `carry`'s keys; None leaves one out.
    moved: Mapping[str, str | None] = field(default_factory=dict)

    def tensor(self, key: str) -> Array:
        return np.asarray(self.compute(key), self.entries[key].dtype, order="C")

    def all_notes(self) -> dict[str, str]:
        carried = self.carry.notes if self.carry else {}
        kept = {name: text for name, text in carried.items() if self.moved.get(RUN_STATE + name, name)}
        return dict(sorted({**kept, **self.notes}.items()))

    def without_carry(self, target: Path) -> "Contents":
        """The same with the carried tensors listed as new ones, for a format that can take nothing else."""
        if (carry := self.carry) is None:
            return self
        if lost := [key for key in carry.others if self.moved.get(key, key)]:
            names = ", ".join(f"'{key}'" for key in lost[:5]) + (", ..." if len(lost) > 5 else "")
            log.warning("%s leaves out what is not a numeric tensor in %s: %s", target, carry.path, names)
        origins = {new: old for old in carry.entries if (new := self.moved.get(old, old)) is not None}
        return replace(
            self,
            entries={new: carry.entries[old] for new, old in origins.items()} | dict(self.entries),
            compute=lambda key: self.compute(key) if key in self.entries else carry.read(origins[key]),
            notes=self.all_notes(),
            carry=None,
            moved={},
        )
