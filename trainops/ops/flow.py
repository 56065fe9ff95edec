"""Ops that choose, pass on or check values."""

from collections.abc import Sequence

from trainops.base.dtypes import INT32, Array, is_float
from trainops.compiler.graph import layout
from trainops.compiler.graph.alerts import keep, require
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.control import first_with_value, holds
from trainops.compiler.graph.elementwise import literal
from trainops.compiler.graph.gradient import stop_gradient
from trainops.compiler.graph.nodes import Dim, Tensor, bounds, show
from trainops.compiler.graph.rows import sparse_rows
from trainops.compiler.scalar.algebra import is_finite
from trainops.errors import InputError
from trainops.ops.registry import op
from trainops.ops.values import to_condition


@op("output value_index", merging=True)
def Merge(inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
    """The first input that has a value in this step, and its position. Their lengths may differ."""
    value, position = first_with_value(_in_one_shape(inputs))
    return value, position.cast(INT32)


def _in_one_shape(inputs: list[Tensor]) -> list[Tensor]:
    """Where their lengths differ, the inputs with the length of the one that a step chooses."""
    graph = current()
    possible = [x for x in inputs if graph.never not in x.guard]
    if len({x.shape for x in possible}) < 2 or len({x.rank for x in possible}) > 1:
        return inputs

    def chosen(dims: Sequence[Dim]) -> Dim:
        if len(set(dims)) == 1:
            return dims[0]
        counts = [
            graph.alias(layout.length_tensor(dim), guard=x.guard | graph.guard)
            for x, dim in zip(possible, dims, strict=True)
        ]
        return graph.extent(max(bounds(dims)), first_with_value(counts)[0])

    shape = [chosen(dims) for dims in zip(*(x.shape for x in possible), strict=True)]
    results, is_open = [], literal(True)
    for x in inputs:
        if x in possible:
            # An input fits that shape only in the steps where no earlier one has a value.
            present = holds(x.guard)
            with graph.under(graph.guard_where(is_open) | x.guard):
                x = graph.alias(layout.conform(x, shape, "an input"))
            is_open = is_open & ~present
        results.append(x)
    return results


@op("output_false output_true")
def Switch(data: Tensor, pred: Tensor) -> tuple[Tensor, Tensor]:
    """Passes `data` to the output that `pred` selects; the other has no value."""
    graph, condition = current(), to_condition(pred)
    if_false, if_true = (graph.alias(data, guard=graph.guard_where(c)) for c in (~condition, condition))
    return if_false, if_true


@op(names="Identity Snapshot")
def Identity(input: Tensor) -> Tensor:
    """Its input as it is at this line."""
    return input


@op()
def IdentityN(input: list[Tensor]) -> list[Tensor]:
    """Its inputs as they are at this line; pick one with `name[i]`."""
    return input


@op()
def StopGradient(input: Tensor) -> Tensor:
    """Its input, which gradients treat as a constant."""
    return stop_gradient(input)


@op("")
def NoOp() -> None:
    """Does nothing."""


@op()
def CheckNumerics(tensor: Tensor, message: str = "") -> Tensor:
    """Its input; fails the run if that holds a NaN or an infinity."""
    if not is_float(tensor.dtype):
        return tensor
    text = f"{message}{': ' if message else ''}the tensor holds a NaN or an infinity"
    rows = sparse_rows(tensor)
    return current().alias(tensor, *require(is_finite(rows.values if rows else tensor), lambda: text))


@op()
def Require(input: Tensor, condition: bool, message: str) -> Tensor:
    """Its input; refuses the spec with `message` unless `condition`, which is known before step 1, holds."""
    if not condition:
        raise InputError(f"{message}; it is {input.dtype.name}{show(input.shape)}")
    return input


@op("", stateful=True)
def Assert(condition: Tensor, data: list[Tensor] | None = None, summarize: int = 3) -> None:
    """Fails the run unless `condition` holds, showing the first `summarize` values of each of `data`."""

    def describe(*values: Array) -> str:
        return " ".join(["assertion failed", *(str(value.ravel()[:summarize]) for value in values)])

    keep(require(to_condition(condition), describe, *(data or ())))
