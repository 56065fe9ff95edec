"""Products, norms, softmax, dropout and attention."""

import functools
import re
from collections.abc import Callable

from trainops.base.dtypes import BOOL, FLOAT32, FLOAT64, is_half, is_integer
from trainops.interop.onnx.importer.algebra import layout, patterns
from trainops.interop.onnx.importer.algebra.arithmetic import (
    apply,
    cast,
    count_up,
    equal,
    matmul,
    on_last_axis,
    reduce,
)
from trainops.interop.onnx.importer.algebra.layout import (
    along,
    axis_of,
    channels_first,
    channels_last,
    reshape,
    transpose,
)
from trainops.interop.onnx.importer.algebra.lengths import broadcasting, product
from trainops.interop.onnx.importer.algebra.values import (
    Dim,
    Unsupported,
    Value,
    constant,
    defined,
    drawn,
    make,
)
from trainops.interop.onnx.importer.rules.reductions import position
from trainops.interop.onnx.importer.rules.shapes import Flatten, padded
from trainops.interop.onnx.importer.rules.table import Node, rule
from trainops.interop.writer.draft import Function

_NORMALISED = "(x - mean) * (scale * Rsqrt(variance + epsilon)) + offset"
_TRACKING = Function(
    _NORMALISED,
    ops={
        "axes": "Range(0, Rank(x) - 1)",
        "mean": "Mean(x, axes) if training else running_mean",
        "variance": "Mean(Square(x - mean), axes) if training else running_variance",
        "track_mean": "Assign(running_mean, running_mean * momentum + mean * (1 - momentum))",
        "track_variance": "Assign(running_variance, running_variance * momentum + variance * (1 - momentum))",
    },
)
_LOG_SOFTMAX = Function(
    "shifted - Log1p(Sum(others, -1, true) + (Sum(CastLike(is_top, x), -1, true) - 1))",
    ops={
        "shifted": "x - StopGradient(Max(x, -1, true))",
        "is_top": "shifted == 0",
        "others": "SelectV2(is_top, Expm1(shifted), Exp(shifted))",
    },
    doc="LogSoftmax that keeps the digits of a probability near 1.",
)
_GROUP_NORM = Function(
    "Reshape(centred * Rsqrt(Mean(Square(centred), [1, 3], true) + epsilon), Shape(x))",
    ops={
        "grouped": "Reshape(x, [Shape(x)[0], -1, groups, Shape(x)[-1] // groups])",
        "centred": "grouped - Mean(grouped, [1, 3], true)",
    },
)


@rule()
def MatMul(a: Value, b: Value) -> Value:
    return matmul(a, b)


