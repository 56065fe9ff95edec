"""Routines that do not fit a loop nest. Engines may have faster versions of those defined here."""

from collections.abc import Callable, Sequence

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.nodes import Tensor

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
