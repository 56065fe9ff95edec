"""From a graph to a flat list of instructions on preallocated buffers: prune, fuse, lower, place."""

from collections.abc import Sequence

from trainops.graph.nodes import Node
from trainops.plan.fusion import demands, fuse, prune
from trainops.plan.instructions import Plan
from trainops.plan.lowering import lower
from trainops.plan.placement import place


def make_plan(effects: Sequence[Node]) -> Plan:
    """The plan that runs these updates and alerts."""
    nodes = prune(effects)
    return place(lower(nodes, fuse(nodes), demands(nodes, effects)))
