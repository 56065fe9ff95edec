"""Cutting one instruction's work into equal parts, along the first axes of its result."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from trainops.compiler.plan.instructions import (
    Access,
    Buffer,
    Count,
    Length,
    Lookup,
    Loop,
    Matrices,
    Product,
    Reduction,
    Region,
    Run,
    most,
)
from trainops.compiler.plan.strides import contiguous

_MOST_PARTS = 4096
# Each part of a product copies its b again.
_LEAST_ROWS = 192


class Cuts:
    """The ways to cut some work. Its parts are numbered in the order of their positions."""

    def __init__(self, work: Loop | Reduction | Product) -> None:
        self._work = work
        if isinstance(work, Product):
            axes, self._regions = _by_rows(work)
        elif isinstance(work, Loop):
            axes, self._regions = len(work.shape), _of_parts([*work.loads, *work.stores], work.shape)
        else:
            axes, kept = work.reduced.start, [1 if i in work.reduced else n for i, n in enumerate(work.shape)]
            self._regions = _of_parts(work.loads, work.shape) + _of_parts([work.store], kept)
        leading = itertools.takewhile(lambda n: isinstance(n, int), self._regions[0].shape[:axes])
        self._lengths = [*map(most, leading)]
        self._spans = [(access, _bytes_of(access, shape)) for access, shape in set(self._regions)]

    def grid(self, parts: int) -> list[Run]:
        """For each axis that is cut: into how many, and how long each is."""
        runs = []
        for length in self._lengths:
            if parts > 1:
                runs.append(Run(count := min(parts, length), length // count))
                parts //= count
        return runs

    def choices(self, most_bytes: int) -> set[int]:
        """The numbers of parts for which one part uses at most so much memory."""
        found, whole = set[int](), 1
        for length in self._lengths:
            found.update(whole * count for count in _divisors(length) if whole * count <= _MOST_PARTS)
            whole *= length
        if isinstance(work := self._work, Product):
            matrices = math.prod(map(most, work.out.shape[:-2]))
            found = {
                parts
                for parts in found
                if parts <= matrices or whole >= parts * _least_rows(work, most_bytes // 4)
            }
        return {parts for parts in found if parts > 1 and self.bytes_used(parts) <= most_bytes}

    def bytes_used(self, parts: int) -> int:
        """By one part."""
        counts = [most(run.length) for run in self.grid(parts)]
        return sum(size // math.prod(itertools.compress(counts, x.strides)) for x, size in self._spans)

    @functools.cached_property
    def finest(self) -> dict[Buffer | None, int]:
        """For each buffer a number, such that in n parts, if n divides it, part i uses only the i-th n-th.

        That is all that keeps parts apart. Stores that may land on one another do so through a lookup or a
        stride of 0, and no axis counts from there on.
        """
        found: dict[Buffer | None, int] = {}
        for access, shape in self._regions:
            found[access.buffer] = math.gcd(found.get(access.buffer, 0), self._finest(access, shape))
        counts = (n for _, shape in self._regions for n in shape if isinstance(n, Count))
        return found | {count.place.buffer: 1 for count in counts}

    def _finest(self, access: Access, shape: Sequence[Length]) -> int:
        """An axis counts if it steps evenly through the share so far, and the later ones stay in a step."""
        if access.lookup or not access.buffer:
            return 1
        reaches = [(most(length) - 1) * stride for length, stride in zip(shape, access.strides, strict=True)]
        share, parts = access.buffer.size, 1
        for axis, (length, stride) in enumerate(zip(self._lengths, access.strides, strict=False)):
            ends = (access.offset + sum(pick(0, x) for x in reaches[axis + 1 :]) for pick in (min, max))
            if length > 1 and not (length * stride == share and all(0 <= end < stride for end in ends)):
                break
            share, parts = share // length, parts * length
        return parts

    def first(self, parts: int, stand_ins: Mapping[Buffer, Buffer]) -> Loop | Reduction | Product:
        """The first part, with some buffers replaced. Its accesses' first strides lead to the others."""
        work, lengths = self._work, [run.stride for run in self.grid(parts)]
        whole = self._regions[0].shape if isinstance(work, Product) else work.shape
        shape = (*lengths, *whole[len(lengths) :])

        def moved(access: Access) -> Access:
            lookup = access.lookup and Lookup(moved(access.lookup.indices), access.lookup.stride)
            return access._replace(
                buffer=access.buffer and stand_ins.get(access.buffer, access.buffer), lookup=lookup
            )

        if isinstance(work, Loop):
            return replace(
                work, shape=shape, loads=(*map(moved, work.loads),), stores=(*map(moved, work.stores),)
            )
        if isinstance(work, Reduction):
            return replace(work, shape=shape, loads=(*map(moved, work.loads),), store=moved(work.store))
        depth, height = len(work.a.stack), len(work.a.stack) + len(work.a.rows)
        a, b, out = (
            each._replace(access=moved(region.access), stack=_with_lengths(each.stack, shape[:depth]))
            for each, region in zip((work.a, work.b, work.out), self._regions, strict=True)
        )
        a = a._replace(rows=_with_lengths(a.rows, shape[depth:height]))
        return Product(a, b, out._replace(rows=_with_lengths(out.rows, [a.shape[-2]])))


def _least_rows(work: Product, most_bytes: int) -> int:
    """Long rows may be fewer, while they are together no smaller than b."""
    k, n = map(most, work.b.shape[-2:])
    return min(_LEAST_ROWS, max(k * n, most_bytes // work.out.access.dtype.itemsize) // max(k + n, 1))


def _of_parts(accesses: Sequence[Access], shape: Sequence[Length]) -> list[Region]:
    return [Region(x, tuple(shape)) for access in accesses for x in access.parts()]


def _by_rows(work: Product) -> tuple[int, list[Region]]:
    """The operands with first axes in common, and their number: the stack's, then the runs of a's rows."""
    lengths = [run.length for run in work.a.rows]

    def region(x: Matrices, row: int, rest: Sequence[Run]) -> Region:
        rows = map(Run, lengths, (row * stride for stride in contiguous([*map(most, lengths)])))
        return x._replace(rows=tuple(rows), columns=tuple(rest)).region

    b, out = work.b, work.out
    regions = [
        work.a.region,
        region(b, 0, [*b.rows, *b.columns]),
        region(out, out.rows[0].stride, out.columns),
    ]
    return len(out.stack) + len(lengths), regions


def _with_lengths(runs: Sequence[Run], lengths: Sequence[Length]) -> tuple[Run, ...]:
    return tuple(Run(length, run.stride) for run, length in zip(runs, lengths, strict=True))


def _bytes_of(access: Access, shape: Sequence[Length]) -> int:
    count = math.prod(most(length) for length, stride in zip(shape, access.strides, strict=True) if stride)
    return min(count, access.buffer.size) * access.dtype.itemsize if access.buffer else 0


@functools.lru_cache(256)
def _divisors(number: int) -> list[int]:
    return [each for each in range(1, min(number, _MOST_PARTS) + 1) if number % each == 0]
