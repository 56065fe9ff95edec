"""Looking into, comparing, converting and averaging checkpoints, a tensor at a time."""

from trainops.toolbox.average import Average, average_checkpoints
from trainops.toolbox.convert import Change, Conversion, convert_checkpoint
from trainops.toolbox.diff import Comparison, Difference, diff_checkpoints
from trainops.toolbox.inspect import Inspection, TensorSummary, inspect_checkpoint

__all__ = [
    "Average",
    "Change",
    "Comparison",
    "Conversion",
    "Difference",
    "Inspection",
    "TensorSummary",
    "average_checkpoints",
    "convert_checkpoint",
    "diff_checkpoints",
    "inspect_checkpoint",
]
