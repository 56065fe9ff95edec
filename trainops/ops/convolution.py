"""Convolution and pooling, as products and reductions over a sliding-window view."""

import math
from dataclasses import dataclass

from trainops.base.dtypes import INT32
from trainops.compiler.graph import layout
from trainops.compiler.graph.contraction import matmul, reduce, reduce_sum
from trainops.compiler.graph.elementwise import as_float, promote, scalar
from trainops.compiler.graph.gradient import with_gradient
from trainops.compiler.graph.nodes import Tensor, bound, bounds, show
from trainops.compiler.graph.primitives import Move, View
from trainops.compiler.scalar.algebra import equal, where
from trainops.compiler.scalar.reference import identity
from trainops.errors import InputError
from trainops.ops.linear import Einsum
from trainops.ops.registry import op
from trainops.ops.values import Ints

WINDOW = [3, 4]


@dataclass
class Sliding:
    """How a window moves over images, whichever way their axes are ordered."""

    strides: Ints
    padding: str
    data_format: str
    explicit_paddings: Ints = ()
    dilations: Ints = (1,)

    def __post_init__(self) -> None:
        if self.data_format not in ("NHWC", "NCHW"):
            raise InputError(f"data_format must be 'NHWC' or 'NCHW', not '{self.data_format}'")
        if self.explicit_paddings and self.padding != "EXPLICIT":
            raise InputError("'explicit_paddings' needs the padding 'EXPLICIT'")

    def images(self, x: Tensor) -> Tensor:
        if x.rank != 4:
            raise InputError(f"expected images of 4 axes ({self.data_format}), not shape {show(x.shape)}")
        return layout.move_axis(x, self.data_format.index("C"), 3)

    def result(self, y: Tensor) -> Tensor:
        return layout.move_axis(y, 3, self.data_format.index("C"))

    def pair(self, values: Ints, name: str) -> list[int]:
        """Height and width, from one, two or four numbers."""
        by_axis = dict(zip(self.data_format, values, strict=False))
        if len(values) == 4 and by_axis["N"] == by_axis["C"] == 1:
            values = [by_axis["H"], by_axis["W"]]
        if len(values) not in (1, 2) or min(values) < 1:
            raise InputError(
                f"'{name}' must be positive, and 1 on the batch and channel axes, not {list(values)}"
            )
        return [values[0], values[-1]]

    def _margins(self, axis: int, size: int, reach: int, stride: int) -> Ints:
        if self.padding == "EXPLICIT":
            if len(self.explicit_paddings) != 8 or min(self.explicit_paddings) < 0:
                raise InputError("'explicit_paddings' must be 8 numbers, none negative")
            start = 2 * self.data_format.index("HW"[axis])
            return self.explicit_paddings[start : start + 2]
        if self.padding not in ("SAME", "VALID"):
            raise InputError(f"padding must be 'SAME', 'VALID' or 'EXPLICIT', not '{self.padding}'")
        needed = max((math.ceil(size / stride) - 1) * stride + reach - size, 0) * (self.padding == "SAME")
        return needed // 2, needed - needed // 2

    def windows(self, images: Tensor, window: Ints, fill: float = 0) -> Tensor:
        """[batch, row, column, window row, window column, channel]."""
        strides, dilations = self.pair(self.strides, "strides"), self.pair(self.dilations, "dilations")
        margins, counts = [], []
        for axis in (0, 1):
            size, reach = layout.fixed(images.shape[axis + 1]), (window[axis] - 1) * dilations[axis] + 1
            margins.append(self._margins(axis, size, reach, strides[axis]))
            counts.append((size + sum(margins[-1]) - reach) // strides[axis] + 1)
        if min(*counts, *window) < 1:
            raise InputError(f"a window of {show(window)} does not fit images of shape {show(images.shape)}")
        padded = layout.pad(images, [(0, 0), *margins, (0, 0)], fill)
        # A step longer than the image is never taken, and might overflow an address.
        spatial = [
            Move(axis, min(step, bound(padded.shape[axis])))
            for steps in (strides, dilations)
            for axis, step in enumerate(steps, 1)
        ]
        view = View((0, 0, 0, 0), (Move(0, 1), *spatial, Move(3, 1)))
        return layout.view(padded, view, [images.shape[0], *counts, *window, images.shape[3]])


def _filtered(sliding: Sliding, input: Tensor, filter: Tensor, *, grouped: bool) -> tuple[Tensor, Tensor]:
    images, filter = promote(sliding.images(input), filter, inexact=True)
    channels, sizes = layout.fixed(images.shape[3]), [layout.fixed(dim) for dim in filter.shape]
    groups = max(1, channels // sizes[2]) if grouped and filter.rank == 4 and sizes[2] else 1
    if filter.rank != 4 or sizes[2] * groups != channels or sizes[3] % groups:
        raise InputError(
            f"the filter must be [height, width, {channels}, outputs] for images of "
            f"shape {show(input.shape)}, not {show(filter.shape)}"
        )
    return sliding.windows(images, sizes[:2]), filter


def _in_groups(windows: Tensor, filter: Tensor) -> Tensor:
    channels, inputs, outputs = bounds([windows.shape[-1], *filter.shape[2:]])
    groups = channels // inputs
    windows = layout.reshape(windows, [*windows.shape[:-1], groups, inputs])
    filter = layout.reshape(filter, [*filter.shape[:-1], groups, outputs // groups])
    return layout.reshape(Einsum([windows, filter], "nhwijgc,ijcgo->nhwgo"), [*windows.shape[:3], outputs])


@op()
def Conv2D(
    input: Tensor,
    filter: Tensor,
    strides: Ints,
    padding: str,
    use_cudnn_on_gpu: bool = True,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Tensor:
    """Correlates images with a [height, width, inputs, outputs] filter.

    `padding` is 'SAME', 'VALID' or 'EXPLICIT'. `strides` and `dilations` may be 1, 2 or 4 numbers.
    A filter with a fraction of the input channels convolves them in groups.
    """
    sliding = Sliding(strides, padding, data_format, explicit_paddings, dilations)
    windows, filter = _filtered(sliding, input, filter, grouped=True)
    if filter.shape[2] != windows.shape[-1]:
        return sliding.result(_in_groups(windows, filter))
    weights = layout.reshape(filter, [layout.total(filter.shape[:3]), filter.shape[3]])
    return sliding.result(matmul(layout.reshape(windows, [*windows.shape[:3], weights.shape[0]]), weights))


@op()
def DepthwiseConv2dNative(
    input: Tensor,
    filter: Tensor,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Tensor:
    """Correlates each channel with its own [height, width, channels, multiplier] filters."""
    sliding = Sliding(strides, padding, data_format, explicit_paddings, dilations)
    windows, filter = _filtered(sliding, input, filter, grouped=False)
    sums = reduce_sum(layout.expand(windows, -1) * filter, WINDOW)
    return sliding.result(layout.reshape(sums, [*sums.shape[:3], layout.total(sums.shape[3:])]))


def is_first_largest(windows: Tensor) -> Tensor:
    """True at one place in each window."""
    first = reduce("argmax", windows, WINDOW, keep=True)
    return equal(layout.iota(*(windows.shape[axis] for axis in WINDOW), 1), first)


@op()
def MaxPool(
    input: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
) -> Tensor:
    """The largest value in each window. The first of equal values takes the gradient."""
    sliding = Sliding(strides, padding, data_format, explicit_paddings)
    window = sliding.pair(ksize, "ksize")
    windows = sliding.windows(sliding.images(input), window, identity("max", input.dtype))

    def backward(g: Tensor) -> list[Tensor]:
        return [where(is_first_largest(windows), g, 0)]

    largest = with_gradient(reduce("max", windows, WINDOW, keep=True), [windows], backward)
    return sliding.result(layout.squeeze(largest, WINDOW))


@op()
def AvgPool(value: Tensor, ksize: Ints, strides: Ints, padding: str, data_format: str = "NHWC") -> Tensor:
    """The mean of each window, not counting padding."""
    sliding = Sliding(strides, padding, data_format)
    images, window = sliding.images(as_float(value)), sliding.pair(ksize, "ksize")
    sums = reduce_sum(sliding.windows(images, window), WINDOW)
    if padding == "VALID":
        return sliding.result(sums / math.prod(window))
    inside = layout.broadcast(scalar(1, INT32), [1, *images.shape[1:3], 1])
    return sliding.result(sums / reduce_sum(sliding.windows(inside, window), WINDOW))
