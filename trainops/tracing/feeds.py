"""The tensors through which a step sees its feeds."""

import numpy as np

from trainops.base.dtypes import INT64, Array, is_float
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import cast, literal
from trainops.compiler.graph.nodes import Tensor, bound
from trainops.compiler.graph.rows import Rows, SparseRows, checked, segment_sum, take
from trainops.compiler.scalar.algebra import equal
from trainops.data import SparseMatrix
from trainops.data.loaded import KEPT_ROWS, Loaded
from trainops.data.schema import Encoding
from trainops.data.table.stash import slices
from trainops.errors import InputError
from trainops.ops.values import Texts, Value

_PARTS = ("rows", "columns", "values")


def feed_tensor(loaded: Loaded, rows: Tensor | None, *, changes: bool) -> Tensor | SparseRows:
    """The feed's `rows`, or all of it. One that `changes` between steps is never a constant."""
    graph, data = current(), loaded.data
    if rows is not None and loaded.kept is not None:
        rows = take(graph.input(KEPT_ROWS, INT64, loaded.kept.shape), rows)
    if isinstance(data, SparseMatrix):
        matrix = _sparse(loaded, data, layout.iota(len(data)) if rows is None else rows)
        is_labels = loaded.encoding is not None and loaded.encoding.kind == "labels"
        return _dense(matrix, loaded.encoding.size) if loaded.encoding and is_labels else matrix
    if changes or loaded.is_input:
        held = _input(loaded, "values", data)
    else:
        held = graph.constant(data, weak=loaded.weak)
    held = held if rows is None else take(held, rows)
    seen = graph.alias(cast(held, loaded.dtype, weak=loaded.weak), identity=loaded.feed.name)
    if is_float(held.dtype) and held.dtype.itemsize > loaded.dtype.itemsize:
        graph.unrounded[seen] = held
    return seen


def table_member(feed: str, encoding: Encoding, value: Value, member: str) -> Value:
    """`NAME.size`, `NAME.texts`, or a part of the entries of a sparse feed."""
    if member == "size":
        return literal(encoding.size)
    if member == "texts" and encoding.texts is not None:
        return Texts(layout.iota(encoding.size), encoding.texts)
    if isinstance(value, SparseRows) and member in _PARTS:
        return getattr(value, member)
    known = ["size", *["texts"] * (encoding.texts is not None), *_PARTS * isinstance(value, SparseRows)]
    hint = {"T": "; use Transpose(x)", "shape": "; use Shape(x)"}.get(member, "")
    raise InputError(f"feed '{feed}' has no '.{member}' (it has: {', '.join(known)}){hint}")


def _input(loaded: Loaded, part: str, array: Array) -> Tensor:
    return current().input(loaded.key(part), array.dtype, array.shape, weak=loaded.weak)


def _sparse(loaded: Loaded, data: SparseMatrix, rows: Tensor) -> SparseRows:
    starts, columns, values = (_input(loaded, part, array) for part, array in data.parts().items())
    room = _most_entries(data.indptr, bound(rows.shape[0]))
    entries = Type(INT64, (routines.VARIES,))
    runs = [take(starts, rows), take(layout.narrow(starts, 0, 1, len(data)), rows)]
    places, owners = routines.call(routines.enumerate_runs, runs, entries, entries, bound=room)
    values = cast(take(values, places), loaded.dtype)
    return SparseRows(rows.shape[0], owners, take(columns, places), values, data.width, data.widest_at)


def _most_entries(indptr: Array, rows: int) -> int:
    longest = np.zeros(0, INT64)
    for block in slices(len(indptr) - 1):
        longest = np.sort(np.append(longest, np.diff(indptr[block.start : block.stop + 1])))[::-1][:rows]
    return int(longest.sum())


def _dense(matrix: SparseRows, width: int) -> Tensor:
    columns = layout.expand(checked(matrix.columns, width, "label"), 1)
    marks = cast(equal(columns, layout.iota(width)), matrix.values.dtype)
    return segment_sum(Rows(matrix.rows, marks), matrix.height, local=True)
