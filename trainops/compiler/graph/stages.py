"""When the shards of a batch do each part of a step, so that little is held while the others work.

In a stage, what earlier stages left is combined, the nodes that need no share run, and then each shard runs
its nodes in turn. The stages depend on the whole batch's graph alone, so every rank finds the same ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.elementwise import literal
from trainops.compiler.graph.layout import fixed
from trainops.compiler.graph.nodes import Node, Tensor
from trainops.compiler.graph.partition import Part, Partition, Share

# For each node, those that come before it, and 1 if they must do so by a stage.
Precedence = dict[Node, list[tuple[Node, int]]]


class Stage(NamedTuple):
    awaited: list[Tensor]
    common: list[Node]
    local: list[Node]


def stages_of(nodes: Sequence[Node], rows: Tensor) -> list[Stage]:
    local, awaited = _rehearse(nodes, rows)
    numbers = _numbered(_precedence(nodes, local, awaited), local)
    stages = [Stage([], [], []) for _ in range(max(numbers.values(), default=0) + 1)]
    for node in nodes:
        stage = stages[numbers[node]]
        stage.awaited.extend(awaited[node])
        (stage.local if node in local else stage.common).append(node)
    return stages


def _rehearse(nodes: Sequence[Node], rows: Tensor) -> tuple[set[Node], dict[Node, list[Tensor]]]:
    """Partition into a spare graph, to learn which nodes work on a share, and what each needs combined."""
    total, combined = fixed(rows.shape[0]), set[Tensor]()

    def pretend(parts: Sequence[Part]) -> list[Tensor]:
        combined.update(part.source for part in parts)
        return [graph.leaf(p.Hole(), Type(part.tensor.dtype, part.shape)) for part in parts]

    with Graph(current().float_dtype).building() as graph:
        share = Share(total, total, literal(0), graph.input("rows", rows.dtype, rows.shape), pretend)
        (partition := Partition(nodes, rows, share)).finish()
    return partition.local, {node: [x for x in partition.needs[node] if x in combined] for node in nodes}


def _precedence(nodes: Sequence[Node], local: set[Node], awaited: dict[Node, list[Tensor]]) -> Precedence:
    before: Precedence = {}
    since_update: list[Node] = []
    for node in nodes:
        sources = [x.node for x in node.dependencies() if x.value is None]
        if isinstance(node.primitive, p.Update):
            # A check that fails, or a read of the old value, still comes before the update.
            sources, since_update = sources + since_update, []
        since_update.append(node)
        before[node] = [(source, source in local and node not in local) for source in sources]
        before[node] += [(x.node, 1) for x in awaited[node]]
    return before


def _numbered(before: Precedence, local: set[Node]) -> dict[Node, int]:
    """A local node waits until all the shard's work that follows from it can be done, if it may.

    So a forward pass waits for a count that only its gradient needs, and nothing is held in between.
    """

    def first_from(wished: dict[Node, int]) -> dict[Node, int]:
        found: dict[Node, int] = {}
        for node, sources in before.items():
            found[node] = max([wished.get(node, 0), *(found[source] + gap for source, gap in sources)])
        return found

    finished = first_from({})
    latest = dict.fromkeys(before, max(finished.values(), default=0))
    for node in reversed(before):
        for source, gap in before[node]:
            latest[source] = min(latest[source], latest[node] - gap)
            if node in local and source in local and not gap:
                finished[source] = max(finished[source], finished[node])
    return first_from({node: min(finished[node], latest[node]) for node in before if node in local})
