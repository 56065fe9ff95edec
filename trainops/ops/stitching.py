"""Dealing rows out into parts, and putting rows or values together by their indices."""

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import reduce
from trainops.compiler.graph.elementwise import promote
from trainops.compiler.graph.nodes import Dim, Tensor, bound, show
from trainops.compiler.graph.rows import Rows, as_integers, checked, flatten, join, take
from trainops.compiler.scalar.algebra import equal
from trainops.errors import InputError
from trainops.ops.indexing import GatherNd
from trainops.ops.registry import op
from trainops.ops.shapes import valid_shape
from trainops.ops.values import Dims

_MAX_PARTITIONS = 10_000


def true_places(chosen: Array) -> list[Array]:
    return [np.flatnonzero(chosen)]


def last_writers(places: Array, size: Array) -> list[Array]:
    """For each place, the position of its last mention; for a place that has none, as far past the end."""
    writers = np.arange(int(size)) + len(places)
    writers[places] = np.arange(len(places))
    return [writers]


def laid_over(rows: Rows, table: Tensor) -> Tensor:
    """`table` with other rows at checked indices, where later ones replace earlier ones."""
    size = layout.length_tensor(table.shape[0])
    (writers,) = routines.call(last_writers, [rows.indices, size], Type(INT64, table.shape[:1]))
    return take(layout.concat([rows.values, table], 0), writers)


def _laid_out(rows: Rows, height: Dim, filler: Tensor) -> Tensor:
    return laid_over(rows, layout.broadcast(filler, [height, *rows.values.shape[1:]]))


def _as_rows(indices: Tensor, data: Tensor) -> Rows:
    data = layout.conform(data, (*indices.shape, *data.shape[indices.rank :]), "'data'")
    return flatten(indices, data)


@op("outputs")
def DynamicPartition(data: Tensor, partitions: Tensor, num_partitions: int) -> list[Tensor]:
    """A list whose i-th tensor holds the rows of `data` for which `partitions` is i."""
    if not 1 <= num_partitions <= _MAX_PARTITIONS:
        raise InputError(f"'num_partitions' must be 1 to {_MAX_PARTITIONS:,}, not {num_partitions}")
    numbers, rows = _as_rows(checked(partitions, num_partitions, "partition"), data)
    output, room = Type(INT64, (routines.VARIES,)), numbers.size
    places = [
        routines.call(true_places, [equal(numbers, i)], output, bound=room) for i in range(num_partitions)
    ]
    parts = [take(rows, each) for (each,) in places]
    # Their lengths depend on the data, but their sum does not, and DynamicStitch can use that.
    current().sums_of_lengths[tuple(part.shape[0] for part in parts)] = numbers.shape[0]
    return parts


@op("merged")
def DynamicStitch(indices: list[Tensor], data: list[Tensor]) -> Tensor:
    """Row `indices[i][j]` of the result is `data[i][j]`. The last of equal indices counts."""
    if len(indices) != len(data):
        raise InputError(f"there are {len(indices)} tensors of indices and {len(data)} of data")
    parts = [_as_rows(as_integers(i), x) for i, x in zip(indices, promote(*data), strict=True)]
    rows, graph = join(parts), current()
    height: Dim
    if rows.indices.value is not None:
        height = int(rows.indices.value.max(initial=-1)) + 1
    elif (whole := graph.sums_of_lengths.get(tuple(x.indices.shape[0] for x in parts))) is not None:
        height = whole
    else:
        count, room = reduce("max", rows.indices) + 1, bound(rows.indices.shape[0])
        check = require((count >= 0) & (count <= room), lambda: "the indices leave some rows out")
        height = graph.extent(room, graph.alias(count, *check))
    zero = graph.constant(np.zeros((), rows.values.dtype), weak=rows.values.weak)
    return _laid_out(Rows(checked(rows.indices, height), rows.values), height, zero)


@op("dense")
def SparseToDense(
    sparse_indices: Tensor,
    output_shape: Dims,
    sparse_values: Tensor,
    default_value: Tensor,
    validate_indices: bool = True,
) -> Tensor:
    """`default_value`, but for `sparse_values` at the coordinates. The last of equal ones counts."""
    shape = valid_shape(output_shape)
    coordinates = layout.reshape(sparse_indices, [*sparse_indices.shape, 1, 1][: max(2, sparse_indices.rank)])
    if coordinates.shape[1:] != (len(shape),):
        raise InputError(f"indices of shape {show(sparse_indices.shape)} are no coordinates in {show(shape)}")
    places = GatherNd(layout.iota(*shape), coordinates)
    values, default = promote(sparse_values, layout.conform(default_value, [], "'default_value'"))
    values = layout.conform(values, places.shape, "'sparse_values'") if values.shape else values
    rows = Rows(places, layout.broadcast(values, places.shape))
    return layout.reshape(_laid_out(rows, layout.total(shape), default), shape)
