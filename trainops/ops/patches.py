"""Ops that need to know which pixels a window covers, and which of them is the largest."""

from trainops.base.dtypes import INT64, DType
from trainops.compiler.graph import layout
from trainops.compiler.graph.contraction import reduce_sum
from trainops.compiler.graph.elementwise import widened
from trainops.compiler.graph.integers import exact_segment_sum, fitted
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.rows import checked, flatten, gather
from trainops.compiler.scalar.algebra import where
from trainops.compiler.scalar.reference import identity
from trainops.ops.convolution import MaxPool, Sliding
from trainops.ops.reductions import index_type
from trainops.ops.registry import op
from trainops.ops.values import Ints
from trainops.ops.windows import is_first_largest, tap_axes, windows_of


@op("patches")
def ExtractImagePatches(images: Tensor, ksizes: Ints, strides: Ints, rates: Ints, padding: str) -> Tensor:
    """Makes each window of pixels the channels of one pixel."""
    sliding = Sliding(strides, padding, "NHWC", dilations=rates)
    windows = windows_of(images, sliding.window(sliding.images(images), sliding.pair(ksizes, "ksizes")))
    return layout.reshape(windows, [*windows.shape[:3], layout.total(windows.shape[3:])])


def _largest_places(sliding: Sliding, images: Tensor, ksize: Ints) -> Tensor:
    """Where in the flattened images the first largest value of each window lies."""
    window = sliding.window(images, sliding.pair(ksize, "ksize"))
    chosen = is_first_largest(windows_of(images, window, identity("max", images.dtype)))
    places = windows_of(layout.iota(*images.shape), window)
    return reduce_sum(where(chosen, places, 0), tap_axes(places))


def _image_starts(images: Tensor) -> Tensor:
    return layout.iota(images.shape[0], 1, 1, 1) * layout.length(layout.total(images.shape[1:]))


@op("output argmax")
def MaxPoolWithArgmax(
    input: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    Targmax: DType | None = None,
    include_batch_in_index: bool = False,
) -> tuple[Tensor, Tensor]:
    """MaxPool, and where each value lies in its flattened image, or in the flattened batch."""
    pooled = MaxPool(input, ksize, strides, padding)
    places = _largest_places(Sliding(strides, padding, "NHWC"), input, ksize)
    places = places if include_batch_in_index else places - _image_starts(input)
    return pooled, fitted(places, index_type(Targmax, INT64))


@op()
def MaxPoolGradWithArgmax(
    input: Tensor,
    grad: Tensor,
    argmax: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    include_batch_in_index: bool = False,
) -> Tensor:
    """The gradient of the input of MaxPoolWithArgmax: `grad` at the places `argmax`, among zeros."""
    shape, size = MaxPool(input, ksize, strides, padding).shape, layout.total(input.shape)
    grad, places = layout.conform(widened(grad), shape, "'grad'"), layout.conform(argmax, shape, "'argmax'")
    places = places if include_batch_in_index else places + _image_starts(input)
    return layout.reshape(exact_segment_sum(flatten(checked(places, size), grad), size), input.shape)


@op()
def MaxPoolGradGrad(
    orig_input: Tensor,
    orig_output: Tensor,
    grad: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str = "NHWC",
) -> Tensor:
    """The gradient of the `grad` of MaxPoolGrad: the values of `grad` where each window is largest."""
    sliding = Sliding(strides, padding, data_format)
    images, values = (
        sliding.images(orig_input),
        sliding.images(layout.conform(grad, orig_input.shape, "'grad'")),
    )
    return sliding.result(gather(layout.ravel(values), _largest_places(sliding, images, ksize)))
