"""Arithmetic, logic and activations."""

import functools
import math

from trainops.base.dtypes import FLOAT64, is_float, is_integer
from trainops.interop.onnx.importer.algebra.arithmetic import (
    activation,
    apply,
    cast,
    clip,
    equal,
    maximum,
    minimum,
    select,
)
from trainops.interop.onnx.importer.algebra.layout import reshape
from trainops.interop.onnx.importer.algebra.patterns import number
from trainops.interop.onnx.importer.algebra.values import Value
from trainops.interop.onnx.importer.rules.table import element_type, one_of, rule

_SAME_NAME = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Neg
Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh Sub Mul Equal Less Greater
BitwiseAnd BitwiseOr BitwiseXor"""
_RENAMED = {
    "Add": "AddV2",
    "And": "LogicalAnd",
    "Or": "LogicalOr",
    "Xor": "NotEqual",
    "Not": "LogicalNot",
    "LessOrEqual": "LessEqual",
    "GreaterOrEqual": "GreaterEqual",
    "IsNaN": "IsNan",
    "Where": "SelectV2",
    "BitwiseNot": "Invert",
}
_VARIADIC = {"Sum": "AddV2", "Max": "Maximum", "Min": "Minimum"}


def _applied(op: str, /, *inputs: Value) -> Value:
    return apply(op, *inputs)


def _folded(op: str, /, *inputs: Value) -> Value:
    return functools.reduce(functools.partial(apply, op), inputs)


for _name in (*_SAME_NAME.split(), *_RENAMED):
    rule(_name)(functools.partial(_applied, _RENAMED.get(_name, _name)))
for _name, _op in _VARIADIC.items():
    rule(_name)(functools.partial(_folded, _op))


@rule()
def Mean(*inputs: Value) -> Value:
    return _folded("AddV2", *inputs) / len(inputs)


@rule()
def Div(a: Value, b: Value) -> Value:
    return apply("Div" if is_integer(a.dtype) else "RealDiv", a, b)


@rule()
def Mod(a: Value, b: Value, *, fmod: int) -> Value:
    return apply("Mod" if fmod else "FloorMod", a, b)


@rule()
def Pow(x: Value, y: Value) -> Value:
    if is_integer(x.dtype) and is_float(y.dtype):
        return cast(cast(x, FLOAT64) ** cast(y, FLOAT64), x.dtype)
    return x ** cast(y, x.dtype)


@rule()
def BitShift(x: Value, y: Value, *, direction: str) -> Value:
    """A shift by the whole width or more leaves only the sign."""
    shifted = apply(one_of({"LEFT": "LeftShift", "RIGHT": "RightShift"}, direction, "direction"), x, y)
    is_signed = direction == "RIGHT" and x.dtype.kind == "i"
    emptied = apply("RightShift", x, 8 * x.dtype.itemsize - 1) if is_signed else 0
    return select((y >= 0) & (y < 8 * x.dtype.itemsize), shifted, emptied)


@rule()
def IsInf(x: Value, *, detect_negative: int, detect_positive: int) -> Value:
    if detect_negative == detect_positive:
        return apply("IsInf", x) if detect_positive else x < -math.inf
    return equal(x, math.inf if detect_positive else -math.inf)


@rule()
def Cast(x: Value, *, to: int) -> Value:
    return cast(x, element_type(to))


@rule()
def CastLike(x: Value, like: Value) -> Value:
    return cast(x, like.dtype)


@rule()
def Clip(x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    low, high = (None if end is None else cast(reshape(end, []), x.dtype) for end in (min, max))
    if low is None or high is None:
        x = x if low is None else maximum(x, low)
        return x if high is None else minimum(x, high)
    if (number(low), number(high)) == (0, 6) and is_float(x.dtype):
        return apply("Relu6", x)
    is_ordered = low.data is not None and high.data is not None and low.data <= high.data
    return clip(x, low, high) if is_ordered else minimum(maximum(x, low), high)


@rule()
def LeakyRelu(x: Value, *, alpha: float) -> Value:
    return apply("LeakyRelu", x, alpha=alpha)


@rule()
def PRelu(x: Value, slope: Value) -> Value:
    return select(x > 0, x, x * slope)


@rule()
def Elu(x: Value, *, alpha: float) -> Value:
    if alpha == 1:
        return apply("Elu", x)
    return activation("ScaledElu(x, alpha)", "SelectV2(x > 0, x, alpha * Elu(x))", x, alpha)


@rule()
def Selu(x: Value, *, alpha: float, gamma: float) -> Value:
    return Elu(x, alpha=alpha) * gamma


@rule()
def Celu(x: Value, *, alpha: float) -> Value | None:
    return apply("Elu", x / alpha) * alpha if alpha > 0 else None


@rule()
def Gelu(x: Value, *, approximate: str) -> Value:
    return apply("Gelu", x, approximate=one_of({"none": None, "tanh": True}, approximate, "approximation"))


@rule()
def HardSigmoid(x: Value, *, alpha: float, beta: float) -> Value:
    return activation("HardSigmoid(x, alpha, beta)", "ClipByValue(alpha * x + beta, 0, 1)", x, alpha, beta)


@rule()
def HardSwish(x: Value) -> Value:
    return activation("HardSwish(x)", "x * Relu6(x + 3) / 6", x)
