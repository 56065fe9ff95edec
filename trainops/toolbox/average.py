"""The mean of several checkpoints."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.base.keys import RUN_STATE
from trainops.base.memory import require_memory
from trainops.checkpoint import Checkpoint, TensorType, open_checkpoint, probe_checkpoint
from trainops.checkpoint.contents import Contents
from trainops.checkpoint.saving import write_contents
from trainops.errors import InputError, log
from trainops.toolbox.unread import compare_unread

_MOST_MISMATCHES_SHOWN = 20


@dataclass(frozen=True)
class Average:
    """`newest` gave the step and everything that was not averaged."""

    target: Path
    newest: Path
    step: int
    averaged: list[str]
    copied: list[str]


def average_checkpoints(sources: Sequence[str | Path], target: str | Path) -> Average:
    """Average floats in float64. The rest comes from the source with the highest step (the last such)."""
    if not sources:
        raise InputError("there are no checkpoints to average")
    with ExitStack() as resources:
        checkpoints = [resources.enter_context(open_checkpoint(source)) for source in sources]
        _require_same_tensors(checkpoints)
        newest = max(reversed(checkpoints), key=lambda checkpoint: checkpoint.step)
        averaged = {key: entry for key, entry in _model(newest).items() if dtypes.is_inexact(entry.dtype)}
        probe_checkpoint(target, newest.entries, sources=[checkpoint.path for checkpoint in checkpoints])
        write_contents(
            Path(target), Contents(averaged, lambda key: _mean(checkpoints, key), newest.step, carry=newest)
        )
    copied = [key for key in newest.entries if key not in averaged]
    return Average(Path(target), newest.path, newest.step, list(averaged), copied)


def _model(checkpoint: Checkpoint) -> dict[str, TensorType]:
    return {key: entry for key, entry in checkpoint.entries.items() if not key.startswith(RUN_STATE)}


def _require_same_tensors(checkpoints: Sequence[Checkpoint]) -> None:
    first, *others = checkpoints
    expected = _model(first)
    for other in others:
        found = _model(other)
        mismatches = [
            f"  {key}: {expected.get(key, 'missing')} against {found.get(key, 'missing')}"
            for key in sorted(expected.keys() | found.keys())
            if expected.get(key) != found.get(key)
        ]
        if len(mismatches) > _MOST_MISMATCHES_SHOWN:
            mismatches[_MOST_MISMATCHES_SHOWN:] = [f"  and {len(mismatches) - _MOST_MISMATCHES_SHOWN} more"]
        if mismatches:
            raise InputError(
                "\n".join([f"{first.path} and {other.path} hold different tensors:", *mismatches])
            )
        for unread in compare_unread(first, other):
            problem = f"cannot average '{unread.key}' of {first.path} and {other.path}: {unread.finding}"
            if first.others.get(unread.key) == "opaque":  # Weights, most likely, of a type that HDF5 lacks.
                raise InputError(f"{problem}. To leave it out, use 'trainops convert --only'.")
            if unread.may_be_numbers:
                log.warning("%s", problem)


@np.errstate(all="ignore")
def _mean(checkpoints: Sequence[Checkpoint], key: str) -> Array:
    first, *others = checkpoints
    entry = first.entries[key]
    wide = TensorType(entry.shape, np.dtype(np.complex128 if entry.dtype.kind == "c" else np.float64))
    require_memory(wide.nbytes + entry.nbytes, f"averaging '{key}'")
    values = first.read(key)
    total = values.astype(wide.dtype)
    for other in others:
        total += other.read(key, values)
    total /= len(checkpoints)
    values[...] = total
    return values
