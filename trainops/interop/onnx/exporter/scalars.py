"""Elementwise operations and reductions, in the dtypes for which runtimes have kernels."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from trainops.base.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT64,
    DType,
    is_float,
    is_half,
    is_integer,
)
from trainops.compiler.scalar.algebra import COMPARISONS
from trainops.interop.onnx.exporter.writer import Writer

_CAPITALISED = "neg abs sqrt exp log tanh sin cos tan asin acos atan sinh cosh erf floor ceil add sub mul div"
_NAMES = {name: name.capitalize() for name in (*_CAPITALISED.split(), "pow", "max", "min", "where")}
_NAMES |= {"rint": "Round", "eq": "Equal", "lt": "Less", "le": "LessOrEqual"}
_LOGICAL = {"not": "Not", "and": "And", "or": "Or", "xor": "Xor"}
# These give the same bits whether or not the operands have a sign.
_SIGNLESS = frozenset({"neg", "add", "sub", "mul", "eq", "ne", "where", "shr", *_LOGICAL})
# ONNX Runtime has no float64 kernel for these.
_SINGLE_ONLY = frozenset({"tan", "asin", "acos", "atan", "sinh", "cosh", "erf"})
_ERF_POINTS = 24
_REDUCTIONS = {"add": "ReduceSum", "mul": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}


def carrier(dtype: DType, op: str = "add") -> DType:
    """The dtype in which an operation is done."""
    if is_half(dtype):
        return FLOAT32
    if dtype.kind in "biu" and dtype.itemsize < 4:
        return INT32
    return INT64 if dtype.kind == "u" and (dtype != UINT64 or op in _SIGNLESS) else dtype


class _Formulas:
    """The operations that ONNX lacks or defines otherwise."""

    def __init__(self, writer: Writer, dtype: DType) -> None:
        self._writer, self._dtype = writer, dtype

    def _add(self, op: str, *operands: str | float, **attributes: object) -> str:
        names = [x if isinstance(x, str) else self._writer.constant(x, self._dtype) for x in operands]
        return self._writer.add(op, *names, **attributes)

    def ne(self, x: str, y: str) -> str:
        return self._add("Not", self._add("Equal", x, y))

    def rsqrt(self, x: str) -> str:
        return self._add("Reciprocal", self._add("Sqrt", x))

    def flush(self, x: str) -> str:
        is_tiny = self._add("Less", self._add("Abs", x), float(np.finfo(self._dtype).tiny))
        return self._add("Where", is_tiny, 0, x)

    def expm1(self, x: str) -> str:
        add = self._add
        return add("Mul", add("Tanh", add("Mul", x, 0.5)), add("Add", add("Exp", x), 1))

    def log1p(self, x: str) -> str:
        """The logarithm of the rounded sum, corrected by what the rounding lost."""
        add, total = self._add, self._add("Add", x, 1)
        lost = add("Div", add("Sub", x, add("Sub", total, 1)), total)
        return add("Add", add("Log", total), add("Where", add("IsNaN", lost), 0, lost))

    def tan(self, x: str) -> str:
        return self._add("Div", self._add("Sin", x), self._add("Cos", x))

    def sinh(self, x: str) -> str:
        return self._add("Mul", self._add("Tanh", x), self.cosh(x))

    def cosh(self, x: str) -> str:
        add, root = self._add, self._add("Exp", self._add("Mul", self._add("Abs", x), 0.5))
        return add("Add", add("Mul", add("Mul", root, 0.5), root), add("Div", add("Div", 0.5, root), root))

    def atan(self, x: str) -> str:
        """In float64, the angle in float32 and the tangent of its error."""
        add, writer = self._add, self._writer
        if self._dtype != FLOAT64:
            return add("Atan", x)
        rough = writer.cast(add("Atan", writer.cast(x, FLOAT64, FLOAT32)), FLOAT32, FLOAT64)
        x, sin, cos = add("Clip", x, -1e100, 1e100), add("Sin", rough), add("Cos", rough)
        error = add("Div", add("Sub", add("Mul", x, cos), sin), add("Add", cos, add("Mul", x, sin)))
        return add("Add", rough, error)

    def asin(self, x: str) -> str:
        add = self._add
        return self.atan(add("Div", x, add("Sqrt", add("Mul", add("Sub", 1, x), add("Add", 1, x)))))

    def acos(self, x: str) -> str:
        add = self._add
        return add("Mul", self.atan(add("Sqrt", add("Div", add("Sub", 1, x), add("Add", 1, x)))), 2)

    def erf(self, x: str) -> str:
        """Its defining integral, by Gauss's rule. Beyond 6 it is 1 in float64."""
        add, writer = self._add, self._writer
        places, weights = (each[_ERF_POINTS:] for each in np.polynomial.legendre.leggauss(2 * _ERF_POINTS))
        heights = add(
            "Exp", add("Mul", writer.unsqueeze(add("Mul", x, x), [-1]), writer.constant(-(places**2)))
        )
        terms = add("Mul", heights, writer.constant(weights * 2 / math.sqrt(math.pi)))
        area = add("Mul", x, add("ReduceSum", terms, writer.vector([-1]), keepdims=0))
        return add("Where", add("Greater", add("Abs", x), 6), add("Sign", x), add("Clip", area, -1, 1))

    def rem(self, x: str, y: str) -> str:
        if is_float(self._dtype):
            return self._add("Mod", x, y, fmod=1)
        return self._add("Sub", x, self._add("Mul", self._add("Div", x, y), y))

    def atan2(self, y: str, x: str) -> str:
        add = self._add
        is_left, is_below = (add("Less", add("Add", z, add("Reciprocal", z)), 0) for z in (x, y))
        angle = self.atan(add("Abs", add("Div", y, x)))
        angle = add("Where", add("Equal", add("Abs", y), add("Abs", x)), math.pi / 4, angle)
        angle = add("Where", add("And", add("Equal", y, 0), add("Equal", x, 0)), 0, angle)
        angle = add("Where", is_left, add("Sub", math.pi, angle), angle)
        return add("Where", is_below, add("Neg", angle), angle)

    def shr(self, x: str, bits: str, *, signed: bool) -> str:
        """ONNX shifts in zeros only, so a negative number is inverted before and after."""
        writer, dtype = self._writer, self._dtype
        flip = self._add("Where", self._add("Less", x, 0), -1, 0) if signed else None
        operands = (
            writer.cast(z, dtype, UINT64) for z in (self._add("BitwiseXor", x, flip) if flip else x, bits)
        )
        shifted = writer.cast(writer.add("BitShift", *operands, direction="RIGHT"), UINT64, dtype)
        return self._add("BitwiseXor", shifted, flip) if flip else shifted


