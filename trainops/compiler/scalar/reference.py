"""What each scalar operation means, in NumPy, to the last bit on real numbers.

Constants are folded with this, and other engines are held to it.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, INT64, Array, DType, is_float, is_half, is_integer
from trainops.compiler.scalar import functions
from trainops.compiler.scalar.formula import Formula, Term


def _divide(x: Array, y: Array) -> Array:
    quotient: Array = (x - np.fmod(x, y)) // y if is_integer(x.dtype) else x / y
    return quotient


def _power(x: Array, y: Array) -> Array:
    power: Array = np.power(x, np.maximum(y, 0) if is_integer(x.dtype) else y)
    return power


def _extreme(ufunc: np.ufunc) -> Callable[[Array, Array], Array]:
    """Of 0 and -0 it takes the second, where NumPy's choice depends on the CPU."""

    def choose(x: Array, y: Array) -> Array:
        chosen: Array = ufunc(x, y)
        return np.where(x == y, y, chosen) if x.dtype.kind == "f" else chosen

    return choose


def _fused(x: Array, y: Array, z: Array) -> Array:
    """x * y + z in float32, rounded once, unless the result is both subnormal and inexact in float64."""
    product = np.multiply(x, y, dtype=FLOAT64)
    total = product + z
    # Rounding twice goes wrong only when the first lands halfway between two float32.
    if (is_tie := total.view(INT64) & (1 << 29) - 1 == 1 << 28).any():
        part = total - product
        lost = (product - (total - part)) + (z - part)
        total = np.where(is_tie & (lost != 0), np.nextafter(total, np.copysign(np.inf, lost)), total)
    rounded: Array = total.astype(FLOAT32)
    return rounded


def _flush(x: Array) -> Array:
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, 0, x)


OPERATIONS: dict[str, Callable[..., Array]] = {
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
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
    "max": _extreme(np.maximum),
    "min": _extreme(np.minimum),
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
"""All but casts and the transcendental `functions`."""

_ON_COMPLEX = {"asin": "arcsin", "acos": "arccos", "atan": "arctan"}
_INSIDE_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **OPERATIONS,
    "fma": _fused,
    "shl": np.left_shift,
    "div": np.divide,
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
    if functions.is_defined(op, dtype):
        result = _function(op, wide)
    else:
        result = (OPERATIONS.get(op) or getattr(np, _ON_COMPLEX.get(op, op)))(*wide)
    return np.asarray(result).astype(dtype, copy=False)


def in_float64(op: str, x: Array | float) -> Array:
    """For routines, in place of NumPy's and the C library's functions, whose bits depend on the CPU."""
    return operate(op, FLOAT64, [np.asarray(x, FLOAT64)])


def _function(op: str, args: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        result, *flags = _calls(op, args[0].dtype, False)(args)
        if flags and flags[0].any():
            result = np.array(result)
            (result[flags[0]],) = _calls(op, args[0].dtype, True)([args[0][flags[0]]])
    return result


@functools.cache
def _calls(op: str, dtype: DType, rare: bool) -> Callable[[Sequence[Array]], list[Array]]:
    definition = functions.definition(op, dtype)
    return bare_calls(definition.rare if rare and definition.rare else definition.usual)


def bare_calls(formula: Formula) -> Callable[[Sequence[Array]], list[Array]]:
    """A function's long formula as NumPy calls. Each value is freed after its last reader."""
    terms, results = formula
    last_reader = {arg: index for index, term in enumerate(terms) for arg in term.args if arg not in results}
    start: list[Any] = [term.constant if term.op == "const" else None for term in terms]
    inputs = [index for index, term in enumerate(terms) if term.op == "input"]
    steps = [
        (index, _call(term), term.args, [arg for arg in term.args if last_reader.get(arg) == index])
        for index, term in enumerate(terms)
        if term.args
    ]

    def run(args: Sequence[Array]) -> list[Array]:
        values = start.copy()
        for index, given in zip(inputs, args, strict=True):
            values[index] = given
        for index, call, read, finished in steps:
            values[index] = call(*[values[arg] for arg in read])
            for arg in finished:
                values[arg] = None
        return [values[index] for index in results]

    return run


def _call(term: Term) -> Callable[..., Array]:
    if term.op in ("cast", "bitcast"):
        return operator.methodcaller("astype" if term.op == "cast" else "view", term.dtype)
    return _INSIDE_FUNCTIONS[term.op]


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
