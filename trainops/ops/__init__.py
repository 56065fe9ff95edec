"""The ops that a spec can name. Each is one annotated function over the graph's primitives."""

from trainops.ops import (
    accumulators,
    apply,
    arithmetic,
    assignment,
    convolution,
    flow,
    indexing,
    layers,
    linear,
    optimizers,
    randomness,
    reductions,
    segments,
    shapes,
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
    linear: "Matrix products",
    layers: "Activations, losses and normalisation",
    convolution: "Convolution and pooling",
    shapes: "Shapes",
    indexing: "Gathers and slices",
    segments: "Segments and searches",
    randomness: "Random tensors",
}

__all__ = ["OPS", "SECTIONS", "Op", "find_op"]
