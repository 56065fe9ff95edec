"""Sharing one arena among scratch buffers whose lives do not overlap."""

from collections import defaultdict

from trainops.base.memory import CACHE_LINE
from trainops.compiler.plan.instructions import Buffer, Instruction, Plan


def place(instructions: list[Instruction]) -> Plan:
    # Scalars stay out: a guard or a length may be read in a step that skipped writing it.
    used = [
        list(dict.fromkeys(b for b in each.buffers() if b.name is None and b.data is None and b.size > 1))
        for each in instructions
    ]
    plan = Plan(instructions)
    last_use = _last_uses(used, plan.loops())
    # The most recently freed block is taken first, because it is likeliest to be in the cache.
    free: dict[int, list[int]] = defaultdict(list)
    for position, buffers in enumerate(used):
        for buffer in buffers:
            if buffer in plan.offsets:
                continue
            if blocks := free[_rounded(buffer)]:
                plan.offsets[buffer] = blocks.pop()
            else:
                plan.offsets[buffer] = plan.arena_bytes
                plan.arena_bytes += _rounded(buffer)
        for buffer in buffers:
            if last_use[buffer] == position:
                free[_rounded(buffer)].append(plan.offsets[buffer])
    return plan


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


def _rounded(buffer: Buffer) -> int:
    return -(-buffer.nbytes // CACHE_LINE) * CACHE_LINE
