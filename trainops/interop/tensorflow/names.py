"""Finding the nodes that a user names, and those that a user may be looking for."""

import re

from trainops.base import dtypes
from trainops.errors import InputError, did_you_mean
from trainops.interop.tensorflow.metagraph import parse_ref
from trainops.interop.tensorflow.model import Graph, Node, Ref
from trainops.interop.tensorflow.saved_model import default_signature
from trainops.interop.tensorflow.selection import changes_state, is_effect

_LISTED = 12
_UPKEEP = re.compile(r"(^|/)((gradients|save|Initializer|IsInitialized|Read)(_\d+)?/|init(_\d+)?$)")
_PLUMBING = re.compile(r"/((Assign|read|pred_id|switch_[tf]|Switch(_\d+)?)$|(then|else)/)")


def find_node(graph: Graph, text: str, flag: str) -> Node:
    if (name := parse_ref(text).node) in graph.nodes:
        return graph[name]
    # Each signature has its own copy of a function, and the default signature's is the one meant.
    labelled = [graph[each] for each, label in graph.labels.items() if label == name]
    if labelled and (signature := default_signature(graph)):
        served = set(graph.reached(ref.node for ref in signature.outputs.values()))
        labelled = [node for node in labelled if node in served] or labelled
    if len(labelled) > 1:
        raise InputError(f"{flag}: '{name}' could be {' or '.join(node.name for node in labelled[:_LISTED])}")
    if not labelled:
        hint = did_you_mean(name, [*(graph.labels.values() or graph.nodes), *graph.signatures])
        raise InputError(f"{flag}: {graph.path} has no node '{name}'{hint}")
    return labelled[0]


def find_tensors(graph: Graph, text: str, flag: str) -> list[Ref]:
    """The one output that `node:N` means, or all of those of `node`."""
    node = find_node(graph, text, flag)
    outputs = [Ref(node.name, port) for port in range(len(node.dtypes))]
    if not outputs:
        raise InputError(f"{flag}: '{node.name}' ({node.op}) has no value; to run it, use --target")
    name, port = parse_ref(text)
    if port >= len(outputs):
        raise InputError(f"{flag}: the last output of '{name}' is {name}:{len(outputs) - 1}")
    return outputs if text == name else [outputs[port]]


def _loop_calls(graph: Graph) -> set[str]:
    return {
        name for node in graph.nodes.values() if node.loop for name in (node.loop.condition, node.loop.body)
    }


def final_values(graph: Graph) -> list[str]:
    """The nodes that compute a value which no other uses, as the outputs of a frozen graph do."""
    used = {ref.node for node in graph.nodes.values() for ref in node.inputs} | _loop_calls(graph)
    own = [node for node in graph.nodes.values() if len(node.position) == 1 and node.name not in used]
    ends = [node for node in own if node.inputs and node.dtypes and node.dtypes[0] in dtypes.NAMES]
    return [node.name for node in ends if not _PLUMBING.search(node.name)]


def likely_targets(graph: Graph) -> str:
    """The graph's train ops, and the last nodes of its chains, as lines of an error message."""
    own = [node for name, node in graph.nodes.items() if not _UPKEEP.search(name)]
    used = {name for node in own if "Summary" not in node.op for name in node.predecessors()}
    used |= _loop_calls(graph)
    ends = [x for x in own if x.name not in used and any(x.predecessors()) and not _PLUMBING.search(x.name)]
    updating = [x for x in ends if (is_effect(x) or x.op in ("NoOp", "Identity")) and changes_state(graph, x)]
    values = [x for x in ends if x not in updating and x.dtypes and x.dtypes[0] in dtypes.NAMES]
    train_ops, losses = (
        [graph[name] for name in graph.collections.get(key, []) if name in graph.nodes]
        for key in ("train_op", "losses")
    )
    lines = ["Signatures, for --fetch:"] if graph.signatures else []
    lines += [f"  {name} ({', '.join(each.outputs)})" for name, each in graph.signatures.items()]
    for title, nodes in (("Likely targets", train_ops + updating), ("Likely fetches", losses + values)):
        listed = [f"  {node.name} ({node.op})" for node in dict.fromkeys(nodes)]
        more = [f"  and {len(listed) - _LISTED} more"] if len(listed) > _LISTED else []
        lines += [f"{title}:", *listed[:_LISTED], *more] if listed else []
    return "\n".join(lines)
