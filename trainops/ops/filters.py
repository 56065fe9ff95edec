"""Convolutions of [batch, *spatial, channel] and their adjoints, as products of windows and a kernel."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

from trainops.base.dtypes import FLOAT32, is_half
from trainops.compiler.graph import composites, layout
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.composites import Slide, Window
from trainops.compiler.graph.contraction import matmul, reduce_sum
from trainops.compiler.graph.gradient import with_gradient
from trainops.compiler.graph.nodes import Tensor, bound, bounds, show
from trainops.compiler.graph.primitives import Move, Overlay, View
from trainops.errors import InputError
from trainops.ops.linear import Einsum
from trainops.ops.windows import sliding_view, windows_of

# Fewer columns than this leave most of a product's vectors empty.
_LEAST_CHANNELS = 8
_MOST_PHASES = 16
_MANY_VALUES = 1 << 15
_MOST_UNROLLED_TAPS = 16


def _in_groups(x: Tensor, groups: int) -> Tensor:
    return layout.reshape(x, [*x.shape[:-1], groups, layout.fixed(x.shape[-1]) // groups])


def _ungrouped(x: Tensor) -> Tensor:
    return layout.reshape(x, [*x.shape[:-2], layout.total(x.shape[-2:])])


def _letters(window: Window) -> tuple[str, str]:
    """Names for the axes of positions, and for those of taps."""
    return "dhw"[: len(window)], "ijk"[: len(window)]


def convolve(x: Tensor, kernel: Tensor, window: Window, groups: int = 1) -> Tensor:
    """Correlate with a kernel [*taps, inputs / groups, outputs]."""
    if is_half(x.dtype):  # Widening the windows instead would copy them out.
        y = convolve(x.cast(FLOAT32), kernel.cast(FLOAT32), window, groups).cast(x.dtype)
        return y.known_as(composites.Convolution(window, groups), x, kernel)
    windows, (at, taps) = windows_of(x, window), _letters(window)
    if is_depthwise := _is_depthwise(kernel, groups):
        y = _ungrouped(_depthwise(layout.expand(windows, -1), _in_groups(kernel, groups)))
    elif groups == 1:
        weights = layout.reshape(kernel, [layout.total(kernel.shape[:-1]), kernel.shape[-1]])
        y = matmul(layout.reshape(windows, [*windows.shape[: len(window) + 1], weights.shape[0]]), weights)
    else:
        y = _ungrouped(
            Einsum(
                [_in_groups(windows, groups), _in_groups(kernel, groups)], f"n{at}{taps}gc,{taps}cgo->n{at}go"
            )
        )

    def backward(g: Tensor) -> list[Tensor]:
        if is_depthwise:
            spanning = layout.reshape(g, [*g.shape[:-1], *[1] * len(window), g.shape[-1]])
            terms = layout.expand(windows, -1) * _in_groups(spanning, groups)
            sums = reduce_sum(terms, range(len(window) + 1))
        else:
            operands = [_in_groups(windows, groups), _in_groups(g, groups)]
            # An image's own sum is cheap to keep if it is small, and lets threads share out the images.
            apart = "n" * (g.size >= _MANY_VALUES and kernel.size <= 2 * math.prod(bounds(g.shape[1:])))
            sums = Einsum(operands, f"n{at}{taps}gc,n{at}go->{apart}{taps}cgo")
            sums = reduce_sum(sums, [0]) if apart else sums
        return [_gathered(g, kernel, window, groups, sizes), layout.reshape(sums, kernel.shape)]

    if _is_better_gathered(y, kernel, window, groups, sizes := bounds(x.shape[1:-1])):
        y = with_gradient(y, [x, kernel], backward)
    return y.known_as(composites.Convolution(window, groups), x, kernel)


def _is_depthwise(kernel: Tensor, groups: int) -> bool:
    return groups > 1 and kernel.shape[-2] == 1


def _depthwise(windows: Tensor, kernel: Tensor) -> Tensor:
    """The sum over taps of [batch, *positions, *taps, channel, 1] times [*taps, 1, channel, multiplier].

    A sum is kept in float64, which is slow for a few terms, so each line of taps is added up by itself.
    """
    kernel, axes = layout.squeeze(kernel, [kernel.rank - 3]), range(windows.rank // 2, windows.rank - 2)
    if not 1 < (count := bound(kernel.shape[-3])) <= _MOST_UNROLLED_TAPS:
        return reduce_sum(windows * kernel, axes)
    terms = (
        layout.narrow(windows, axes[-1], tap, 1) * layout.narrow(kernel, kernel.rank - 3, tap, 1)
        for tap in range(count)
    )
    return reduce_sum(functools.reduce(operator.add, terms), axes)


def convolve_transposed(x: Tensor, kernel: Tensor, window: Window, groups: int = 1) -> Tensor:
    """The adjoint of `convolve` with the same kernel and window. A negative margin adds zeros."""
    sizes = [
        (layout.fixed(size) - 1) * slide.stride + slide.reach - slide.before - slide.after
        for size, slide in zip(x.shape[1:], window, strict=False)
    ]
    if min(sizes) < 1:
        raise InputError(f"the padding leaves nothing of an input of shape {show(x.shape)}")
    adjoint = _gathered if _is_better_gathered(x, kernel, window, groups, sizes) else _scattered
    y = adjoint(x, kernel, window, groups, sizes)
    return y.known_as(composites.TransposedConvolution(window, groups), x, kernel)


def _is_better_gathered(g: Tensor, kernel: Tensor, window: Window, groups: int, sizes: Sequence[int]) -> bool:
    """Gathering spares a pass for each tap where windows overlap, but also multiplies the margins' zeros."""
    phases = math.prod(slide.stride for slide in window)
    return (
        any(slide.taps > slide.stride for slide in window)
        and (bound(kernel.shape[-2]) >= _LEAST_CHANNELS or _is_depthwise(kernel, groups))
        and phases <= _MOST_PHASES
        and all(map(_phases, window, sizes))
        and 0 < math.prod(sizes) <= 2 * phases * math.prod(bounds(g.shape[1:-1]))
        and bool(g.size and not g.counts())
    )


