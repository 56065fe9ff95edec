"""TensorFlow's convolution and pooling of volumes, each with its gradient op."""

import math
from collections.abc import Callable

from trainops.compiler.graph import layout
from trainops.compiler.graph.composites import Slide, Window
from trainops.compiler.graph.contraction import reduce_sum
from trainops.compiler.graph.elementwise import promote
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.scalar.algebra import where
from trainops.errors import InputError
from trainops.ops.convolution import AvgPool, MaxPool
from trainops.ops.filters import convolve
from trainops.ops.registry import op
from trainops.ops.tf.backprop import pull_back, transposed
from trainops.ops.values import Dims, Ints
from trainops.ops.windows import on_each_plane, planes_of, same, tap_axes, windows_of


def _channels(x: Tensor, data_format: str) -> int:
    if data_format not in ("NDHWC", "NCDHW"):
        raise InputError(f"data_format must be 'NDHWC' or 'NCDHW', not '{data_format}'")
    if x.rank != 5:
        raise InputError(f"expected volumes of 5 axes ({data_format}), not shape {show(x.shape)}")
    return data_format.index("C")


def _spatial(values: Ints, data_format: str, name: str) -> list[int]:
    by_axis = dict(zip(data_format, values, strict=False))
    if len(values) != 5 or min(values) < 1 or not by_axis["N"] == by_axis["C"] == 1:
        raise InputError(
            f"'{name}' must be 5 positive numbers, with 1 for batch and channels, not {list(values)}"
        )
    return [by_axis[axis] for axis in "DHW"]


def _window(x: Tensor, taps: Ints, strides: Ints, padding: str, dilations: Ints = (1, 1, 1)) -> Window:
    if padding not in ("SAME", "VALID"):
        raise InputError(f"padding must be 'SAME' or 'VALID', not '{padding}'")
    slides = map(Slide, taps, strides, dilations)
    return tuple(map(same, slides, map(layout.fixed, x.shape[1:4])) if padding == "SAME" else slides)


@op()
def Conv3D(
    input: Tensor,
    filter: Tensor,
    strides: Ints,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Ints = (1, 1, 1, 1, 1),
) -> Tensor:
    """Correlates volumes with a [depth, height, width, inputs, outputs] filter."""
    x = layout.move_axis(input, channels := _channels(input, data_format), 4)
    steps, gaps = _spatial(strides, data_format, "strides"), _spatial(dilations, data_format, "dilations")
    if filter.rank != 5 or filter.shape[3] != x.shape[4] or not filter.size:
        raise InputError(
            f"a filter of shape {show(filter.shape)} does not fit volumes of {show(input.shape)}"
        )
    window = _window(x, [layout.fixed(dim) for dim in filter.shape[:3]], steps, padding, gaps)
    x, filter = promote(x, filter, inexact=True)
    return layout.move_axis(convolve(x, filter, window), 4, channels)


@op()
def Conv3DBackpropInputV2(
    input_sizes: Dims,
    filter: Tensor,
    out_backprop: Tensor,
    strides: Ints,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Ints = (1, 1, 1, 1, 1),
) -> Tensor:
    """The gradient of the volumes of Conv3D, which is also a transposed convolution."""
    settings = strides, padding, data_format, dilations
    return transposed(lambda x: Conv3D(x, filter, *settings), input_sizes, out_backprop)


@op()
def Conv3DBackpropFilterV2(
    input: Tensor,
    filter_sizes: Dims,
    out_backprop: Tensor,
    strides: Ints,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Ints = (1, 1, 1, 1, 1),
) -> Tensor:
    """The gradient of the filter of Conv3D."""
    settings = strides, padding, data_format, dilations
    return transposed(lambda w: Conv3D(input, w, *settings), filter_sizes, out_backprop)


def _pooled(
    pool: Callable[[Tensor, Ints, Ints, str], Tensor],
    x: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    form: str,
) -> Tensor:
    """Within each plane, and then across the planes."""
    x = layout.move_axis(x, channels := _channels(x, form), 4)
    window, steps = _spatial(ksize, form, "ksize"), _spatial(strides, form, "strides")
    planes = on_each_plane(lambda z: pool(z, window[1:], steps[1:], padding), x)
    flat = layout.reshape(planes, [*planes.shape[:2], layout.total(planes.shape[2:4]), planes.shape[4]])
    y = pool(flat, [window[0], 1], [steps[0], 1], padding)
    return layout.move_axis(layout.reshape(y, [*y.shape[:2], *planes.shape[2:]]), 4, channels)


@op()
def MaxPool3D(input: Tensor, ksize: Ints, strides: Ints, padding: str, data_format: str = "NDHWC") -> Tensor:
    """The largest value in each window of a volume."""
    return _pooled(MaxPool, input, ksize, strides, padding, data_format)


@op()
def MaxPool3DGrad(
    orig_input: Tensor,
    orig_output: Tensor,
    grad: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NDHWC",
) -> Tensor:
    """As in TensorFlow, each value within 1e-5 of its window's largest gets all of that window's `grad`."""
    shape, channels = (
        MaxPool3D(orig_input, ksize, strides, padding, data_format).shape,
        data_format.index("C"),
    )
    largest = layout.move_axis(layout.conform(orig_output, shape, "'orig_output'"), channels, 4)
    largest = layout.reshape(
        largest, [layout.total(largest.shape[:2]), *largest.shape[2:4], 1, 1, largest.shape[4]]
    )
    taps, steps = _spatial(ksize, data_format, "ksize"), _spatial(strides, data_format, "strides")
    window = _window(layout.move_axis(orig_input, channels, 4), taps, steps, padding)

    def sum_of_ties(planes: Tensor) -> Tensor:
        windows = windows_of(planes, window[1:], -math.inf)
        return reduce_sum(where(abs(windows - largest) < 1e-5, windows, 0), tap_axes(windows))

    def pooled(x: Tensor) -> Tensor:
        spanned = planes_of(layout.move_axis(x, channels, 4), window[0], -math.inf)
        first, *others = (on_each_plane(sum_of_ties, each) for each in spanned)
        return layout.move_axis(sum(others, first), 4, channels)

    return pull_back(pooled, [orig_input], grad)[0]


@op()
def AvgPool3D(input: Tensor, ksize: Ints, strides: Ints, padding: str, data_format: str = "NDHWC") -> Tensor:
    """The mean of each window of a volume, not counting padding."""
    return _pooled(AvgPool, input, ksize, strides, padding, data_format)


@op()
def AvgPool3DGrad(
    orig_input_shape: Dims, grad: Tensor, ksize: Ints, strides: Ints, padding: str, data_format: str = "NDHWC"
) -> Tensor:
    """The gradient of the input of AvgPool3D."""
    return transposed(lambda x: AvgPool3D(x, ksize, strides, padding, data_format), orig_input_shape, grad)
