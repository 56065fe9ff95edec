"""Running an instruction as soon as it can run, if that lets go of more memory than it takes.

A weight's gradient and its update are written last, but are best done while their operands are still cached.
"""

import heapq
from collections import Counter, defaultdict

from trainops.compiler.plan.instructions import Buffer, Instruction
from trainops.compiler.plan.stretches import LARGE_BYTES, Footprint, rewrite_stretches

# Taking this much costs nothing, and such results may be all that an update waits for.
_TRIFLE_BYTES = 1 << 10


def order_by_memory(instructions: list[Instruction]) -> list[Instruction]:
    memories = {each: Footprint(each) for each in instructions}
    readers = Counter(x for memory in memories.values() for x in memory.touched - memory.written)
    if not any(x.is_scratch and x.nbytes >= LARGE_BYTES for x in readers):
        return instructions

    def can_wait(memory: Footprint) -> bool:
        # Each reader of a buffer gets a share of the credit for its end.
        freed = sum(x.nbytes / readers[x] for x in memory.touched - memory.written if x.is_scratch)
        return sum(x.nbytes for x in memory.written if x.is_scratch) > max(freed, _TRIFLE_BYTES)

    def reordered(stretch: list[Instruction]) -> list[Instruction]:
        own = [memories[each] for each in stretch]
        return [stretch[i] for i in _schedule(own, [*map(can_wait, own)])]

    return rewrite_stretches(instructions, reordered)


def _schedule(memories: list[Footprint], can_wait: list[bool]) -> list[int]:
    """Of those that are ready, the first that cannot wait goes next, or else the first."""
    earlier = _predecessors(memories)
    later = defaultdict(list)
    for position, others in enumerate(earlier):
        for other in others:
            later[other].append(position)
    ready, order = sorted((can_wait[i], i) for i, others in enumerate(earlier) if not others), []
    while ready:
        order.append(position := heapq.heappop(ready)[1])
        for other in later[position]:
            earlier[other].remove(position)
            if not earlier[other]:
                heapq.heappush(ready, (can_wait[other], other))
    return order


def _predecessors(memories: list[Footprint]) -> list[set[int]]:
    writer, since = dict[Buffer, int](), defaultdict[Buffer, list[int]](list)
    found = []
    for position, memory in enumerate(memories):
        found.append({writer[x] for x in memory.touched if x in writer})
        for x in memory.touched:
            if x in memory.written:
                found[-1].update(since.pop(x, ()))
                writer[x] = position
            else:
                since[x].append(position)
    return found
