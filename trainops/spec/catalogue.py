"""Every built-in op, by the section of the reference that it stands in."""

from trainops.ops import (
    arithmetic,
    assignment,
    convolution,
    coordinate_lists,
    counting,
    diagonals,
    flow,
    images,
    indexing,
    layers,
    linear,
    patches,
    randomness,
    rearranging,
    reductions,
    sampling,
    segments,
    shapes,
    stitching,
    volumes,
)
from trainops.ops.registry import OPS
from trainops.ops.tf import backprop, batch_norm, bookkeeping, special
from trainops.optim import accumulators, apply, optimizers

SECTIONS = {
    optimizers: "Gradients and optimizers",
    apply: "Training updates",
    accumulators: "Accumulators",
    assignment: "Assignment and scatter",
    flow: "Control flow and checks",
    arithmetic: "Elementwise maths",
    reductions: "Reductions",
    linear: "Matrix products",
    diagonals: "Diagonals",
    layers: "Activations, losses and normalisation",
    convolution: "Convolution and pooling",
    volumes: "Convolution and pooling",
    patches: "Convolution and pooling",
    images: "Images",
    shapes: "Shapes",
    indexing: "Gathers and slices",
    rearranging: "Gathers and slices",
    segments: "Segments and searches",
    counting: "Segments and searches",
    stitching: "Segments and searches",
    coordinate_lists: "Sparse tensors",
    randomness: "Random tensors",
    sampling: "Random tensors",
    backprop: "For imported graphs",
    batch_norm: "For imported graphs",
    bookkeeping: "For imported graphs",
    special: "For imported graphs",
}

__all__ = ["OPS", "SECTIONS"]
