"""Which nodes run at all, and which are computed inside the loop of the node that uses them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.loops import body_of
from trainops.compiler.graph.nodes import Guard, Node, Shape, Tensor
from trainops.compiler.plan.matrices import only_regroups
from trainops.compiler.plan.strides import overlapping_axes
from trainops.compiler.scalar.algebra import COMPARISONS

# Compile time grows faster than a kernel's length.
_MAX_FUSED = 96
# A tensor of this size is worth more kernels to spare a pass over it.
_LARGE = 1 << 15
_CHEAP = COMPARISONS | {"add", "sub", "mul", "neg", "abs", "max", "min", "not", "and", "or"}
_MOST_REPEATS = 6


def resolved(x: Tensor) -> Tensor:
    while x.value is None and isinstance(x.node.primitive, p.Alias):
        x = x.node.inputs[0]
    return x


def prune(effects: Iterable[Node]) -> list[Node]:
    """The nodes that the effects need: inputs first, then in program order. Constants need none."""
    live: set[Node] = set()
    pending = list(effects)
    while pending:
        node = pending.pop()
        if node not in live:
            live.add(node)
            pending.extend(x.node for x in node.dependencies() if x.value is None)
    return sorted(live, key=lambda node: (not isinstance(node.primitive, p.Input), node.position))


def demands(nodes: list[Node], effects: Iterable[Node]) -> dict[Node, Guard]:
    """For each node, the input flags without which nothing uses it, such as that a step is recorded.

    Checks run regardless, so that what is recorded never decides whether a run fails.
    """
    alerts = (node for node in nodes if _checks(node))
    found: dict[Node, Guard] = dict.fromkeys((*effects, *alerts), frozenset())
    for node in reversed(nodes):
        flags = found[node] | {x for x in node.guard if isinstance(x.node.primitive, p.Input)}
        for x in node.dependencies():
            found[x.node] = found.get(x.node, flags) & flags
    return found


def _checks(node: Node) -> bool:
    if isinstance(node.primitive, p.Scan):
        return any(map(_checks, body_of(node)))
    return isinstance(node.primitive, p.Alert)


def loop_shape(node: Node) -> Shape:
    """The positions that the loop of a node runs over."""
    match node.primitive:
        case p.Update(_, states, indexed_axes) as update:
            rows = node.inputs[-1].shape if indexed_axes else ()
            shapes = (x.shape for x in update.operands(node.inputs) if x.shape)
            return next(shapes, (*rows, *states[0].shape[indexed_axes:]))
        case p.Reduce() | p.Spread() | p.SegmentSum() | p.Alert():
            return node.inputs[0].shape
    return node.outputs[0].shape


def _streamed(node: Node) -> tuple[Tensor, ...]:
    """The inputs that a node reads once at each position of its loop, and so can compute there."""
    match node.primitive:
        case p.Map() | p.Reduce():
            return node.inputs
        case p.Update() as update:
            return update.operands(node.inputs)
        case p.SegmentSum() | p.Alert():
            return node.inputs[:1]
        case p.Spread(view) if not overlapping_axes(view, node.inputs[0].shape):
            return node.inputs
    return ()


def is_matrix_product(node: Node) -> bool:
    """A matrix times a vector is not: that is a reduction."""
    return isinstance(node.primitive, p.Product) and node.outputs[0].shape[-1] != 1


def is_padding(node: Node) -> bool:
    """Whether a node just puts margins around a large tensor."""
    if not isinstance(spread := node.primitive, p.Spread):
        return False
    (x,), (output,) = node.inputs, node.outputs
    in_order = spread.view.moves == tuple((axis, 1) for axis in range(output.rank))
    return in_order and x.size >= _LARGE and not (x.counts() or output.counts())


def _is_cheaper_than_memory(node: Node, readers: Counter[Tensor]) -> bool:
    """Whether each reader had better compute this again: it then loads one tensor in place of another."""
    output = node.outputs[0]
    if not (isinstance(node.primitive, p.Map) and node.primitive.op in _CHEAP and output.size >= _LARGE):
        return False
    large = {x for x in map(resolved, node.inputs) if 4 * x.size > output.size}
    # A mask is smaller than its source, and so worth storing unless that is stored anyway.
    return len(large) < 2 and all(x.dtype.itemsize <= output.dtype.itemsize or readers[x] > 1 for x in large)


def _is_complex(node: Node) -> bool:
    return any(x.dtype.kind == "c" for x in (*node.inputs, *node.outputs))


@dataclass
class Fusion:
    """`inlined` nodes have no buffer. `last_read` is the last position to need a tensor's memory.

    `copied` views are small parts of a state that outlive its update, and get memory of their own.
    `used` are the tensors that some node reads. `padded` ones are computed straight into a node's padding.
    """

    inlined: set[Node] = field(default_factory=set)
    copied: set[Node] = field(default_factory=set)
    last_read: dict[Tensor, int] = field(default_factory=dict)
    used: set[Tensor] = field(default_factory=set)
    padded: dict[Tensor, Node] = field(default_factory=dict)


def fuse(nodes: list[Node], kept: Iterable[Tensor] = ()) -> Fusion:
    """`kept` tensors are read after all the nodes."""
    versions = _versions_seen(nodes)
    overwritten = {
        version: node.position
        for node in nodes
        if isinstance(node.primitive, p.Update)
        for version in node.inputs[: len(node.outputs)]
    }
    fusion, sizes = Fusion(), Counter[Node]()
    readers = Counter(
        resolved(x) for node in nodes if not isinstance(node.primitive, p.Alias) for x in node.inputs
    )
    # The loops that can compute a tensor in place, and None if it is needed anywhere else.
    wanted_by: dict[Tensor, set[Node | None]] = defaultdict(set, {resolved(x): {None} for x in kept})
    # Products find their way through any layout. All other readers need one stride for each axis.
    strided = set(wanted_by)

    def can_join(node: Node, root: Node) -> bool:
        shape, gathers = node.outputs[0].shape, isinstance(node.primitive, p.Gather)
        # Moving a read past an update of what it reads would cost a copy of the whole variable.
        limits = [overwritten[v] for x in node.inputs if (v := versions.get(x)) in overwritten]
        return (
            (shape == loop_shape(root) or not (shape or gathers))
            and node.guard <= root.guard
            and sizes[root] < _MAX_FUSED
            and all(root.position + gathers <= limit for limit in limits)
            # Compiled engines leave complex loops to NumPy, which must not get real work with them.
            and _is_complex(node) == _is_complex(root)
        )

    def read(x: Tensor, position: int) -> None:
        fusion.last_read[x] = max(fusion.last_read.get(x, 0), position)

    for node in reversed(nodes):
        if (version := versions.get(view := node.outputs[0])) is not None and version is not view:
            until = fusion.last_read.get(view, 0)
            outlives = node.position < overwritten.get(version, -1) <= until
            if outlives and view.size < node.inputs[0].size:
                fusion.copied.add(node)
            else:
                read(node.inputs[0], until)
        if isinstance(node.primitive, p.Alias):
            continue
        roots, output = [node], node.outputs[0]
        if isinstance(node.primitive, p.Map | p.Gather):
            users = wanted_by.get(output, set())
            joinable = [user for user in users if user and can_join(node, user)]
            if (
                0
                < len(joinable)
                == len(users)
                <= (_MOST_REPEATS if _is_cheaper_than_memory(node, readers) else 1)
            ):
                sizes.update(roots := joinable)
                fusion.inlined.add(node)
            elif paddings := [
                user for user in joinable if is_padding(user) and resolved(user.inputs[0]) is output
            ]:
                fusion.padded[output] = min(paddings, key=lambda user: user.position)
        elif only_regroups(node) and output not in strided:
            fusion.inlined.add(node)
        passes_on = is_matrix_product(node) or (node in fusion.inlined and roots == [node])
        strided.update(map(resolved, list(node.dependencies())[len(node.inputs) * passes_on :]))
        streamed, last = Counter(_streamed(node)), max(root.position for root in roots)
        for x in node.dependencies():
            streamed[x] -= 1
            wanted_by[resolved(x)].update(roots if streamed[x] >= 0 else [None])
            read(x, last)
    fusion.used = set(wanted_by)
    return fusion


def _versions_seen(nodes: list[Node]) -> dict[Tensor, Tensor]:
    """For each tensor that is a state or a view of one, that version of the state."""
    versions: dict[Tensor, Tensor] = {}
    for node in nodes:
        if isinstance(node.primitive, p.Stored | p.Update):
            versions.update(zip(node.outputs, node.outputs, strict=True))
        elif isinstance(node.primitive, p.Alias | p.View | p.Reshape) and node.inputs[0] in versions:
            versions[node.outputs[0]] = versions[node.inputs[0]]
    return versions
