"""Running products, which TensorFlow's gradient of Prod is made of."""

import numpy as np

from trainops.dtypes import Array
from trainops.graph import layout, routines
from trainops.graph.builder import Type
from trainops.graph.elementwise import widened
from trainops.graph.gradient import with_gradient
from trainops.graph.nodes import Tensor
from trainops.ops.reductions import Cumsum
from trainops.ops.registry import op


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
