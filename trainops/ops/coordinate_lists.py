"""Ops on TensorFlow's sparse tensors, which are three plain ones: coordinates, values and a shape."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import full_like, literal, promote, widened
from trainops.compiler.graph.integers import exact_segment_sum, exact_sum, exactly
from trainops.compiler.graph.nodes import Tensor, bound, show
from trainops.compiler.graph.rows import Rows, checked, segment_sum, take
from trainops.compiler.scalar.algebra import equal, remainder, where
from trainops.errors import InputError
from trainops.ops.indexing import GatherNd, ScatterNd, subscript
from trainops.ops.registry import op
from trainops.ops.values import Dims, Ints, stack


def _columns(indices: Tensor, shape: Ints) -> list[Tensor]:
    """The checked coordinate of every entry on each axis."""
    if indices.shape[1:] != (len(shape),) or min(shape, default=-1) < 0:
        raise InputError(f"indices of shape {show(indices.shape)} are no coordinates in {list(shape)}")
    return [checked(subscript(indices, [..., literal(axis)]), size) for axis, size in enumerate(shape)]


def _places(indices: Tensor, shape: Ints) -> Tensor:
    """Where in the flattened dense tensor every entry lies."""
    if math.prod(shape) >= 1 << 63:
        raise InputError(f"shape {list(shape)} has 2**63 elements or more")
    places = literal(0)
    for column, dim in zip(_columns(indices, shape), shape, strict=True):
        places = places * dim + column
    return places


@op("output_indices output_values")
def SparseReorder(input_indices: Tensor, input_values: Tensor, input_shape: Ints) -> tuple[Tensor, Tensor]:
    """The same entries in row-major order."""
    places = _places(input_indices, input_shape)
    (order,) = routines.call(routines.ascending_places, [places], Type(INT64, places.shape))
    return take(input_indices, order), take(
        layout.conform(input_values, places.shape, "'input_values'"), order
    )


@op("output_indices output_shape")
def SparseReshape(input_indices: Tensor, input_shape: Ints, new_shape: Ints) -> tuple[Tensor, Tensor]:
    """The coordinates of the same entries in another shape, where one axis may be -1."""
    size, known = math.prod(input_shape), math.prod(dim for dim in new_shape if dim != -1)
    shape = [size // max(known, 1) if dim == -1 else dim for dim in new_shape]
    if math.prod(shape) != size or min(shape, default=0) < 1:
        raise InputError(f"cannot reshape {list(input_shape)} to {list(new_shape)}")
    places = _places(input_indices, input_shape)
    columns = [remainder(places / math.prod(shape[axis + 1 :]), dim) for axis, dim in enumerate(shape)]
    return stack(columns, 1), current().constant(np.array(shape, INT64))


def _filled_order(rows: Array, height: int) -> list[Array]:
    """The entries by row, where number `len(rows) + r` fills the empty row r; and where each entry goes."""
    empty = np.setdiff1d(np.arange(height), rows)
    order = np.argsort(np.concatenate([rows, empty]), kind="stable")
    return [np.concatenate([np.arange(len(rows)), empty + len(rows)])[order], np.argsort(order)[: len(rows)]]


@op("output_indices output_values empty_row_indicator reverse_index_map")
def SparseFillEmptyRows(
    indices: Tensor, values: Tensor, dense_shape: Ints, default_value: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Gives each empty row one entry of `default_value`, and sorts the entries by row."""
    rows, height = _columns(indices, dense_shape)[0], dense_shape[0]
    values, default = promote(
        layout.conform(values, rows.shape, "'values'"), layout.conform(default_value, [], "'default_value'")
    )
    outputs = Type(INT64, (routines.VARIES,)), Type(INT64, rows.shape)
    room = bound(rows.shape[0]) + height
    order, places = routines.call(_filled_order, [rows], *outputs, settings=(height,), bound=room)
    row_starts = layout.pad(layout.iota(height, 1), [(0, 0), (0, len(dense_shape) - 1)])
    all_indices = layout.concat([indices.cast(INT64), row_starts], 0)
    all_values = layout.concat([values, layout.broadcast(default, [height])], 0)
    counts = segment_sum(Rows(rows, layout.broadcast(literal(1), rows.shape)), height)
    return take(all_indices, order), take(all_values, order), equal(counts, 0), places


