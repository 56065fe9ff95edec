"""What each ONNX op becomes. An op with no rule here is expanded from the function body in its schema."""

from trainops.interop.onnx.importer.rules import (  # noqa: F401
    control,
    convolution,
    elementwise,
    indexing,
    layers,
    pooling,
    recurrent,
    reductions,
    sampling,
    sequences,
    shapes,
    spectra,
)
from trainops.interop.onnx.importer.rules.table import RULES

__all__ = ["RULES"]
