"""Recognising the norms, activations and attention that exporters take apart."""

import math
from collections.abc import Iterator

from trainops.base.dtypes import is_float
from trainops.interop.onnx.importer.algebra.layout import move_axis, transpose
from trainops.interop.onnx.importer.algebra.lengths import broadcasting
from trainops.interop.onnx.importer.algebra.values import Value, defined, make
from trainops.interop.writer.terms import plain

_MAX_DEPTH = 4


def number(x: Value) -> float | None:
    """The value of a constant scalar."""
    return float(x.data) if x.data is not None and not x.rank and x.dtype.kind != "c" else None


def _is_near(found: float | None, wanted: float) -> bool:
    return found is not None and math.isclose(found, wanted, rel_tol=1e-6)


def _either_way(x: Value, op: str) -> Iterator[tuple[Value, Value]]:
    if x.op == op:
        yield x.arguments[0], x.arguments[1]
        yield x.arguments[1], x.arguments[0]


def _factors(x: Value, depth: int = _MAX_DEPTH) -> tuple[float, list[Value]]:
    """`x` as a number times some values."""
    if (value := number(x)) is not None:
        return value, []
    if depth and x.op == "RealDiv" and (divisor := number(x.arguments[1])):
        scale, values = _factors(x.first, depth - 1)
        return scale / divisor, values
    if x.op == "Square" or (x.op == "Pow" and number(x.arguments[1]) == 3):
        return 1.0, [x.first] * (2 if x.op == "Square" else 3)
    if depth and x.op == "Mul":
        (a, left), (b, right) = (_factors(each, depth - 1) for each in x.arguments)
        return a * b, left + right
    return 1.0, [x]


def _is_multiple(y: Value, scale: float, *values: Value) -> bool:
    found, factors = _factors(y)
    return _is_near(found, scale) and factors == list(values)


def _is_cubic(y: Value, x: Value) -> bool:
    """Whether `y` is the argument of the tanh in the approximate GELU of `x`."""
    scale, factors = _factors(y)
    terms = _either_way(factors[0], "AddV2") if len(factors) == 1 else ()
    is_sum = any(first is x and _is_multiple(second, 0.044715, x, x, x) for first, second in terms)
    return is_sum and _is_near(scale, math.sqrt(2 / math.pi))


def _gelu(y: Value) -> Value | None:
    scale, factors = _factors(y, 2)
    if len(factors) != 2 or not _is_near(scale, 0.5):
        return None
    for x, gate in (factors, factors[::-1]):
        for one, curve in _either_way(gate, "AddV2"):
            is_exact = curve.op == "Erf" and _is_multiple(curve.first, math.sqrt(0.5), x)
            if number(one) == 1 and (is_exact or (curve.op == "Tanh" and _is_cubic(curve.first, x))):
                return make("Gelu", [x], x.dtype, x.shape, approximate=None if is_exact else True)
    return None


def _averaged(mean: Value) -> Value | None:
    """What it is the mean of, over the last axis."""
    is_last = mean.op == "Mean" and mean.arguments[1:] == (-1,) and mean.settings.get("keep_dims")
    return mean.first if is_last else None


def rms_norm(x: Value, epsilon: float) -> Value:
    body = "x * Rsqrt(Mean(Square(x), -1, keep_dims=true) + epsilon)"
    return defined("RMSNorm(x, epsilon)", body, [x, epsilon], like=x)


def _norm(x: Value, variance: Value) -> Value | None:
    """`x / Sqrt(variance)`, if that normalises the last axis."""
    for mean, addend in _either_way(variance, "AddV2"):
        squares = _averaged(mean)
        if (
            squares is None
            or squares.op != "Square"
            or squares.first is not x
            or addend.data is None
            or addend.rank
        ):
            continue
        epsilon = plain(addend.data)
        if x.op == "Sub" and _averaged(x.arguments[1]) is x.first:
            return make("LayerNorm", [x.first], x.dtype, x.shape, epsilon=epsilon)
        return rms_norm(x, epsilon)
    return None