@rule()
def Gemm(
    a: Value, b: Value, c: Value | None = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Value:
    def scaled(x: Value, factor: float) -> Value:
        is_fraction = is_integer(x.dtype) and factor % 1
        return cast(cast(x, FLOAT64) * factor, x.dtype) if is_fraction else x * factor

    y = scaled(
        matmul(
            layout.move_axis(a, -1, -2) if transA and a.rank > 1 else a,
            transpose(b, [1, 0] if transB else [0, 1]),
        ),
        alpha,
    )
    return y if c is None or not beta else y + scaled(c, beta)


@rule()
def Einsum(*inputs: Value, equation: str) -> Value:
    if not re.fullmatch(r"[A-Za-z.,]*(->[A-Za-z.]*)?", equation := equation.replace(" ", "")):
        raise Unsupported(f"'{equation}' is not an equation")
    left, arrow, right = equation.replace("...", "*").partition("->")
    right = (
        right
        if arrow
        else "".join(sorted({c for c in left if c == "*" or (c != "," and left.count(c) == 1)}))
    )
    lengths: dict[str, Dim] = {}
    batches = []
    for term, x in zip(left.split(","), inputs, strict=True):
        before, _, after = term.partition("*")
        batches.append(x.shape[len(before) : x.rank - len(after)])
        for letter, dim in [
            *zip(before, x.shape, strict=False),
            *zip(after[::-1], x.shape[::-1], strict=False),
        ]:
            lengths[letter] = dim if lengths.get(letter, 1) == 1 else lengths[letter]

    def build(batch: list["Dim | None"]) -> Value:
        shape = [dim for c in right for dim in (batch if c == "*" else [lengths[c]])]
        return make("Einsum", [inputs, f"{left}->{right}".replace("*", "...")], inputs[0].dtype, shape)

    return broadcasting(batches, build) if right.startswith("*") else build([None] * max(map(len, batches)))


def _hardmax(x: Value, axis: int) -> Value:
    places = along(count_up(x.shape[axis]), axis, x.rank)
    return cast(equal(position("ArgMax", x, axis=axis, keepdims=1), places), x.dtype)


def _over_classes(function: Callable[[Value, int], Value], /, x: Value, *, axis: int, node: Node) -> Value:
    """Before opset 13, all the axes from `axis` on count as one."""
    if node.version >= 13 or axis_of(axis, x.rank) == x.rank - 1:
        return function(x, axis)
    return reshape(function(Flatten(x, axis=axis), -1), x.shape)


def _log_softmax(x: Value, axis: int) -> Value:
    rows = cast(layout.move_axis(x, axis, -1), FLOAT32 if is_half(x.dtype) else x.dtype)
    return layout.move_axis(
        cast(defined("FineLogSoftmax(x)", _LOG_SOFTMAX, [rows], like=rows), x.dtype), -1, axis
    )


rule("Hardmax")(functools.partial(_over_classes, _hardmax))
rule("Softmax")(functools.partial(_over_classes, functools.partial(on_last_axis, "Softmax")))
rule("LogSoftmax")(functools.partial(_over_classes, _log_softmax))


@rule()
def Dropout(
    x: Value, ratio: Value | None = None, training_mode: Value | None = None, *, node: Node, seed: int = 0
) -> tuple[Value, Value]:
    """A graph that was exported for training drops values only while `training`."""
    ones = layout.fill(x.shape, constant(1, x.dtype))
    if training_mode is None or patterns.number(training_mode := reshape(training_mode, [])) == 0:
        return x, cast(ones, BOOL)
    rate = 0.5 if ratio is None else cast(reshape(ratio, []), x.dtype)
    switch = training_mode if training_mode.data is None else None
    if not any(node.used[1:]):
        return drawn("Dropout", [x, rate], x.dtype, x.shape, is_training=switch), ones
    factors = drawn("Dropout", [ones, rate], x.dtype, x.shape, is_training=switch)
    return x * factors, factors > 0


@rule()
def BatchNormalization(
    x: Value,
    scale: Value,
    offset: Value,
    mean: Value,
    variance: Value,
    *,
    epsilon: float,
    momentum: float,
    node: Node,
    training_mode: int = 0,
) -> tuple[Value, ...]:
    x = channels_last(x) if x.rank > 1 else x
    is_training = training_mode or (node.version < 14 and len(node.used) > 1)
    tracked: list[Value] = []
    if (
        is_training
        and mean.op == variance.op == "variable"
        and not any(node.used[1:])
        and mean.dtype == x.dtype
    ):
        signature = "TrackingBatchNorm(x, scale, offset, running_mean, running_variance, epsilon, momentum)"
        y = defined(signature, _TRACKING, [x, scale, offset, mean, variance, epsilon, momentum], like=x)
    else:
        if is_training:
            running, mean = (mean, variance), reduce("Mean", x, range(x.rank - 1))
            variance = reduce("Mean", apply("Square", x - mean), range(x.rank - 1))
            pairs = zip(running, (mean, variance), strict=True)
            tracked = [old * momentum + cast(new, old.dtype) * (1 - momentum) for old, new in pairs]
        weights = [cast(each, x.dtype) for each in (scale, offset, mean, variance)]
        signature = "BatchNorm(x, scale, offset, mean, variance, epsilon)"
        y = defined(signature, _NORMALISED, [x, *weights, epsilon], like=x)
    return channels_first(y) if x.rank > 1 else y, *tracked


def _in_groups(x: Value, groups: Dim, epsilon: float) -> Value:
    inner = channels_last(x)
    return channels_first(
        defined("GroupNorm(x, groups, epsilon)", _GROUP_NORM, [inner, groups, epsilon], like=inner)
    )


@rule()
def InstanceNormalization(x: Value, scale: Value, offset: Value, *, epsilon: float) -> Value:
    whole, groups = layout.unshaped(x), x.shape[1]
    channels = whole.shape[1] if whole.rank > 2 and whole.shape[0] == x.shape[0] else None
    # PyTorch writes a group norm as this op between two reshapes.
    is_grouped = isinstance(channels, int) and isinstance(groups, int) and not channels % groups
    normal = reshape(_in_groups(whole if is_grouped else x, groups, epsilon), x.shape)
    return normal * along(scale, 1, x.rank) + along(offset, 1, x.rank)


@rule()
def GroupNormalization(
    x: Value, scale: Value, offset: Value, *, epsilon: float, num_groups: int, node: Node
) -> Value | None:
    if node.version < 21 or is_half(x.dtype):
        return None
    return _in_groups(x, num_groups, epsilon) * along(scale, 1, x.rank) + along(offset, 1, x.rank)


@rule()
def LayerNormalization(
    x: Value,
    scale: Value,
    offset: Value | None = None,
    *,
    axis: int,
    epsilon: float,
    node: Node,
    stash_type: int,
) -> Value | None:
    if any(node.used[1:]):
        return None
    axis = axis_of(axis, x.rank)
    rows = reshape(x, [*x.shape[:axis], product(x.shape[axis:])])
    y = reshape(make("LayerNorm", [rows], x.dtype, rows.shape, epsilon=epsilon), x.shape) * scale
    return y if offset is None else y + offset


@rule()
def LRN(x: Value, *, alpha: float, beta: float, bias: float, size: int) -> Value:
    inner = channels_last(x)
    if size % 2 and x.rank == 4:
        return channels_first(make("LRN", [inner, size // 2, bias, alpha / size, beta], x.dtype, inner.shape))
    margins = [*[(0, 0)] * (x.rank - 1), ((size - 1) // 2, size // 2)]
    squares = padded(inner * inner, margins, "constant", constant(0, x.dtype))
    windows = layout.gather(squares, layout.expand(count_up(x.shape[1]), 1) + count_up(size), -1)
    return channels_first(inner / (reduce("Sum", windows, [-1]) * (alpha / size) + bias) ** beta)
