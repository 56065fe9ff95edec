"""Computing, while a graph is built, the nodes whose inputs are all constant, to the bits of a step."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from trainops.base.dtypes import Array
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.nodes import Node, bounds
from trainops.compiler.scalar import reducing, reference

# Larger constants would cost memory for good, and steps can often fuse them away.
_MAX_FOLDED = 4096


def fold(node: Node) -> None:
    """Give the node's outputs their values, where they can be known now."""
    values = [tensor.value for tensor in node.inputs if tensor.value is not None]
    if len(values) < len(node.inputs) or not node.outputs:
        return
    limit = max([_MAX_FOLDED, *(value.size for value in values)])
    if any(output.counts() or output.size > limit for output in node.outputs):
        return
    results = _evaluate(node, values)
    for output, result in zip(node.outputs, results, strict=False):
        output.value = reference.convert(np.asarray(result), output.dtype).reshape(bounds(output.shape))


def _evaluate(node: Node, values: Sequence[Array]) -> Sequence[Array]:
    output = node.outputs[0]
    shape = bounds(output.shape)
    match node.primitive:
        case p.Alias() | p.Reshape():
            return [values[0]]
        case p.Iota():
            return [np.arange(output.size)]
        case p.Map(op):
            return [reference.operate(op, output.dtype, values)]
        case p.Reduce(kind, axes):
            return [reducing.reduce(kind, values[0], axes)]
        case p.View(origin, moves) if output.size:
            base = values[0]
            strides = [step and base.strides[axis] * step for axis, step in moves]
            corner = base[tuple(slice(start, None) for start in origin)] if origin else base
            return [as_strided(corner.view(f"V{base.itemsize}"), shape, strides).copy().view(base.dtype)]
        case p.View():
            return [np.empty(shape)]
        case p.Concat(axis):
            return [np.concatenate(values, axis)]
        case p.Gather():
            return [values[0][values[1]]]
        case p.Routine(function, settings, counted=False, fills=False):
            return function(*values, *settings)
    return []
