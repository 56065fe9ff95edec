"""Checkpoints: reading every supported format, saving safely, and keeping a directory of them."""

from trainops.checkpoint.base import Checkpoint, DamagedCheckpoint, TensorType
from trainops.checkpoint.directory import CheckpointDirectory, open_checkpoint
from trainops.checkpoint.layered import open_restored
from trainops.checkpoint.saving import probe_checkpoint, save_checkpoint

__all__ = [
    "Checkpoint",
    "CheckpointDirectory",
    "DamagedCheckpoint",
    "TensorType",
    "open_checkpoint",
    "open_restored",
    "probe_checkpoint",
    "save_checkpoint",
]
