"""The ops with which TensorFlow's gradients work out shapes and axes. Their inputs must be constants."""

import itertools

import numpy as np

from trainops.base.dtypes import INT32, DType
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.elementwise import as_tensor, full_like, widened
from trainops.compiler.graph.integers import as_count
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.scalar.algebra import equal, where
from trainops.errors import InputError
from trainops.ops.registry import op
from trainops.ops.values import Dims, Ints, stack, to_constant


def _vector(values: Ints) -> Tensor:
    return current().constant(np.array(values, INT32))


@op("r0")
def BroadcastArgs(s0: Dims, s1: Dims) -> Tensor:
    """The shape that two shapes broadcast to."""
    lengths = [as_tensor(layout.length(dim)) for dim in layout.broadcast_shape([tuple(s0), tuple(s1)])]
    return as_count(stack(lengths), None) if lengths else _vector([])


@op("r0 r1")
def BroadcastGradientArgs(s0: Dims, s1: Dims) -> tuple[Tensor, Tensor]:
    """For each of two shapes that broadcast together, the axes to sum its gradient over."""
    rank = len(layout.broadcast_shape([tuple(s0), tuple(s1)]))

    def repeated(shape: Dims) -> Tensor:
        padded = [1] * (rank - len(shape)) + shape
        return _vector([axis for axis, dim in enumerate(padded) if dim == 1 and s0 != s1])

    return repeated(s0), repeated(s1)


@op("offset")
def ConcatOffset(concat_dim: int, shape: list[Tensor]) -> list[Tensor]:
    """Where in the result of a concatenation each input of these shapes starts."""
    if any(x.rank != 1 or x.shape != shape[0].shape for x in shape):
        raise InputError(f"expected vectors of one length, not {', '.join(show(x.shape) for x in shape)}")
    along = equal(layout.iota(*shape[0].shape), layout.axis_of(concat_dim, shape[0].size))
    lengths = [where(along, widened(x), 0) for x in shape[:-1]]
    return list(itertools.accumulate(lengths, initial=full_like(shape[0], 0)))


@op("y")
def InvertPermutation(x: Ints) -> Tensor:
    """The order of axes that undoes `x`."""
    if sorted(x) != list(range(len(x))):
        raise InputError(f"{list(x)} is not an order of 0 to {len(x) - 1}")
    return _vector(np.argsort(x).tolist())


@op("out idx")
def ListDiff(x: Tensor, y: Tensor, out_idx: DType | None = None) -> tuple[Tensor, Tensor]:
    """The values of the vector `x` that are not in `y`, and their positions."""
    if x.rank != 1 or y.rank != 1:
        raise InputError(f"expected vectors, not shapes {show(x.shape)} and {show(y.shape)}")
    graph, values = current(), to_constant(x)
    kept = np.flatnonzero(~np.isin(values, to_constant(y)))
    return graph.constant(values[kept], weak=x.weak), as_count(graph.constant(kept), out_idx)
