"""Sharing one arena among scratch buffers whose lives do not overlap."""

import itertools
from collections.abc import Container, Iterator

from trainops.base.memory import CACHE_LINE
from trainops.compiler.plan.instructions import Buffer, Instruction, Loop, Pipeline, Plan

_PAGE = 4096
# Smaller buffers have a space of their own, or those that live long would break up the large gaps.
_LARGE = 16 * _PAGE
# Large buffers start at different places in their pages, so that a loop's streams use different cache sets.
_STAGGER = 9 * CACHE_LINE


class _Space:
    """Memory that grows when no gap fits. Gaps join, and the newest is last: it is likeliest to be cached."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[range] = []

    def take(self, size: int) -> range:
        if fitting := [gap for gap in reversed(self._gaps) if len(gap) >= size]:
            gap = min(fitting, key=len)
        else:
            gap = next((gap for gap in self._gaps if gap.stop == self.size), range(self.size, self.size))
        self._gaps = [
            other if other is not gap else gap[size:]
            for other in self._gaps
            if other is not gap or gap[size:]
        ]
        self.size = max(self.size, gap.start + size)
        return range(gap.start, gap.start + size)

    def give(self, block: range) -> None:
        touching = [gap for gap in self._gaps if gap.stop == block.start or gap.start == block.stop]
        self._gaps = [gap for gap in self._gaps if gap not in touching]
        parts = [block, *touching]
        self._gaps.append(range(min(part.start for part in parts), max(part.stop for part in parts)))


def place(instructions: list[Instruction], only: Container[Buffer] | None = None) -> Plan:
    def is_placed(buffer: Buffer) -> bool:
        # Scalars stay out: a guard or a length may be read in a step that skipped writing it.
        return buffer.is_scratch and buffer.size > 1 if only is None else buffer in only

    used = [list(dict.fromkeys(filter(is_placed, each.buffers()))) for each in instructions]
    plan = Plan(instructions)
    last_use = _last_uses(used, plan.loops())
    small, large, shifts = _Space(), _Space(), itertools.count(0, _STAGGER)
    blocks: dict[Buffer, range] = {}
    for position, buffers in enumerate(used):
        dying = [buffer for buffer in buffers if last_use[buffer] == position]
        for new, old in overwritable(instructions[position]):
            if new in buffers and new not in plan.offsets and old in dying and old in blocks:
                blocks[new], plan.offsets[new] = blocks.pop(old), plan.offsets[old]
        for buffer in (buffer for buffer in buffers if buffer not in plan.offsets):
            if buffer.nbytes < _LARGE:
                blocks[buffer], shift = small.take(_rounded(buffer.nbytes, CACHE_LINE)), 0
            else:
                blocks[buffer], shift = (
                    large.take(_rounded(buffer.nbytes, _PAGE) + _PAGE),
                    next(shifts) % _PAGE,
                )
            plan.offsets[buffer] = blocks[buffer].start + shift
        for buffer in (buffer for buffer in dying if buffer in blocks):
            (small if buffer.nbytes < _LARGE else large).give(blocks.pop(buffer))
    plan.offsets |= {buffer: large.size + at for buffer, at in plan.offsets.items() if buffer.nbytes < _LARGE}
    plan.arena_bytes = large.size + small.size
    return plan


def overwritable(instruction: Instruction) -> Iterator[tuple[Buffer, Buffer]]:
    """What a loop writes, with each buffer that it reads only at the place which it is about to write."""
    if isinstance(instruction.work, Pipeline):
        yield from instruction.work.overwritable
    if not isinstance(loop := instruction.work, Loop) or loop.accumulates:
        return
    parts = [part for access in (*loop.loads, *loop.stores) for part in access.parts()]
    for store, load in itertools.product(loop.stores, loop.loads):
        new, old = store.buffer, load.buffer
        is_alike = new and old and (new.dtype, new.size) == (old.dtype, old.size) and load[1:] == store[1:]
        if (
            new
            and old
            and is_alike
            and not load.lookup
            and sum(part.buffer in (old, new) for part in parts) == 2
        ):
            yield new, old


def _last_uses(used: list[list[Buffer]], loops: list[range]) -> dict[Buffer, int]:
    """What is used both inside a loop and outside must last through its passes. `used` is made to say so."""
    first = {buffer: position for position, buffers in reversed(list(enumerate(used))) for buffer in buffers}
    last = {buffer: position for position, buffers in enumerate(used) for buffer in buffers}
    for loop in loops:
        inside = dict.fromkeys(buffer for position in loop for buffer in used[position])
        lasting = [buffer for buffer in inside if first[buffer] not in loop or last[buffer] not in loop]
        for end in (loop[0], loop[-1]):
            used[end] = list(dict.fromkeys([*lasting, *used[end]]))
        last |= {buffer: max(last[buffer], loop[-1]) for buffer in lasting}
    return last


def _rounded(size: int, unit: int) -> int:
    return -(-size // unit) * unit
