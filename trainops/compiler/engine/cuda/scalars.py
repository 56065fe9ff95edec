"""Scalar operations printed as C expressions. `prelude.cuh` has the functions that they call."""

import re
from collections.abc import Sequence

import numpy as np

from trainops.base.dtypes import BOOL, FLOAT32, FLOAT64, Array, DType, is_float, is_half
from trainops.compiler.scalar import functions
from trainops.compiler.scalar.formula import Formula

_ANY_TYPE = {
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "max": "larger({0}, {1})",
    "min": "smaller({0}, {1})",
    "where": "{0} ? {1} : {2}",
}
_FLOATS = {
    **{name: name + "{f}({0})" for name in ("sqrt", "floor", "ceil", "rint")},
    "neg": "-{0}",
    "abs": "fabs{f}({0})",
    "rsqrt": "1 / sqrt{f}({0})",
    "flush": "fabs{f}({0}) < {tiny} ? 0 : {0}",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "rem": "fmod{f}({0}, {1})",
    "fma": "fma{f}({0}, {1}, {2})",
}
# Arithmetic is unsigned because only that may wrap around in C.
_INTEGERS = {
    **dict.fromkeys(["floor", "ceil", "rint"], "{0}"),
    "neg": "0 - (uint64){0}",
    "abs": "{0} < 0 ? 0 - (uint64){0} : (uint64){0}",
    "not": "~{0}",
    "add": "(uint64){0} + (uint64){1}",
    "sub": "(uint64){0} - (uint64){1}",
    "mul": "(uint64){0} * (uint64){1}",
    "div": "quotient({0}, {1})",
    "rem": "left_over({0}, {1})",
    "pow": "whole_power({0}, {1})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "shr": "shifted({0}, {1})",
    "shl": "(uint64){0} << {1}",
}
_BITCASTS = {
    "float32": "__uint_as_float",
    "float64": "__longlong_as_double",
    "int32": "__float_as_uint",
    "int64": "__double_as_longlong",
    "uint64": "__double_as_longlong",
}


class Unsupported(Exception):
    """Work that has no device code. The message says what about it."""


def register_type(dtype: DType) -> str:
    if dtype.kind == "c":
        raise Unsupported("complex numbers")
    if is_float(dtype):
        return "double" if dtype == FLOAT64 else "float"
    return dtype.name


def memory_type(dtype: DType) -> str:
    return "uint16" if is_half(dtype) else "uint8" if dtype == BOOL else register_type(dtype)


def decode(stored: str, dtype: DType) -> str:
    if is_half(dtype):
        return f"from_{dtype.name}({stored})"
    return f"({stored} != 0)" if dtype == BOOL else stored


def encode(x: str, dtype: DType) -> str:
    return f"to_{dtype.name}({x})" if is_half(dtype) else x


def _rounded(x: str, dtype: DType) -> str:
    typed = f"({register_type(dtype)})({x})"
    return decode(encode(typed, dtype), dtype) if is_half(dtype) else typed


def constant(value: float | Array, dtype: DType) -> str:
    """Floats are given by their bits, which spells infinities and NaN too."""
    number = np.array(value, dtype)
    if dtype == FLOAT64:
        return f"__longlong_as_double({int(number.view(np.uint64)):#x}ull)"
    if is_float(dtype):
        return f"__uint_as_float({int(number.astype(FLOAT32).view(np.uint32)):#x}u)"
    return f"({register_type(dtype)}){int(number) % (1 << 64)}ull"


def cast(x: str, source: DType, target: DType) -> str:
    if is_float(source) and target.kind in "iu":
        limits = np.iinfo(target)
        return f"saturated({x}, {constant(limits.min, target)}, {constant(limits.max, target)})"
    return _rounded(x, target)


def operate(op: str, dtype: DType, args: Sequence[str]) -> str:
    """`op` on named values, rounded to `dtype`."""
    if op in _ANY_TYPE:
        return _ANY_TYPE[op].format(*args)
    if op == "not" and dtype == BOOL:
        return f"!{args[0]}"
    if op == "bitcast":
        return _rounded(f"{_BITCASTS[dtype.name]}({args[0]})", dtype)
    if functions.is_defined(op, dtype):
        return _rounded(f"{op}_of_{register_type(dtype)}({', '.join(args)})", dtype)
    if op not in (_FLOATS if is_float(dtype) else _INTEGERS):
        raise Unsupported(f"'{op}' on {dtype.name}")
    if not is_float(dtype):
        return _rounded(_INTEGERS[op].format(*args), dtype)
    wide = FLOAT64 if dtype == FLOAT64 else FLOAT32
    tiny = constant(float(np.finfo(wide).tiny), wide)
    return _rounded(_FLOATS[op].format(*args, f="f" * (wide == FLOAT32), tiny=tiny), dtype)


def expression(formula: Formula, index: int) -> str:
    """A term other than an input, of the earlier ones `t0`, `t1`..."""
    term = formula.terms[index]
    args = [f"t{arg}" for arg in term.args]
    if term.op == "const":
        return constant(term.constant, term.dtype)
    if term.op == "cast":
        return cast(args[0], formula.terms[term.args[0]].dtype, term.dtype)
    return operate(term.op, term.dtype, args)


def functions_called(code: str) -> list[str]:
    """The source of each transcendental function that `code` calls."""
    sources = []
    for op, kind in sorted(set(re.findall(r"(\w+)_of_(float|double)\(", code))):
        usual, rare = functions.definition(op, FLOAT64 if kind == "double" else FLOAT32)
        name, result = f"{op}_of_{kind}", f"t{usual.results[0]}"
        if rare:
            sources.append(_function(f"rare_{name}", kind, rare, f"t{rare.results[0]}"))
            result = f"t{usual.results[1]} ? rare_{name}(t0) : {result}"
        sources.append(_function(name, kind, usual, result))
    return sources


def _function(name: str, kind: str, formula: Formula, result: str) -> str:
    parameters = [f"{kind} t{i}" for i, term in enumerate(formula.terms) if term.op == "input"]
    lines = [
        f"const {register_type(term.dtype)} t{i} = {expression(formula, i)};"
        for i, term in enumerate(formula.terms)
        if term.op != "input"
    ]
    return "\n".join(
        [f"__device__ {kind} {name}({', '.join(parameters)}) {{", *lines, f"return {result};", "}"]
    )
