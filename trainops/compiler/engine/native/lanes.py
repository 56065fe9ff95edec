"""Scalar operations printed as vector instructions. A scalar is a vector of one lane."""

import functools
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Array,
    DType,
    is_bfloat16,
    is_float,
    is_half,
)
from trainops.compiler.engine.native.assembly import Cell, Function, Word
from trainops.compiler.engine.native.jit import target
from trainops.compiler.scalar import halves
from trainops.compiler.scalar.formula import Formula
from trainops.compiler.scalar.functions import definition

_FLOAT = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rem": "frem"}
_INTEGER = {"add": "add", "sub": "sub", "mul": "mul", "and": "and", "or": "or", "xor": "xor", "shl": "shl"}
# `llvm.fma` rounds once on every CPU: one without the instruction calls the C library's exact `fma`.
_INTRINSIC = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "rint": "rint", "fma": "fma"}
_EXACT_MULTIPLES = 2.0**28
_FLOAT_RELATIONS = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole"}


def register_type(dtype: DType) -> str:
    """Half types live in registers as float32, and are rounded after each operation."""
    if is_float(dtype):
        return "double" if dtype.itemsize == 8 else "float"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def _is_converted_by_formula(dtype: DType) -> bool:
    """Without the instruction, LLVM would call a routine that the process may not have."""
    return is_bfloat16(dtype) or (is_half(dtype) and not target().converts_float16)


def memory_type(dtype: DType) -> str:
    if is_half(dtype):
        return "i16" if _is_converted_by_formula(dtype) else "half"
    return "i8" if dtype == BOOL else register_type(dtype)


class Lanes(NamedTuple):
    name: str
    dtype: DType
    width: int

    @property
    def kind(self) -> str:
        return f"<{self.width} x {register_type(self.dtype)}>"

    @property
    def suffix(self) -> str:
        """The part of an intrinsic's name that picks this type."""
        element = register_type(self.dtype)
        return f"v{self.width}{ {'float': 'f32', 'double': 'f64'}.get(element, element) }"

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


def constant(value: float | Array, dtype: DType, width: int) -> Lanes:
    number = np.array(value, dtype)
    text = f"0x{struct.pack('>d', float(number)).hex()}" if is_float(dtype) else int(number)
    return Lanes(f"splat ({register_type(dtype)} {text})", dtype, width)


def _mask(places: Sequence[int]) -> str:
    return f"<{len(places)} x i32> <{', '.join(f'i32 {place}' for place in places)}>"


