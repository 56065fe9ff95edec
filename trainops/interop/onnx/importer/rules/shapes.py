"""Ops that make tensors, or give values another shape."""

from collections.abc import Iterable, Sequence

from trainops.base.dtypes import FLOAT32, INT64, is_integer
from trainops.interop.onnx.importer.algebra import layout
from trainops.interop.onnx.importer.algebra.arithmetic import (
    apply,
    cast,
    count_up,
    equal,
    from_end,
    maximum,
    minimum,
    select,
    uniform,
)
from trainops.interop.onnx.importer.algebra.layout import axis_of, items_of, reshape, sliced
from trainops.interop.onnx.importer.algebra.lengths import as_dim, as_value, listed, product
from trainops.interop.onnx.importer.algebra.values import Dim, Span, Value, call, constant, drawn, known, make
from trainops.interop.onnx.importer.rules.table import Item, Node, element_type, one_of, rule


@rule("Identity", "OptionalGetElement")
def Identity(x: Item) -> tuple[Item]:
    return (x,)


@rule()
def Constant(
    *,
    value: Value | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Value:
    if value is not None:
        return value
    if value_float is not None or value_floats is not None:
        return constant(value_floats if value_float is None else value_float, FLOAT32)
    return constant(value_ints if value_int is None else value_int, INT64)


@rule()
def ConstantOfShape(shape: Value, *, value: Value | None = None) -> Value:
    return layout.fill(
        items_of(shape, "the shape"), constant(0, FLOAT32) if value is None else reshape(value, [])
    )


@rule()
def Range(start: Value, limit: Value, delta: Value) -> Value:
    start, limit, delta = (reshape(x, []) for x in (start, limit, delta))
    if is_integer(start.dtype):
        count = cast(-((start - limit) // delta) if as_dim(delta) != 1 else limit - start, INT64)
    else:
        count = cast(apply("Ceil", (limit - start) / delta), INT64)
    return start + count_up(as_dim(count if count.is_natural else maximum(count, 0)), start.dtype) * delta


@rule()
def EyeLike(x: Value, *, k: int, dtype: int | None = None) -> Value:
    rows, columns = map(count_up, x.shape)
    return cast(equal(layout.expand(rows, 1) + k, columns), element_type(dtype) if dtype else x.dtype)


@rule()
def Shape(x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return listed(x.shape[start:end])


@rule()
def Size(x: Value) -> Value:
    return as_value(product(x.shape))


@rule()
def Reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    """A 0 stands for the length that the axis has."""
    dims = items_of(shape, "the shape")
    for axis, (dim, old) in enumerate(zip(dims, () if allowzero else x.shape, strict=False)):
        if isinstance(dim, int):
            dims[axis] = dim or old
        elif not dim.is_natural:
            dims[axis] = select(equal(dim, 0), old, dim)
    return _unflattened(reshape(x, dims))


def _unflattened(y: Value) -> Value:
    """A dense layer on a tensor as it is, where the exporter made it a matrix first."""
    if y.op != "Reshape" or y.first.rank != 2 or y.rank < 3 or y.shape[-1] != y.first.shape[-1]:
        return y
    dense, *bias = y.first.arguments if y.first.op == "AddV2" else [y.first]
    is_dense = dense.op == "MatMul" and dense.first.op == "Reshape" and dense.shape == y.first.shape
    is_sized = not any(isinstance(dim, Value) and y in dim.inputs() for dim in y.shape)
    if not (
        is_dense and is_sized and all(x.rank == 1 for x in bias) and all(x.rank == 2 for x in dense.arguments)
    ):
        return y
    rows, kernel = dense.arguments
    return sum(bias, layout.product_of(reshape(rows, [*y.shape[:-1], kernel.shape[0]]), kernel))


@rule()
def Flatten(x: Value, *, axis: int) -> Value:
    return reshape(x, [product(x.shape[:axis]), product(x.shape[axis:])])


@rule()
def Squeeze(x: Value, axes: Value | None = None) -> Value:
    if axes is None or axes.size == 0:
        return layout.squeeze(x, [axis for axis, dim in enumerate(x.shape) if dim == 1])
    if axes.data is None:
        return make("Squeeze", [x, axes], x.dtype, [None] * (x.rank - len(items_of(axes, "the axes"))))
    return layout.squeeze(x, known(reshape(axes, [-1]), "the axes"))


@rule()
def Unsqueeze(x: Value, axes: Value) -> Value:
    if (axes := reshape(axes, [-1])).data is not None:
        return layout.expand(x, *known(axes, "the axes"))
    rank = x.rank + len(items_of(axes, "the axes"))
    for axis in items_of(make("Sort", [from_end(axes, rank)], INT64, axes.shape), "the axes"):
        x = make("ExpandDims", [x, axis], x.dtype, [None] * (x.rank + 1))
    return x


@rule()
def Transpose(x: Value, *, perm: list[int] | None = None) -> Value:
    return layout.transpose(
        x, [*range(x.rank)][::-1] if perm is None else [axis_of(axis, x.rank) for axis in perm]
    )


@rule()
def Concat(*parts: Value, axis: int) -> Value:
    return layout.concat(parts, axis)


def pieces(x: Value, axis: int, sizes: Iterable[Dim]) -> list[Value]:
    found, start = [], as_value(0)
    for size in sizes:
        found.append(sliced(x, {axis: Span(start, start := start + size)}))
    return found


@rule()
def Split(
    x: Value, split: Value | None = None, *, axis: int, node: Node, num_outputs: int = 0
) -> tuple[Value, ...]:
    count, length = len(node.used), x.shape[axis_of(axis, x.rank)]
    sizes = [(length + (count - 1)) // count] * count if split is None else items_of(split, "the lengths")
    return tuple(pieces(x, axis, sizes))


@rule()
def Expand(x: Value, shape: Value) -> Value:
    wanted = items_of(shape, "the shape")
    pairs = zip(
        [*[1] * (len(wanted) - x.rank), *x.shape], [*[1] * (x.rank - len(wanted)), *wanted], strict=True
    )
    return layout.broadcast_to(uniform(x), [_stretched(old, new) for old, new in pairs])


def _stretched(old: Dim, new: Dim) -> Dim:
    if old == 1 or new in (1, old):
        return new if old == 1 else old
    if isinstance(old, int) or isinstance(new, int):
        return old if isinstance(old, int) else new
    result = select(equal(new, 1), old, new)
    result.is_natural = True
    return result


@rule()
def Tile(x: Value, repeats: Value) -> Value:
    if (counts := items_of(repeats, "the repeats")) == [1] * x.rank:
        return x
    return call("Tile", [x, counts], x.dtype, [product(pair) for pair in zip(x.shape, counts, strict=True)])


def by_axis(rank: int, axes: Value | None, numbers: Sequence[Dim], default: Dim) -> list[Dim]:
    """A number for every axis, from `numbers` for some `axes`, which may be computed."""
    found = [default] * rank
    places = range(len(numbers)) if axes is None else items_of(axes, "the axes")
    for place, number in zip(places, numbers, strict=True):
        if isinstance(place, int):
            found[axis_of(place, rank)] = number
        else:
            found = [select(equal(place % rank, axis), number, old) for axis, old in enumerate(found)]
    return found


@rule()
def Pad(x: Value, pads: Value, value: Value | None = None, axes: Value | None = None, *, mode: str) -> Value:
    margins = items_of(pads, "the pads")
    half = len(margins) // 2
    before, after = (by_axis(x.rank, axes, part, 0) for part in (margins[:half], margins[half:]))
    pairs = list(zip(before, after, strict=True))
    added = [(_natural(first), _natural(last)) for first, last in pairs]
    scalar = constant(0, x.dtype) if value is None or value.size == 0 else cast(reshape(value, []), x.dtype)
    if mode == "constant":
        return _cropped(padded(x, added, mode, scalar), pairs)
    return padded(_cropped(x, pairs), added, mode, scalar)


def _natural(number: Dim) -> Dim:
    return number if as_value(number).is_natural else as_dim(maximum(number, 0))


def _cropped(x: Value, pairs: Sequence[tuple[Dim, Dim]]) -> Value:
    """By the margins that are negative."""
    lost = [[0 if as_value(margin).is_natural else _natural(-margin) for margin in pair] for pair in pairs]
    return sliced(x, {axis: Span(first, x.shape[axis] - last) for axis, (first, last) in enumerate(lost)})


def padded(x: Value, pairs: Sequence[tuple[Dim, Dim]], mode: str, scalar: Value) -> Value:
    if all(pair == (0, 0) for pair in pairs):
        return x
    if layout.is_channels_first(x):
        return layout.channels_first(padded(x.first, [pairs[0], *pairs[2:], pairs[1]], mode, scalar))
    shape = [as_dim(dim + first + last) for dim, (first, last) in zip(x.shape, pairs, strict=True)]
    if mode == "constant":
        is_zero = scalar.data is not None and not scalar.data
        return call(*(("Pad", [x, pairs]) if is_zero else ("PadV2", [x, pairs, scalar])), x.dtype, shape)
    margins = [(dim, margin) for dim, pair in zip(x.shape, pairs, strict=True) for margin in pair]
    if mode == "reflect" and all(
        isinstance(n, int) and (isinstance(dim, Value) or n < dim) for dim, n in margins
    ):
        return call("MirrorPad", [x, pairs, "REFLECT"], x.dtype, shape)
    for axis, pair in enumerate(pairs):
        if pair != (0, 0):
            x = layout.gather(x, _folded_into(count_up(shape[axis]) - pair[0], x.shape[axis], mode), axis)
    return x


def _folded_into(places: Value, length: Dim, mode: str) -> Value:
    """Where places beyond the ends of an axis take their values from."""
    if one_of({"edge": False, "wrap": False, "reflect": True}, mode, "mode"):
        period = maximum(2 * (length - 1), 1)
        return minimum(places % period, -places % period)
    return places % length if mode == "wrap" else minimum(maximum(places, 0), length - 1)


@rule()
def Trilu(x: Value, k: Value | None = None, *, upper: int) -> Value:
    rows, columns = map(count_up, x.shape[-2:])
    edge = layout.expand(rows, 1) + (0 if k is None else reshape(k, []))
    return select(columns >= edge if upper else columns <= edge, x, 0)


@rule()
def DepthToSpace(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    rows, channels, height, width = x.shape
    depth, block = channels // blocksize**2, [blocksize] * 2
    if one_of({"DCR": True, "CRD": False}, mode, "mode"):
        parts = layout.transpose(reshape(x, [rows, *block, depth, height, width]), [0, 3, 4, 1, 5, 2])
    else:
        parts = layout.transpose(reshape(x, [rows, depth, *block, height, width]), [0, 1, 4, 2, 5, 3])
    return reshape(parts, [rows, depth, height * blocksize, width * blocksize])


@rule()
def SpaceToDepth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    rows, channels, height, width = x.shape
    parts = reshape(x, [rows, channels, height // blocksize, blocksize, width // blocksize, blocksize])
    order = one_of({"DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]}, mode, "mode")
    return reshape(layout.transpose(parts, order), [rows, channels * blocksize**2, *parts.shape[2::2]])


@rule()
def RandomUniform(*, shape: Sequence[Dim], dtype: int, low: float, high: float, seed: float = 0) -> Value:
    return _noise("RandomUniform", shape, dtype) * (high - low) + low


@rule()
def RandomNormal(*, shape: Sequence[Dim], dtype: int, mean: float, scale: float, seed: float = 0) -> Value:
    return _noise("RandomStandardNormal", shape, dtype) * scale + mean


@rule()
def RandomUniformLike(x: Value, *, low: float, high: float, dtype: int = 0, seed: float = 0) -> Value:
    return _noise("RandomUniform", x.shape, dtype or x) * (high - low) + low


@rule()
def RandomNormalLike(x: Value, *, mean: float, scale: float, dtype: int = 0, seed: float = 0) -> Value:
    return _noise("RandomStandardNormal", x.shape, dtype or x) * scale + mean


def _noise(op: str, shape: Sequence[Dim], like: int | Value) -> Value:
    dtype = like.dtype if isinstance(like, Value) else element_type(like)
    return drawn(op, [shape, dtype], dtype, shape)