@op("d_values d_default_value")
def SparseFillEmptyRowsGrad(reverse_index_map: Tensor, grad_values: Tensor) -> tuple[Tensor, Tensor]:
    """The gradients of the `values` and the `default_value` of SparseFillEmptyRows."""
    if (reverse_index_map.rank, grad_values.rank) != (1, 1):
        raise InputError(f"expected vectors, not {reverse_index_map} and {grad_values}")
    places = checked(reverse_index_map, grad_values.shape[0])
    uses = segment_sum(Rows(places, full_like(places, 1)), grad_values.shape[0])
    return take(grad_values, places), exact_sum(where(uses > 0, 0, grad_values))


def _register_elementwise(name: str, combine: Callable[[Tensor, Tensor], Tensor], action: str) -> None:
    @op(names=f"SparseDenseCwise{name}", doc=f"The values, each {action} what `dense` holds at its place.")
    def elementwise(sp_indices: Tensor, sp_values: Tensor, sp_shape: Ints, dense: Tensor) -> Tensor:
        columns = _columns(sp_indices, sp_shape)
        dense = layout.reshape(dense, [*[1] * (len(sp_shape) - dense.rank), *dense.shape])
        layout.broadcast(dense, sp_shape)  # Only as a check: the whole shape may be vast.
        own = [full_like(x, 0) if dim == 1 else x for x, dim in zip(columns, dense.shape, strict=True)]
        values = layout.conform(sp_values, columns[0].shape, "'sp_values'")
        return combine(values, GatherNd(dense, stack(own, 1)))


_register_elementwise("Add", functools.partial(exactly, operator.add), "plus")
_register_elementwise("Mul", functools.partial(exactly, operator.mul), "times")
_register_elementwise("Div", operator.truediv, "over")


@op()
def SparseTensorDenseAdd(a_indices: Tensor, a_values: Tensor, a_shape: Ints, b: Tensor) -> Tensor:
    """A sparse tensor plus a dense one of its shape."""
    return exactly(
        operator.add, ScatterNd(a_indices, a_values, [*a_shape]), layout.conform(b, a_shape, "'b'")
    )


@op()
def SparseReduceSum(
    input_indices: Tensor,
    input_values: Tensor,
    input_shape: Ints,
    reduction_axes: Ints,
    keep_dims: bool = False,
) -> Tensor:
    """The sum of a sparse tensor over some axes, as a dense one."""
    axes = [layout.axis_of(axis, len(input_shape)) for axis in reduction_axes]
    columns = _columns(input_indices, input_shape)
    kept = [full_like(x, 0) if axis in axes else x for axis, x in enumerate(columns)]
    shape: Dims = [1 if axis in axes else dim for axis, dim in enumerate(input_shape)]
    sums = ScatterNd(stack(kept, 1), widened(input_values), shape)
    return sums if keep_dims else layout.squeeze(sums, axes)


@op("product")
def SparseTensorDenseMatMul(
    a_indices: Tensor,
    a_values: Tensor,
    a_shape: Ints,
    b: Tensor,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Tensor:
    """A sparse matrix times a dense one. Either may be transposed first."""
    if len(a_shape) != 2 or b.rank != 2 or a_shape[not adjoint_a] != b.shape[adjoint_b]:
        raise InputError(f"cannot multiply shapes {list(a_shape)} and {show(b.shape)}")
    if (adjoint_a and a_values.dtype.kind == "c") or (adjoint_b and b.dtype.kind == "c"):
        raise InputError("the adjoint of a complex matrix is not supported")
    rows, columns = _columns(a_indices, a_shape)[:: -1 if adjoint_a else 1]
    values, b = promote(layout.conform(a_values, rows.shape, "'a_values'"), b)
    terms = exactly(
        operator.mul, take(layout.flip_last(b) if adjoint_b else b, columns), layout.expand(values, 1)
    )
    return exact_segment_sum(Rows(rows, terms), a_shape[adjoint_a])