def elementwise(writer: Writer, op: str, operands: Sequence[str], dtype: DType, *, careful: bool) -> str:
    """`dtype` is that of the operands, apart from the condition of `where`. `careful` ones may be garbage."""
    if dtype == BOOL and op in _LOGICAL:
        return writer.add(_LOGICAL[op], *operands)
    wide, conditions = carrier(dtype, op), int(op == "where")
    values = [*operands[:conditions], *(writer.cast(x, dtype, wide) for x in operands[conditions:])]
    if careful and op in ("div", "rem") and is_integer(dtype):
        is_zero = writer.add("Equal", values[1], writer.constant(0, wide))
        values[1] = writer.add("Add", values[1], writer.cast(is_zero, BOOL, wide))
    if (op in _NAMES or op in _LOGICAL) and not (wide == FLOAT64 and op in _SINGLE_ONLY):
        result = writer.add(_NAMES.get(op) or f"Bitwise{_LOGICAL[op]}", *values)
    elif op == "shr":
        result = _Formulas(writer, wide).shr(*values, signed=dtype.kind == "i")
    else:
        formula: Callable[..., str] = getattr(_Formulas(writer, wide), op)
        result = formula(*values)
    return result if op in COMPARISONS else writer.cast(result, wide, dtype)


def convert(writer: Writer, x: str, source: DType, target: DType) -> str:
    """Floats saturate as they become integers, and NaN becomes 0. ONNX leaves both open."""
    if not (is_float(source) and is_integer(target)):
        return writer.cast(x, source, target)
    x, source = writer.cast(x, source, carrier(source)), carrier(source)
    limits, wide = np.iinfo(target), carrier(target)
    inside = writer.add("Where", writer.add("IsNaN", x), writer.constant(0, source), x)
    beyond = {
        limit: writer.add(comparison, x, writer.constant(limit, source))
        for comparison, limit in (("LessOrEqual", limits.min), ("GreaterOrEqual", limits.max))
    }
    inside = writer.add("Where", writer.add("Or", *beyond.values()), writer.constant(0, source), inside)
    result = writer.cast(writer.cast(inside, source, target), target, wide)
    for limit, is_beyond in beyond.items():
        result = writer.add("Where", is_beyond, writer.constant(np.array(limit, target).astype(wide)), result)
    return writer.cast(result, wide, target)


def product(writer: Writer, operands: Sequence[str], dtype: DType) -> str:
    wide = carrier(dtype)
    return writer.cast(writer.add("MatMul", *(writer.cast(x, dtype, wide) for x in operands)), wide, dtype)


def reduction(writer: Writer, kind: str, x: str, dtype: DType, axes: Sequence[int], rank: int) -> str:
    """`dtype` and `rank` are those of `x`."""
    x = writer.cast(x, dtype, wide := carrier(dtype, kind))
    if kind in _REDUCTIONS:
        result = writer.add(_REDUCTIONS[kind], x, writer.vector(axes))
        if is_float(dtype) and kind in ("max", "min"):
            # Runtimes may pass over NaN.
            flags = writer.cast(writer.add("IsNaN", x), BOOL, FLOAT32)
            spoilt = writer.add(
                "Greater", writer.add("ReduceMax", flags, writer.vector(axes)), writer.constant(0, FLOAT32)
            )
            result = writer.add("Where", spoilt, writer.constant(math.nan, wide), result)
        return (
            writer.add("Greater", result, writer.constant(0, wide))
            if dtype == BOOL
            else writer.cast(result, wide, dtype)
        )
    op = {"argmax": "ArgMax", "argmin": "ArgMin"}[kind]
    if len(axes) == 1:
        return writer.add(op, x, axis=axes[0])
    others = [axis for axis in range(rank) if axis not in axes]
    rows = writer.add(
        "Reshape", writer.transpose(x, [*others, *axes]), writer.vector([*[0] * len(others), -1])
    )
    return writer.unsqueeze(writer.add(op, rows, axis=-1, keepdims=0), axes)
