"""Reading images between their pixels."""

import functools
import itertools
import operator
from collections.abc import Sequence

from trainops.base.dtypes import FLOAT32, FLOAT64, INT64, is_integer
from trainops.interop.onnx.importer.algebra import layout
from trainops.interop.onnx.importer.algebra.arithmetic import (
    apply,
    cast,
    clip,
    count_up,
    maximum,
    minimum,
    select,
)
from trainops.interop.onnx.importer.algebra.layout import (
    along,
    axis_of,
    channels_first,
    channels_last,
    items_of,
    pick,
)
from trainops.interop.onnx.importer.algebra.lengths import as_dim, fixed
from trainops.interop.onnx.importer.algebra.patterns import number
from trainops.interop.onnx.importer.algebra.values import Dim, Operand, Unsupported, Value, make
from trainops.interop.onnx.importer.rules.table import Node, one_of, rule


def _scalars(vector: Value | None) -> list[Value]:
    return (
        []
        if vector is None
        else [pick(vector, 0, i) for i in range(min(fixed(vector.shape[0], "a length"), 64))]
    )


def _fitted(old: Sequence[Dim], sizes: Sequence[Dim], policy: str) -> tuple[list[Dim], list[Value]]:
    """The sizes and the scales that keep the aspect ratio."""
    ratios = [cast(new, FLOAT64) / cast(dim, FLOAT64) for new, dim in zip(sizes, old, strict=True)]
    scale = functools.reduce(
        one_of({"not_larger": minimum, "not_smaller": maximum}, policy, "policy"), ratios
    )
    return [as_dim(cast(scale * cast(dim, FLOAT64) + 0.5, INT64)) for dim in old], [scale] * len(old)


def _scaled(dim: Dim, scale: Value) -> Dim:
    if (factor := number(scale)) is not None and factor.is_integer():
        return as_dim(dim * int(factor))
    return as_dim(cast(cast(dim, FLOAT32) * scale, INT64))


@rule()
def Resize(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    node: Node,
    mode: str,
    axes: Sequence[int] = (),
    antialias: int = 0,
    exclude_outside: int = 0,
    coordinate_transformation_mode: str = "asymmetric",
    nearest_mode: str = "floor",
    cubic_coeff_a: float = -0.75,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Value:
    roi, scales = (None, roi) if node.version < 11 else (roi, scales)
    axes = [axis_of(axis, x.rank) for axis in axes or range(x.rank)]
    old, factors = [x.shape[axis] for axis in axes], _scalars(scales)
    new = list(map(_scaled, old, factors)) if factors or sizes is None else items_of(sizes, "the sizes")
    if len(new) != len(axes):
        raise Unsupported(f"it needs {len(axes)} scales or sizes")
    if not factors and keep_aspect_ratio_policy != "stretch":
        new, factors = _fitted(old, new, keep_aspect_ratio_policy)
    region = _scalars(roi) if coordinate_transformation_mode == "tf_crop_and_resize" else []
    changed = [
        i for i in range(len(axes)) if region or new[i] != old[i] or (factors and number(factors[i]) != 1)
    ]
    if not changed:
        return x
    is_moved = layout.is_channels_first(x)
    inner, places = (
        (x.first, [layout.in_channels_last(axis, x.rank) for axis in axes]) if is_moved else (x, axes)
    )
    if node.version < 11 and mode == "nearest" and any((number(factor) or 1) < 1 for factor in factors):
        raise Unsupported("shrinking to the nearest value is not defined before opset 11")
    settings = {
        "scales": [factors[i] for i in changed] if factors else None,
        "coordinates": None
        if coordinate_transformation_mode == "half_pixel"
        else coordinate_transformation_mode,
        "rounding": nearest_mode if mode == "nearest" else None,
        "cubic_a": cubic_coeff_a if mode == "cubic" else None,
        "antialias": bool(antialias) or None,
        "exclude_outside": bool(exclude_outside) or None,
        "region": [(region[i], region[len(axes) + i]) for i in changed] if region else None,
        "fill": extrapolation_value if region else None,
    }
    shape = [new[places.index(axis)] if axis in places else dim for axis, dim in enumerate(inner.shape)]
    method = one_of({name: name for name in ("nearest", "linear", "cubic")}, mode, "mode")
    y = make(
        "Resize",
        [inner, [new[i] for i in changed], [places[i] for i in changed], method],
        x.dtype,
        shape,
        **settings,
    )
    return channels_first(y) if is_moved else y


@rule()
def Upsample(x: Value, scales: Value, *, mode: str, node: Node) -> Value:
    return Resize(x, scales, node=node, mode=mode)


def _reflected(place: Value, low: Operand, high: Operand) -> Value:
    span = maximum(place * 0 + high - low, 1e-9)
    return span - apply("Abs", (place - low) % (span * 2) - span) + low


def _cubic(distance: Value, a: float = -0.75) -> Value:
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    return select(distance <= 1, near, ((distance - 5) * distance * distance + distance * 8 - 4) * a)


def _taps(grid: Value, size: Dim, mode: str, padding: str, corners: int) -> list[tuple[Value, Value]]:
    """Along one axis, the places that each point of the grid reads, with their weights."""
    last = cast(size, grid.dtype) - 1
    place = (grid + 1) / 2 * last if corners else ((grid + 1) * (last + 1) - 1) / 2

    def inside(x: Value) -> Value:
        x = _reflected(x, *((0, last) if corners else (-0.5, last + 0.5))) if padding == "reflection" else x
        return clip(x, 0, last)

    place = place if padding == "zeros" or mode == "cubic" else inside(place)
    if mode == "nearest":
        taps = [(apply("Round", place), place * 0 + 1)]
    else:
        spots = [apply("Floor", place) + i for i in ((-1, 0, 1, 2) if mode == "cubic" else (0, 1))]
        gaps = [place - spot if i < len(spots) // 2 else spot - place for i, spot in enumerate(spots)]
        taps = [
            (spot, _cubic(gap) if mode == "cubic" else 1 - gap) for spot, gap in zip(spots, gaps, strict=True)
        ]
    if padding == "zeros":
        taps = [(spot, select((spot >= 0) & (spot <= last), weight, 0)) for spot, weight in taps]
    return [(cast(apply("Round", inside(spot)), INT64), weight) for spot, weight in taps]


@rule()
def GridSample(x: Value, grid: Value, *, mode: str, padding_mode: str, align_corners: int) -> Value:
    mode = one_of({name: name for name in ("nearest", "linear", "cubic")}, mode.removeprefix("bi"), "mode")
    one_of(dict.fromkeys(["zeros", "border", "reflection"]), padding_mode, "padding")
    if is_integer(x.dtype) or x.rank > 5:
        raise Unsupported("it can sample only floats, over 1 to 3 spatial axes")
    axes = [
        _taps(pick(grid, -1, -1 - i), size, mode, padding_mode, align_corners)
        for i, size in enumerate(x.shape[2:])
    ]
    rows, terms = along(count_up(x.shape[0]), 0, x.rank - 1), []
    for corner in itertools.product(*axes):
        places, weights = zip(*corner, strict=True)
        values = make("index", [channels_last(x), [rows, *places]], x.dtype, [*grid.shape[:-1], x.shape[1]])
        terms.append(values * layout.expand(cast(functools.reduce(operator.mul, weights), x.dtype), -1))
    return channels_first(functools.reduce(operator.add, terms))
