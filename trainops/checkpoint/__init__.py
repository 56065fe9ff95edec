"""Checkpoints: reading every supported format, saving safely, and keeping a directory of them."""

from trainops.checkpoint.base import Checkpoint, DamagedCheckpoint, Entry
from trainops.checkpoint.directory import CheckpointDirectory, open_checkpoint
from trainops.checkpoint.formats import probe_checkpoint, save_checkpoint
from trainops.checkpoint.layout import RUN_STATE, check_key

__all__ = [
    "RUN_STATE",
    "Checkpoint",
    "CheckpointDirectory",
    "DamagedCheckpoint",
    "Entry",
    "check_key",
    "open_checkpoint",
    "probe_checkpoint",
    "save_checkpoint",
]
