"""Composites, as the ONNX operators that runtimes have fast kernels for."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from trainops.base.dtypes import FLOAT32
from trainops.compiler.graph import composites as c
from trainops.compiler.graph.nodes import Tensor
from trainops.interop.onnx.exporter.scalars import carrier
from trainops.interop.onnx.exporter.twins import Twins
from trainops.interop.onnx.exporter.writer import Length, Writer

_ACTIVATIONS: dict[str, tuple[str, dict[str, str]]] = {
    "relu": ("Relu", {}),
    "sigmoid": ("Sigmoid", {}),
    "gelu": ("Gelu", {}),
    "gelu_tanh": ("Gelu", {"approximate": "tanh"}),
    "softmax": ("Softmax", {}),
    "log_softmax": ("LogSoftmax", {}),
}
_Windowed = c.Convolution | c.TransposedConvolution | c.MaxPooling | c.AveragePooling


def operands_of(x: Twins) -> list[Twins | None] | None:
    """The inputs of the composite that makes `x`, or None if it is to be written as its primitives."""
    found = [each.composite for each in x.tensors if each.composite]
    if len(found) < len(x.tensors) or not _suits(found[0].kind, x):
        return None
    x.shared(_apart_from_lengths)
    return [
        None if each[0] is None else Twins.of(tensor for tensor in each if tensor is not None)
        for each in zip(*(composite.inputs for composite in found), strict=True)
    ]


def _suits(kind: c.Kind, x: Twins) -> bool:
    if isinstance(kind, c.Safeguarded):
        return True
    if isinstance(kind, c.Slice):
        # A length that no trace has seen change is taken as fixed, so a model must fail where it is not.
        return not x.is_fixed(kind.axis)
    if isinstance(kind, c.MaxPooling | c.AveragePooling) and any(
        max(each.before, each.after) >= each.taps for each in kind.window
    ):
        return False
    return carrier(x.dtype) == FLOAT32 and x.first.size > 0


def _apart_from_lengths(x: Tensor) -> object:
    assert x.composite
    if isinstance(kind := x.composite.kind, c.Slice):
        return kind.axis, kind.step, kind.start is None, kind.stop is None
    if not isinstance(kind, _Windowed):
        return kind
    window = tuple(slide._replace(before=0, after=0) if slide.is_same else slide for slide in kind.window)
    return dataclasses.replace(kind, window=window)


def write(writer: Writer, x: Twins, operands: Sequence[str], first: Sequence[Length]) -> str:
    """The operands are float32, or "" for those that are absent. `first` is the shape of the first."""
    assert x.first.composite
    match kind := x.first.composite.kind:
        case c.Activation(name):
            op, attributes = _ACTIVATIONS[name]
            return writer.add(op, *operands, **attributes)
        case c.Standardisation(epsilon):
            width = first[-1]
            ones = writer.constant(np.ones(width if isinstance(width, int) else 1, FLOAT32))
            scale = ones if isinstance(width, int) else writer.expand(ones, [width])
            return writer.add("LayerNormalization", *operands, scale, epsilon=epsilon)
        case c.Attention(scale):
            return _attention(writer, scale, x.first.composite.inputs[1], *operands)
    assert isinstance(kind, _Windowed)
    spatial = range(1, x.rank - 1)
    images = writer.transpose(operands[0], [0, x.rank - 1, *spatial])
    kernels = [writer.transpose(each, [x.rank - 1, x.rank - 2, *range(x.rank - 2)]) for each in operands[1:]]
    result = _windowed(writer, x, kind, [images, *kernels], first[1:-1])
    return writer.transpose(result, [0, *range(2, x.rank), 1])


def _attention(writer: Writer, scale: float, keys: Tensor | None, *operands: str) -> str:
    assert keys is not None
    query, key, value, allowed, bias = operands
    flipped = writer.transpose(key, [*range(keys.rank - 2), keys.rank - 1, keys.rank - 2])
    scores = writer.add("Mul", writer.add("MatMul", query, flipped), writer.constant(scale, FLOAT32))
    scores = writer.add("Add", scores, bias) if bias else scores
    if allowed:
        scores = writer.add("Where", allowed, scores, writer.constant(np.finfo(FLOAT32).min))
    return writer.add("MatMul", writer.add("Softmax", scores), value)


def _windowed(writer: Writer, x: Twins, kind: _Windowed, operands: list[str], sizes: Sequence[Length]) -> str:
    window = kind.window
    attributes: dict[str, Any] = {
        "kernel_shape": [slide.taps for slide in window],
        "strides": [slide.stride for slide in window],
        "dilations": [slide.dilation for slide in window],
        "pads": [*(slide.before for slide in window), *(max(slide.after, 0) for slide in window)],
    }
    if any(
        slide.is_same and isinstance(size, str) and min(slide.stride, slide.taps) > 1
        for slide, size in zip(window, sizes, strict=True)
    ):
        # The margins then follow from the size, which runtimes work out alike only for plain windows.
        if not all(slide.is_same and slide.dilation == 1 and slide.taps >= slide.stride for slide in window):
            raise x.varies()
        attributes |= {"pads": None, "auto_pad": "SAME_UPPER"}
    match kind:
        case c.Convolution(groups=groups):
            return writer.add("Conv", *operands, group=groups, **attributes)
        case c.MaxPooling():
            return writer.add("MaxPool", *operands, **attributes)
        case c.AveragePooling():
            return writer.add("AveragePool", *operands, **attributes)
    result = writer.add("ConvTranspose", *operands, group=kind.groups, **attributes)
    zeros = [max(-slide.after, 0) for slide in window]
    return writer.add("Pad", result, writer.vector([0] * (x.rank + 2) + zeros)) if any(zeros) else result
