"""The matrix product kernel.

Each result is a chain of fused multiply-adds along k, in blocks of `_DEPTH`. That order depends on k
alone, so neither the number of threads nor the other rows of a batch can change a bit of it.
"""

from typing import NamedTuple

from trainops.base.dtypes import DType
from trainops.base.memory import CACHE_LINE
from trainops.compiler.engine.native.assembly import Cell, Function, Word
from trainops.compiler.engine.native.jit import target
from trainops.compiler.engine.native.lanes import Lanes, Printer, register_type

TILE_ROWS = 6
PANELS = 8
"""A task copies up to this many panels of b at a time: at most 256 KiB, to stay in the L2 cache."""

_DEPTH = 256


class Arguments(NamedTuple):
    """The kernel's argument words. `m`, `n` and `k` are addresses of lengths, and `offsets` of the
    three element offsets of each matrix in the batch. A task is one block of one result.
    """

    a: Word
    b: Word
    out: Word
    m: Word
    n: Word
    k: Word
    offsets: Word
    a_row: Word
    a_depth: Word
    b_depth: Word
    b_column: Word
    out_row: Word
    block_rows: Word
    block_columns: Word
    row_blocks: Word
    column_blocks: Word


def panel_width(dtype: DType) -> int:
    """Columns in a tile: with `TILE_ROWS` rows, as many as keep its sums in registers."""
    return max(2 * target().vector_bytes, 2 * target().registers) // dtype.itemsize


def write_product(dtype: DType, width: int) -> Function:
    return _Writer(dtype, width).write()


