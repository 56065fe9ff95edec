"""From a graph to a flat list of instructions on preallocated buffers: prune, fuse, lower, place."""

from collections.abc import Sequence

from trainops.compiler.graph.nodes import Node
from trainops.compiler.plan.fusion import demands, fuse, prune
from trainops.compiler.plan.instructions import Plan
from trainops.compiler.plan.lowering import lower
from trainops.compiler.plan.placement import place


def make_plan(effects: Sequence[Node]) -> Plan:
    """The plan that runs these updates and alerts."""
    nodes = prune(effects)
    return place(lower(nodes, fuse(nodes), demands(nodes, effects)))
