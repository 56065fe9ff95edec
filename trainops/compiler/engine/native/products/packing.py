"""Copying part of a matrix into panels, each `width` columns wide and contiguous.

There is one way for each layout. What lands past the last column is multiplied too, and then dropped.
"""

from trainops.base.dtypes import DType
from trainops.compiler.engine.native.assembly import Function, Word
from trainops.compiler.engine.native.lanes import Lanes
from trainops.compiler.engine.native.products.elements import PAIR_LANES, PAIR_SIZE, Elements, panel_size

LANE_BYTES = 16
"""CPUs shuffle fastest within this many bytes, however wide their vectors are."""

_LINES_AHEAD = 16


def _packer(dtype: DType) -> tuple[Function, Elements]:
    f = Function(["%panels", "%matrix", "%depths", "%columns"], ["%depth", "%count"])
    return f, Elements(f, dtype)


def _panel(e: Elements, column: Word, width: int) -> str:
    return e.at("%panels", e.f.mul(column, panel_size(width) // width))


def write_lines(dtype: DType, width: int) -> Function:
    """For a matrix where each panel's columns are neighbours."""
    f, e = _packer(dtype)
    whole = f.sub("%count", rest := f.binary("urem", "%count", width))
    with f.loop(0, "%depth") as i:
        line, later = (e.at("%matrix", f.word("%depths", f.add(i, ahead))) for ahead in (0, _LINES_AHEAD))
        with f.loop(0, whole, width) as column:
            f.prefetch(e.at(later, offset := f.word("%columns", column)))
            e.store(e.load(e.at(line, offset), width), e.at(_panel(e, column, width), f.mul(i, width)))
        with f.when(f.compare("ne", rest, 0)):
            e.store(
                Lanes("zeroinitializer", dtype, width), to := e.at(_panel(e, whole, width), f.mul(i, width))
            )
            e.copy_some(to, e.at(line, f.word("%columns", whole)), rest, width - 1)
    return f


def write_pairs(dtype: DType, height: int) -> Function:
    """For one strip of a, whose depths are neighbours in whole vectors."""
    f, e = _packer(dtype)
    turns = [lane // 2 + lane % 2 * PAIR_LANES for lane in range(2 * PAIR_LANES)]
    with f.loop(0, "%depth", PAIR_LANES) as i:
        column, to = e.at("%matrix", f.word("%depths", i)), e.at("%panels", f.mul(i, 2))
        for pair in range(height // 2):
            rows = [e.load(e.at(column, f.word("%columns", 2 * pair + j)), PAIR_LANES) for j in range(2)]
            e.store(e.printer.shuffle(rows[0], turns, rows[1]), e.at(to, pair * PAIR_SIZE))
    return f


def write_transposed(dtype: DType, width: int, contiguous: bool) -> Function:
    """For any matrix. If its depths are `contiguous`, small squares are turned in registers."""
    f, e = _packer(dtype)
    side = LANE_BYTES // dtype.itemsize
    group, turned = min(width, 2 * side), f.binary("and", "%depth", -side) if contiguous else 0
    with f.loop(0, "%count", width) as column, f.loop(0, width, group) as part:
        first, to = f.least(f.add(column, part), "%count"), e.at(_panel(e, column, width), part)
        sources = [e.at("%matrix", f.word("%columns", f.add(first, j))) for j in range(group)]
        if contiguous:
            with f.loop(0, turned, side) as i:
                offset = f.word("%depths", i)
                for j, line in enumerate(_turned(e, [e.load(e.at(each, offset), side) for each in sources])):
                    e.store(line, e.at(to, f.mul(f.add(i, j), width)))
        with f.loop(turned, "%depth") as i:
            offset = f.word("%depths", i)
            for j, source in enumerate(sources):
                e.store(e.load(e.at(source, offset), 1), e.at(to, f.mul(i, width), j))
    return f


def _turned(e: Elements, columns: list[Lanes]) -> list[Lanes]:
    """The transpose of one square, or of two side by side."""
    side, width, shuffle = columns[0].width, len(columns), e.printer.shuffle
    lines = (
        columns
        if width == side
        else [shuffle(columns[i], range(width), columns[side + i]) for i in range(side)]
    )
    for _ in range(side.bit_length() - 1):
        lines = [
            shuffle(
                lines[i],
                [lane - lane % side + half + lane % side // 2 + lane % 2 * width for lane in range(width)],
                lines[i + side // 2],
            )
            for i in range(side // 2)
            for half in (0, side // 2)
        ]
    return lines
