"""Choosing how many rows and columns of a product are worked on at once. That decides no bit."""

from collections.abc import Sequence
from typing import NamedTuple

from trainops.base.dtypes import FLOAT32
from trainops.compiler.engine.native.jit import target
from trainops.compiler.engine.native.products.elements import PAIR_LANES, PAIR_SIZE
from trainops.compiler.plan.instructions import PANEL_COLUMNS, Matrices, Product, Run, most

IN_PLACE = 2

_FEW_ROWS = 2
_MANY_VALUES = 1024
_LARGE_MATRIX = 62_500


class Tile(NamedTuple):
    """The rows and columns whose sums stay in registers.

    Rows may be loaded in pairs: where they lie if those are `IN_PLACE` apart, and otherwise from a copy.
    """

    height: int
    width: int
    pairs_apart: int = 0


def choose_tile(work: Product, *, is_large: bool) -> Tile:
    """Tiny products all share one tile, and so one kernel. Wider lines of b are used for more rows."""
    cpu, (m, k), n = target(), map(most, work.a.shape[-2:]), most(work.b.shape[-1])
    line_bytes = 2 * max(cpu.vector_bytes, cpu.registers)
    height, width = 8 if line_bytes > 64 else 6, line_bytes // work.out.access.dtype.itemsize
    if is_large and n <= width:
        width //= next(part for part in (4, 2, 1) if n * part <= width and (part < 4 or height > 6))
        return _tile_of_pairs(work.a, width) or Tile(height, width)
    if n <= width // 2 and m * k >= _MANY_VALUES:
        return Tile(height, width // 2)
    if is_large and m > _FEW_ROWS and _suits_wide_tile(work.b, 2 * width):
        return Tile(6, 2 * width)
    if m <= _FEW_ROWS and n * k >= _LARGE_MATRIX and n >= 4 * width:
        # Each sum waits for its last turn, so fewer rows need more columns to keep the CPU busy.
        widths = (width * times for times in (4, 2) if times * m <= 4)
        return Tile(max(m, 1), next((each for each in widths if not _spans_panels(work.b, each)), width))
    return Tile(height, width)


def _tile_of_pairs(a: Matrices, width: int) -> Tile | None:
    """With 64-byte vectors, loads are what a narrow tile waits for."""
    if target().vector_bytes < 64 or a.access.dtype != FLOAT32 or width < PAIR_LANES:
        return None
    (length, stride), heights = a.rows[-1], [sums * PAIR_LANES // width for sums in (24, 16)]
    if stride == 1 and isinstance(length, int):
        return next((Tile(height, width, IN_PLACE) for height in heights if length % height == 0), None)
    depth, stride = a.columns[-1]
    is_easy_to_copy = stride == 1 and isinstance(depth, int) and depth % PAIR_LANES == 0
    return Tile(heights[0], width, PAIR_SIZE) if is_easy_to_copy and width == PAIR_LANES else None


def _suits_wide_tile(b: Matrices, width: int) -> bool:
    """Four of the widest vectors a row need fewer loads than two, unless b fills them badly."""
    n, half = most(b.shape[-1]), width // 2
    return (
        target().vector_bytes == 64 and not _spans_panels(b, width) and (-n % width < half or n > 8 * width)
    )


def _spans_panels(b: Matrices, width: int) -> bool:
    return are_neighbours(b.columns, min(width // 2, PANEL_COLUMNS)) and not are_neighbours(b.columns, width)


def are_neighbours(runs: Sequence[Run], count: int) -> bool:
    """Whether positions are contiguous within each group of `count`."""
    return runs[-1].stride == 1 and (len(runs) == 1 or most(runs[-1].length) % count == 0)