class Printer:
    def __init__(self, function: Function) -> None:
        self.function = function

    def _new(self, instruction: str, dtype: DType, width: int) -> Lanes:
        return Lanes(self.function.value(instruction), dtype, width)

    def shuffle(self, x: Lanes, places: Sequence[int], other: Lanes | None = None) -> Lanes:
        return self._new(f"shufflevector {x}, {other or x}, {_mask(places)}", x.dtype, len(places))

    def splat(self, x: Lanes, width: int) -> Lanes:
        return x if x.width == width else self.shuffle(x, [0] * width)

    def pack(self, items: Sequence[Word], element: str) -> str:
        packed = "poison"
        for i, item in enumerate(items):
            packed = self.function.value(
                f"insertelement <{len(items)} x {element}> {packed}, {element} {item}, i32 {i}"
            )
        return packed

    def unpack(self, typed: str, width: int) -> list[str]:
        return [self.function.value(f"extractelement {typed}, i32 {i}") for i in range(width)]

    def counter(self, first: Word, stride: int, width: int) -> Lanes:
        start = self.splat(Lanes(self.pack([first], "i64"), INT64, 1), width)
        steps = ", ".join(f"i64 {i * stride}" for i in range(width))
        return self._new(f"add {start}, <{steps}>", INT64, width)

    def decode(self, name: str, dtype: DType, width: int) -> Lanes:
        """A vector as memory holds it, in registers."""
        raw, lanes = f"<{width} x {memory_type(dtype)}> {name}", Lanes(name, dtype, width)
        if dtype == BOOL:
            return self._new(f"icmp ne {raw}, zeroinitializer", dtype, width)
        if _is_converted_by_formula(dtype):
            bits = self._new(f"zext {raw} to <{width} x i32>", INT32, width)
            return self.evaluate(halves.widening(dtype), [bits])[0]._replace(dtype=dtype)
        return self._new(f"fpext {raw} to {lanes.kind}", dtype, width) if is_half(dtype) else lanes

    def encode(self, x: Lanes) -> str:
        """A vector as memory is to hold it, with its type. A half type rounds to nearest even."""
        raw, value = f"<{x.width} x {memory_type(x.dtype)}>", self.function.value
        if _is_converted_by_formula(x.dtype):
            (bits,) = self.evaluate(halves.narrowing(x.dtype), [x._replace(dtype=FLOAT32)])
            return f"{raw} {value(f'trunc {bits} to {raw}')}"
        if x.dtype == BOOL or is_half(x.dtype):
            return f"{raw} {value(f'''{'zext' if x.dtype == BOOL else 'fptrunc'} {x} to {raw}''')}"
        return str(x)

    def _rounded(self, x: Lanes) -> Lanes:
        return self.decode(self.encode(x).rpartition(" ")[2], x.dtype, x.width) if is_half(x.dtype) else x

    def _with(self, op: str, x: Lanes, number: float, dtype: DType | None = None) -> Lanes:
        return self.operate(op, dtype or x.dtype, [x, constant(number, x.dtype, x.width)])

    def _intrinsic(self, name: str, args: Sequence[Lanes]) -> Lanes:
        x = args[0]
        result = self.function.call(x.kind, f"llvm.{name}.{x.suffix}", *((a.kind, a.name) for a in args))
        return x._replace(name=result)

    def operate(self, op: str, dtype: DType, args: Sequence[Lanes]) -> Lanes:
        width = max(arg.width for arg in args)
        args = [self.splat(arg, width) for arg in args]
        x, result = args[0], Lanes("", dtype, width)
        if op == "cast":
            return self.cast(x, dtype)
        if op == "bitcast":
            return self._new(f"bitcast {x} to {result.kind}", dtype, width)
        if op == "where":
            return self._new(f"select {x}, {args[1]}, {args[2]}", dtype, width)
        if op in _FLOAT_RELATIONS:
            sign = "" if op in ("eq", "ne") else "s" if x.dtype.kind == "i" else "u"
            test = f"fcmp {_FLOAT_RELATIONS[op]}" if is_float(x.dtype) else f"icmp {sign}{op}"
            return self._new(f"{test} {x}, {args[1].name}", BOOL, width)
        return self._on_floats(op, args) if is_float(dtype) else self._on_integers(op, args)

    def _on_floats(self, op: str, args: Sequence[Lanes]) -> Lanes:
        x, y = args[0], args[-1]
        if op == "neg":
            return self._new(f"fneg {x}", x.dtype, x.width)
        if op in ("max", "min"):
            beats = self.operate("lt", BOOL, [y, x] if op == "max" else [x, y])
            chosen = self.operate("where", x.dtype, [beats, x, y])
            return self.operate("where", x.dtype, [self.operate("ne", BOOL, [x, x]), x, chosen])
        if op == "flush":
            small = self._with("lt", self._intrinsic("fabs", [x]), float(np.finfo(x.dtype).tiny), BOOL)
            return self.operate("where", x.dtype, [small, constant(0, x.dtype, x.width), x])
        if op == "rsqrt":
            root = self._intrinsic("sqrt", [x])
            return self._on_floats("div", [constant(1, x.dtype, x.width), root])
        if op == "rem" and x.dtype != FLOAT64:
            return self._remainder(x, y)
        if op in _FLOAT:
            return self._rounded(self._new(f"{_FLOAT[op]} {x}, {y.name}", x.dtype, x.width))
        if op in _INTRINSIC:
            return self._rounded(self._intrinsic(_INTRINSIC[op], args))
        wide = [arg._replace(dtype=FLOAT32) if is_half(arg.dtype) else arg for arg in args]
        return self._rounded(self.call(op, wide)._replace(dtype=x.dtype))

    def _remainder(self, x: Lanes, y: Lanes) -> Lanes:
        """`frem` is a call for each lane. In float64 it is exact to subtract a multiple that is not huge."""
        f, (a, b) = self.function, (self.cast(each, FLOAT64) for each in (x, y))
        times = self._intrinsic("trunc", [self.operate("div", FLOAT64, [a, b])])
        left = self.operate("sub", FLOAT64, [a, self.operate("mul", FLOAT64, [times, b])])
        left = self._intrinsic("copysign", [self.cast(left, FLOAT32), x])
        is_small = self._with("lt", self.operate("abs", FLOAT64, [times]), _EXACT_MULTIPLES, BOOL)
        is_exact = self.operate("and", BOOL, [is_small, self.operate("eq", BOOL, [left, left])])
        result, mask = Cell(f, x.kind, left.name), f.value(f"bitcast {is_exact} to i{x.width}")
        with f.when(f.value(f"icmp ne i{x.width} {mask}, -1")):
            result.set(f.value(f"frem {x}, {y.name}"))
        return x._replace(name=result.get())

    def call(self, op: str, args: Sequence[Lanes], *, rare: bool = False) -> Lanes:
        """A transcendental function. It is compiled once, however many kernels use it."""
        x = args[0]
        name, texts = _subroutine(op, x.dtype, x.width, len(args), rare)
        self.function.declarations |= texts
        return self._new(f"call fastcc {x.kind} @{name}({', '.join(map(str, args))})", x.dtype, x.width)

    def evaluate(self, formula: Formula, inputs: Sequence[Lanes]) -> list[Lanes]:
        values: list[Lanes] = []
        for term in formula.terms:
            if term.op == "input":
                values.append(inputs[term.position])
            elif term.op == "const":
                values.append(constant(term.constant, term.dtype, inputs[0].width))
            else:
                values.append(self.operate(term.op, term.dtype, [values[arg] for arg in term.args]))
        return [values[index] for index in formula.results]

    def _on_integers(self, op: str, args: Sequence[Lanes]) -> Lanes:
        x, y, signed = args[0], args[-1], args[0].dtype.kind == "i"
        zero, sign = constant(0, x.dtype, x.width), "s" if signed else "u"
        if op == "neg":
            return self.operate("sub", x.dtype, [zero, x])
        if op == "not":
            return self._new(f"xor {x}, splat ({register_type(x.dtype)} -1)", x.dtype, x.width)
        if op == "abs":
            return self._intrinsic("smax", [x, self.operate("neg", x.dtype, [x])]) if signed else x
        if op in ("max", "min"):
            return self._intrinsic(sign + op, args)
        if op in ("div", "rem"):
            return self._divide(op, x, y)
        if op == "pow":
            return self._power(x, self._with("max", y, 0))
        name = f"{'a' if signed else 'l'}shr" if op == "shr" else _INTEGER[op]
        return self._new(f"{name} {x}, {y.name}", x.dtype, x.width)

    def _power(self, base: Lanes, exponent: Lanes) -> Lanes:
        """By squaring, one turn for each bit of the exponent."""
        dtype, one = base.dtype, constant(1, base.dtype, base.width)
        cells = [Cell(self.function, x.kind, x.name) for x in (one, base, exponent)]
        with self.function.loop(0, 8 * dtype.itemsize):
            result, square, bits = (one._replace(name=cell.get()) for cell in cells)
            odd = self.cast(self._with("and", bits, 1), BOOL)
            cells[0].set(
                self.operate("mul", dtype, [result, self.operate("where", dtype, [odd, square, one])]).name
            )
            cells[1].set(self.operate("mul", dtype, [square, square]).name)
            cells[2].set(self._with("shr", bits, 1).name)
        return one._replace(name=cells[0].get())

    def _divide(self, op: str, x: Lanes, y: Lanes) -> Lanes:
        """Division that cannot trap: not by zero, nor the lowest integer by -1."""
        signed, by_zero = x.dtype.kind == "i", self._with("eq", y, 0, BOOL)
        negates = self._with("eq", y, -1, BOOL) if signed else by_zero
        one, zero = (constant(number, x.dtype, x.width) for number in (1, 0))
        safe = self.operate("where", x.dtype, [self.operate("or", BOOL, [by_zero, negates]), one, y])
        result = self._new(f"{'s' if signed else 'u'}{op} {x}, {safe.name}", x.dtype, x.width)
        result = self.operate("where", x.dtype, [negates, self.operate("neg", x.dtype, [result]), result])
        return self.operate("where", x.dtype, [by_zero, zero, result])

    def _saturated(self, x: Lanes, dtype: DType) -> Lanes:
        """LLVM's own saturating conversion goes a lane at a time."""
        limits, kind = np.iinfo(dtype), Lanes("", dtype, x.width).kind
        result = self._new(f"fpto{'s' if dtype.kind == 'i' else 'u'}i {x} to {kind}", dtype, x.width)
        low, high = (constant(float(limit), x.dtype, x.width) for limit in (limits.min, limits.max))
        for relation, a, b, limit in ("le", x, low, limits.min), ("le", high, x, limits.max), ("ne", x, x, 0):
            holds = self.operate(relation, BOOL, [a, b])
            result = self.operate("where", dtype, [holds, constant(limit, dtype, x.width), result])
        return result

    def cast(self, x: Lanes, dtype: DType) -> Lanes:
        if x.dtype == dtype:
            return x
        if is_half(x.dtype):
            return self.cast(x._replace(dtype=FLOAT32), dtype)
        if is_half(dtype):
            return self._rounded(self.cast(x, FLOAT32)._replace(dtype=dtype))
        if dtype == BOOL:
            return self._with("ne", x, 0, BOOL)
        result = Lanes(x.name, dtype, x.width)
        if is_float(x.dtype) and not is_float(dtype):
            return self._saturated(x, dtype)
        if is_float(x.dtype):
            how = "fpext" if dtype.itemsize > x.dtype.itemsize else "fptrunc"
        elif is_float(dtype):
            x = self.cast(x, INT32) if x.dtype.itemsize < 4 else x
            how = "sitofp" if x.dtype.kind == "i" else "uitofp"
        elif result.kind == x.kind:
            return result
        else:
            grows = x.dtype == BOOL or dtype.itemsize > x.dtype.itemsize
            how = ("sext" if x.dtype.kind == "i" else "zext") if grows else "trunc"
        return self._new(f"{how} {x} to {result.kind}", dtype, x.width)


