"""Which nodes a spec needs, and a refusal that lists all of those that it cannot hold."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from trainops.base import dtypes
from trainops.compiler.graph.state import State
from trainops.errors import InputError, log
from trainops.interop.tensorflow.calls import unsupported_settings
from trainops.interop.tensorflow.flow import Flow
from trainops.interop.tensorflow.model import ACCUMULATORS, VARIABLES, Graph, Node, Ref
from trainops.spec.catalogue import OPS

_NOT_TENSORFLOWS = ("Gradient", "Minimize", "ApplyGradients", "Dropout", "LayerNorm", "Gelu", "Conv", "Scan")
_UNLISTED = frozenset({*VARIABLES, "Placeholder", "Const", "IdentityN", "ReadVariableOp"})
_KINDS = {
    r"(Ref)?(Enter|Exit|NextIteration)|LoopCond|(Stateless)?While|(TensorArray|TensorList|Stack).*": "a loop",
    r"(Eager)?PyFunc.*": "a Python callback",
    r".*Table.*": "a lookup table",
    r"(Read|Write)File|(Save|Restore|MergeV2Checkpoints|MatchingFiles).*|.*Reader.*": "a file op",
    r".*(Iterator|Dataset|Queue).*": "an input pipeline",
}
_MAX_CUTS_OFFERED = 8


def is_effect(node: Node) -> bool:
    return node.op in OPS and OPS[node.op].stateful


def changes_state(graph: Graph, target: Node) -> bool:
    return any(is_effect(node) and node.op != "Assert" for node in graph.reached([target.name]))


def written(flow: Flow, node: Node) -> set[str]:
    """The variables and accumulators that a node changes."""
    if not is_effect(node):
        return set()
    kinds = [parameter.kind for parameter in OPS[node.op].parameters.values()]
    handles = [
        ref
        for ref, kind in zip(node.inputs, kinds, strict=False)
        if kind is State or flow.graph[flow.source(ref)].op in ACCUMULATORS
    ]
    return flow.states(handles)


def select(flow: Flow, fetches: Sequence[Ref]) -> set[Node]:
    """The nodes that change state, and those whose values they or the fetches use."""
    obstacles = {node: reason for node in flow.nodes if (reason := _obstacle(flow, node))}
    roots = [flow.source(ref) for ref in fetches]
    roots += [predicate for ref in fetches for predicate, _ in flow.guard(ref)]
    for node in flow.nodes:
        if node.op == "Assert" and not obstacles.keys().isdisjoint(_used(flow, [Ref(node.name)])):
            log.warning("the assertion '%s' is left out: it needs ops that cannot be imported", node.name)
        elif is_effect(node) or (node.stateful and node in obstacles):
            roots.append(Ref(node.name))
    needed = _used(flow, roots)
    if refused := {node: reason for node, reason in obstacles.items() if node in needed}:
        raise InputError(_refusal(flow, refused, fetches))
    return needed


def _used(flow: Flow, roots: Iterable[Ref], stop_at: Iterable[Node] = ()) -> set[Node]:
    found, pending, ends = set[Node](), list(roots), set(stop_at)
    while pending:
        if (node := flow.graph[pending.pop()]) not in found:
            found.add(node)
            pending += [] if node in ends else flow.operands(node)
    return found


def _obstacle(flow: Flow, node: Node) -> str | None:
    if node.body:
        return None
    known = node.op in _UNLISTED or (node.op in OPS and node.op not in _NOT_TENSORFLOWS)
    handled = [*node.dtypes, *(dtype for slot in node.arguments for dtype in slot.dtypes)]
    if not known:
        kinds = (kind for pattern, kind in _KINDS.items() if re.fullmatch(pattern, node.op))
        return next(kinds, "works on strings" if "string" in handled else "not supported")
    if node.op == "VarHandleOp":
        handled = [node.attrs["dtype"]]
    elif "Accumulator" in node.op:
        handled = [dtype for dtype in handled if dtype != "string"]  # The type of an old handle.
    if foreign := sorted(set(handled) - {*dtypes.NAMES, "resource", ""}):
        return "works on strings" if "string" in foreign else f"works on the type {foreign[0]}"
    if node.op in _UNLISTED:
        return None
    for ref, parameter in zip(node.inputs, OPS[node.op].parameters.values(), strict=False):
        if parameter.kind is State and flow.graph[flow.source(ref)].op not in VARIABLES:
            return f"'{flow.source(ref)}' is not a variable"
    return ", ".join(f"{name} = {node.attrs[name]} is not supported" for name in unsupported_settings(node))


def _refusal(flow: Flow, refused: dict[Node, str], fetches: Sequence[Ref]) -> str:
    groups = defaultdict(list)
    for node in sorted(refused, key=lambda node: node.position):
        groups[node.op, refused[node]].append(node.name)
    lines = [f"{flow.graph.path}: the targets and fetches need ops that cannot be imported:"]
    for (op, reason), names in sorted(groups.items()):
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        lines.append(f"  {op} ({reason}), in '{names[0]}'{more}")
    roots = [*map(flow.source, fetches), *(Ref(node.name) for node in flow.nodes if is_effect(node))]
    borders = {
        ref
        for node in _used(flow, roots, refused) - refused.keys()
        for ref in flow.operands(node)
        if flow.graph[ref] in refused and flow.graph.dtype(ref) in dtypes.NAMES
    }
    # What depends on a variable changes as training goes, and no feed can stand in for it.
    names = sorted({ref.node for ref in borders})
    is_data = not any(node.op in VARIABLES for node in flow.graph.reached(names))
    if is_data and 0 < len(names) <= _MAX_CUTS_OFFERED:
        lines.append(f"To feed their results instead, add {' '.join(f'--cut {name}' for name in names)}")
    return "\n".join(lines)
