"""Finding the nodes that a user names, and those that a user may be looking for."""

import re

from trainops.base import dtypes
from trainops.errors import InputError, did_you_mean
from trainops.interop.tensorflow.metagraph import parse_ref
from trainops.interop.tensorflow.model import Graph, Node, Ref
from trainops.interop.tensorflow.selection import changes_state, is_effect

_LISTED = 12
_UPKEEP = re.compile(r"(^|/)((gradients|save|Initializer|IsInitialized|Read)(_\d+)?/|init(_\d+)?$)")
_PLUMBING = re.compile(r"/((Assign|read|pred_id|switch_[tf]|Switch(_\d+)?)$|(then|else)/)")


def find_node(graph: Graph, text: str, flag: str) -> Node:
    if (name := parse_ref(text).node) not in graph.nodes:
        raise InputError(f"{flag}: {graph.path} has no node '{name}'{did_you_mean(name, graph.nodes)}")
    return graph[name]


def find_tensors(graph: Graph, text: str, flag: str) -> list[Ref]:
    """The one output that `node:N` means, or all of those of `node`."""
    node = find_node(graph, text, flag)
    outputs = [Ref(node.name, port) for port in range(len(node.dtypes))]
    if not outputs:
        raise InputError(f"{flag}: '{node.name}' ({node.op}) has no value; to run it, use --target")
    if text != node.name and parse_ref(text) not in outputs:
        raise InputError(f"{flag}: the last output of '{node.name}' is {node.name}:{len(outputs) - 1}")
    return outputs if text == node.name else [parse_ref(text)]


def likely_targets(graph: Graph) -> str:
    """The graph's train ops, and the last nodes of its chains, as lines of an error message."""
    own = [node for name, node in graph.nodes.items() if not _UPKEEP.search(name)]
    used = {name for node in own if "Summary" not in node.op for name in node.predecessors()}
    ends = [x for x in own if x.name not in used and any(x.predecessors()) and not _PLUMBING.search(x.name)]
    updating = [x for x in ends if (is_effect(x) or x.op in ("NoOp", "Identity")) and changes_state(graph, x)]
    values = [x for x in ends if x not in updating and x.dtypes and x.dtypes[0] in dtypes.NAMES]
    train_ops, losses = (
        [graph[name] for name in graph.collections.get(key, []) if name in graph.nodes]
        for key in ("train_op", "losses")
    )
    lines = []
    for title, nodes in (("Likely targets", train_ops + updating), ("Likely fetches", losses + values)):
        listed = [f"  {node.name} ({node.op})" for node in dict.fromkeys(nodes)]
        more = [f"  and {len(listed) - _LISTED} more"] if len(listed) > _LISTED else []
        lines += [f"{title}:", *listed[:_LISTED], *more] if listed else []
    return "\n".join(lines)