class _Writer:
    def __init__(self, dtype: DType, width: int) -> None:
        self.f = f = Function()
        self.printer, self.dtype = Printer(f), dtype
        self.element, self.width = register_type(dtype), width
        self.vector = f"<{self.width} x {self.element}>"
        self.args = Arguments(
            *(f.word("%args", i, "ptr" if i < 7 else "i64") for i in range(len(Arguments._fields)))
        )
        self.panels = f.reserve(f"[{PANELS * _DEPTH} x {self.vector}]", CACHE_LINE)
        self.strip = f.reserve(f"[{_DEPTH * TILE_ROWS} x {self.element}]", CACHE_LINE)
        self.edge = f.reserve(f"[{TILE_ROWS + 1} x {self.vector}]", CACHE_LINE)

    def at(self, pointer: Word, *offsets: Word) -> str:
        for offset in offsets:
            pointer = self.f.at(str(pointer), self.element, offset)
        return str(pointer)

    def load(self, pointer: str, width: int) -> Lanes:
        return Lanes(
            self.f.value(f"load <{width} x {self.element}>, ptr {pointer}, align 1"), self.dtype, width
        )

    def store(self, value: Lanes, pointer: str) -> None:
        self.f.do(f"store {value}, ptr {pointer}, align 1")

    def write(self) -> Function:
        f, args = self.f, self.args
        m, n, k = (f.word(str(place)) for place in (args.m, args.n, args.k))
        with f.loop("%begin", "%end") as task:
            column = f.mul(f.binary("urem", task, args.column_blocks), args.block_columns)
            rest = f.binary("udiv", task, args.column_blocks)
            row = f.mul(f.binary("urem", rest, args.row_blocks), args.block_rows)
            matrix = f.mul(f.binary("udiv", rest, args.row_blocks), 3)
            offsets = [f.word(str(args.offsets), f.add(matrix, i)) for i in range(3)]
            a = self.at(args.a, offsets[0], f.mul(row, args.a_row))
            b = self.at(args.b, offsets[1], f.mul(column, args.b_column))
            out = self.at(args.out, offsets[2], f.mul(row, args.out_row), column)
            rows, columns = (
                f.least(f.sub(m, row), args.block_rows),
                f.least(f.sub(n, column), args.block_columns),
            )
            # One turn even where k is 0, which writes zeros.
            with f.loop(
                0, f.binary("or", k, f.value(f"zext i1 {f.compare('eq', k, 0)} to i64")), _DEPTH
            ) as start:
                depth = f.least(f.sub(k, start), _DEPTH)
                self.pack_panels(self.at(b, f.mul(start, args.b_depth)), depth, columns)
                adds = f.compare("ne", start, 0)
                self.block(self.at(a, f.mul(start, args.a_depth)), out, rows, columns, depth, adds)
        return f

    def copy_some(self, target: str, source: str, count: Word) -> None:
        """Copy up to a panel's width in pieces of 16, 8, 4...; masked stores are slow on some CPUs."""
        f, size = self.f, self.width
        while size:
            with f.when(f.compare("ne", f.binary("and", count, size), 0)):
                done = f.binary("and", count, -2 * size)
                self.store(self.load(self.at(source, done), size), self.at(target, done))
            size //= 2

    def pack_panels(self, b: str, depth: Word, columns: Word) -> None:
        """Copy b into panels, each `width` columns wide and contiguous, padded with zeros."""
        f, args, width = self.f, self.args, self.width
        by_rows = f.compare("eq", args.b_column, 1)
        with f.loop(0, columns, width) as column:
            panel, source = (
                self.at(self.panels, f.mul(column, depth)),
                self.at(b, f.mul(column, args.b_column)),
            )
            count = f.least(f.sub(columns, column), width)
            whole = f.both(by_rows, f.compare("eq", count, width))
            with f.when(whole), f.loop(0, depth) as i:
                self.store(
                    self.load(self.at(source, f.mul(i, args.b_depth)), width), self.at(panel, f.mul(i, width))
                )
            with f.unless(whole):
                with f.loop(0, depth) as i:
                    line = self.at(panel, f.mul(i, width))
                    self.store(Lanes("zeroinitializer", self.dtype, width), line)
                    with f.when(by_rows):
                        self.copy_some(line, self.at(source, f.mul(i, args.b_depth)), count)
                with f.unless(by_rows), f.loop(0, count) as j, f.loop(0, depth) as i:
                    value = self.load(self.at(source, f.mul(j, args.b_column), f.mul(i, args.b_depth)), 1)
                    self.store(value, self.at(panel, j, f.mul(i, width)))

    def block(self, a: str, out: str, rows: Word, columns: Word, depth: Word, adds: str) -> None:
        f, args = self.f, self.args
        # A transposed a touches a cache line for each k, so it is copied where several panels reuse it.
        worth_copying = f.both(f.compare("eq", args.a_row, 1), f.compare("sgt", columns, 2 * self.width))
        with f.loop(0, rows, TILE_ROWS) as row:
            height, first = f.least(f.sub(rows, row), TILE_ROWS), self.at(a, f.mul(row, args.a_row))
            copied = f.both(worth_copying, f.compare("eq", height, TILE_ROWS))
            with f.when(copied), f.loop(0, depth) as i:
                line = self.load(self.at(first, f.mul(i, args.a_depth)), TILE_ROWS)
                self.store(line, self.at(self.strip, f.mul(i, TILE_ROWS)))
            first = f.value(f"select i1 {copied}, ptr {self.strip}, ptr {first}")
            step = f.value(f"select i1 {copied}, i64 {TILE_ROWS}, i64 {args.a_depth}")
            # Rows past the edge repeat the last one, and their results are dropped.
            lines = [
                self.at(first, f.mul(f.least(i, f.sub(height, 1)), args.a_row)) for i in range(TILE_ROWS)
            ]
            with f.loop(0, columns, self.width) as column:
                sums = self.tile(lines, step, self.at(self.panels, f.mul(column, depth)), depth)
                corner = self.at(out, f.mul(row, args.out_row), column)
                self.write_tile(sums, corner, height, f.least(f.sub(columns, column), self.width), adds)

    def tile(self, lines: list[str], step: Word, panel: str, depth: Word) -> list[Lanes]:
        f = self.f
        sums = [Cell(f, self.vector, "zeroinitializer") for _ in lines]
        with f.loop(0, depth) as i:
            right, offset = self.load(self.at(panel, f.mul(i, self.width)), self.width), f.mul(i, step)
            for line, total in zip(lines, sums, strict=True):
                operands = [self.load(self.at(line, offset), 1), right, right._replace(name=total.get())]
                total.set(self.printer.operate("fma", self.dtype, operands).name)
        return [Lanes(total.get(), self.dtype, self.width) for total in sums]

    def write_tile(self, sums: list[Lanes], corner: str, height: Word, count: Word, adds: str) -> None:
        f, width, stride = self.f, self.width, self.args.out_row

        def add_into(total: Lanes, place: str, old: str) -> None:
            self.store(self.printer.operate("add", self.dtype, [self.load(old, width), total]), place)

        whole = f.both(f.compare("eq", height, TILE_ROWS), f.compare("eq", count, width))
        with f.when(whole):
            places = [self.at(corner, f.mul(i, stride)) for i in range(TILE_ROWS)]
            with f.when(adds):
                for total, place in zip(sums, places, strict=True):
                    add_into(total, place, place)
            with f.unless(adds):
                for total, place in zip(sums, places, strict=True):
                    self.store(total, place)
        with f.unless(whole):
            for i, total in enumerate(sums):
                self.store(total, self.at(self.edge, i * width))
            with f.loop(0, height) as row:
                line, place = self.at(self.edge, f.mul(row, width)), self.at(corner, f.mul(row, stride))
                with f.when(adds):
                    self.copy_some(spare := self.at(self.edge, TILE_ROWS * width), place, count)
                    add_into(self.load(line, width), line, spare)
                self.copy_some(place, line, count)
