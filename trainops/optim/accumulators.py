"""The accumulator ops."""

from typing import TypeVar

import numpy as np

from trainops.base.dtypes import INT32, DType
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.nodes import Tensor, bounds
from trainops.compiler.graph.rows import Rows
from trainops.errors import InputError
from trainops.ops.registry import op
from trainops.ops.values import Ints
from trainops.optim.accumulation import Accumulator, DenseAccumulator, SparseAccumulator

A = TypeVar("A", bound=Accumulator)


def _create(
    kind: type[A],
    dtype: DType | None,
    shape: list[int | None] | None,
    shared: tuple[str, str],
    reduction: str,
) -> A:
    graph = current()
    key = (kind, *shared) if shared[1] else object()
    if not isinstance(accumulator := graph.resources.get(key), kind):
        accumulator = graph.resources[key] = kind(graph.scope.key, dtype, shape, reduction)
    elif (shape, reduction) != (accumulator.shape, accumulator.reduction):
        raise InputError(f"'{accumulator.name}' has the same shared_name, but is declared differently")
    return _of_kind(accumulator, kind, dtype)


def _of_kind(handle: Accumulator, kind: type[A], dtype: DType | None = None) -> A:
    if not isinstance(handle, kind):
        which = (
            "sparse: use the SparseAccumulator" if kind is DenseAccumulator else "dense: use the Accumulator"
        )
        raise InputError(f"'{handle.name}' is {which} ops")
    if dtype is not None and handle.dtype is not None and dtype != handle.dtype:
        raise InputError(f"'{handle.name}' holds {handle.dtype.name}, not {dtype.name}")
    return handle


@op("handle", names="ConditionalAccumulator ResourceConditionalAccumulator")
def ConditionalAccumulator(
    dtype: DType | None = None,
    shape: list[int | None] | None = None,
    container: str = "",
    shared_name: str = "",
    reduction_type: str = "MEAN",
) -> Accumulator:
    """Collects dense gradients that are not older than its step, and hands out their MEAN or SUM."""
    return _create(DenseAccumulator, dtype, shape, (container, shared_name), reduction_type)


@op("handle")
def SparseConditionalAccumulator(
    dtype: DType | None = None,
    shape: list[int | None] | None = None,
    container: str = "",
    shared_name: str = "",
    reduction_type: str = "MEAN",
) -> Accumulator:
    """Collects rows of gradients. MEAN divides each row by the number of gradients that held it."""
    return _create(SparseAccumulator, dtype, shape or None, (container, shared_name), reduction_type)


@op("", names="AccumulatorApplyGradient ResourceAccumulatorApplyGradient", stateful=True)
def AccumulatorApplyGradient(handle: Accumulator, local_step: Tensor, gradient: Tensor) -> None:
    """Adds a gradient, or drops it as stale if `local_step` is below the accumulator's step."""
    _of_kind(handle, DenseAccumulator).apply(local_step, gradient)


@op("", stateful=True)
def SparseAccumulatorApplyGradient(
    handle: Accumulator,
    local_step: Tensor,
    gradient_indices: Tensor,
    gradient_values: Tensor,
    gradient_shape: Ints | None = None,
    has_known_shape: bool = False,
) -> None:
    """Adds rows, in any order and with repeats summed, or drops them as stale."""
    rows, shape = Rows(gradient_indices, gradient_values), gradient_shape if has_known_shape else None
    _of_kind(handle, SparseAccumulator).apply(local_step, rows, shape)


@op("average", names="AccumulatorTakeGradient ResourceAccumulatorTakeGradient", stateful=True)
def AccumulatorTakeGradient(handle: Accumulator, num_required: Tensor, dtype: DType | None = None) -> Tensor:
    """Takes all that has been collected, and adds 1 to the accumulator's step.

    Fewer than `num_required` gradients is an error, so give this op a `when`.
    """
    return _of_kind(handle, DenseAccumulator, dtype).take(num_required)


@op("indices values shape", stateful=True)
def SparseAccumulatorTakeGradient(
    handle: Accumulator, num_required: Tensor, dtype: DType | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Takes all collected rows in ascending order. `shape` starts with -1 if no height was declared."""
    accumulator = _of_kind(handle, SparseAccumulator, dtype)
    indices, values = accumulator.take(num_required)
    height = -1 if accumulator.height is None else accumulator.height
    return indices, values, current().constant(np.array([height, *bounds(values.shape[1:])]))


@op("num_accumulated", names="AccumulatorNumAccumulated ResourceAccumulatorNumAccumulated")
def AccumulatorNumAccumulated(handle: Accumulator) -> Tensor:
    """How many gradients an accumulator holds."""
    return current().read(handle.count).cast(INT32)


@op("", names="AccumulatorSetGlobalStep ResourceAccumulatorSetGlobalStep", stateful=True)
def AccumulatorSetGlobalStep(handle: Accumulator, new_global_step: Tensor) -> None:
    """Sets an accumulator's step and keeps its gradients. A lower step is set too, with a warning."""
    handle.set_step(new_global_step)
