"""What a reduction keeps in registers as it goes."""

from trainops.base.dtypes import BOOL, DType
from trainops.compiler.engine.native.assembly import Cell
from trainops.compiler.engine.native.lanes import Lanes, Printer, constant
from trainops.compiler.scalar.reference import accumulator_dtype, identity


def _in_registers(width: int) -> int:
    """LLVM takes a vector of any other width apart at each turn of a loop."""
    return 1 << (width - 1).bit_length()


def _parts(printer: Printer, value: Lanes, like: Lanes, neutral: float) -> list[Lanes]:
    """`value` in vectors of the type and width of `like`. The last is filled up with `neutral`."""
    filler, width = constant(neutral, value.dtype, value.width), like.width
    parts = (
        printer.shuffle(value, [min(lane, value.width) for lane in range(first, first + width)], filler)
        for first in range(0, value.width, width)
    )
    return [printer.cast(part, like.dtype) for part in ([value] if value.width == width else parts)]


def _by_halves(printer: Printer, total: Lanes, kind: str) -> Lanes:
    while half := total.width // 2:
        halves = [printer.shuffle(total, range(start, start + half)) for start in (0, half)]
        total = printer.operate(kind, total.dtype, halves)
    return total


class Total:
    """A running reduction, lane by lane."""

    def __init__(self, printer: Printer, kind: str, dtype: DType, width: int) -> None:
        self._printer, self._kind = printer, kind
        self._start = constant(identity(kind, dtype), accumulator_dtype(kind, dtype), _in_registers(width))
        self._cell = Cell(printer.function, self._start.kind, self._start.name)

    def get(self) -> Lanes:
        return self._start._replace(name=self._cell.get())

    def add(self, value: Lanes) -> None:
        """A value with more lanes than the total counts as several, one after another."""
        printer, wide = self._printer, self._start
        for part in _parts(printer, value, wide, identity(self._kind, value.dtype)):
            self._cell.set(printer.operate(self._kind, wide.dtype, [self.get(), part]).name)

    def across_lanes(self) -> Lanes:
        return _by_halves(self._printer, self.get(), self._kind)


class QuickExtreme:
    """The largest or smallest float so far, but for the sign of a zero. NaNs are kept apart, to be quick."""

    def __init__(self, printer: Printer, kind: str, dtype: DType, width: int) -> None:
        self._printer, self._kind = printer, kind
        self._best = constant(identity(kind, dtype), accumulator_dtype(kind, dtype), width)
        self._nans = constant(0, self._best.dtype, width)
        self._cells = [Cell(printer.function, x.kind, x.name) for x in (self._best, self._nans)]

    def _read(self) -> list[Lanes]:
        return [self._best._replace(name=cell.get()) for cell in self._cells]

    def add(self, value: Lanes) -> None:
        operate, (best, nans) = self._printer.operate, self._read()
        (value,) = _parts(self._printer, value, best, identity(self._kind, value.dtype))
        beats = operate("lt", BOOL, [best, value] if self._kind == "max" else [value, best])
        self._cells[0].set(operate("where", best.dtype, [beats, value, best]).name)
        self._cells[1].set(
            operate("where", best.dtype, [operate("ne", BOOL, [value, value]), value, nans]).name
        )

    def across_lanes(self) -> Lanes:
        best, nans = self._read()
        return _by_halves(self._printer, self._printer.operate("add", best.dtype, [best, nans]), self._kind)


class Best:
    """The position of the first largest or smallest value so far, lane by lane. A NaN beats all."""

    def __init__(self, printer: Printer, kind: str, dtype: DType, width: int, counts_in: DType) -> None:
        self._printer, self._largest = printer, kind == "argmax"
        self._starts = [constant(identity(kind, dtype), dtype, width), *[constant(0, counts_in, width)] * 2]
        self._cells = [Cell(printer.function, start.kind, start.name) for start in self._starts]

    def _read(self) -> list[Lanes]:
        return [
            start._replace(name=cell.get()) for start, cell in zip(self._starts, self._cells, strict=True)
        ]

    def get(self) -> Lanes:
        return self._read()[1]

    def add(self, value: Lanes) -> None:
        operate, (best, place, seen) = self._printer.operate, self._read()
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
