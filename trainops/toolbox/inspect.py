"""What a checkpoint holds, and whether it is sound."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array
from trainops.checkpoint import Checkpoint, DamagedCheckpoint, open_checkpoint
from trainops.errors import InputError


@dataclass(frozen=True)
class TensorSummary:
    """`min`, `mean` and `max` are over the finite values (magnitudes, if complex); None if there are none."""

    key: str
    shape: tuple[int, ...]
    dtype: str
    checksum: Literal["ok", "none", "damaged", "unread"]
    min: float | None = None
    mean: float | None = None
    max: float | None = None
    non_finite: int | None = None


@dataclass(frozen=True)
class Inspection:
    path: Path
    format: str
    step: int
    tensors: list[TensorSummary]
    # What is not a numeric tensor, by key.
    others: dict[str, str]
    notes: dict[str, str]
    # Why some of it could not be read; empty for a sound file.
    problems: list[str]


def inspect_checkpoint(path: str | Path) -> Inspection:
    """Summarise and verify every tensor. A damaged one is listed as such, and the rest are still read."""
    problems: list[str] = []
    with open_checkpoint(path) as checkpoint:
        tensors = [_summarise(checkpoint, key, problems) for key in checkpoint.entries]
        try:
            notes = dict(checkpoint.notes)
        except DamagedCheckpoint as error:
            notes = {}
            problems.append(str(error))
    return Inspection(
        checkpoint.path, checkpoint.format, checkpoint.step, tensors, checkpoint.others, notes, problems
    )


def _summarise(checkpoint: Checkpoint, key: str, problems: list[str]) -> TensorSummary:
    entry = checkpoint.entries[key]
    shape, dtype = entry.shape, checkpoint.widened.get(key, entry.dtype.name)
    try:
        statistics = _statistics(checkpoint.blocks(key), entry.size)
    except InputError as error:
        problems.append(str(error))
        return TensorSummary(
            key, shape, dtype, "damaged" if isinstance(error, DamagedCheckpoint) else "unread"
        )
    return TensorSummary(key, shape, dtype, "ok" if key in checkpoint.checksummed else "none", *statistics)


@np.errstate(all="ignore")
def _statistics(blocks: Iterable[Array], size: int) -> tuple[float | None, float | None, float | None, int]:
    low, high, finite_count = math.inf, -math.inf, 0
    total = scaled_total = 0.0
    for block in blocks:
        if block.dtype.kind == "c":
            block = np.abs(block.astype(np.complex128))
        elif dtypes.is_half(block.dtype):
            block = block.astype(np.float32)
        elif block.dtype == bool:
            block = block.astype(np.uint8)
        if not (finite := np.isfinite(block)).all():
            block = block[finite]
        if block.size:
            low, high = min(low, block.min().item()), max(high, block.max().item())
            block_total = float(block.sum(dtype=np.float64))
            total += block_total
            # Huge float64 values have a mean even where their sum overflows.
            scaled_total += block_total / size if math.isfinite(block_total) else float((block / size).sum())
            finite_count += block.size
    if not finite_count:
        return None, None, None, size
    mean = total / finite_count if math.isfinite(total) else scaled_total * (size / finite_count)
    return low, mean, high, size - finite_count
