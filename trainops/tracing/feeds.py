"""The tensors through which a step sees its feeds."""

import numpy as np

from trainops.base.dtypes import INT64, Array, is_float
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import cast
from trainops.compiler.graph.nodes import Tensor, bound
from trainops.compiler.graph.rows import SparseRows, take
from trainops.data import SparseMatrix
from trainops.data.loaded import Loaded

# A feed this small is a constant of the graph, so that it can serve as a shape or an axis.
CONSTANT_SIZE = 64


def feed_tensor(loaded: Loaded, rows: Tensor | None, *, changes: bool) -> Tensor | SparseRows:
    """The feed's `rows`, or all of it. One that `changes` between steps is never a constant."""
    graph, data = current(), loaded.data
    if isinstance(data, SparseMatrix):
        return _sparse(loaded, data, layout.iota(len(data)) if rows is None else rows)
    if changes or (data.size > CONSTANT_SIZE and not loaded.feed.plain):
        held = _input(loaded, "values", data)
    else:
        held = graph.constant(data, weak=loaded.weak)
    held = held if rows is None else take(held, rows)
    seen = graph.alias(cast(held, loaded.dtype, weak=loaded.weak), identity=loaded.feed.name)
    if is_float(held.dtype) and held.dtype.itemsize > loaded.dtype.itemsize:
        graph.unrounded[seen] = held
    return seen


def _input(loaded: Loaded, part: str, array: Array) -> Tensor:
    return current().input(loaded.key(part), array.dtype, array.shape, weak=loaded.weak)


def _sparse(loaded: Loaded, data: SparseMatrix, rows: Tensor) -> SparseRows:
    starts, columns, values = (_input(loaded, part, array) for part, array in data.parts().items())
    room = int(np.sort(np.diff(data.indptr))[::-1][: bound(rows.shape[0])].sum())
    entries = Type(INT64, (routines.VARIES,))
    runs = [take(starts, rows), take(layout.narrow(starts, 0, 1, len(data)), rows)]
    places, owners = routines.call(routines.enumerate_runs, runs, entries, entries, bound=room)
    values = cast(take(values, places), loaded.dtype)
    return SparseRows(rows.shape[0], owners, take(columns, places), values, data.width, data.widest_at)
