"""From a graph to a list of instructions on preallocated buffers: the passes, in their order."""

from collections.abc import Sequence

from trainops.compiler.graph.nodes import Node
from trainops.compiler.plan.forwarding import forward_loops
from trainops.compiler.plan.fusion import demands, fuse, prune
from trainops.compiler.plan.instructions import Plan
from trainops.compiler.plan.lowering import lower
from trainops.compiler.plan.merging import merge_loops
from trainops.compiler.plan.ordering import order_by_memory
from trainops.compiler.plan.placement import place
from trainops.compiler.plan.tiling import tile_loops


def make_plan(effects: Sequence[Node]) -> Plan:
    """The plan that runs these updates and alerts."""
    nodes = prune(effects)
    instructions = lower(nodes, fuse(nodes), demands(nodes, effects))
    return place(order_by_memory(tile_loops(merge_loops(forward_loops(instructions)))))
