"""Convolutions, pooling, and the layers that resize, pad and crop."""

import functools
import re
from collections.abc import Callable
from typing import Any

from trainops.interop.keras.settings import spelled
from trainops.interop.keras.translation import Call, Translator, Value, translates

_CONVOLUTIONS = {
    "Conv": "nn.Conv",
    "ConvTranspose": "nn.ConvTranspose",
    "DepthwiseConv": "keras.DepthwiseConv",
    "SeparableConv": "keras.SeparableConv",
}


def channels_last(translator: Callable[[Call, str], str]) -> Translator:
    """For a translator that takes the text of its input, and gives that of its result, with channels last."""

    @functools.wraps(translator)
    def translate(call: Call) -> Value:
        x, rank = call.x.text, call.x.rank
        if call.config.get("data_format") != "channels_first":
            return call.activate(Value(translator(call, x), rank))
        y = translator(call, call.add("input", f"Transpose({x}, {[0, *range(2, rank), 1]})"))
        return call.activate(Value(f"Transpose({y}, {[0, rank - 1, *range(1, rank - 1)]})", rank))

    return translate


def _by_axis(call: Call, value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] * (call.x.rank - 2)


@translates(*_CONVOLUTIONS)
@channels_last
def convolution(call: Call, x: str) -> str:
    function = _CONVOLUTIONS[re.sub(r"\dD", "", call.layer.kind)]
    if function != "nn.Conv":
        call.config.choice("groups", 1)
    call.config.choice("padding", "valid", "same", "causal")
    return call.apply(function, x)


@translates("MaxPooling", "AveragePooling")
@channels_last
def pooling(call: Call, x: str) -> str:
    size = _by_axis(call, call.config["pool_size"])
    strides = _by_axis(call, call.config.get("strides", size))
    op = ("MaxPool" if call.layer.kind.startswith("Max") else "AvgPool") + "3D" * (len(size) == 3)
    padding = call.config.choice("padding", "valid", "same").upper()
    height = [1] * (len(size) == 1)
    window = f"{spelled([1, *height, *size, 1])}, {spelled([1, *height, *strides, 1])}, '{padding}'"
    return f"{op}({x}[:, null], {window})[:, 0]" if height else f"{op}({x}, {window})"


@translates("GlobalMaxPooling", "GlobalAveragePooling")
def global_pooling(call: Call) -> Value:
    x, keeps = call.x, call.config.get("keepdims", False)
    is_first = call.config.get("data_format") == "channels_first"
    axes = [axis + is_first for axis in range(1, x.rank - 1)]
    rest = f"{axes if axes[1:] else axes[0]}{', true' * keeps}"
    if call.layer.kind == "GlobalAveragePooling1D" and x.mask:
        text = f"keras.MaskedMean({x.text}, {x.mask}[{':, null' if is_first else '..., null'}], {rest})"
    else:
        text = f"{'Max' if 'Max' in call.layer.kind else 'Mean'}({x.text}, {rest})"
    return Value(text, x.rank if keeps else 2)


def _margins(call: Call, setting: str) -> list[list[int]]:
    """Before and after each spatial axis."""
    given, count = call.config[setting], call.x.rank - 2
    if isinstance(given, list) and len(given) == 2 * count and not isinstance(given[0], list):
        given = [given[i : i + 2] for i in range(0, len(given), 2)]
    return [list(map(int, x if isinstance(x, list) else [x, x])) for x in _by_axis(call, given)]


@translates("ZeroPadding")
@channels_last
def zero_padding(call: Call, x: str) -> str:
    return f"Pad({x}, {[[0, 0], *_margins(call, 'padding'), [0, 0]]})"


@translates("Cropping")
@channels_last
def cropping(call: Call, x: str) -> str:
    return f"{x}[:, {', '.join(f'{a or str()}:{-b or str()}' for a, b in _margins(call, 'cropping'))}]"


def _resized(call: Call, x: str, size: str, default: str) -> str:
    allowed = dict.fromkeys([default, "nearest", "bilinear"])
    op = (
        "ResizeBilinear"
        if call.config.choice("interpolation", *allowed) == "bilinear"
        else "ResizeNearestNeighbor"
    )
    return f"{op}({x}, {size}{'' if call.version.is_classic else ', half_pixel_centers=true'})"


@translates("UpSampling")
@channels_last
def up_sampling(call: Call, x: str) -> str:
    size = _by_axis(call, call.config["size"])
    if len(size) == 2:
        return _resized(call, x, f"Shape({x})[1:3] * {spelled(size)}", "nearest")
    for axis, times in enumerate(size, 1):
        x = x if times == 1 else f"keras.Repeat({x}, {spelled(times)}, {axis})"
    return x


@translates("Resizing")
@channels_last
def resizing(call: Call, x: str) -> str:
    call.config.get("fill_mode")
    return _resized(call, x, spelled([call.config["height"], call.config["width"]]), "bilinear")


@translates("CenterCrop")
@channels_last
def center_crop(call: Call, x: str) -> str:
    return call.apply("keras.CenterCrop", x)
