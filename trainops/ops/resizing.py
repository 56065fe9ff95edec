"""Resizing any axes, with all the conventions that ONNX has gathered from the frameworks."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, Array, is_inexact
from trainops.base.memory import require_memory
from trainops.compiler.graph import layout
from trainops.compiler.graph.contraction import reduce_sum
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.algebra import where
from trainops.errors import InputError
from trainops.ops.registry import op
from trainops.ops.resampling import along, picked, read, resampled
from trainops.ops.values import Ints, to_constant

T = TypeVar("T")


class _Axis(NamedTuple):
    """`start` and `end` are the fractions of the old length that the result covers."""

    old: int
    new: int
    scale: float
    start: float
    end: float


def _between_corners(i: Array, axis: _Axis) -> Array:
    first, span = axis.start * (axis.old - 1), (axis.end - axis.start) * (axis.old - 1)
    return first + (i * span / (axis.new - 1) if axis.new > 1 else i + span / 2)


# Where in the input each place of the result lies.
_COORDINATES: dict[str, Callable[[Array, _Axis], Array]] = {
    "half_pixel": lambda i, axis: (i + 0.5) / axis.scale - 0.5,
    "pytorch_half_pixel": lambda i, axis: (i + 0.5) / axis.scale - 0.5 if axis.new > 1 else i,
    "half_pixel_symmetric": lambda i, axis: (i + 0.5 - axis.new / 2) / axis.scale + (axis.old - 1) / 2,
    "tf_half_pixel_for_nn": lambda i, axis: (i + 0.5) / axis.scale,
    "asymmetric": lambda i, axis: i / axis.scale,
    "align_corners": lambda i, axis: _between_corners(i, axis) if axis.new > 1 else i,
    "tf_crop_and_resize": _between_corners,
}
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
_RADII = {"nearest": 0, "linear": 1, "cubic": 2}


def _chosen(choices: Mapping[str, T], name: str, what: str) -> T:
    if name not in choices:
        raise InputError(f"'{what}' must be one of {', '.join(map(repr, choices))}, not '{name}'")
    return choices[name]


def _weights(distance: Array, radius: int, a: float) -> Array:
    if radius == 1:
        return np.asarray(np.maximum(1 - distance, 0))
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _numbers(given: Tensor | None, default: Array, name: str) -> list[list[float]]:
    values = default if given is None else to_constant(given).real.astype(float)
    if values.size != default.size or not np.isfinite(values).all():
        raise InputError(f"'{name}' must be {default.size} finite numbers, not {values.tolist()}")
    return list(values.reshape(default.shape).tolist())


@op()
def Resize(
    x: Tensor,
    sizes: Ints,
    axes: Ints,
    method: str = "linear",
    coordinates: str = "half_pixel",
    scales: Tensor | None = None,
    rounding: str = "round_prefer_floor",
    cubic_a: float = -0.75,
    antialias: bool = False,
    exclude_outside: bool = False,
    region: Tensor | None = None,
    fill: float = 0,
) -> Tensor:
    """Gives `axes` new `sizes`, by 'nearest', 'linear' or 'cubic' interpolation, as ONNX's Resize does.

    `coordinates` and `rounding` take the values of its `coordinate_transformation_mode` and `nearest_mode`.
    `scales` default to the ratios of the sizes. With 'tf_crop_and_resize', `region` is [start, end] for each
    axis, as fractions, and what lies outside the input is `fill`.
    """
    locate, radius = _chosen(_COORDINATES, coordinates, "coordinates"), _chosen(_RADII, method, "method")
    to_whole, axes = (
        _chosen(_ROUNDINGS, rounding, "rounding"),
        [layout.axis_of(axis, x.rank) for axis in axes],
    )
    olds = [layout.fixed(x.shape[axis]) for axis in axes]
    if not len(sizes) == len(axes) == len(set(axes)) or min([1, *sizes, *olds]) < 1:
        raise InputError(f"cannot resize the lengths {olds} of the axes {axes} to {list(sizes)}")
    factors = _numbers(scales, np.divide(sizes, olds)[:, None], "scales")
    spans = _numbers(region, np.tile([0.0, 1.0], (len(axes), 1)), "region")
    y = x.cast(FLOAT32 if x.dtype.itemsize < 4 else FLOAT64) if radius and not is_inexact(x.dtype) else x
    outside = []
    for axis, old, new, (scale,), span in zip(axes, olds, sizes, factors, spans, strict=True):
        if scale <= 0 or abs(scale * old - new) > 1 + new * 1e-6:
            raise InputError(f"a scale of {scale} does not take a length of {old} to {new}")
        if (old, scale, span) == (new, 1, [0, 1]):
            continue
        narrowing = min(scale, 1) if antialias else 1
        reach = math.ceil(min(radius / narrowing, 2**40))
        require_memory(128 * new * max(reach, 1), f"resizing to a length of {new}")
        places = locate(np.arange(new, dtype=float), _Axis(old, new, scale, *span))
        if coordinates == "tf_crop_and_resize":
            outside.append(along((places < 0) | (places > old - 1), x, axis))
        if not radius:
            y = picked(y, axis, to_whole(places.astype(np.float32)))
            continue
        taps = np.floor(places)[:, None] + np.arange(1 - reach, reach + 1)
        weights = _weights(abs(taps - places[:, None]) * narrowing, radius, cubic_a)
        weights *= ((taps >= 0) & (taps < old)) | (not exclude_outside)
        totals = weights.sum(1, keepdims=True)
        weights = (weights / np.where(totals, totals, 1)).astype(y.dtype)
        summed = reduce_sum(read(y, axis, taps) * along(weights, y, axis), [axis + 1])
        y = resampled(summed, y, axis, taps, weights)
    for flags in outside:
        y = where(flags, fill, y)
    return y if y.dtype == x.dtype else y.apply("rint", y).cast(x.dtype)
