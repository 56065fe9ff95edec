"""Copying a checkpoint into another format, under other names, or in another float type."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array, DType
from trainops.base.keys import RUN_STATE, check_key, matching
from trainops.checkpoint import Checkpoint, TensorType, open_checkpoint, probe_checkpoint
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.saving import write_contents
from trainops.errors import InputError, log
from trainops.toolbox.originals import places_in, probe_copy, write_copy
from trainops.toolbox.renaming import renamed_keys
from trainops.tracing.restoring import left_by_optimizers


@dataclass(frozen=True)
class Change:
    """What becomes of one tensor."""

    old_key: str
    new_key: str
    old: TensorType
    new: TensorType


@dataclass(frozen=True)
class Conversion:
    source: Path
    target: Path
    tensors: list[Change]
    left_out: list[str]


def convert_checkpoint(
    source: str | Path,
    target: str | Path,
    *,
    rename: Mapping[str, str] = {},
    only: Collection[str] = (),
    dtype: str | None = None,
    like: str | Path | None = None,
    dry_run: bool = False,
) -> Conversion:
    """Copy the keys that match a glob in `only` (by default, all). `dtype` applies to floats alone.

    With `like`, the target is a copy of that model with these tensors in place of its own.
    """
    if like is not None and dtype is not None:
        raise InputError("--like keeps the original's float types, so it does not go with --dtype")
    float_type = None if dtype is None else dtypes.named(dtype)
    if float_type is not None and not dtypes.is_float(float_type):
        raise InputError(f"cannot convert floats to {dtype}: choose float16, bfloat16, float32 or float64")
    with open_checkpoint(source) as checkpoint:
        new_keys = _new_keys(checkpoint, rename, only)
        if like is not None:
            return _convert_like(checkpoint, new_keys, Path(target), Path(like), dry_run=dry_run)
        changes = {
            new_key: Change(key, new_key, entry, _retyped(entry, float_type))
            for key, entry in checkpoint.entries.items()
            if (new_key := new_keys[key]) is not None
        }
        probe_checkpoint(
            target, {key: change.new for key, change in changes.items()}, sources=[checkpoint.path]
        )
        if not dry_run:
            contents = Contents(
                entries={key: change.new for key, change in changes.items() if change.new != change.old},
                compute=lambda key: _rounded(checkpoint, changes[key]),
                step=checkpoint.step,
                carry=checkpoint,
                moved={old: new for old, new in new_keys.items() if new != old},
            )
            write_contents(Path(target), contents)
    left_out = [key for key in checkpoint.entries if new_keys[key] is None]
    return Conversion(checkpoint.path, Path(target), list(changes.values()), left_out)


def _convert_like(
    tuned: Checkpoint, new_keys: Mapping[str, str | None], target: Path, like: Path, *, dry_run: bool
) -> Conversion:
    names = {new: key for key in tuned.entries if (new := new_keys[key]) is not None}
    with open_checkpoint(like) as original:
        places = places_in(original, tuned, {new: tuned.entries[key] for new, key in names.items()})
        changes = {
            place: Change(names[new], place, tuned.entries[names[new]], original.entries[place])
            for new, stored in places.items()
            for place in stored.places
        }
        layouts = {place: stored for stored in places.values() for place in stored.places}
        probe_copy(target, original, changes, tuned.path)
        upkeep = left_by_optimizers(tuned) | {key for key in tuned.entries if key.startswith(RUN_STATE)}
        if lost := [f"'{key}'" for new, key in names.items() if new not in places and key not in upkeep]:
            log.warning(
                "%s has no place for %s", original.path, ", ".join(lost[:5]) + ", ..." * (len(lost) > 5)
            )
        if not dry_run:
            entries = {place: change.new for place, change in changes.items()}
            contents = Contents(
                entries,
                lambda place: layouts[place].part(place, _rounded(tuned, changes[place]), original),
                original.step,
                carry=original,
            )
            write_copy(target, original, contents)
    used = {change.old_key for change in changes.values()}
    return Conversion(
        tuned.path, target, list(changes.values()), [key for key in tuned.entries if key not in used]
    )


def _new_keys(
    checkpoint: Checkpoint, rename: Mapping[str, str], only: Collection[str]
) -> dict[str, str | None]:
    """The new name of everything in the checkpoint; None for what is left out."""
    for new in filter(None, rename.values()):
        check_key(new)
    new_keys = renamed_keys([*checkpoint.entries, *checkpoint.others], rename)
    new_keys.update((RUN_STATE + name, RUN_STATE + name) for name in checkpoint.notes)
    chosen = matching(new_keys, only) if only else new_keys.keys()
    taken: dict[str, str] = {}
    for old in sorted(chosen):
        if taken.setdefault(new := new_keys[old], old) != old:
            raise InputError(f"cannot rename: '{taken[new]}' and '{old}' would both be '{new}'")
    return {old: new if old in chosen else None for old, new in new_keys.items()}


def _retyped(entry: TensorType, float_type: DType | None) -> TensorType:
    return (
        TensorType(entry.shape, float_type)
        if float_type is not None and dtypes.is_float(entry.dtype)
        else entry
    )


@np.errstate(all="ignore")
def _rounded(checkpoint: Checkpoint, change: Change) -> Array:
    values = checkpoint.read(change.old_key)
    rounded = values.astype(change.new.dtype)
    if overflows := np.count_nonzero(np.isinf(rounded)) - np.count_nonzero(np.isinf(values)):
        log.warning(
            "'%s': %d of its values overflow %s to infinity", change.old_key, overflows, rounded.dtype
        )
    return rounded
