"""Choosing the parts of the kernel for one product, and cutting its result into tasks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from trainops.base.dtypes import FLOAT32
from trainops.compiler.engine.native import jit
from trainops.compiler.engine.native.calls import CHUNKS_PER_THREAD, UNSPLIT, Argument, Binding, place_of
from trainops.compiler.engine.native.jit import Source
from trainops.compiler.engine.native.products import packing
from trainops.compiler.engine.native.products.elements import MOST_ROWS, STRIPS, most_panels, panel_size
from trainops.compiler.engine.native.products.offsets import OFFSETS, described
from trainops.compiler.engine.native.products.strips import write_strip
from trainops.compiler.engine.native.products.tasks import Arguments, write_tasks
from trainops.compiler.plan.instructions import PANEL_COLUMNS, Count, Matrices, Product, Run, most

# Below about this many multiply-adds a second thread costs more than it saves, as does compiling more parts.
_GRAIN = 1_000_000
_SHORT = 4
_FEW_ROWS = 2


def bind_product(work: Product, threads: int) -> Binding:
    a, b, out, dtype = work.a, work.b, work.out, work.out.access.dtype
    *batch, m, n = out.shape
    k, matrices = a.shape[-1], math.prod(map(most, batch))
    grains = matrices * most(m) * most(n) * most(k) // _GRAIN
    threads, (height, width, in_pairs) = min(threads, max(1, grains)), _tile(work, is_large=bool(grains))
    rows, columns = _blocks(
        most(m), most(n), height, width, most_panels(dtype, width), -(-threads // matrices)
    )
    grid = -(-most(m) // rows), -(-most(n) // columns)
    short = _SHORT if grains and rows < 16 * height and most(m) % height else 0
    # A transposed a touches a cache line for each k, so it is copied where several panels reuse it.
    copies_a = grains and columns > 2 * width and _are_neighbours(a.rows, height)
    pack_b = _packer(b, width, is_reused=rows > height)
    args = Arguments[Argument](
        a=a.access,
        b=b.access,
        out=out.access,
        m=place_of(m),
        n=place_of(n),
        k=place_of(k),
        stacks=place_of(batch[0] if batch else 1),
        a_matrices=described(a.stack),
        a_rows=described(a.rows),
        a_depths=described(a.columns),
        b_matrices=described(b.stack),
        b_depths=described(b.rows),
        b_columns=described(b.columns),
        out_matrices=described(out.stack),
        copied_rows=described([Run(STRIPS, panel_size(height)), Run(height, 1)]),
        copied_depths=described([Run(k, height)]),
        offsets=OFFSETS,
        pack_a=Source(packing.write_lines, (dtype, height)) if copies_a else 0,
        pack_b=pack_b or 0,
        tall_strip=Source(write_strip, (dtype, height, width, in_pairs)),
        short_strip=Source(write_strip, (dtype, short, width)) if short else 0,
        stack_size=math.prod(map(most, batch[1:])),
        short=short,
        b_step=width if pack_b else b.rows[0].stride,
        out_row=out.rows[0].stride,
        block_rows=rows,
        block_columns=columns,
        row_blocks=grid[0],
        column_blocks=grid[1],
    )
    tasks = matrices * math.prod(grid)
    chunk = max(1, tasks // (threads * CHUNKS_PER_THREAD)) if threads > 1 else UNSPLIT
    return Binding(Source(write_tasks, (dtype, height, width)), args, [tasks], chunk)


class _Tile(NamedTuple):
    """The rows and columns whose sums stay in registers."""

    height: int
    width: int
    in_pairs: bool = False


def _tile(work: Product, *, is_large: bool) -> _Tile:
    """Small products all share one tile, and so one kernel. Wider lines of b are used for more rows."""
    target, (m, k), n = jit.target(), map(most, work.a.shape[-2:]), most(work.b.shape[-1])
    line_bytes = 2 * max(target.vector_bytes, target.registers)
    height, width = 8 if line_bytes > 64 else 6, line_bytes // work.out.access.dtype.itemsize
    if is_large and n <= width:
        width //= next(part for part in (4, 2, 1) if n * part <= width and (part < 4 or height > 6))
        return _tile_of_pairs(work.a, width) or _Tile(height, width)
    if is_large and m > _FEW_ROWS and _suits_wide_tile(work.b, 2 * width):
        return _Tile(6, 2 * width)
    if m <= _FEW_ROWS and n * k >= _GRAIN // 16 and n >= 4 * width:
        # Each sum waits for its last turn, so fewer rows need more columns to keep the CPU busy.
        widths = (width * times for times in (4, 2) if times * m <= 4)
        return _Tile(max(m, 1), next((each for each in widths if not _spans_panels(work.b, each)), width))
    return _Tile(height, width)


def _tile_of_pairs(a: Matrices, width: int) -> _Tile | None:
    """With 64-byte vectors, loads are what a narrow tile waits for."""
    length, stride = a.rows[-1]
    if (
        jit.target().vector_bytes < 64
        or a.access.dtype != FLOAT32
        or width < 16
        or stride != 1
        or isinstance(length, Count)
    ):
        return None
    heights = (sums * 16 // width for sums in (24, 16))
    return next((_Tile(height, width, in_pairs=True) for height in heights if length % height == 0), None)


def _suits_wide_tile(b: Matrices, width: int) -> bool:
    """Four of the widest vectors a row need fewer loads than two, unless b fills them badly."""
    n, half = most(b.shape[-1]), width // 2
    return (
        jit.target().vector_bytes == 64
        and not _spans_panels(b, width)
        and (-n % width < half or n > 8 * width)
    )


def _spans_panels(b: Matrices, width: int) -> bool:
    return _are_neighbours(b.columns, min(width // 2, PANEL_COLUMNS)) and not _are_neighbours(
        b.columns, width
    )


def _are_neighbours(runs: Sequence[Run], count: int) -> bool:
    """Whether positions are contiguous within each group of `count`."""
    return runs[-1].stride == 1 and (len(runs) == 1 or most(runs[-1].length) % count == 0)


def _packer(b: Matrices, width: int, *, is_reused: bool) -> Source | None:
    dtype, n = b.access.dtype, b.shape[-1]
    if not _are_neighbours(b.columns, width):
        contiguous = _are_neighbours(b.rows, packing.LANE_BYTES // dtype.itemsize)
        return Source(packing.write_transposed, (dtype, width, contiguous))
    has_panels = isinstance(n, int) and n % width == 0 and len(b.rows) == 1
    if has_panels and (b.rows[0].stride <= max(width, PANEL_COLUMNS) or not is_reused):
        return None
    return Source(packing.write_lines, (dtype, width))


def _blocks(m: int, n: int, height: int, width: int, room: int, threads: int) -> tuple[int, int]:
    """The rows and columns of a task, so that `threads` threads get equal shares.

    Each task copies its own columns of b, so columns are split before rows while they stay wide.
    """
    panels = -(-n // width)
    across = -(-panels // room)
    if across % threads and panels >= threads * 4:
        across += -across % threads
    down = -(-m // MOST_ROWS)
    down += -down % (threads // math.gcd(across, threads))
    return -(-m // (down * height)) * height, -(-panels // across) * width
