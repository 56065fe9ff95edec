"""Kernels for `Loop` and `Reduction` instructions."""

from collections.abc import Sequence

from trainops.base.dtypes import BOOL, INT32, INT64, DType
from trainops.compiler.engine.native.assembly import Cell, Function
from trainops.compiler.engine.native.jit import target
from trainops.compiler.engine.native.lanes import Lanes, constant
from trainops.compiler.engine.native.nests import Nest, Operand, Position
from trainops.compiler.scalar.formula import Formula
from trainops.compiler.scalar.reducing import ROW_LANES
from trainops.compiler.scalar.reference import accumulator_dtype, identity

_COLUMN_LANES = 16
_FEW_TERMS = 8

Lengths = tuple[int | None, ...]


def write_loop(
    lengths: Lengths,
    formula: Formula,
    loads: tuple[Operand, ...],
    stores: tuple[Operand, ...],
    ordered: bool,
    accumulates: bool,
) -> Function:
    nest = Nest(lengths, formula, loads, stores)
    inner = len(lengths) - 1 if lengths else None

    def body(positions: Sequence[Position], width: int) -> None:
        results = nest.evaluate(positions, inner, width)
        for result, at in zip(results, positions[len(loads) :], strict=True):
            if accumulates:
                result = nest.printer.operate("add", result.dtype, [nest.load(at, inner, width), result])
            nest.store(result, at, inner, width)

    def line(positions: Sequence[Position]) -> None:
        assert inner is not None
        width = 1 if ordered and stores[0].index_axis == inner else target().vector_bytes // 4
        nest.hoist(positions, [inner])
        nest.sweep(inner, width, positions, body)

    if inner is None:
        body(nest.start, 1)
    else:
        nest.over(range(inner), nest.start, line)
    return nest.function


class _Total:
    """A running reduction, lane by lane."""

    def __init__(self, nest: Nest, kind: str, dtype: DType, width: int) -> None:
        self._nest, self._kind = nest, kind
        self._start = constant(identity(kind, dtype), accumulator_dtype(kind, dtype), width)
        self._cell = Cell(nest.function, self._start.kind, self._start.name)

    def get(self) -> Lanes:
        return self._start._replace(name=self._cell.get())

    def add(self, value: Lanes) -> None:
        printer, wide = self._nest.printer, self._start
        value = printer.cast(value, wide.dtype)
        if value.width < wide.width:
            neutral = wide._replace(width=value.width)
            value = printer.shuffle(value, [min(lane, value.width) for lane in range(wide.width)], neutral)
        self._cell.set(printer.operate(self._kind, wide.dtype, [self.get(), value]).name)

    def across_lanes(self) -> Lanes:
        printer, total = self._nest.printer, self.get()
        while half := total.width // 2:
            halves = [printer.shuffle(total, range(start, start + half)) for start in (0, half)]
            total = printer.operate(self._kind, total.dtype, halves)
        return total


class _Best:
    """The position of the first largest or smallest value so far, lane by lane. A NaN beats all."""

    def __init__(self, nest: Nest, kind: str, dtype: DType, width: int, counts_in: DType) -> None:
        self._nest, self._largest = nest, kind == "argmax"
        self._starts = [constant(identity(kind, dtype), dtype, width), *[constant(0, counts_in, width)] * 2]
        self._cells = [Cell(nest.function, start.kind, start.name) for start in self._starts]

    def _read(self) -> list[Lanes]:
        return [
            start._replace(name=cell.get()) for start, cell in zip(self._starts, self._cells, strict=True)
        ]

    def get(self) -> Lanes:
        return self._read()[1]

    def add(self, value: Lanes) -> None:
        operate, (best, place, seen) = self._nest.printer.operate, self._read()
        beats = operate("lt", BOOL, [best, value] if self._largest else [value, best])
        first_nan = operate(
            "and", BOOL, [operate("ne", BOOL, [value, value]), operate("eq", BOOL, [best, best])]
        )
        better = operate("or", BOOL, [beats, first_nan])
        updated = (
            operate("where", best.dtype, [better, value, best]),
            operate("where", place.dtype, [better, seen, place]),
            operate("add", seen.dtype, [seen, constant(1, seen.dtype, 1)]),
        )
        for cell, new in zip(self._cells, updated, strict=True):
            cell.set(new.name)


def _side_by_side(kind: str, formula: Formula) -> int:
    """How many columns the registers hold. It decides no bit."""
    if kind.startswith("arg"):
        return target().vector_bytes // 4
    return _COLUMN_LANES * (2 if len(formula.terms) <= _FEW_TERMS else 1)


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
    dtype = formula.terms[formula.results[0]].dtype
    inner = reduced.stop if reduced.stop < len(lengths) else None

    def columns(positions: Sequence[Position], width: int) -> None:
        """Neighbouring results side by side, each reduced from first to last."""
        total: _Best | _Total
        if kind.startswith("arg"):
            total = _Best(nest, kind, dtype, width, INT64 if long else INT32)
        else:
            total = _Total(nest, kind, dtype, width)
        nest.over(reduced, positions, lambda at: total.add(nest.evaluate(at, inner, width)[0]))
        nest.store(nest.printer.cast(total.get(), store.dtype), positions[-1], inner, width)

    def row(positions: Sequence[Position]) -> None:
        total, axis = _Total(nest, kind, dtype, ROW_LANES), reduced[-1]

        def part(at: Sequence[Position], width: int) -> None:
            total.add(nest.evaluate(at, axis, width)[0])

        nest.over(reduced[:-1], positions, lambda at: nest.sweep(axis, ROW_LANES, at, part))
        nest.store(nest.printer.cast(total.across_lanes(), store.dtype), positions[-1], None, 1)

    def result(positions: Sequence[Position]) -> None:
        if inner is not None:
            nest.sweep(inner, _side_by_side(kind, nest.formula), positions, columns)
        elif reduced and not kind.startswith("arg"):
            row(positions)
        else:
            columns(positions, 1)

    nest.over(range(reduced.start), nest.start, result)
    return nest.function
