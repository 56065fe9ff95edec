"""Reading an axis at places that are known before the run, as resizing does."""

import functools
import operator

import numpy as np

from trainops.base.dtypes import Array, is_float, is_half
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.gradient import with_gradient
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.rows import gather
from trainops.compiler.scalar.algebra import where

_MOST_READERS = 8


def read(x: Tensor, axis: int, places: Array) -> Tensor:
    """A place past an edge reads that edge."""
    return gather(x, current().constant(_inside(places, x, axis)), axis)


def along(values: Array, x: Tensor, axis: int) -> Tensor:
    """A constant whose last axis lines up with `axis` of `x`."""
    return current().constant(values.reshape(*values.shape, *[1] * (x.rank - axis - 1)))


def resampled(y: Tensor, x: Tensor, axis: int, places: Array, weights: Array) -> Tensor:
    """`y`, which is the sum over taps of `x` at `places` times `weights`, both [new length, taps].

    Where each place has few readers, its gradient gathers from them. Scattering would take several passes.
    """
    sources, taps = _inside(places, x, axis).ravel(), places.shape[1]
    counts = np.bincount(sources, minlength=layout.fixed(x.shape[axis]))
    if counts.max() > _MOST_READERS or not is_float(x.dtype) or is_half(x.dtype):
        return y
    readers, firsts = np.argsort(sources, kind="stable"), counts.cumsum() - counts

    def term(g: Tensor, turn: int) -> Tensor:
        reader = readers[np.minimum(firsts + turn, len(readers) - 1)]
        part = read(g, axis, reader // taps) * along(weights.ravel()[reader].astype(x.dtype), g, axis)
        return where(along(turn < counts, g, axis), part, 0)

    def backward(g: Tensor) -> list[Tensor]:
        return [functools.reduce(operator.add, (term(g, turn) for turn in range(counts.max())))]

    return with_gradient(y, [x], backward)


def picked(x: Tensor, axis: int, places: Array) -> Tensor:
    return resampled(read(x, axis, places), x, axis, places[:, None], np.ones((len(places), 1)))


def _inside(places: Array, x: Tensor, axis: int) -> Array:
    return np.clip(places, 0, layout.fixed(x.shape[axis]) - 1).astype(np.int64)
