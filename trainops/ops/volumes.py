"""Convolution and pooling in three dimensions, out of those in two, each with its gradient op."""

import math
from collections.abc import Callable

from trainops.compiler.graph import layout
from trainops.compiler.graph.contraction import reduce_sum
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.scalar.algebra import where
from trainops.errors import InputError
from trainops.ops.convolution import WINDOW, AvgPool, Conv2D, MaxPool, Sliding
from trainops.ops.registry import op
from trainops.ops.tf.backprop import pull_back, transposed
from trainops.ops.values import Dims, Ints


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


def _on_each_plane(function: Callable[[Tensor], Tensor], volumes: Tensor) -> Tensor:
    planes = function(layout.reshape(volumes, [layout.total(volumes.shape[:2]), *volumes.shape[2:]]))
    return layout.reshape(planes, [*volumes.shape[:2], *planes.shape[1:]])


def _spanned_planes(
    x: Tensor, taps: int, stride: int, gap: int, padding: str, fill: float = 0
) -> list[Tensor]:
    """For each plane of a window, the planes of the volumes that it meets as the window moves."""
    depth, reach = layout.fixed(x.shape[1]), (taps - 1) * gap + 1
    margin = max((math.ceil(depth / stride) - 1) * stride + reach - depth, 0) * (padding == "SAME")
    if (count := (depth + margin - reach) // stride + 1) < 1:
        raise InputError(f"a window that spans {reach} planes does not fit volumes of {depth}")
    x = layout.pad(x, [(0, 0), (margin // 2, margin - margin // 2), *[(0, 0)] * 3], fill)
    return [layout.narrow(x, 1, tap * gap, count, stride) for tap in range(taps)]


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
    stride, *plane_strides = _spatial(strides, data_format, "strides")
    gap, *plane_gaps = _spatial(dilations, data_format, "dilations")
    if filter.rank != 5 or filter.shape[3] != x.shape[4] or not filter.size:
        raise InputError(
            f"a filter of shape {show(filter.shape)} does not fit volumes of {show(input.shape)}"
        )
    # The planes that a filter spans become more channels.
    stacked = layout.concat(_spanned_planes(x, layout.fixed(filter.shape[0]), stride, gap, padding), 4)
    weights = layout.reshape(layout.move_axis(filter, 0, 2), [*filter.shape[1:3], -1, filter.shape[4]])
    y = _on_each_plane(lambda z: Conv2D(z, weights, plane_strides, padding, dilations=plane_gaps), stacked)
    return layout.move_axis(y, 4, channels)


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
    planes = _on_each_plane(lambda z: pool(z, window[1:], steps[1:], padding), x)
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
    (taps, *window), (stride, *steps) = (
        _spatial(ksize, data_format, "ksize"),
        _spatial(strides, data_format, "strides"),
    )

    def sum_of_ties(planes: Tensor) -> Tensor:
        windows = Sliding(steps, padding, "NHWC").windows(planes, window, -math.inf)
        return reduce_sum(where(abs(windows - largest) < 1e-5, windows, 0), WINDOW)

    def pooled(x: Tensor) -> Tensor:
        spanned = _spanned_planes(layout.move_axis(x, channels, 4), taps, stride, 1, padding, -math.inf)
        first, *others = (_on_each_plane(sum_of_ties, each) for each in spanned)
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
