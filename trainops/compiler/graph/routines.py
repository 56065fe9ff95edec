"""Routines that do not fit a loop nest. Engines may have faster versions of those defined here."""

from collections.abc import Callable, Sequence

import numpy as np

from trainops.base.dtypes import FLOAT32, INT64, Array, is_half
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.reference import accumulator_dtype

VARIES = -1


def call(
    function: Callable[..., Sequence[Array]],
    inputs: Sequence[Tensor],
    *outputs: Type,
    settings: tuple[object, ...] = (),
    bound: int | None = None,
    leading: int = 0,
) -> Sequence[Tensor]:
    """Call `function(*inputs, *settings)` in each step.

    With `bound`, the first output's first axis, and every other axis given as `VARIES`, has a
    length that the function decides.
    """
    graph = current()
    if bound is None:
        return graph.add(p.Routine(function, settings, leading=leading), inputs, *outputs).outputs
    routine = p.Routine(function, settings, counted=True)
    *results, count = graph.add(routine, inputs, *outputs, Type(INT64, ())).outputs
    extent = graph.extent(bound, count)
    for tensor in results:
        tensor.shape = tuple(extent if dim == VARIES else dim for dim in tensor.shape)
    return results


def sorted_distinct(values: Array) -> tuple[Array, Array]:
    """The distinct values in ascending order, and where in them each value stands."""
    return np.unique(values, return_inverse=True)


def distinct(values: Array) -> tuple[Array, Array]:
    """The distinct values in order of first appearance, and where in them each value stands."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True, equal_nan=False)
    order = np.argsort(first)
    return values[first[order]], np.argsort(order)[inverse]


def enumerate_runs(starts: Array, ends: Array) -> tuple[Array, Array]:
    """Every position in each run start..end, and the number of the run that it belongs to."""
    lengths = ends - starts
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return np.arange(len(owners)) + (ends - np.cumsum(lengths))[owners], owners


def running_sum(x: Array, axis: int, exclusive: bool, reverse: bool) -> list[Array]:
    x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    sums = np.cumsum(x.astype(accumulator_dtype("add", x.dtype)), 0)
    if exclusive:
        sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
    return [np.moveaxis(sums[:: -1 if reverse else 1], 0, axis)]


def running_product(x: Array, axis: int, exclusive: bool, reverse: bool) -> list[Array]:
    x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    if exclusive:
        x = np.concatenate([np.ones_like(x[:1]), x[:-1]])
    return [np.moveaxis(np.cumprod(x, 0, x.dtype)[:: -1 if reverse else 1], 0, axis)]


def extreme_rows(data: Array, ids: Array, count: Array, op: str, start: float) -> list[Array]:
    """For constants: a plan has a loop in its place."""
    extremes = np.full((int(count), *data.shape[1:]), start, data.dtype)
    (np.maximum if op == "max" else np.minimum).at(extremes, ids, data)
    # Of 0 and -0 NumPy picks by the CPU. In the loop, the later one counts.
    zeros, (rows, *within) = np.zeros_like(extremes), np.nonzero(data == 0)
    zeros[ids[rows], *within] = data[data == 0]
    return [np.where(extremes == 0, zeros, extremes)]


def ascending_places(x: Array) -> list[Array]:
    return [np.argsort(x.astype(FLOAT32) if is_half(x.dtype) else x, kind="stable")]


def largest_places(x: Array, k: int) -> list[Array]:
    # Sorting the reversed rows, and reversing again, puts the lower index first among equals.
    x = x.astype(FLOAT32) if is_half(x.dtype) else x
    return [x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1][..., :k]]


def nonzero_places(condition: Array) -> list[Array]:
    return [np.argwhere(condition)]
