"""Turning edges into an order of lines."""

import heapq
from collections import defaultdict
from collections.abc import Collection

from trainops.errors import InputError
from trainops.interop.tensorflow.flow import Flow
from trainops.interop.tensorflow.model import Node
from trainops.interop.tensorflow.selection import written


def in_order(flow: Flow, needed: Collection[Node]) -> list[Node]:
    """The needed nodes in the order of their creation, as far as edges allow.

    TensorFlow leaves open whether a read sees an update that no edge orders it with. Here it does not.
    """
    graph = flow.graph
    writes = {node: states for node in flow.nodes if node in needed and (states := written(flow, node))}
    rivals = _racing_reads(flow, needed, writes)
    waiting = {node: {graph[name] for name in node.predecessors()} for node in flow.nodes}
    successors = defaultdict(list)
    for node, earlier in waiting.items():
        for each in earlier:
            successors[each].append(node)

    done: dict[Node, None] = {}
    ready: list[tuple[tuple[int, ...], str]] = []
    ready_writers: list[Node] = []

    def release(node: Node) -> None:
        if node in writes:
            ready_writers.append(node)
        else:
            heapq.heappush(ready, (node.position, node.name))

    for node in flow.nodes:
        if not waiting[node]:
            release(node)
    while ready or ready_writers:
        if ready:
            node = graph[heapq.heappop(ready)[1]]
        else:
            ready_writers.sort(key=lambda node: (node.position, node.name))
            unopposed = (each for each in ready_writers if all(x in done for x in rivals[each]))
            ready_writers.remove(node := next(unopposed, ready_writers[0]))
        done[node] = None
        for later in successors[node]:
            waiting[later].remove(node)
            if not waiting[later]:
                release(later)
    if stuck := [node for node in flow.nodes if node not in done]:
        raise InputError(f"{graph.path}: '{stuck[0].name}' is part of a loop, which cannot be imported")
    return [node for node in done if node in needed]


def _racing_reads(
    flow: Flow, needed: Collection[Node], writes: dict[Node, set[str]]
) -> dict[Node, list[Node]]:
    """For each update, the nodes that read what it changes and do not depend on it."""
    bits = {node: 1 << i for i, node in enumerate(writes)}
    preceding: dict[str, int] = {}
    readers = defaultdict(list)
    for node in flow.nodes:
        preceding[node.name] = bits.get(node, 0)
        for name in node.predecessors():
            preceding[node.name] |= preceding.get(name, 0)
        if node in needed:
            for state in flow.states(flow.operands(node)) - writes.get(node, set()):
                readers[state].append(node)
    return {
        node: [x for state in states for x in readers[state] if not preceding[x.name] & bits[node]]
        for node, states in writes.items()
    }
