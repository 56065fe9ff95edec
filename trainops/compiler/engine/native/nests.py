"""Loop nests: how operands are addressed at each level, and how a formula is printed inside."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from trainops.base.dtypes import INT64, DType
from trainops.base.memory import CACHE_LINE
from trainops.compiler.engine.native.approximations import expanded
from trainops.compiler.engine.native.assembly import Function, Word
from trainops.compiler.engine.native.lanes import Lanes, Printer, constant, memory_type
from trainops.compiler.scalar.formula import Formula

# Rows at random places are fetched this many turns ahead, and this many cache lines deep.
_PREFETCH_AHEAD = 16
_PREFETCH_LINES = 8
# Arrays too large for any cache are fetched this many bytes ahead.
_STREAM_AHEAD = 2048

Lengths = tuple[int | None, ...]


class Operand(NamedTuple):
    """An access without its addresses, so that one kernel serves every tensor laid out alike.

    `slot` is the argument word that holds its address, or for a counter its first value. With
    `index_strides`, the next word holds the address of indices that step `row_stride` each.
    """

    slot: int
    dtype: DType
    strides: tuple[int, ...]
    counter: bool = False
    index_strides: tuple[int, ...] | None = None
    row_stride: int = 0
    prefetch: bool = False

    @property
    def index_axis(self) -> int:
        """The innermost axis along which its indices change, or -1."""
        return max((axis for axis, stride in enumerate(self.index_strides or ()) if stride), default=-1)


class Position(NamedTuple):
    """Where an operand stands in the loops opened so far. `indices` is None once it is looked up."""

    operand: Operand
    base: str
    offset: Word
    indices: str | None


class Nest:
    """Prints loops over `lengths`. The first runs from `%begin` to `%end`, so that threads can share
    it and batch sizes share the kernel. A length of None is read through the next spare argument.
    """

    def __init__(
        self,
        lengths: Sequence[int | None],
        formula: Formula,
        loads: Sequence[Operand],
        stores: Sequence[Operand],
    ) -> None:
        self.function = f = Function()
        self.printer = Printer(f)
        self.formula = expanded(formula)
        operands = [*loads, *stores]
        spare = iter(
            range(max(each.slot + 1 + (each.index_strides is not None) for each in operands), 1 << 30)
        )
        self.ranges: list[tuple[Word, Word]] = [("%begin", "%end")] if lengths else []
        self.ranges += [(0, f.word(f.pointer("%args", next(spare))) if n is None else n) for n in lengths[1:]]
        self.start = [self._looked_up(self._first(operand), -1) for operand in operands]
        self._hoisted: dict[int, Lanes] = {}
        self.hoist(self.start, range(len(lengths)))

    def _first(self, operand: Operand) -> Position:
        f = self.function
        indices = None if operand.index_strides is None else f.pointer("%args", operand.slot + 1)
        if operand.counter:
            return Position(operand, "", f.word("%args", operand.slot), indices)
        return Position(operand, f.pointer("%args", operand.slot), 0, indices)

    def hoist(self, positions: Sequence[Position], axes: Sequence[int]) -> None:
        """Compute, before the loops over `axes`, each term that is the same everywhere in them."""
        for index, term in enumerate(self.formula.terms):
            if index in self._hoisted:
                continue
            if term.op == "input":
                at = positions[term.position]
                if not (at.indices or any(at.operand.strides[axis] for axis in axes)):
                    self._hoisted[index] = self.load(at, None, 1)
            elif term.op == "const":
                self._hoisted[index] = constant(term.constant, term.dtype, 1)
            elif all(arg in self._hoisted for arg in term.args):
                args = [self._hoisted[arg] for arg in term.args]
                self._hoisted[index] = self.printer.operate(term.op, term.dtype, args)

    def _looked_up(self, at: Position, axis: int) -> Position:
        if at.indices is None or at.operand.index_axis != axis:
            return at
        f = self.function
        return Position(
            at.operand, at.base, f.add(at.offset, f.mul(f.word(at.indices), at.operand.row_stride)), None
        )

    def advance(
        self, positions: Sequence[Position], axis: int, index: Word, width: int = 1
    ) -> list[Position]:
        """The operands after `index` steps along an axis, with `width` lanes along it."""
        f, moved = self.function, []
        for at in positions:
            operand = at.operand
            at = at._replace(offset=f.add(at.offset, f.mul(index, operand.strides[axis])))
            if at.indices and operand.index_strides:
                if operand.prefetch and operand.index_axis == axis == 0:
                    self._prefetch(at, index, width)
                at = at._replace(indices=f.at(at.indices, "i64", f.mul(index, operand.index_strides[axis])))
            moved.append(self._looked_up(at, axis) if width == 1 else at)
        return moved

    def _prefetch(self, at: Position, index: Word, width: int) -> None:
        f, operand = self.function, at.operand
        assert at.indices and operand.index_strides
        first = f.least(f.add(index, _PREFETCH_AHEAD + width), "%end")
        row_bytes = abs(operand.row_stride) * operand.dtype.itemsize
        for lane in range(width):
            row = f.word(at.indices, f.mul(f.sub(first, lane + 1), operand.index_strides[0]))
            address = f.at(
                at.base, memory_type(operand.dtype), f.add(at.offset, f.mul(row, operand.row_stride))
            )
            for line in range(0, min(row_bytes, _PREFETCH_LINES * CACHE_LINE), CACHE_LINE):
                f.prefetch(f.at(address, "i8", line))

    def over(
        self, axes: Sequence[int], positions: Sequence[Position], body: Callable[[Sequence[Position]], None]
    ) -> None:
        """Nested loops, a position at a time."""
        if not axes:
            body(positions)
            return
        with self.function.loop(*self.ranges[axes[0]]) as index:
            self.over(axes[1:], self.advance(positions, axes[0], index), body)

    def sweep(
        self,
        axis: int,
        width: int,
        positions: Sequence[Position],
        body: Callable[[Sequence[Position], int], None],
    ) -> None:
        """One loop in vectors of `width`, and then what is left: in one vector if its length is known."""
        f, (begin, end) = self.function, self.ranges[axis]
        cut = (
            end - end % width
            if isinstance(end, int)
            else f.sub(end, f.binary("and", f.sub(end, begin), width - 1))
        )
        if cut != 0:
            with f.loop(begin, cut, width) as index:
                body(self.advance(positions, axis, index, width), width)
        if width > 1 and cut != end:
            rest = end % width if isinstance(end, int) else 1
            with f.loop(cut, end, rest) as index:
                body(self.advance(positions, axis, index, rest), rest)

    def _lane_offsets(self, at: Position, axis: int, width: int) -> list[Word]:
        f, operand = self.function, at.operand
        offsets = [f.add(at.offset, lane * operand.strides[axis]) for lane in range(width)]
        if not (at.indices and operand.index_strides):
            return offsets
        rows = [f.word(at.indices, lane * operand.index_strides[axis]) for lane in range(width)]
        return [
            f.add(offset, f.mul(row, operand.row_stride)) for offset, row in zip(offsets, rows, strict=True)
        ]

    def load(self, at: Position, axis: int | None, width: int) -> Lanes:
        """`width` elements along an axis, or one if they are all the same."""
        f, operand = self.function, at.operand
        stride = 0 if axis is None else operand.strides[axis]
        if not stride and not at.indices:
            width = 1
        element = memory_type(operand.dtype)
        if operand.counter and not at.indices:
            return self.printer.counter(at.offset, stride, width)
        if width == 1 or (stride == 1 and not at.indices):
            address = f.at(at.base, element, at.offset)
            if operand.prefetch and operand.index_strides is None and width > 1:
                f.prefetch(f.at(address, "i8", _STREAM_AHEAD))
            raw = f.value(f"load <{width} x {element}>, ptr {address}, align 1")
            return self.printer.decode(raw, operand.dtype, width)
        assert axis is not None
        offsets = self._lane_offsets(at, axis, width)
        if operand.counter:
            return Lanes(self.printer.pack(offsets, "i64"), INT64, width)
        items = [
            f.value(f"load {element}, ptr {f.at(at.base, element, offset)}, align 1") for offset in offsets
        ]
        return self.printer.decode(self.printer.pack(items, element), operand.dtype, width)

    def store(self, value: Lanes, at: Position, axis: int | None, width: int) -> None:
        f, element = self.function, memory_type(at.operand.dtype)
        raw = self.printer.encode(self.printer.splat(value, width))
        if axis is None or width == 1 or (at.operand.strides[axis] == 1 and not at.indices):
            f.do(f"store {raw}, ptr {f.at(at.base, element, at.offset)}, align 1")
            return
        for item, offset in zip(
            self.printer.unpack(raw, width), self._lane_offsets(at, axis, width), strict=True
        ):
            f.do(f"store {element} {item}, ptr {f.at(at.base, element, offset)}, align 1")

    def evaluate(self, positions: Sequence[Position], axis: int | None, width: int) -> list[Lanes]:
        values: list[Lanes] = []
        for index, term in enumerate(self.formula.terms):
            if index in self._hoisted:
                values.append(self._hoisted[index])
            elif term.op == "input":
                values.append(self.load(positions[term.position], axis, width))
            else:
                values.append(self.printer.operate(term.op, term.dtype, [values[arg] for arg in term.args]))
        return [self.printer.splat(values[index], width) for index in self.formula.results]
