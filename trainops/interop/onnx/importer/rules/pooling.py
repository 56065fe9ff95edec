"""Pooling."""

import math
from collections.abc import Sequence

from trainops.base.dtypes import INT64
from trainops.interop.onnx.importer.algebra import layout
from trainops.interop.onnx.importer.algebra.arithmetic import (
    apply,
    cast,
    count_up,
    equal,
)
from trainops.interop.onnx.importer.algebra.layout import (
    items_of,
    reshape,
)
from trainops.interop.onnx.importer.algebra.lengths import as_dim, product
from trainops.interop.onnx.importer.algebra.values import Unsupported, Value, constant
from trainops.interop.onnx.importer.rules.indexing import GatherElements, ScatterElements
from trainops.interop.onnx.importer.rules.reductions import position
from trainops.interop.onnx.importer.rules.shapes import padded
from trainops.interop.onnx.importer.rules.table import Node, rule
from trainops.interop.onnx.importer.rules.windows import Ints, Slide, brief, slid, slides_of, window_places


def _pooled(op: str, x: Value, slides: Sequence[Slide]) -> Value:
    shape = [*(slide.windows for slide in slides), x.shape[1]]
    return slid(op, x, brief([slide.taps for slide in slides], 0), slides, shape)


def _rounded(slides: Sequence[Slide], ceil_mode: int) -> list[Slide]:
    return [slide.rounded_up() if ceil_mode else slide for slide in slides]


@rule()
def MaxPool(
    x: Value,
    *,
    auto_pad: str,
    kernel_shape: Sequence[int],
    node: Node,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    ceil_mode: int = 0,
    storage_order: int = 0,
) -> tuple[Value, ...]:
    slides = _rounded(slides_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad), ceil_mode)
    y = _pooled("MaxPooling", x, slides)
    return (y, _places_of_largest(x, y, slides, bool(storage_order))) if any(node.used[1:]) else (y,)


def _places_of_largest(x: Value, largest: Value, slides: Sequence[Slide], by_columns: bool) -> Value:
    numbers, inside = (reshape(each, [*largest.shape[2:], -1]) for each in window_places(slides))
    windows = layout.gather(reshape(x, [*x.shape[:2], -1]), numbers, 2)
    first = position(
        "ArgMax", cast(inside & equal(windows, layout.expand(largest, -1)), INT64), axis=-1, keepdims=1
    )
    names = reshape(window_places(slides, by_columns=by_columns)[0], numbers.shape)
    chosen = GatherElements(layout.broadcast_to(names, windows.shape), first, axis=-1)
    images = reshape(count_up(product(x.shape[:2])), [*x.shape[:2], *[1] * len(slides)])
    return images * product(x.shape[2:]) + layout.squeeze(chosen, [-1])


@rule()
def AveragePool(
    x: Value,
    *,
    auto_pad: str,
    kernel_shape: Sequence[int],
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Value:
    slides = slides_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad)
    wider = _rounded(slides, ceil_mode)
    if count_include_pad:
        if any(old.dilation > 1 and old.after != new.after for old, new in zip(slides, wider, strict=True)):
            raise Unsupported("runtimes differ on what a dilated window counts where it passes the padding")
        x = padded(
            x, [(0, 0), (0, 0), *((s.before, s.after) for s in slides)], "constant", constant(0, x.dtype)
        )
        rows = zip(x.shape[2:], slides, wider, strict=True)
        wider = [
            new._replace(length=n, before=0, after=0 if new is old else as_dim(new.after - old.after))
            for n, old, new in rows
        ]
    return _pooled("AveragePooling", x, wider)


@rule()
def LpPool(
    x: Value,
    *,
    auto_pad: str,
    kernel_shape: Sequence[int],
    p: int,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    ceil_mode: int = 0,
) -> Value:
    slides = _rounded(slides_of(x.shape[2:], kernel_shape, strides, dilations, pads, auto_pad), ceil_mode)
    x = padded(x, [(0, 0), (0, 0), *((s.before, s.after) for s in slides)], "constant", constant(0, x.dtype))
    slides = slides_of(x.shape[2:], kernel_shape, strides, dilations, None)
    means = _pooled("AveragePooling", apply("Abs", x) ** p, slides)
    return (means * math.prod(kernel_shape)) ** (1 / p)


@rule()
def MaxUnpool(
    x: Value,
    places: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Sequence[int],
    strides: Ints = None,
    pads: Ints = None,
) -> Value:
    slides = slides_of(x.shape[2:], kernel_shape, strides, None, pads)
    shape = [*x.shape[:2], *(as_dim((s.length - 1) * s.stride + s.taps - s.before - s.after) for s in slides)]
    shape = shape if output_shape is None else items_of(output_shape, "the shape")
    zeros = layout.fill([product(shape)], constant(0, x.dtype))
    return reshape(ScatterElements(zeros, reshape(places, [-1]), reshape(x, [-1]), axis=0), shape)
