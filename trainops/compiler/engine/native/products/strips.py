"""The inner loops: a few rows of a times each panel of b, with the sums in registers."""

from trainops.base.dtypes import DType
from trainops.base.memory import CACHE_LINE
from trainops.compiler.engine.native.assembly import Cell, Function, Word
from trainops.compiler.engine.native.jit import target
from trainops.compiler.engine.native.lanes import Lanes
from trainops.compiler.engine.native.products.elements import Elements

_UNROLLED = 4
_AHEAD = 32


def write_strip(dtype: DType, height: int, width: int, pairs_apart: int = 0) -> Function:
    """Writes `%height` by `%count` results, or if `%adds` adds to them.

    `%rows` and `%depths` are tables for a. Each panel of b starts at its entry in `%starts`, and its lines
    are `%step` apart. If a's rows are neighbours in pairs, and those so far apart, it takes half the loads.
    """
    f = Function(
        ["%a", "%rows", "%depths", "%b", "%starts", "%out"],
        ["%depth", "%step", "%out_row", "%height", "%count", "%adds"],
    )
    e = Elements(f, dtype)
    with f.loop(0, "%count", width) as column:
        corner, number = e.at("%out", column), f.binary("udiv", column, width)
        panel = e.at("%b", f.word("%starts", number))
        for row in range(height):
            f.prefetch(e.at(corner, f.mul(row, "%out_row")))
        if pairs_apart:
            sums = _tile_of_pairs(e, panel, height, width, pairs_apart)
        else:
            _fetch_ahead(e, number, height)
            sums = _tile(e, panel, height, width)
        _write_tile(e, sums, corner, f.least(f.sub("%count", column), width))
    return f


def _fetch_ahead(e: Elements, panel: Word, height: int) -> None:
    """Ask for this panel's share of the next strip's rows."""
    f, share = e.f, _AHEAD
    depths = range(0, share, CACHE_LINE // e.dtype.itemsize)
    offsets = [f.word("%depths", f.least(f.add(f.mul(panel, share), i), "%depth")) for i in depths]
    for row in range(height):
        line = e.at("%a", f.word("%rows", height + row))
        for offset in offsets:
            f.prefetch(e.at(line, offset))


def _tile(e: Elements, panel: str, height: int, width: int) -> list[Lanes]:
    f, zero = e.f, Lanes("zeroinitializer", e.dtype, width)
    lines = [e.at("%a", f.word("%rows", row)) for row in range(height)]
    sums, line_of_b = [Cell(f, zero.kind, zero.name) for _ in lines], Cell(f, "ptr", panel)

    def multiply(i: Word) -> None:
        right, offset = e.load(line_of_b.get(), width), f.word("%depths", i)
        line_of_b.set(e.at(line_of_b.get(), "%step"))
        for line, total in zip(lines, sums, strict=True):
            operands = [e.load(e.at(line, offset), 1), right, zero._replace(name=total.get())]
            total.set(e.printer.operate("fma", e.dtype, operands).name)

    whole: Word = 0
    if _is_unrolled(width * e.dtype.itemsize):
        with f.loop(0, whole := f.binary("and", "%depth", -_UNROLLED), _UNROLLED) as i:
            for j in range(_UNROLLED):
                multiply(f.add(i, j))
    with f.loop(whole, "%depth") as i:
        multiply(i)
    return [zero._replace(name=total.get()) for total in sums]


def _tile_of_pairs(e: Elements, panel: str, height: int, width: int, apart: int) -> list[Lanes]:
    """Two rows take turns in the lanes: of one sum for the even columns, and of another for the odd."""
    f, shuffle, zero = e.f, e.printer.shuffle, Lanes("zeroinitializer", e.dtype, width)
    line, line_of_b = e.at("%a", f.word("%rows")), Cell(f, "ptr", panel)
    sums = [[Cell(f, zero.kind, zero.name) for _ in range(2)] for _ in range(height // 2)]
    with f.loop(0, "%depth") as i:
        right, column = line_of_b.get(), e.at(line, f.word("%depths", i))
        line_of_b.set(e.at(right, "%step"))
        doubled = [e.load_doubled(right, width, odd) for odd in (0, 1)]
        for pair, totals in enumerate(sums):
            left = e.load_pair(e.at(column, pair * apart), width)
            for columns, total in zip(doubled, totals, strict=True):
                total.set(
                    e.printer.operate("fma", e.dtype, [left, columns, zero._replace(name=total.get())]).name
                )
    ends = [[zero._replace(name=total.get()) for total in totals] for totals in sums]
    places = [lane - lane % 2 + lane % 2 * width for lane in range(width)]
    return [shuffle(even, [place + row for place in places], odd) for even, odd in ends for row in (0, 1)]


def _is_unrolled(line_bytes: int) -> bool:
    """Given two vectors a row and registers to spare, LLVM loads later turns so early that they spill."""
    return target().registers == 16 or line_bytes != 2 * target().vector_bytes


def _write_tile(e: Elements, sums: list[Lanes], corner: str, count: Word) -> None:
    f, height, width = e.f, len(sums), sums[0].width
    edge, adds = f.reserve(f"[{height + 1} x {sums[0].kind}]", CACHE_LINE), f.compare("ne", "%adds", 0)

    def add_into(total: Lanes, place: str, old: str) -> None:
        e.store(e.printer.operate("add", e.dtype, [e.load(old, width), total]), place)

    whole = f.both(f.compare("eq", "%height", height), f.compare("eq", count, width))
    with f.when(whole):
        places = [e.at(corner, f.mul(i, "%out_row")) for i in range(height)]
        with f.when(adds):
            for total, place in zip(sums, places, strict=True):
                add_into(total, place, place)
        with f.unless(adds):
            for total, place in zip(sums, places, strict=True):
                e.store(total, place)
    with f.unless(whole):
        for i, total in enumerate(sums):
            e.store(total, e.at(edge, i * width))
        with f.loop(0, "%height") as row:
            line, place = e.at(edge, f.mul(row, width)), e.at(corner, f.mul(row, "%out_row"))
            with f.when(adds):
                e.copy_some(spare := e.at(edge, height * width), place, count, width)
                add_into(e.load(line, width), line, spare)
            e.copy_some(place, line, count, width)