class _Subroutine(Function):
    def finish(self, name: str, parameters: Sequence[Lanes], result: Lanes) -> frozenset[str]:
        """Its text, and all else that a module which calls it must hold."""
        header = (
            f"define internal fastcc {result.kind} @{name}({', '.join(map(str, parameters))}) nounwind {{"
        )
        text = "\n".join([header, *self._locals, *self._lines, f"ret {result}", "}"])
        return frozenset({text, *self.declarations})


@functools.cache
def _subroutine(op: str, dtype: DType, width: int, arity: int, rare: bool) -> tuple[str, frozenset[str]]:
    f, formulas = _Subroutine(), definition(op, dtype)
    printer, args = Printer(f), [Lanes(f"%x{i}", dtype, width) for i in range(arity)]
    result, *flags = printer.evaluate(formulas.rare if rare and formulas.rare else formulas.usual, args)
    for flag in flags:
        cell, mask = Cell(f, result.kind, result.name), f.value(f"bitcast {flag} to i{width}")
        # The rare formula is long, so it is compiled for one lane only.
        with f.when(f.value(f"icmp ne i{width} {mask}, 0")), f.loop(0, width) as lane:
            element = register_type(dtype)
            with f.when(f.value(f"extractelement {flag}, i64 {lane}")):
                one = printer.pack([f.value(f"extractelement {args[0]}, i64 {lane}")], element)
                (found,) = printer.unpack(str(printer.call(op, [Lanes(one, dtype, 1)], rare=True)), 1)
                cell.set(f.value(f"insertelement {result.kind} {cell.get()}, {element} {found}, i64 {lane}"))
        result = result._replace(name=cell.get())
    name = f"{'rare_' * rare}{op}_{result.suffix}"
    return name, f.finish(name, args, result)
