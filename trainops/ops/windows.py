"""Windows that slide over the spatial axes of [batch, *spatial, channel], and what they compute."""

import math
from collections.abc import Callable, Sequence

from trainops.base.dtypes import INT32
from trainops.compiler.graph import composites, layout
from trainops.compiler.graph.composites import Slide, Window
from trainops.compiler.graph.contraction import matmul, reduce, reduce_sum, sum_over
from trainops.compiler.graph.elementwise import scalar
from trainops.compiler.graph.gradient import with_gradient
from trainops.compiler.graph.nodes import Tensor, bound, bounds, show
from trainops.compiler.graph.primitives import Move, View
from trainops.compiler.scalar.algebra import equal, where
from trainops.compiler.scalar.reference import identity
from trainops.errors import InputError
from trainops.ops.linear import Einsum


def same(slide: Slide, size: int) -> Slide:
    """With the margins that give one result for each stride."""
    needed = max((math.ceil(size / slide.stride) - 1) * slide.stride + slide.reach - size, 0)
    return slide._replace(before=needed // 2, after=needed - needed // 2, is_same=True)


def _positions(x: Tensor, window: Window) -> list[int]:
    counts = [
        (layout.fixed(size) + slide.before + slide.after - slide.reach) // slide.stride + 1
        for size, slide in zip(x.shape[1:], window, strict=False)
    ]
    if min(*counts, *(taps := [slide.taps for slide in window])) < 1:
        raise InputError(f"a window of {show(taps)} does not fit an input of shape {show(x.shape)}")
    return counts


def _view(window: Window, sizes: Sequence[int]) -> View:
    # A step longer than its axis is never taken, and might overflow an address.
    spatial = [
        Move(axis, min(step, size))
        for steps in ([slide.stride for slide in window], [slide.dilation for slide in window])
        for axis, (step, size) in enumerate(zip(steps, sizes, strict=True), 1)
    ]
    return View((0,) * (len(window) + 2), (Move(0, 1), *spatial, Move(len(window) + 1, 1)))


def windows_of(x: Tensor, window: Window, fill: float = 0) -> Tensor:
    """[batch, *positions, *taps, channel]."""
    shape = [x.shape[0], *_positions(x, window), *(slide.taps for slide in window), x.shape[-1]]
    padded = layout.pad(x, [(0, 0), *((slide.before, slide.after) for slide in window), (0, 0)], fill)
    return layout.view(padded, _view(window, bounds(padded.shape[1:-1])), shape)


def tap_axes(windows: Tensor) -> range:
    return range(windows.rank // 2, windows.rank - 1)


def planes_of(volumes: Tensor, slide: Slide, fill: float = 0) -> list[Tensor]:
    """For each tap along the first spatial axis, the planes that it meets as the window moves."""
    (count,) = _positions(volumes, (slide,))
    padded = layout.pad(volumes, [(0, 0), (slide.before, slide.after), *[(0, 0)] * 3], fill)
    return [layout.narrow(padded, 1, tap * slide.dilation, count, slide.stride) for tap in range(slide.taps)]


def on_each_plane(function: Callable[[Tensor], Tensor], volumes: Tensor) -> Tensor:
    planes = function(layout.reshape(volumes, [layout.total(volumes.shape[:2]), *volumes.shape[2:]]))
    return layout.reshape(planes, [*volumes.shape[:2], *planes.shape[1:]])


def _in_groups(x: Tensor, groups: int) -> Tensor:
    return layout.reshape(x, [*x.shape[:-1], groups, layout.fixed(x.shape[-1]) // groups])


def _ungrouped(x: Tensor) -> Tensor:
    return layout.reshape(x, [*x.shape[:-2], layout.total(x.shape[-2:])])


def convolve(x: Tensor, kernel: Tensor, window: Window, groups: int = 1) -> Tensor:
    """Correlate with a kernel [*taps, inputs / groups, outputs]."""
    if (rank := len(window)) == 3:
        y = _convolve_volumes(x, kernel, window, groups)
    elif groups == 1:
        windows = windows_of(x, window)
        weights = layout.reshape(kernel, [layout.total(kernel.shape[:-1]), kernel.shape[-1]])
        y = matmul(layout.reshape(windows, [*windows.shape[: rank + 1], weights.shape[0]]), weights)
    else:
        at, taps = "hw"[:rank], "ij"[:rank]
        operands = [_in_groups(windows_of(x, window), groups), _in_groups(kernel, groups)]
        y = _ungrouped(Einsum(operands, f"n{at}{taps}gc,{taps}cgo->n{at}go"))
    return y.known_as(composites.Convolution(window, groups), x, kernel)


def _convolve_volumes(x: Tensor, kernel: Tensor, window: Window, groups: int) -> Tensor:
    """The planes that the kernel spans become more channels of each group."""
    _positions(x, window)
    planes = planes_of(x, window[0])
    if groups == 1:
        stacked = layout.concat(planes, 4)
    else:
        stacked = _ungrouped(layout.concat([_in_groups(each, groups) for each in planes], 5))
    weights = layout.reshape(layout.move_axis(kernel, 0, 2), [*kernel.shape[1:3], -1, kernel.shape[4]])
    return on_each_plane(lambda images: convolve(images, weights, window[1:], groups), stacked)


def convolve_depthwise(x: Tensor, kernel: Tensor, window: Window) -> Tensor:
    """Correlate each channel with its own part of a kernel [*taps, channels, multiplier]."""
    windows = windows_of(x, window)
    y = _ungrouped(reduce_sum(layout.expand(windows, -1) * kernel, tap_axes(windows)))
    grouped = layout.reshape(kernel, [*kernel.shape[:-2], 1, y.shape[-1]])
    return y.known_as(composites.Convolution(window, bound(x.shape[-1])), x, grouped)


def convolve_transposed(x: Tensor, kernel: Tensor, window: Window, groups: int = 1) -> Tensor:
    """The adjoint of `convolve` with the same kernel and window. A negative margin adds zeros."""
    taps = "ijk"[: len(window)]
    operands = [_in_groups(x, groups), _in_groups(kernel, groups)]
    at = "dhw"[: len(window)]
    windows = _ungrouped(Einsum(operands, f"n{at}gc,{taps}ogc->n{at}{taps}go"))
    sizes = [
        (layout.fixed(size) - 1) * slide.stride + slide.reach + max(-slide.after, 0)
        for size, slide in zip(x.shape[1:], window, strict=False)
    ]
    y = layout.spread(windows, _view(window, sizes), [x.shape[0], *sizes, windows.shape[-1]])
    for axis, (size, slide) in enumerate(zip(sizes, window, strict=True), 1):
        if (kept := size - slide.before - max(slide.after, 0)) < 1:
            raise InputError(f"the padding leaves nothing of an input of shape {show(x.shape)}")
        y = layout.narrow(y, axis, slide.before, kept)
    return y.known_as(composites.TransposedConvolution(window, groups), x, kernel)


def is_first_largest(windows: Tensor) -> Tensor:
    """True at one place in each window."""
    first = reduce("argmax", windows, axes := tap_axes(windows), keep=True)
    return equal(layout.iota(*(windows.shape[axis] for axis in axes), 1), first)


def max_pool(x: Tensor, window: Window) -> Tensor:
    windows = windows_of(x, window, identity("max", x.dtype))
    largest = reduce("max", windows, axes := tap_axes(windows), keep=True)
    largest = with_gradient(largest, [windows], lambda g: [where(is_first_largest(windows), g, 0)])
    return layout.squeeze(largest, axes).known_as(composites.MaxPooling(window), x)


def average_pool(x: Tensor, window: Window) -> Tensor:
    windows = windows_of(x, window)
    count: Tensor | int = math.prod(slide.taps for slide in window)
    if any(slide.before or slide.after for slide in window):
        inside = layout.broadcast(scalar(1, INT32), [1, *x.shape[1:-1], 1])
        count = reduce_sum(windows_of(inside, window), tap_axes(windows))
    y = sum_over(windows, tap_axes(windows), count)
    return y.known_as(composites.AveragePooling(window), x)
