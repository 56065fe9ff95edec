"""Kernels for `Reduction` instructions. However one walks its memory, its terms meet in the same order."""

import math
from collections.abc import Sequence

from trainops.base.dtypes import BOOL, INT32, INT64, is_float
from trainops.base.memory import CACHE_LINE
from trainops.compiler.engine.native.assembly import Function
from trainops.compiler.engine.native.jit import target
from trainops.compiler.engine.native.lanes import Lanes, constant, memory_type
from trainops.compiler.engine.native.nests import Lengths, Nest, Operand, Position
from trainops.compiler.engine.native.totals import Best, QuickExtreme, Total
from trainops.compiler.plan.instructions import COLUMNS_AT_ONCE
from trainops.compiler.scalar.formula import Formula
from trainops.compiler.scalar.reducing import ROW_LANES
from trainops.compiler.scalar.reference import accumulator_dtype, identity

_COLUMN_LANES = 16
_FEW_TERMS = 8
_LONG_ROW = 64
# A CPU follows only so many streams, and a column of a wide matrix is a stream for each row.
_MOST_STREAMS, _WIDE = 32, 256


def write_reduction(
    lengths: Lengths,
    kind: str,
    reduced: range,
    formula: Formula,
    loads: tuple[Operand, ...],
    store: Operand,
    long: bool,
) -> Function:
    """`long` says that positions along the reduced axes may not fit 32 bits."""
    nest = Nest(lengths, formula, loads, [store])
    nest.over(range(reduced.start), nest.start, _Writer(nest, lengths, kind, reduced, long).results)
    return nest.function


class _Writer:
    def __init__(self, nest: Nest, lengths: Lengths, kind: str, reduced: range, long: bool) -> None:
        self._nest, self._lengths, self._kind, self._reduced, self._long = nest, lengths, kind, reduced, long
        self._dtype = nest.formula.terms[nest.formula.results[0]].dtype
        self._inner = reduced.stop if reduced.stop < len(lengths) else None
        self._is_short, self._lanes = len(nest.formula.terms) <= _FEW_TERMS, target().vector_bytes // 4

    def results(self, positions: Sequence[Position]) -> None:
        """Those at one position of the axes that come before the reduced ones."""
        is_arg, inner = self._kind.startswith("arg"), self._inner
        if inner is None and self._reduced and not is_arg:
            self._row(positions)
        elif inner is None:
            self._columns(positions, 1)
        elif is_arg:
            self._nest.sweep(inner, self._lanes, positions, self._columns)
        elif _WIDE <= (self._lengths[inner] or 0) <= COLUMNS_AT_ONCE and self._has_many_rows():
            self._columns_in_memory(positions, inner)
        else:
            self._nest.sweep(inner, _COLUMN_LANES * (1 + self._is_short), positions, self._columns)

    def _has_many_rows(self) -> bool:
        return math.prod(self._lengths[axis] or math.inf for axis in self._reduced) > _MOST_STREAMS

    def _store(self, value: Lanes, at: Position, width: int) -> None:
        printer = self._nest.printer
        value = printer.shuffle(value, range(width)) if value.width > width else value
        self._nest.store(printer.cast(value, at.operand.dtype), at, self._inner, width)

    def _columns(self, positions: Sequence[Position], width: int) -> None:
        """Neighbouring results side by side, each reduced from first to last."""
        nest, total = self._nest, self._total(width)
        nest.over(self._reduced, positions, lambda at: total.add(nest.evaluate(at, self._inner, width)[0]))
        self._store(total.get(), positions[-1], width)

    def _total(self, width: int) -> Best | Total:
        if self._kind.startswith("arg"):
            return Best(self._nest.printer, self._kind, self._dtype, width, INT64 if self._long else INT32)
        return Total(self._nest.printer, self._kind, self._dtype, width)

    def _columns_in_memory(self, positions: Sequence[Position], inner: int) -> None:
        """The same a whole row at a time, with the totals on the stack."""
        nest, kind, dtype = self._nest, self._kind, accumulator_dtype(self._kind, self._dtype)
        memory = nest.function.reserve(f"[{self._lengths[inner]} x {memory_type(dtype)}]", CACHE_LINE)
        strides = tuple(int(axis == inner) for axis in range(len(self._lengths)))
        totals = Position(Operand(0, dtype, strides), memory, 0, None)

        def clear(at: Sequence[Position], width: int) -> None:
            nest.store(constant(identity(kind, self._dtype), dtype, width), at[-1], inner, width)

        def add(at: Sequence[Position], width: int) -> None:
            terms = [
                nest.load(at[-1], inner, width),
                nest.printer.cast(nest.evaluate(at, inner, width)[0], dtype),
            ]
            nest.store(nest.printer.operate(kind, dtype, terms), at[-1], inner, width)

        def finish(at: Sequence[Position], width: int) -> None:
            self._store(nest.load(at[-1], inner, width), at[0], width)

        nest.sweep(inner, self._lanes, [totals], clear)
        nest.over(self._reduced, [*positions, totals], lambda at: nest.sweep(inner, self._lanes, at, add))
        nest.sweep(inner, self._lanes, [positions[-1], totals], finish)

    def _row(self, positions: Sequence[Position]) -> None:
        printer, kind, dtype, length = (
            self._nest.printer,
            self._kind,
            self._dtype,
            self._lengths[self._reduced[-1]],
        )
        # A row of unknown length ends a term at a time, all in the first lane.
        is_long = (length or 0) >= _LONG_ROW
        if not (is_long and self._is_short and kind in ("max", "min") and is_float(dtype)):
            width = max(self._lanes * is_long, ROW_LANES)
            self._along_row(positions, Total(printer, kind, dtype, ROW_LANES), width)
            return
        found = self._along_row(
            positions, QuickExtreme(printer, kind, dtype, 2 * self._lanes), 2 * self._lanes
        )
        (is_zero,) = printer.unpack(str(printer.operate("eq", BOOL, [found, constant(0, found.dtype, 1)])), 1)
        with self._nest.function.when(is_zero):
            self._along_row(positions, Total(printer, kind, dtype, ROW_LANES), ROW_LANES)

    def _along_row(self, positions: Sequence[Position], total: Total | QuickExtreme, width: int) -> Lanes:
        nest, axis = self._nest, self._reduced[-1]

        def part(at: Sequence[Position], width: int) -> None:
            total.add(nest.evaluate(at, axis, width)[0])

        nest.over(self._reduced[:-1], positions, lambda at: nest.sweep(axis, width, at, part))
        self._store(found := total.across_lanes(), positions[-1], 1)
        return found
