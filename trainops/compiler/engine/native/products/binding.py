"""Choosing the parts of the kernel for one product, and cutting its result into tasks."""

import math
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import Array
from trainops.compiler.engine.native.calls import CHUNKS_PER_THREAD, UNSPLIT, Argument, Binding, place_of
from trainops.compiler.engine.native.jit import Source
from trainops.compiler.engine.native.products import packing
from trainops.compiler.engine.native.products.elements import (
    DEPTH,
    MOST_ROWS,
    STRIPS,
    most_panels,
    panel_size,
)
from trainops.compiler.engine.native.products.offsets import MARGIN, OFFSETS, described
from trainops.compiler.engine.native.products.strips import write_strip
from trainops.compiler.engine.native.products.tasks import Arguments, write_tasks
from trainops.compiler.engine.native.products.tiles import IN_PLACE, Tile, are_neighbours, choose_tile
from trainops.compiler.plan.instructions import PANEL_COLUMNS, Matrices, Product, most

# Below about this many multiply-adds a second thread costs more than it saves, as does compiling more parts.
_GRAIN = 1_000_000
_SHORT = 4


def bind_product(work: Product, threads: int) -> Binding:
    a, b, out, dtype = work.a, work.b, work.out, work.out.access.dtype
    *batch, m, n = out.shape
    k, matrices = a.shape[-1], math.prod(map(most, batch))
    grains = matrices * most(m) * most(n) * most(k) // _GRAIN
    threads, tile = min(threads, max(1, grains)), choose_tile(work, is_large=bool(grains))
    height, width, pairs_apart = tile
    rows, columns = _blocks(
        most(m), most(n), height, width, most_panels(dtype, width), -(-threads // matrices)
    )
    grid = -(-most(m) // rows), -(-most(n) // columns)
    short = _SHORT if grains and rows < 16 * height and most(m) % height and not pairs_apart else 0
    copy = _copy_of(a, tile, is_reused=bool(grains) and columns > 2 * width)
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
        copied_rows=copy.rows,
        copied_depths=copy.depths,
        offsets=OFFSETS,
        pack_a=copy.pack or 0,
        pack_b=pack_b or 0,
        tall_strip=Source(write_strip, (dtype, height, width, pairs_apart)),
        short_strip=Source(write_strip, (dtype, short, width)) if short else 0,
        stack_size=math.prod(map(most, batch[1:])),
        rows_at_once=copy.height,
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


class _Copy(NamedTuple):
    """How `height` rows of a are copied at a time, and the tables that then lead to them."""

    pack: Source | None
    height: int
    rows: Array
    depths: Array


def _copy_of(a: Matrices, tile: Tile, *, is_reused: bool) -> _Copy:
    dtype, height = a.access.dtype, tile.height
    rows, depths = np.arange(STRIPS * height + MARGIN), np.arange(DEPTH + MARGIN)
    if tile.pairs_apart > IN_PLACE:
        return _Copy(Source(packing.write_pairs, (dtype, height)), height, rows[:1], 2 * depths)
    # A transposed a touches a cache line for each k, so it is copied where several panels reuse it.
    if is_reused and are_neighbours(a.rows, height):
        places = rows // height * panel_size(height) + rows % height
        return _Copy(Source(packing.write_lines, (dtype, height)), STRIPS * height, places, height * depths)
    return _Copy(None, MOST_ROWS, rows[:0], depths[:0])


def _packer(b: Matrices, width: int, *, is_reused: bool) -> Source | None:
    dtype, n = b.access.dtype, b.shape[-1]
    if not are_neighbours(b.columns, width):
        contiguous = are_neighbours(b.rows, packing.LANE_BYTES // dtype.itemsize)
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
