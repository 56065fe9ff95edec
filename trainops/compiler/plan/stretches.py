"""The stretches of a plan within which instructions may change places, and what ties them to one another."""

from collections.abc import Callable
from dataclasses import replace

from trainops.compiler.plan.instructions import Buffer, Call, Instruction, Repeat, Report

LARGE_BYTES = 1 << 17
"""Smaller buffers stay in the cache wherever their users stand."""


class Footprint:
    """The buffers that some instructions use."""

    def __init__(self, *instructions: Instruction) -> None:
        self.touched, self.written = set[Buffer](), set[Buffer]()
        for each in instructions:
            self.touched.update(each.buffers())
            self.written.update(access.buffer for access in each.work.written() if access.buffer)

    def add(self, other: "Footprint") -> None:
        self.touched |= other.touched
        self.written |= other.written

    def clashes(self, other: "Footprint") -> bool:
        """Whether it matters which of the two comes first."""
        return not (self.touched.isdisjoint(other.written) and self.written.isdisjoint(other.touched))


def rewrite_stretches(
    instructions: list[Instruction], rewrite: Callable[[list[Instruction]], list[Instruction]]
) -> list[Instruction]:
    """Nothing moves into a loop's body or out of it, nor past what can fail."""
    starts = {i - each.work.length: 0 for i, each in enumerate(instructions) if isinstance(each.work, Repeat)}
    done: list[Instruction] = []
    first = 0
    for position, each in enumerate(instructions):
        if position in starts:
            done += rewrite(instructions[first:position])
            first, starts[position] = position, len(done)
        if isinstance(work := each.work, Call | Report | Repeat):
            done += rewrite(instructions[first:position])
            if isinstance(work, Repeat):
                each = replace(each, work=Repeat(len(done) - starts[position - work.length], work.times))
            done.append(each)
            first = position + 1
    return done + rewrite(instructions[first:])
