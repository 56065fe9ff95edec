"""Records: the outputs of each step, written as JSON Lines, CSV, HDF5 or TensorBoard events."""

from importlib import import_module
from typing import TYPE_CHECKING

from trainops.records.events import open_tensorboard
from trainops.records.formats import open_records
from trainops.records.model import TEXT, Block, Column, Field
from trainops.records.results import write_inference
from trainops.records.sinks import ReaderGone
from trainops.records.writer import Writer

if TYPE_CHECKING:
    from trainops.records.plot import plot_records
    from trainops.records.scalars import read_scalars
else:

    def __getattr__(name):
        """Reading and plotting load when they are asked for, as a run needs neither."""
        if module := {"plot_records": "plot", "read_scalars": "scalars"}.get(name):
            return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "TEXT",
    "Block",
    "Column",
    "Field",
    "ReaderGone",
    "Writer",
    "open_records",
    "open_tensorboard",
    "plot_records",
    "read_scalars",
    "write_inference",
]
