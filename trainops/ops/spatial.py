"""Convolutions and pooling over one to three spatial axes, with the channels last and Keras's conventions."""

from trainops.compiler.graph import layout
from trainops.compiler.graph.composites import Slide, Window
from trainops.compiler.graph.elementwise import as_float, promote
from trainops.compiler.graph.nodes import Tensor, show
from trainops.errors import InputError
from trainops.ops.filters import convolve, convolve_transposed
from trainops.ops.registry import op
from trainops.ops.values import Ints
from trainops.ops.windows import (
    average_pool,
    max_pool,
    same,
)


def _for_each_axis(values: Ints, axes: int, name: str, least: int = 1) -> list[int]:
    if len(values) not in (1, axes) or min(values) < least:
        raise InputError(
            f"'{name}' must be one number, or one for each of the {axes} spatial axes, "
            f"and at least {least}, not {list(values)}"
        )
    return list(values) * (axes // len(values))


def _spatial_axes(x: Tensor) -> int:
    if not 3 <= x.rank <= 5:
        raise InputError(f"'x' must be [batch, 1 to 3 spatial axes, channels], not {show(x.shape)}")
    return x.rank - 2


def _sliding(taps: Ints, strides: Ints, dilation_rate: Ints) -> Window:
    steps = _for_each_axis(strides, len(taps), "strides")
    return tuple(map(Slide, taps, steps, _for_each_axis(dilation_rate, len(taps), "dilation_rate")))


def _unpadded(x: Tensor, kernel: Tensor, strides: Ints, dilation_rate: Ints) -> Window:
    if kernel.rank != _spatial_axes(x) + 2 or not kernel.size:
        raise InputError(
            f"the kernel must have {x.rank} axes, none empty, for an input of shape {show(x.shape)}, "
            f"not shape {show(kernel.shape)}"
        )
    return _sliding([layout.fixed(dim) for dim in kernel.shape[:-2]], strides, dilation_rate)


def _mode(padding: str, paddings: Ints | None, *modes: str) -> str:
    if (mode := padding.lower()) not in modes:
        raise InputError(f"'padding' must be {' or '.join(map(repr, modes))}, not '{padding}'")
    if paddings is not None and mode != "valid":
        raise InputError(f"give either 'paddings' or the padding '{padding}', not both")
    return mode


def _with_margins(window: Window, paddings: Ints | None) -> Window:
    if paddings is None:
        return window
    if len(paddings) != 2 * len(window) or min(paddings) < 0:
        raise InputError(
            f"'paddings' must be [before, after] for each of the {len(window)} spatial axes, none negative"
        )
    pairs = zip(window, paddings[::2], paddings[1::2], strict=True)
    return tuple(slide._replace(before=before, after=after) for slide, before, after in pairs)


@op()
def Conv(
    x: Tensor,
    kernel: Tensor,
    strides: Ints = (1,),
    padding: str = "valid",
    dilation_rate: Ints = (1,),
    paddings: Ints | None = None,
) -> Tensor:
    """Correlates [batch, 1 to 3 spatial axes, channels] with a kernel [*size, channels / groups, filters].

    `padding` is 'valid', 'same' or 'causal'; or `paddings` gives [before, after] for each spatial axis.
    """
    x, kernel = promote(x, kernel, inexact=True)
    window = _with_margins(_unpadded(x, kernel, strides, dilation_rate), paddings)
    mode = _mode(padding, paddings, "valid", "same", "causal")
    if mode == "same":
        window = tuple(map(same, window, map(layout.fixed, x.shape[1:-1])))
    elif mode == "causal":
        window = tuple(slide._replace(before=slide.reach - 1) for slide in window)
    channels, inputs, filters = map(layout.fixed, (x.shape[-1], *kernel.shape[-2:]))
    groups, left_over = divmod(channels, inputs)
    if left_over or not groups or filters % groups:
        raise InputError(
            f"the kernel must be [*size, {channels} / groups, a multiple of groups] for an input of shape "
            f"{show(x.shape)}, not {show(kernel.shape)}"
        )
    return convolve(x, kernel, window, groups)


def _cropping(slide: Slide, mode: str, extra: int | None) -> Slide:
    """With the margins that a transposed convolution loses, or where negative gains."""
    if mode == "valid":
        extra = max(slide.stride - slide.reach, 0) if extra is None else extra
        return slide._replace(after=slide.after - extra)
    lost = slide.reach - slide.stride if extra is None else slide.reach // 2 * 2 - extra
    before = max(lost // 2, 0)
    return slide._replace(before=before, after=lost - before)


@op()
def ConvTranspose(
    x: Tensor,
    kernel: Tensor,
    strides: Ints = (1,),
    padding: str = "valid",
    output_padding: Ints | None = None,
    dilation_rate: Ints = (1,),
    paddings: Ints | None = None,
    groups: int = 1,
) -> Tensor:
    """The transpose of Conv, with a kernel [*size, filters / groups, channels].

    `padding` is 'valid' or 'same', and the result has the size that Keras gives it. Or `paddings` says
    how much to cut [before, after] each spatial axis of the full result, which `output_padding` extends.
    """
    x, kernel = promote(x, kernel, inexact=True)
    window = _with_margins(_unpadded(x, kernel, strides, dilation_rate), paddings)
    mode = _mode(padding, paddings, "valid", "same")
    if kernel.shape[-1] != (channels := layout.fixed(x.shape[-1])):
        raise InputError(
            f"the kernel must be [*size, filters, {channels}] for an input of shape {show(x.shape)}, "
            f"not {show(kernel.shape)}"
        )
    if groups < 1 or channels % groups:
        raise InputError(f"cannot divide {channels} channels into {groups} groups")
    if output_padding is None and paddings is None:
        window = tuple(_cropping(slide, mode, None) for slide in window)
    else:
        extras = _for_each_axis(output_padding or [0], len(window), "output_padding", 0)
        window = tuple(_cropping(slide, mode, extra) for slide, extra in zip(window, extras, strict=True))
    return convolve_transposed(x, kernel, window, groups)


def _pool(x: Tensor, size: Ints, strides: Ints, dilation_rate: Ints, paddings: Ints | None) -> Window:
    taps = _for_each_axis(size, _spatial_axes(x), "size")
    return _with_margins(_sliding(taps, strides, dilation_rate), paddings)


@op()
def MaxPooling(
    x: Tensor, size: Ints, strides: Ints = (1,), dilation_rate: Ints = (1,), paddings: Ints | None = None
) -> Tensor:
    """The largest value in each window of [batch, 1 to 3 spatial axes, channels].

    `paddings` gives [before, after] for each spatial axis. The first of equal values takes the gradient.
    """
    return max_pool(x, _pool(x, size, strides, dilation_rate, paddings))


@op()
def AveragePooling(
    x: Tensor, size: Ints, strides: Ints = (1,), dilation_rate: Ints = (1,), paddings: Ints | None = None
) -> Tensor:
    """The mean of each window, not counting padding. Its arguments are those of MaxPooling."""
    return average_pool(as_float(x), _pool(x, size, strides, dilation_rate, paddings))
