"""Joining loops that walk the same memory, so that it is walked once.

Fusion puts a value inside the one loop that uses it. This joins loops that each store something, as the
updates of a variable and of its slots do.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from trainops.compiler.plan.instructions import Access, Buffer, Instruction, Loop, Repeat, Report
from trainops.compiler.plan.stretches import Footprint
from trainops.compiler.plan.strides import collapse
from trainops.compiler.scalar.formula import Scalar, Tracer

# Beyond these, a kernel compiles slowly, or follows more streams than the cache can prefetch.
MOST_TERMS = 128
MOST_STREAMS = 12
_LOOK_BACK = 16


class _Use:
    """An instruction and its memory. It has a `loop` if each position of that has its own place to store."""

    def __init__(self, instruction: Instruction) -> None:
        self.instruction, work = instruction, instruction.work
        self.memory = Footprint(instruction)
        self.loop = work if isinstance(work, Loop) and is_plain(work) else None
        accesses = (*self.loop.loads, *self.loop.stores) if self.loop else ()
        self.streams = {access for access in accesses if access.buffer and any(access.strides)}


def merge_loops(instructions: list[Instruction]) -> list[Instruction]:
    """The same work in fewer loops, each with as few axes as its strides allow."""
    uses = [_Use(each) for each in instructions]
    users = Counter(buffer for use in uses for buffer in use.memory.touched)
    starts = {i - each.work.length: 0 for i, each in enumerate(instructions) if isinstance(each.work, Repeat)}
    merged: list[_Use] = []
    barrier = 0  # Nothing moves into a loop's body, or out of it.
    for position, use in enumerate(uses):
        if position in starts:
            barrier = starts[position] = len(merged)
        while (partner := _partner(merged, barrier, use)) is not None:
            use = _joined(merged.pop(partner), use, users)
        if isinstance(repeat := use.instruction.work, Repeat):
            repeat.length = len(merged) - starts[position - repeat.length]
            barrier = len(merged)
        merged.append(use)
    for use in merged:
        if isinstance(loop := use.instruction.work, Loop):
            loop.shape, accesses = collapse(loop.shape, [*loop.loads, *loop.stores])
            loop.loads, loop.stores = tuple(accesses[: len(loop.loads)]), tuple(accesses[len(loop.loads) :])
    return [use.instruction for use in merged]


def is_plain(loop: Loop) -> bool:
    # Compiled engines leave complex loops to NumPy, which must not get real work with them.
    is_complex = any(term.dtype.kind == "c" for term in loop.formula.terms)
    scatters = any(store.lookup and any(store.lookup.indices.strides) for store in loop.stores)
    return not (is_complex or loop.accumulates or scatters)


def _partner(earlier: list[_Use], barrier: int, last: _Use) -> int | None:
    """An earlier loop that shares memory with `last`, and can wait for it."""
    passed = Footprint()
    for position in reversed(range(max(barrier, len(earlier) - _LOOK_BACK), len(earlier))):
        use = earlier[position]
        # A failed step must have made just the changes that come before its check.
        if not last.streams or isinstance(use.instruction.work, Report):
            break
        if _can_join(use, last) and not passed.clashes(use.memory):
            return position
        passed.add(use.memory)
    return None


def _can_join(first: _Use, second: _Use) -> bool:
    if first.streams.isdisjoint(second.streams) or not (first.loop and second.loop):
        return False
    return (
        (first.loop.shape, first.instruction.guard) == (second.loop.shape, second.instruction.guard)
        and len(first.streams | second.streams) <= MOST_STREAMS
        and len(first.loop.formula.terms) + len(second.loop.formula.terms) <= MOST_TERMS
        and _in_step(first.loop.stores, second.loop)
        and _in_step(second.loop.stores, first.loop)
    )


def _in_step(stores: Iterable[Access], other: Loop) -> bool:
    """Whether the other loop uses what these write only at the position that is being written."""
    places = {store.buffer: store for store in stores}
    accesses = (*other.loads, *other.stores)
    if any(access.lookup and access.lookup.indices.buffer in places for access in accesses):
        return False
    return all(places.get(access.buffer, access) == access for access in accesses)


def _joined(first: _Use, second: _Use, users: Counter[Buffer]) -> _Use:
    """`users` counts the instructions that use each buffer, and is kept up to date."""
    tracer, loads, stored = Tracer(), dict[Access, Scalar](), dict[Access, Scalar]()

    def load(access: Access) -> Scalar:
        if access not in stored and access not in loads:
            loads[access] = tracer.input(len(loads), access.dtype)
        return stored[access] if access in stored else loads[access]

    assert first.loop and second.loop
    for loop in (first.loop, second.loop):
        stored |= zip(loop.stores, tracer.inline(loop.formula, [*map(load, loop.loads)]), strict=True)
    users.subtract(first.memory.touched & second.memory.touched)
    # Scratch that only these two used is now just a value in the formula.
    kept = [
        x for x in stored if x in second.loop.stores or (x.buffer and (x.buffer.name or users[x.buffer] > 1))
    ]
    work = Loop(second.loop.shape, tracer.finish([stored[x] for x in kept]), tuple(loads), tuple(kept))
    changes_state = first.instruction.changes_state or second.instruction.changes_state
    return _Use(replace(second.instruction, work=work, changes_state=changes_state))
