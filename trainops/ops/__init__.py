"""The ops that a spec can name. Each is one annotated function over the graph's primitives."""

from trainops.ops import (
    accumulators,
    apply,
    arithmetic,
    assignment,
    backprop,
    batch_norm,
    bookkeeping,
    convolution,
    flow,
    images,
    indexing,
    layers,
    linear,
    optimizers,
    products,
    randomness,
    reductions,
    sampling,
    segments,
    shapes,
    stitching,
    volumes,
)
from trainops.ops.registry import OPS, Op, find_op

SECTIONS = {
    optimizers: "Gradients and optimizers",
    apply: "Training updates",
    accumulators: "Accumulators",
    assignment: "Assignment and scatter",
    flow: "Control flow and checks",
    arithmetic: "Elementwise maths",
    reductions: "Reductions",
    products: "Running products",
    linear: "Matrix products",
    layers: "Activations, losses and normalisation",
    convolution: "Convolution and pooling",
    volumes: "Convolution and pooling in three dimensions",
    images: "Images",
    shapes: "Shapes",
    indexing: "Gathers and slices",
    segments: "Segments and searches",
    stitching: "Partitions and stitches",
    randomness: "Random tensors",
    sampling: "Candidate sampling",
    backprop: "Gradient ops of imported graphs",
    batch_norm: "Batch normalisation in imported graphs",
    bookkeeping: "Shape arithmetic of imported graphs",
}

__all__ = ["OPS", "SECTIONS", "Op", "find_op"]