def _scattered(g: Tensor, kernel: Tensor, window: Window, groups: int, sizes: Sequence[int]) -> Tensor:
    """The adjoint of a convolution, as a window for each position, added where it lay."""
    at, taps = _letters(window)
    windows = _ungrouped(
        Einsum([_in_groups(g, groups), _in_groups(kernel, groups)], f"n{at}gc,{taps}ogc->n{at}{taps}go")
    )
    padded = [slide.before + size + max(slide.after, 0) for size, slide in zip(sizes, window, strict=True)]
    y = layout.spread(windows, sliding_view(window, padded), [g.shape[0], *padded, windows.shape[-1]])
    for axis, (size, slide) in enumerate(zip(sizes, window, strict=True), 1):
        y = layout.narrow(y, axis, slide.before, size)
    return y


class _Phase(NamedTuple):
    """Every stride-th result from `start` on: a plain convolution of the positions `seen` with some taps."""

    start: int
    taps: range
    seen: range
    slide: Slide


def _phases(slide: Slide, size: int) -> list[_Phase]:
    shared, phases = math.gcd(slide.stride, slide.dilation), []
    for start in range(min(slide.stride, size)):
        place = start + slide.before
        if met := [tap for tap in range(slide.taps) if (place - tap * slide.dilation) % slide.stride == 0]:
            own, first = (
                Slide(len(met), 1, slide.dilation // shared),
                (place - met[-1] * slide.dilation) // slide.stride,
            )
            seen = range(first, first + len(range(start, size, slide.stride)) + own.reach - 1)
            phases.append(_Phase(start, range(met[-1], -1, -(slide.stride // shared)), seen, own))
    return phases


def _gathered(g: Tensor, kernel: Tensor, window: Window, groups: int, sizes: Sequence[int]) -> Tensor:
    """The adjoint of a convolution, as convolutions with the kernel reversed and its channels swapped."""
    axes = list(map(_phases, window, sizes))
    margins = [
        (
            -min([0, *(each.seen.start for each in phases)]),
            max([length, *(each.seen.stop for each in phases)]) - length,
        )
        for phases, length in zip(axes, bounds(g.shape[1:-1]), strict=True)
    ]
    padded, rank = layout.pad(g, [(0, 0), *margins, (0, 0)]), len(window)
    moves = (
        Move(0, 1),
        *(Move(axis, slide.stride) for axis, slide in enumerate(window, 1)),
        Move(rank + 1, 1),
    )
    pieces: dict[View, Tensor] = {}
    for phases in itertools.product(*axes):
        seen, taps = padded, kernel
        for axis, (phase, (before, _)) in enumerate(zip(phases, margins, strict=True)):
            seen = layout.narrow(seen, axis + 1, phase.seen.start + before, len(phase.seen))
            taps = layout.narrow(taps, axis, phase.taps.start, phase.slide.taps, phase.taps.step)
        swapped = _ungrouped(
            layout.transpose(_in_groups(taps, groups), [*range(rank), rank + 2, rank + 1, rank])
        )
        view = View((0, *(phase.start for phase in phases), 0), moves)
        pieces[view] = convolve(seen, swapped, tuple(phase.slide for phase in phases), groups)
    shape = (g.shape[0], *sizes, bound(kernel.shape[-2]) * groups)
    if len(pieces) == 1:
        ((view, piece),) = pieces.items()
        return layout.spread(piece, view, shape)
    return current().emit(Overlay(tuple(pieces)), [*pieces.values()], Type(g.dtype, shape, g.weak))