def _affine(y: Value) -> Value | None:
    """A LayerNorm takes in the scale, and then the offset, that follow it."""
    for norm, weights in _either_way(y, y.op):
        is_due = norm.op == "LayerNorm" and len(norm.arguments) == (1 if y.op == "Mul" else 2)
        if is_due and weights.shape == norm.shape[-1:]:
            return make("LayerNorm", [*norm.arguments, weights], y.dtype, y.shape, **norm.settings)
    return None


def recognised(y: Value) -> Value | None:
    """The op that an elementwise value completes."""
    if not is_float(y.dtype):
        return None
    if y.op == "Reciprocal" and y.first.op == "Sqrt":
        return make("Rsqrt", [y.first.first], y.dtype, y.shape)
    if y.op == "RealDiv" and (root := y.arguments[1]).op == "Sqrt":
        if number(y.first) == 1:
            return make("Rsqrt", [root.first], y.dtype, y.shape)
        return _norm(y.first, root.first)
    if y.op == "Pow" and number(y.arguments[1]) == 2:
        return make("Square", [y.first], y.dtype, y.shape)
    for x, other in _either_way(y, "Mul"):
        if other is x:
            return make("Square", [x], y.dtype, y.shape)
        if other.op == "Sigmoid" and other.first is x:
            return make("Silu", [x], y.dtype, y.shape)
        if other.op == "Rsqrt":
            return _norm(x, other.first)
    if y.op in ("Mul", "AddV2") and (norm := _affine(y)) is not None:
        return norm
    return _gelu(y) if y.op in ("Mul", "RealDiv") else None


def _unscaled(x: Value) -> tuple[float, Value]:
    if x.op == "Transpose":
        scale, inner = _unscaled(x.first)
        return scale, transpose(inner, x.arguments[1])
    scale, factors = _factors(x)
    return (scale, factors[0]) if len(factors) == 1 else (1.0, x)


def _barring(x: Value) -> tuple[Value, Value] | None:
    """For a choice between a value and -inf: where it is the value, and the value."""
    if x.op == "SelectV2":
        condition, chosen, other = x.arguments
        if -math.inf in (number(chosen), number(other)):
            return (condition, chosen) if number(other) == -math.inf else (~condition, other)
    return None


def _fits(extra: Value | None, scores: Value) -> bool:
    """Whether a mask or a bias leaves the shape of the scores as it is."""
    pairs = zip(reversed(extra.shape), reversed(scores.shape), strict=False) if extra is not None else ()
    return extra is None or (extra.rank <= scores.rank and all(a == 1 or b != 1 for a, b in pairs))


def attention(weights: Value, values: Value) -> Value | None:
    """`weights @ values`, if the weights are the softmax of a product."""
    if weights.op == "SelectV2" and weights.first.op == "IsNan" and number(weights.arguments[1]) == 0:
        # Attention itself gives zeros for a query that sees no key.
        weights = weights.arguments[2] if weights.first.first is weights.arguments[2] else weights
    if weights.op != "Softmax" or min(weights.rank, values.rank) < 2:
        return None
    mask, logits = _barring(weights.first) or (None, weights.first)
    for scaled, bias in [(logits, None), *_either_way(logits, "AddV2")]:
        outer, scores = _unscaled(scaled)
        is_product = scores.op == "MatMul" and min(each.rank for each in scores.arguments) >= 3
        if not (is_product and _fits(mask, scores) and _fits(bias, scores)):
            continue
        if mask is None and bias is not None and (barring := _barring(bias)) and number(barring[1]) == 0:
            mask, bias = barring[0], None
        (first, queries), (second, keys) = map(_unscaled, scores.arguments)
        scale, depth = outer * first * second, queries.shape[-1]
        is_usual = isinstance(depth, int) and _is_near(scale * math.sqrt(depth), 1)
        arguments = [queries, move_axis(keys, -1, -2), values]
        settings = {"mask": mask, "bias": bias, "scale": None if is_usual else scale}
        own = [queries.shape[-2], values.shape[-1]]
        return broadcasting(
            [each.shape[:-2] for each in arguments],
            lambda batch: make("Attention", arguments, values.dtype, batch + own, **settings),  # noqa: B023
        )
    return None
