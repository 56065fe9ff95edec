"""The outer loops. A task is one block of one result, and threads share the tasks."""

from typing import Generic, NamedTuple, TypeVar

from trainops.base.dtypes import DType
from trainops.base.memory import CACHE_LINE
from trainops.compiler.engine.native.assembly import Cell, Function, Word
from trainops.compiler.engine.native.products.elements import (
    DEPTH,
    MOST_ROWS,
    STRIPS,
    Elements,
    most_panels,
    panel_size,
)
from trainops.compiler.engine.native.products.offsets import MARGIN

T = TypeVar("T")


class Arguments(NamedTuple, Generic[T]):
    """The kernel's argument words, the addresses first."""

    a: T
    b: T
    out: T
    # Lengths. Of those that lead to a matrix, only the first spares work where it falls short of its bound.
    stacks: T
    m: T
    n: T
    k: T
    # Runs, as `offsets.described` gives them.
    a_matrices: T
    a_rows: T
    a_depths: T
    b_matrices: T
    b_depths: T
    b_columns: T
    out_matrices: T
    # Tables for the copy of a.
    copied_rows: T
    copied_depths: T
    # Code. An operand without a packer is read where it lies.
    offsets: T
    pack_a: T
    pack_b: T
    tall_strip: T
    short_strip: T
    # Numbers.
    stack_size: T
    rows_at_once: T
    short: T
    b_step: T
    out_row: T
    block_rows: T
    block_columns: T
    row_blocks: T
    column_blocks: T


def write_tasks(dtype: DType, height: int, width: int) -> Function:
    return _Writer(dtype, height, width).write()


class _Writer(Elements):
    def __init__(self, dtype: DType, height: int, width: int) -> None:
        super().__init__(f := Function(), dtype)
        self.height, self.width, fields = height, width, Arguments._fields
        addresses = fields.index("stack_size")
        self.args = Arguments(
            *(f.word("%args", i, "ptr" if i < addresses else "i64") for i in range(len(fields)))
        )
        self.panels = most_panels(dtype, width)
        self.a_panels, self.b_panels = (
            f.reserve(f"[{size} x {self.element}]", CACHE_LINE)
            for size in (STRIPS * panel_size(height), self.panels * panel_size(width))
        )

    def table(self, runs: str, first: Word, count: Word, most: int) -> str:
        table = self.f.reserve(f"[{most + MARGIN} x i64]", CACHE_LINE)
        self.f.invoke(self.args.offsets, [table, runs], [first, count])
        return table

    def has(self, code: str) -> str:
        return self.f.value(f"icmp ne ptr {code}, null")

    def write(self) -> Function:
        f, args = self.f, self.args
        m, n, k = map(f.word, (args.m, args.n, args.k))
        needed = f.mul(
            f.mul(f.word(args.stacks), args.stack_size), f.mul(args.row_blocks, args.column_blocks)
        )
        with f.loop("%begin", f.least("%end", needed)) as task:
            column = f.mul(f.binary("urem", task, args.column_blocks), args.block_columns)
            rest = f.binary("udiv", task, args.column_blocks)
            row = f.mul(f.binary("urem", rest, args.row_blocks), args.block_rows)
            matrix = f.binary("udiv", rest, args.row_blocks)
            a, b, out = (
                self.at(base, f.word(self.table(runs, matrix, 1, 1)))
                for base, runs in (
                    (args.a, args.a_matrices),
                    (args.b, args.b_matrices),
                    (args.out, args.out_matrices),
                )
            )
            rows, columns = (
                f.least(f.sub(m, row), args.block_rows),
                f.least(f.sub(n, column), args.block_columns),
            )
            out = self.at(out, f.mul(row, args.out_row), column)
            a_rows = self.table(args.a_rows, row, rows, MOST_ROWS)
            b_columns = self.table(args.b_columns, column, columns, self.panels * self.width)
            # One turn even where k is 0, which writes zeros.
            with f.loop(0, f.choose(f.compare("eq", k, 0), 1, k), DEPTH) as start:
                depth = f.least(f.sub(k, start), DEPTH)
                right = self.right(
                    b, self.table(args.b_depths, start, depth, DEPTH), b_columns, depth, columns
                )
                a_depths = self.table(args.a_depths, start, depth, DEPTH)
                with f.loop(0, rows, args.rows_at_once) as first:
                    count = f.least(f.sub(rows, first), args.rows_at_once)
                    left = self.left(a, f.at(a_rows, "i64", first), a_depths, depth, count)
                    corner = self.at(out, f.mul(first, args.out_row))
                    self.strips(left, right, corner, count, columns, depth, start)
        return f

    def left(self, a: str, rows: str, depths: str, depth: Word, count: Word) -> list[str]:
        """Where to read some rows of a, and the tables of their rows and depths there."""
        f, args = self.f, self.args
        cells = [Cell(f, "ptr", each) for each in (a, rows, depths)]
        with f.when(self.has(args.pack_a)):
            f.invoke(args.pack_a, [self.a_panels, a, depths, rows], [depth, count])
            cells[0].set(self.a_panels)
            cells[1].set(args.copied_rows)
            cells[2].set(args.copied_depths)
        return [cell.get() for cell in cells]

    def right(self, b: str, depths: str, columns: str, depth: Word, count: Word) -> list[str]:
        """Where to read b, and a table of where each panel starts there."""
        f, args, width = self.f, self.args, self.width
        starts, packs = f.reserve(f"[{self.panels} x i64]"), self.has(args.pack_b)
        with f.when(packs):
            f.invoke(args.pack_b, [self.b_panels, b, depths, columns], [depth, count])
        with f.loop(0, count, width) as column:
            panel, own = f.binary("udiv", column, width), f.add(f.word(columns, column), f.word(depths))
            f.put(f.choose(packs, f.mul(panel, panel_size(width)), own), starts, panel)
        return [f.choose(packs, self.b_panels, b, "ptr"), starts]

    def strips(
        self, left: list[str], right: list[str], out: str, rows: Word, columns: Word, depth: Word, start: Word
    ) -> None:
        f, args, done = self.f, self.args, Cell(self.f, "i64", 0)
        a, a_rows, a_depths = left
        with f.forever() as finished:
            row = done.get()
            f.jump(finished, f.compare("sle", rest := f.sub(rows, row), 0))
            # Short strips end a block where they leave less unused than tall ones would.
            needs_two = f.both(
                f.compare("sgt", rest, self.height), f.compare("sle", rest, f.mul(args.short, 2))
            )
            is_short = f.value(f"or i1 {f.compare('sle', rest, args.short)}, {needs_two}")
            height = f.least(rest, f.choose(is_short, args.short, self.height))
            f.invoke(
                f.choose(is_short, args.short_strip, args.tall_strip, "ptr"),
                [a, f.at(a_rows, "i64", row), a_depths, *right, self.at(out, f.mul(row, args.out_row))],
                [depth, args.b_step, args.out_row, height, columns, start],
            )
            done.set(f.add(row, height))
