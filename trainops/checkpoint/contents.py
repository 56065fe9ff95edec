"""What a checkpoint that is about to be written will hold."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.keys import RUN_STATE
from trainops.checkpoint.base import Checkpoint, TensorType, bytes_of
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
    # Entries that hold the same values as another, and may be stored as further names of it.
    ties: Mapping[str, str] = field(default_factory=dict)

    def tensor(self, key: str) -> Array:
        return np.asarray(self.compute(key), self.entries[key].dtype, order="C")

    def all_notes(self) -> dict[str, str]:
        carried = self.carry.notes if self.carry else {}
        kept = {name: text for name, text in carried.items() if self.moved.get(RUN_STATE + name, name)}
        return dict(sorted({**kept, **self.notes}.items()))

    def same_data(self, first: str, second: str) -> bool:
        return self.entries[first] == self.entries[second] and np.array_equal(
            bytes_of(self.tensor(first)), bytes_of(self.tensor(second))
        )

    def only(self, keys: Collection[str]) -> "Contents":
        """Just these tensors, new or carried, with the step and the notes."""
        listed = self._listing(self._carried())
        entries = {key: entry for key, entry in listed.entries.items() if key in keys}
        return Contents(entries, listed.compute, self.step, self.all_notes())

    def carrying(self, layer: Checkpoint, target: Path) -> "Contents":
        """The same with one layer of `carry` as the carry, and the others' tensors listed as new ones."""
        assert self.carry
        for other in self.carry.layers:
            if other is not layer:
                self._warn_of_losses(other, target)
        notes = self.all_notes()
        foreign = {new: old for new, old in self._carried().items() if self.carry.origin(old) is not layer}
        moved = {old: new for old, new in self.moved.items() if old in layer.entries}
        moved |= {RUN_STATE + name: None for name in layer.notes if name not in notes}
        return replace(self._listing(foreign), notes=notes, carry=layer, moved=moved)

    def without_carry(self, target: Path) -> "Contents":
        """The same with the carried tensors listed as new ones, for a format that can take nothing else."""
        if (carry := self.carry) is None:
            return self
        self._warn_of_losses(carry, target)
        carried = self._carried()
        groups: dict[str, list[str]] = {}
        for new, old in sorted(carried.items(), key=lambda names: names[1] in carry.ties):
            groups.setdefault(carry.ties.get(old, old), []).append(new)
        # New data for one name of a tensor is new data for its other names, unless they have their own.
        sources, ties = dict[str, str](), dict[str, str]()
        for names in groups.values():
            lead = next((name for name in names if name in self.entries), names[0])
            sources |= {name: lead for name in names if name not in self.entries}
            tied = [name for name in names if name == lead or name in sources or self.same_data(name, lead)]
            ties |= dict.fromkeys(tied[1:], tied[0])
        listed = self._listing(carried)
        return Contents(
            {key: listed.entries[sources.get(key, key)] for key in listed.entries},
            lambda key: listed.compute(sources.get(key, key)),
            self.step,
            self.all_notes(),
            ties=ties,
        )

    def _carried(self) -> dict[str, str]:
        """The key in `carry` of each tensor that is kept, by its new key."""
        keys = self.carry.entries if self.carry else ()
        return {new: old for old in keys if (new := self.moved.get(old, old)) is not None}

    def _listing(self, carried: Mapping[str, str]) -> "Contents":
        if (carry := self.carry) is None:
            return self
        return replace(
            self,
            entries={new: carry.entries[old] for new, old in carried.items()} | dict(self.entries),
            compute=lambda key: self.compute(key) if key in self.entries else carry.read(carried[key]),
        )

    def _warn_of_losses(self, source: Checkpoint, target: Path) -> None:
        if lost := [key for key in source.others if self.moved.get(key, key)]:
            names = ", ".join(f"'{key}'" for key in lost[:5]) + (", ..." if len(lost) > 5 else "")
            log.warning("%s leaves out what is not a numeric tensor in %s: %s", target, source.path, names)
