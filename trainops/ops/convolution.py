"""TensorFlow's convolution and pooling of images."""

from dataclasses import dataclass

from trainops.compiler.graph import layout
from trainops.compiler.graph.composites import Slide, Window
from trainops.compiler.graph.elementwise import as_float, promote
from trainops.compiler.graph.nodes import Tensor, show
from trainops.errors import InputError
from trainops.ops.filters import convolve
from trainops.ops.registry import op
from trainops.ops.values import Ints
from trainops.ops.windows import average_pool, max_pool, same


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

    def _padded(self, slide: Slide, axis: str, size: int) -> Slide:
        if self.padding == "EXPLICIT":
            if len(self.explicit_paddings) != 8 or min(self.explicit_paddings) < 0:
                raise InputError("'explicit_paddings' must be 8 numbers, none negative")
            start = 2 * self.data_format.index(axis)
            return slide._replace(
                before=self.explicit_paddings[start], after=self.explicit_paddings[start + 1]
            )
        if self.padding not in ("SAME", "VALID"):
            raise InputError(f"padding must be 'SAME', 'VALID' or 'EXPLICIT', not '{self.padding}'")
        return same(slide, size) if self.padding == "SAME" else slide

    def window(self, images: Tensor, taps: Ints) -> Window:
        slides = map(Slide, taps, self.pair(self.strides, "strides"), self.pair(self.dilations, "dilations"))
        return tuple(map(self._padded, slides, "HW", map(layout.fixed, images.shape[1:3])))


def _filtered(
    sliding: Sliding, input: Tensor, filter: Tensor, *, grouped: bool
) -> tuple[Tensor, Tensor, Window, int]:
    images, filter = promote(sliding.images(input), filter, inexact=True)
    channels, sizes = layout.fixed(images.shape[3]), [layout.fixed(dim) for dim in filter.shape]
    groups = max(1, channels // sizes[2]) if grouped and filter.rank == 4 and sizes[2] else 1
    if filter.rank != 4 or sizes[2] * groups != channels or sizes[3] % groups:
        raise InputError(
            f"the filter must be [height, width, {channels}, outputs] for images of "
            f"shape {show(input.shape)}, not {show(filter.shape)}"
        )
    return images, filter, sliding.window(images, sizes[:2]), groups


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
    return sliding.result(convolve(*_filtered(sliding, input, filter, grouped=True)))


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
    images, filter, window, _ = _filtered(sliding, input, filter, grouped=False)
    grouped = layout.reshape(filter, [*filter.shape[:-2], 1, layout.total(filter.shape[-2:])])
    return sliding.result(convolve(images, grouped, window, max(layout.fixed(images.shape[-1]), 1)))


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
    taps, images = sliding.pair(ksize, "ksize"), sliding.images(input)
    return sliding.result(max_pool(images, sliding.window(images, taps)))


@op()
def AvgPool(value: Tensor, ksize: Ints, strides: Ints, padding: str, data_format: str = "NHWC") -> Tensor:
    """The mean of each window, not counting padding."""
    sliding = Sliding(strides, padding, data_format)
    images, taps = sliding.images(as_float(value)), sliding.pair(ksize, "ksize")
    return sliding.result(average_pool(images, sliding.window(images, taps)))
