"""From a graph to a list of instructions on preallocated buffers: prune, fuse, lower, merge, place."""

from collections.abc import Sequence

from trainops.compiler.graph.nodes import Node
from trainops.compiler.plan.fusion import demands, fuse, prune
from trainops.compiler.plan.instructions import Plan
from trainops.compiler.plan.lowering import lower
from trainops.compiler.plan.merging import merge_loops
from trainops.compiler.plan.placement import place


def make_plan(effects: Sequence[Node]) -> Plan:
    """The plan that runs these updates and alerts."""
    nodes = prune(effects)
    return place(merge_loops(lower(nodes, fuse(nodes), demands(nodes, effects))))
