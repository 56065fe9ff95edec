"""Joining instructions that work on the same rows, so that a few rows go through all of them while cached.

What only they use is then never held whole: attention's scores, say, or a product before its bias is added.
"""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from trainops.base.memory import fits
from trainops.compiler.plan.cuts import Cuts
from trainops.compiler.plan.instructions import (
    Buffer,
    Instruction,
    Loop,
    Pipeline,
    Plan,
    Product,
    Reduction,
    Work,
)
from trainops.compiler.plan.placement import overwritable, place
from trainops.compiler.plan.stretches import LARGE_BYTES, Footprint, rewrite_stretches

# For one part: what a stage may use, what all may write, and what all had best use.
_STAGE_BYTES = 1100 << 10
_WRITTEN_BYTES = 2 << 20
_CACHED_BYTES = 512 << 10
# With less, calling a part takes longer than its work.
_LEAST_BYTES = 16 << 10
_PARTS_PER_THREAD = 8
_LOOK_BACK = 16
_MOST_STAGES = 32


def with_pipelines(plan: Plan, threads: int, is_compiled: Callable[[Work], bool]) -> Plan:
    if plan.arena_bytes < LARGE_BYTES:
        return plan
    joiner = _Joiner(plan.instructions, threads, is_compiled)
    joined = rewrite_stretches(plan.instructions, joiner.join)
    if len(joined) == len(plan.instructions):
        return plan
    # A pipeline holds all that its stages share at once, so it can need more than the plan was checked for.
    piped = place(joined)
    return piped if piped.arena_bytes <= plan.arena_bytes or fits(2 * piped.arena_bytes) else plan


class _Stage:
    def __init__(self, instruction: Instruction, is_compiled: Callable[[Work], bool]) -> None:
        self.instruction, self.memory, self._is_compiled = instruction, Footprint(instruction), is_compiled

    @functools.cached_property
    def cuts(self) -> Cuts:
        assert isinstance(self.instruction.work, Loop | Reduction | Product)
        return Cuts(self.instruction.work)

    @functools.cached_property
    def choices(self) -> set[int]:
        return self.cuts.choices(_STAGE_BYTES) if self._is_compiled(self.instruction.work) else set()


class _Group:
    """Stages, from the last to the first, and the numbers of parts that suit them all."""

    def __init__(self, last: _Stage, threads: int) -> None:
        self.stages, self.memory, self._guard = list[_Stage](), Footprint(), last.instruction.guard
        even = (parts for parts in last.choices if parts % threads == 0 or parts >= 4 * threads)
        self.choices = {parts for parts in even if last.cuts.bytes_used(parts) >= _LEAST_BYTES}

    def take(self, stage: _Stage) -> bool:
        """No part may use what another writes, for they run in any order."""
        if stage.instruction.guard != self._guard or self.choices.isdisjoint(stage.choices):
            return False
        written, stages = self.memory.written | stage.memory.written, [*self.stages, stage]
        limits = {each.cuts.finest.get(x, 1) for each in stages for x in each.memory.touched & written}
        size = sum(x.nbytes for x in written)
        choices = {
            parts
            for parts in self.choices & stage.choices
            if size <= parts * _WRITTEN_BYTES and not any(limit % parts for limit in limits)
        }
        if choices:
            self.stages, self.choices = stages, choices
            self.memory.add(stage.memory)
        return bool(choices)


class _Joiner:
    def __init__(
        self, everything: list[Instruction], threads: int, is_compiled: Callable[[Work], bool]
    ) -> None:
        self._threads, self._is_compiled = threads, is_compiled
        self._stages = {each: _Stage(each, is_compiled) for each in everything}
        self._users = Counter(x for stage in self._stages.values() for x in stage.memory.touched)

    def join(self, stretch: list[Instruction]) -> list[Instruction]:
        waiting, done = [self._stages[each] for each in stretch], []
        while waiting:
            if not self._join_last(waiting):
                done.append(waiting.pop().instruction)
        return done[::-1]

    def _join_last(self, waiting: list[_Stage]) -> bool:
        """Make a pipeline that ends with the last stage. Those among its stages go before it or after."""
        if not any(x.is_scratch and x.nbytes >= LARGE_BYTES for x in waiting[-1].memory.touched):
            return False
        group, first = _Group(waiting[-1], self._threads), len(waiting) - 1
        if not group.take(waiting[-1]):
            return False
        before, needed = set[_Stage](), Footprint()
        for position in reversed(range(first)):
            stage = waiting[position]
            if first - position > _LOOK_BACK or len(group.stages) == _MOST_STAGES:
                break
            is_held_back = needed.clashes(stage.memory)
            if not is_held_back and _shares(group.memory, stage.memory) and group.take(stage):
                first = position
            elif is_held_back or group.memory.clashes(stage.memory):
                before.add(stage)
                needed.add(stage.memory)
        uses = Counter(x for stage in group.stages for x in stage.memory.touched)
        if not any(count > 1 and x.nbytes >= LARGE_BYTES for x, count in uses.items()):
            return False
        others = [stage for stage in waiting[first:] if stage not in group.stages]
        waiting[first:] = [
            *(stage for stage in others if stage in before),
            _Stage(self._pipeline(group, uses), self._is_compiled),
            *(stage for stage in others if stage not in before),
        ]
        return True

    def _pipeline(self, group: _Group, uses: Counter[Buffer]) -> Instruction:
        stages, size = group.stages[::-1], sum(x.nbytes for x in uses if x.is_scratch)
        enough = max(size / _CACHED_BYTES, _PARTS_PER_THREAD * self._threads * (self._threads > 1))
        parts = min((each for each in group.choices if each >= enough), default=max(group.choices))
        stand_ins = {
            x: Buffer(x.dtype, x.size // parts)
            for x in group.memory.written
            if x.is_scratch and uses[x] == self._users[x]
        }
        firsts = [
            replace(each.instruction, work=each.cuts.first(parts, stand_ins), guard=()) for each in stages
        ]
        work = Pipeline(
            place(firsts, only=set(stand_ins.values())),
            parts,
            [each.cuts.grid(parts) for each in stages],
            [
                x
                for each in stages
                for x in each.instruction.work.regions()
                if x.access.buffer not in stand_ins
            ],
            [x for each in stages for x in each.instruction.work.written() if x.buffer not in stand_ins],
            [*_overwritable(stages, parts)],
        )
        return replace(stages[-1].instruction, work=work, changes_state=any(x.changes_state for x in firsts))


def _overwritable(stages: list[_Stage], parts: int) -> Iterator[tuple[Buffer, Buffer]]:
    """Each buffer that is written, with those of its size whose share the same part has done with by then."""
    last = {x: i for i, stage in enumerate(stages) for x in stage.memory.touched if x.is_scratch}
    mixed = {x for stage in stages for x, limit in stage.cuts.finest.items() if limit % parts}
    seen = set[Buffer]()
    for position, stage in enumerate(stages):
        in_place = [*overwritable(stage.instruction)]
        for new in stage.memory.written - seen:
            for old in (x for x in last if (x.dtype, x.size) == (new.dtype, new.size) and x not in mixed):
                if last[old] < position or (last[old] == position and (new, old) in in_place):
                    yield new, old
        seen |= stage.memory.touched


def _shares(group: Footprint, stage: Footprint) -> bool:
    return group.clashes(stage) or any(x.nbytes >= LARGE_BYTES for x in group.touched & stage.touched)
