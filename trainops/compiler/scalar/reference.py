"""What each scalar operation and each reduction means, in NumPy. Other engines are held to this."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, Array, DType, is_float, is_half, is_integer
from trainops.compiler.scalar.formula import Formula


def _divide(x: Array, y: Array) -> Array:
    quotient: Array = (x - np.fmod(x, y)) // y if is_integer(x.dtype) else x / y
    return quotient


def _power(x: Array, y: Array) -> Array:
    power: Array = np.power(x, np.maximum(y, 0) if is_integer(x.dtype) else y)
    if x.dtype.kind == "f" and (is_root := y == 0.5).any():
        # NumPy may take a square root instead, which differs at -inf and -0.
        return np.where(is_root, np.where(x == -np.inf, np.inf, np.abs(power)), power)
    return power


def _flush(x: Array) -> Array:
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, 0, x)


OPERATIONS: dict[str, Callable[..., Array]] = {
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "tanh": np.tanh,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "floor": np.floor,
    "ceil": np.ceil,
    "rint": np.rint,
    "flush": _flush,
    "not": np.invert,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "rem": np.fmod,
    "pow": _power,
    "atan2": np.arctan2,
    "max": np.maximum,
    "min": np.minimum,
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shr": np.right_shift,
    "where": np.where,
}


def convert(x: Array, dtype: DType) -> Array:
    """`astype`, with the cases that C leaves open settled: floats saturate, and NaN becomes 0."""
    if x.dtype == dtype:
        return x
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real
    if is_half(x.dtype) or is_half(dtype):
        x = x.astype(FLOAT32)
    if is_float(x.dtype) and is_integer(dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        inside = np.where((x > low) & (x < high), x, 0).astype(dtype)
        return np.where(x >= high, dtype.type(high), np.where(x <= low, dtype.type(low), inside))
    return x.astype(dtype)


def operate(op: str, dtype: DType, args: Sequence[Array]) -> Array:
    """One operation, rounded to `dtype`. A half type computes in float32."""
    if op == "cast":
        return convert(args[0], dtype)
    wide = [arg.astype(FLOAT32) if is_half(arg.dtype) else arg for arg in args]
    return np.asarray(OPERATIONS[op](*wide)).astype(dtype, copy=False)


def evaluate(formula: Formula, inputs: Sequence[Array]) -> list[Array]:
    values: list[Array] = []
    for term in formula.terms:
        if term.op == "input":
            values.append(inputs[term.position])
        elif term.op == "const":
            values.append(term.constant)
        else:
            values.append(operate(term.op, term.dtype, [values[i] for i in term.args]))
    return [values[i] for i in formula.results]


def accumulator_dtype(kind: str, dtype: DType) -> DType:
    """Floats are summed in float64, so that a long sum loses nothing and its order hardly shows."""
    if kind in ("add", "mul") and is_float(dtype):
        return FLOAT64
    return FLOAT32 if is_half(dtype) else dtype


def identity(kind: str, dtype: DType) -> float:
    """The result of a reduction over nothing."""
    if kind in ("add", "mul"):
        return int(kind == "mul")
    if is_integer(dtype):
        return np.iinfo(dtype).min if kind.endswith("max") else np.iinfo(dtype).max
    if dtype.kind == "b":
        return kind.endswith("min")
    return -math.inf if kind.endswith("max") else math.inf


def reduce(kind: str, x: Array, axes: tuple[int, ...]) -> Array:
    """Reduce `axes` to length 1, in the accumulator's dtype. `argmax` counts through all of them."""
    dtype = accumulator_dtype(kind, x.dtype)
    if is_half(x.dtype):
        x = x.astype(FLOAT32)
    if kind.startswith("arg"):
        kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        length = math.prod(x.shape[axis] for axis in axes)
        if not length:
            return np.zeros(kept, np.int64)
        flat = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(*kept, length)
        return np.asarray(flat.argmax(-1) if kind == "argmax" else flat.argmin(-1), np.int64)
    ufunc = OPERATIONS[kind]
    assert isinstance(ufunc, np.ufunc)
    return np.asarray(ufunc.reduce(x, axes, dtype, keepdims=True, initial=identity(kind, dtype)))
