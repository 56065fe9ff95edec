"""Windows that slide over the spatial axes of [batch, *spatial, channel], and pooling over them."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from trainops.base.dtypes import INT32
from trainops.compiler.graph import composites, layout
from trainops.compiler.graph.composites import Slide, Window
from trainops.compiler.graph.contraction import reduce, reduce_sum, sum_over
from trainops.compiler.graph.elementwise import scalar
from trainops.compiler.graph.gradient import with_gradient
from trainops.compiler.graph.nodes import Tensor, bounds, show
from trainops.compiler.graph.primitives import Move, View
from trainops.compiler.scalar.algebra import equal, where
from trainops.compiler.scalar.reference import identity
from trainops.errors import InputError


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


def sliding_view(window: Window, sizes: Sequence[int]) -> View:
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
    return layout.view(padded, sliding_view(window, bounds(padded.shape[1:-1])), shape)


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


def is_first_largest(windows: Tensor) -> Tensor:
    """True at one place in each window."""
    first = reduce("argmax", windows, axes := tap_axes(windows), keep=True)
    places = layout.iota(*(windows.shape[axis] for axis in axes), 1)
    # It is read once for each tap.
    narrow = np.min_scalar_type(places.size)
    return equal(places.cast(narrow), first.cast(narrow))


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
