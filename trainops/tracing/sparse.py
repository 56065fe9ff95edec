"""The ops that take a sparse matrix by way of its entries, because they leave every zero a zero."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from trainops.compiler.graph import layout
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.rows import Rows, SparseRows, gather, segment_sum, take
from trainops.errors import InputError
from trainops.ops.registry import Op
from trainops.ops.values import Outputs, Value, bare, to_constant, to_tensor

_ENTRYWISE = {"Mul", "RealDiv", "Pow", "Square", "Sqrt", "Abs", "Neg", "Sign", "Log1p", "Tanh"}


def call_on_sparse(op: Op, given: Mapping[str, Value], call: Callable[..., Outputs]) -> Outputs | None:
    """None unless this is such a call. `call` makes one with dense arguments."""
    if op.name != "Sum" and op.name not in _ENTRYWISE:
        return None
    given = {name: bare(x) if isinstance(x, Outputs) and x.values else x for name, x in given.items()}
    if not (matrix := next((x for x in given.values() if isinstance(x, SparseRows)), None)):
        return None
    if op.name == "Sum":
        return _sum(op, given, matrix, call)
    if op.name in ("RealDiv", "Pow") and isinstance(given["y"], SparseRows):
        raise InputError("with a sparse matrix on the right, its zeros would not stay zeros")
    if op.name == "Pow" and not (to_constant(given["y"]) > 0).all():
        raise InputError("a sparse matrix can be raised only to a positive power")
    result = call(op, {name: _at_entries(x, matrix) for name, x in given.items()})
    return Outputs(op.name, {name: replace(matrix, values=x) for name, x in result.values.items()})


def _at_entries(value: Value, matrix: SparseRows) -> Tensor:
    if isinstance(value, SparseRows):
        if value.columns is not matrix.columns:
            raise InputError("two sparse matrices can be multiplied only if they come from the same feed")
        return value.values
    x = to_tensor(value)
    if all(length == 1 for length in x.shape) and x.rank <= 2:
        return layout.reshape(x, [])
    if x.shape == (matrix.height, 1):
        return take(layout.ravel(x), matrix.rows)
    if x.shape[:-1] in ((), (1,)):
        return gather(layout.ravel(x), matrix.columns)
    raise InputError(
        "a sparse matrix is scaled by one number, by a vector with one for each column, or by a [rows, 1] "
        f"matrix, not by shape {show(x.shape)}"
    )


def _sum(op: Op, given: Mapping[str, Value], matrix: SparseRows, call: Callable[..., Outputs]) -> Outputs:
    """A dense column of the rows' sums stands in for the matrix."""
    name, axis = list(op.parameters)[:2]
    if given.get(axis) is not None and not {1, -1} & set(to_constant(given[axis]).ravel().tolist()):
        raise InputError("a sparse matrix can be summed along its rows (axis 1), but not down its columns")
    sums = segment_sum(Rows(matrix.rows, matrix.values), matrix.height, local=True)
    return call(op, {**given, name: layout.expand(sums, 1)})
