"""Records: the outputs of each step, written as JSON Lines, CSV, HDF5 or TensorBoard events."""

from trainops.records.events import open_tensorboard
from trainops.records.formats import open_records, write_inference
from trainops.records.model import Block, Column, Field
from trainops.records.sinks import ReaderGone
from trainops.records.writer import Writer

__all__ = [
    "Block",
    "Column",
    "Field",
    "ReaderGone",
    "Writer",
    "open_records",
    "open_tensorboard",
    "write_inference",
]
