"""Maths that TensorFlow builds Gelu, and the gradients of Prod and Xlogy, from."""

import math

import numpy as np

from trainops.dtypes import FLOAT64, Array
from trainops.graph import layout, routines
from trainops.graph.builder import Type
from trainops.graph.elementwise import as_float, elementwise, promote, widened
from trainops.graph.gradient import with_gradient
from trainops.graph.nodes import Tensor
from trainops.ops.reductions import Cumsum
from trainops.ops.registry import op
from trainops.scalar.algebra import equal, exp, where


def _running_product(x: Array, axis: int, exclusive: bool, reverse: bool) -> list[Array]:
    x = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
    if exclusive:
        x = np.concatenate([np.ones_like(x[:1]), x[:-1]])
    return [np.moveaxis(np.cumprod(x, 0, x.dtype)[:: -1 if reverse else 1], 0, axis)]


@op("out")
def Cumprod(x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Running products along an axis. Its gradient is NaN at a zero."""
    x = widened(x)
    settings = (layout.axis_of(axis, x.rank), exclusive, reverse)
    (y,) = routines.call(_running_product, [x], Type(x.dtype, x.shape, x.weak), settings=settings)
    return with_gradient(y, [x], lambda g: [Cumsum(y * g, axis, exclusive, not reverse) / x])


@op("y")
def Erfc(x: Tensor) -> Tensor:
    """1 - erf(x), accurate for large x."""
    x = as_float(x)
    wide = x.cast(FLOAT64)
    # Where the subtraction would cancel too many digits, Laplace's continued fraction takes over.
    start, terms = (1.5, 100) if x.dtype == FLOAT64 else (4, 8)
    fraction = wide
    for n in range(terms, 0, -1):
        fraction = wide + (n / 2) / fraction
    bell = exp(-wide * wide) / math.sqrt(math.pi)
    y = where(wide < start, 1 - elementwise("erf", wide), bell / fraction).cast(x.dtype)
    return with_gradient(y, [x], lambda g: [g * (-2 * bell).cast(x.dtype)])


@op("z")
def Xdivy(x: Tensor, y: Tensor) -> Tensor:
    """x / y, or 0 where x is 0."""
    x, y = promote(x, y, inexact=True)
    return x / where(equal(x, 0) & ~(abs(y) > 0), 1, y)
