"""A stable sort and a running sum, for lengths that only the device knows.

No thread waits for another or shares a target with one, so neither depends on how threads are scheduled.
"""

from collections.abc import Sequence
from typing import NamedTuple

from trainops.base.dtypes import BOOL, FLOAT32, INT64, is_half
from trainops.compiler.engine.cuda.kernel import Kernel, Launch, capacity, temporary
from trainops.compiler.engine.cuda.scalars import register_type
from trainops.compiler.plan.instructions import Access, Length

_WAYS = 16
_TILE = 64


class Sorted(NamedTuple):
    """Keys in ascending order, and the row-major position that each came from."""

    keys: Access
    origins: Access


def sort(keys: Access, shape: Sequence[Length], guard: Sequence[Access]) -> tuple[list[Launch], Sorted]:
    """A merge sort, in which each key finds its own place by bisecting the runs that it merges with."""
    room = capacity(shape)
    # Bisection compares keys as memory holds them.
    dtype = FLOAT32 if keys.dtype == BOOL or is_half(keys.dtype) else keys.dtype
    source, target = (Sorted(temporary(dtype, room), temporary(INT64, room)) for _ in range(2))
    k = Kernel(guard)
    with k.across(shape):
        k.unravel("i", shape, range(len(shape)))
        k.write(source.keys, k.read(keys), ["i"])
        k.write(source.origins, "i", ["i"])
    launches, run = [k.finish()], 1
    while run < room:
        launches.append(_merge(source, target, run, shape, guard))
        source, target, run = target, source, run * _WAYS
    return launches, source


def _merge(
    source: Sorted, target: Sorted, run: int, shape: Sequence[Length], guard: Sequence[Access]
) -> Launch:
    k, span = Kernel(guard), run * _WAYS
    with k.across(shape):
        k.add(
            f"const {register_type(source.keys.dtype)} key = {k.read(source.keys, ['i'])};",
            f"const int64 own = i - i % {run}, first = i - i % {span}, last = smaller(first + {span}, end);",
            "int64 place = first + i - own;",
            f"for (int64 low = first; low < last; low += {run})",
            "  if (low != own)",
            f"    place += bisect({k.pointer(source.keys)}, low, smaller(low + {run}, end), key, low < own)",
            "             - low;",
        )
        k.write(target.keys, "key", ["place"])
        k.write(target.origins, k.read(source.origins, ["i"]), ["place"])
    return k.finish()


def running_sum(values: Access, size: int, guard: Sequence[Access]) -> tuple[list[Launch], Access]:
    """Each of `size` integers plus all before it. Tiles are summed, and then their totals in the same way."""
    launches, start, sums = [], "0", temporary(INT64, size)
    k = Kernel(guard)
    if size > _TILE:
        whole_tiles = size // _TILE
        totals, tiles = temporary(INT64, whole_tiles), Kernel(guard)
        with tiles.across([whole_tiles]):
            _add_up(tiles, values, "0", f"i * {_TILE}", f"(i + 1) * {_TILE}", totals)
        later, before = running_sum(totals, whole_tiles, guard)
        launches = [tiles.finish(), *later]
        start = f"i < {_TILE} ? 0 : {k.read(before, [f'(i / {_TILE} - 1)'])}"
    with k.across([size]):
        _add_up(k, values, start, f"i - i % {_TILE}", "i + 1", sums)
    return [*launches, k.finish()], sums


def _add_up(k: Kernel, values: Access, start: str, low: str, high: str, sums: Access) -> None:
    k.add(f"int64 sum = {start};", f"for (int64 j = {low}; j < {high}; ++j) sum += {k.read(values, ['j'])};")
    k.write(sums, "sum", ["i"])
