"""Indexed access to rows, and the sparse gradients that it gives rise to."""

from dataclasses import dataclass
from typing import NamedTuple

from trainops.base.dtypes import BOOL, INT64, Array, exact_integers, is_float, is_integer
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import as_tensor, cast, promote, scalar
from trainops.compiler.graph.nodes import Dim, Extent, Tensor, bound, show
from trainops.compiler.scalar.algebra import equal, floor
from trainops.errors import InputError


class Rows(NamedTuple):
    """Some rows of a table. An index may repeat, and then its values add up."""

    indices: Tensor
    values: Tensor


@dataclass
class SparseRows:
    """A matrix of `height` rows, given by its entries. `widest_at` is where its data needs `width`."""

    height: Dim
    rows: Tensor
    columns: Tensor
    values: Tensor
    width: int
    widest_at: str


def as_integers(x: Tensor, what: str = "index") -> Tensor:
    """`x` as int64. Floats must be whole numbers that their type holds exactly."""
    if is_integer(x.dtype) or x.dtype == BOOL:
        return promote(x, scalar(0, INT64))[0]
    if not is_float(x.dtype):
        raise InputError(f"{what} must be a whole number, not {x.dtype.name}")
    x = _before_rounding(x)
    limit = exact_integers(x.dtype)
    wrong = ~(equal(floor(x), x) & (abs(x) <= limit))

    def describe(values: Array, flags: Array) -> str:
        value = values[flags].flat[0]
        if abs(value) > limit:
            return f"{what} {value} is too large for {values.dtype.name} to hold exactly; use 'dtype: int64'"
        return f"{what} {value} is not a whole number"

    return cast(current().alias(x, *require(~wrong, describe, x, wrong)), INT64)


def _before_rounding(x: Tensor, depth: int = 8) -> Tensor:
    """`x` as its file holds it, if it is a rearranged feed: float32 cannot hold a large index."""
    graph, node = current(), x.node
    if (exact := graph.unrounded.get(x)) is not None:
        return exact
    if depth and isinstance(node.primitive, p.Alias | p.View | p.Reshape | p.Gather):
        source = _before_rounding(node.inputs[0], depth - 1)
        if source is not node.inputs[0]:
            inputs = [source, *node.inputs[1:]]
            return graph.add(node.primitive, inputs, Type(source.dtype, x.shape), guard=x.guard).outputs[0]
    return x


@dataclass(frozen=True)
class _OutOfRange:
    """Equal ones compare equal, so the graph holds one check of the same indices."""

    what: str

    def __call__(self, values: Array, size: Array) -> str:
        return f"{self.what} {values[(values < 0) | (values >= size)].flat[0]} is not in [0, {size})"


def checked(indices: Tensor, limit: Dim, what: str = "index") -> Tensor:
    """`indices` as int64, usable only once a step has found them all in 0..limit-1."""
    indices, count = as_integers(indices, what), as_tensor(layout.length(limit))
    # Loops take each index to have a place of its own: that is how they know rows can repeat.
    indices = indices + 0 if _is_broadcast(indices) else indices
    fits = (indices >= 0) & (indices < count)
    return current().alias(indices, *require(fits, _OutOfRange(what), indices, count))


def _is_broadcast(x: Tensor) -> bool:
    while isinstance(primitive := x.node.primitive, p.Alias | p.Reshape | p.View) and x.value is None:
        if isinstance(primitive, p.View) and not all(move.step for move in primitive.moves):
            return True
        x = x.node.inputs[0]
    return False


def take(table: Tensor, indices: Tensor, *, local: bool = False) -> Tensor:
    """Rows at indices that are known to be in range."""
    output = Type(table.dtype, (*indices.shape, *table.shape[1:]), table.weak)
    return current().emit(p.Gather(local), [table, indices], output)


def gather(table: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    if not table.rank:
        raise InputError("cannot index a scalar")
    axis = layout.axis_of(axis, table.rank)
    picked = take(layout.move_axis(table, axis, 0), checked(indices, table.shape[axis]))
    new, before = range(indices.rank), range(indices.rank, indices.rank + axis)
    return layout.transpose(picked, [*before, *new, *range(indices.rank + axis, picked.rank)])


def flatten(indices: Tensor, values: Tensor) -> Rows:
    # Only a leading axis whose length varies can merge with those after it.
    if varying := next((axis for axis, dim in enumerate(indices.shape) if isinstance(dim, Extent)), 0):
        indices, values = (layout.move_axis(x, varying, 0) for x in (indices, values))
    flat = layout.ravel(indices)
    return Rows(flat, layout.reshape(values, [*flat.shape, *values.shape[indices.rank :]]))


def segment_sum(rows: Rows, height: Dim, *, sparse: bool = False, local: bool = False) -> Tensor:
    """The table that `rows` add up to. Their indices are known to be in range."""
    indices, values = rows
    output = Type(values.dtype, (height, *values.shape[1:]), values.weak)
    return current().emit(p.SegmentSum(sparse, local), [values, indices], output)


def sparse_rows(gradient: Tensor) -> Rows | None:
    """The rows that a gradient is made of, if it is sparse."""
    node, checks = gradient.node, list[Tensor]()
    while isinstance(node.primitive, p.Alias):
        checks += node.inputs[1:]
        node = node.inputs[0].node
    if not (isinstance(node.primitive, p.SegmentSum) and node.primitive.sparse):
        return None
    values, indices = (current().alias(x, *checks, guard=gradient.guard) for x in node.inputs)
    return Rows(indices, values)


def join(parts: list[Rows]) -> Rows:
    indices, values = zip(*parts, strict=True)
    joined = layout.concat(indices, 0)
    stacked = layout.concat(values, 0)
    return Rows(joined, layout.conform(stacked, [*joined.shape, *stacked.shape[1:]], "values"))


def unique(x: Tensor, *, ascending: bool, limit: int | None = None) -> tuple[Tensor, Tensor]:
    """The at most `limit` distinct values of a vector, and where in them each of its values stands."""
    room = bound(x.shape[0]) if limit is None else min(limit, bound(x.shape[0]))
    function = routines.sorted_distinct if ascending else routines.distinct
    outputs = Type(x.dtype, (routines.VARIES,), x.weak), Type(INT64, x.shape)
    values, places = routines.call(function, [x], *outputs, bound=room)
    return values, places


def merge(rows: Rows, height: int | None, *, ascending: bool) -> Rows:
    """The same rows of a table of `height` rows, with those of equal index summed."""
    indices, places = unique(rows.indices, ascending=ascending, limit=height)
    return Rows(indices, segment_sum(Rows(places, rows.values), indices.shape[0]))


def sparse_matmul(matrix: SparseRows, weights: Tensor) -> Tensor:
    if weights.rank not in (1, 2):
        raise InputError(f"a sparse matrix multiplies a vector or a matrix, not shape {show(weights.shape)}")
    if matrix.width > bound(weights.shape[0]):
        raise InputError(
            f"{matrix.widest_at} has column {matrix.width - 1}, so the weights need {matrix.width} rows, "
            f"not {bound(weights.shape[0])}: columns are numbered as written, and rows from 0"
        )
    picked = take(weights, checked(matrix.columns, weights.shape[0], "column"))
    values, picked = promote(matrix.values, picked)
    terms = picked * (values if weights.rank == 1 else layout.expand(values, 1))
    return segment_sum(Rows(matrix.rows, terms), matrix.height, local=True)
