"""Convolutions."""

from trainops.base.dtypes import FLOAT32, is_half
from trainops.interop.onnx.importer.algebra.arithmetic import (
    cast,
    maximum,
    select,
)
from trainops.interop.onnx.importer.algebra.layout import (
    along,
    items_of,
    reshape,
    transpose,
)
from trainops.interop.onnx.importer.algebra.lengths import as_dim, product
from trainops.interop.onnx.importer.algebra.values import Dim, Unsupported, Value, call
from trainops.interop.onnx.importer.rules.table import rule
from trainops.interop.onnx.importer.rules.windows import Ints, brief, slid, slides_of, window_places


def _kernel(weights: Value) -> Value:
    return transpose(weights, [*range(2, weights.rank), 1, 0])


def _with_bias(y: Value, bias: Value | None) -> Value:
    return y if bias is None else y + along(cast(bias, y.dtype), 1, y.rank)


@rule()
def Conv(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
) -> Value:
    channels, wanted = x.shape[1], product([weights.shape[1], group])
    if channels != wanted and isinstance(channels, int) and isinstance(wanted, int):
        raise Unsupported(f"its weights are for {wanted} channels, and its input has {channels}")
    slides = slides_of(x.shape[2:], kernel_shape or weights.shape[2:], strides, dilations, pads, auto_pad)
    shape = [*(slide.windows for slide in slides), weights.shape[0]]
    is_rounded_twice = is_half(x.dtype) and (bias is not None or group > 1)
    dtype = FLOAT32 if is_rounded_twice else x.dtype
    y = slid("Conv", cast(x, dtype), cast(_kernel(weights), dtype), slides, shape)
    return cast(_with_bias(y, bias), x.dtype)


@rule()
def ConvTranspose(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
) -> Value:
    slides = slides_of(x.shape[2:], kernel_shape or weights.shape[2:], strides, dilations, pads)
    extras: list[Dim] = list(output_padding or [0] * len(slides))
    shape = []
    for i, slide in enumerate(slides):
        full = (slide.length - 1) * slide.stride + (slide.reach + extras[i])
        if output_shape or auto_pad.startswith("SAME"):
            lost = (
                full - output_shape[i - len(slides)]
                if output_shape
                else slide.reach + extras[i] - slide.stride
            )
            slides[i] = slide = slide.sharing(as_dim(maximum(lost, 0)), auto_pad)
            extras[i] = as_dim(extras[i] + (added := maximum(-lost, 0)))
            full += added
        shape.append(as_dim(full - as_dim(slide.before + slide.after)))
    settings = {"output_padding": brief(extras, 0), "groups": brief([group], 1)}
    y = slid(
        "ConvTranspose", x, _kernel(weights), slides, [*shape, product([weights.shape[1], group])], **settings
    )
    return _with_bias(y, bias)


@rule()
def Col2Im(
    x: Value,
    image_shape: Value,
    block_shape: Value,
    *,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
) -> Value:
    sizes, taps = items_of(image_shape, "the image's shape"), items_of(block_shape, "the block's shape")
    slides = [
        s._replace(taps=n)  # type: ignore[arg-type]
        for s, n in zip(slides_of(sizes, [1] * len(sizes), strides, dilations, pads), taps, strict=True)
    ]
    numbers, inside = window_places(slides)
    ids = transpose(reshape(select(inside, numbers, -1), [x.shape[2], -1]), [1, 0])
    columns = transpose(reshape(x, [x.shape[0], -1, product(taps), x.shape[2]]), [2, 3, 0, 1])
    sums = call(
        "UnsortedSegmentSum", [columns, ids, product(sizes)], x.dtype, [product(sizes), *columns.shape[2:]]
    )
    return reshape(transpose(sums, [1, 2, 0]), [*columns.shape[2:], *sizes])
