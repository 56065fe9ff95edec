"""Loops. A body is traced once, among the other nodes, and is just those that depend on the loop's holes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.nodes import Node, Shape, Tensor


def hole(like: Tensor, shape: Shape | None = None) -> Tensor:
    return current().emit(p.Hole(), [], Type(like.dtype, like.shape if shape is None else shape, like.weak))


def slice_of(sequence: Tensor) -> Tensor:
    return hole(sequence, sequence.shape[1:])


def at(sequence: Tensor, time: int) -> Tensor:
    return layout.squeeze(layout.narrow(sequence, 0, time, 1), [0])


def before_and_after(history: Tensor, scan: p.Scan[Tensor]) -> tuple[Tensor, Tensor]:
    """For each pass, the carry that it got and the one that it gave."""
    early, late = (layout.narrow(history, 0, start, scan.steps) for start in (0, 1))
    return (late, early) if scan.reverse else (early, late)


class Body(NamedTuple):
    """`varying` tensors differ between passes. `nodes` make them, in order, and use the `outer` ones."""

    nodes: list[Node]
    varying: set[Tensor]
    outer: list[Tensor]


def body_between(leaves: Collection[Tensor], roots: Sequence[Tensor]) -> Body:
    """What depends on the leaves, of all that the roots or their gradients need."""
    rules, earliest = current().rules, min(x.node.position for x in leaves)

    def needs(node: Node) -> list[Tensor]:
        return [*node.dependencies(), *(x for y in node.outputs if y in rules for x in rules[y].inputs)]

    reached, pending = set[Node](), list(roots)
    while pending:
        if (x := pending.pop()) not in leaves and x.node.position > earliest and x.node not in reached:
            reached.add(x.node)
            pending += needs(x.node)
    nodes, varying = list[Node](), set(leaves)
    for node in sorted(reached, key=lambda node: node.position):
        if not varying.isdisjoint(needs(node)):
            nodes.append(node)
            varying.update(node.outputs)
    lengths = (count for x in (*leaves, *roots) for count in x.counts())
    used = dict.fromkeys((*roots, *lengths, *(x for node in nodes for x in needs(node))))
    return Body(nodes, varying, sorted((x for x in used if x not in varying), key=lambda x: x.node.position))


def loop(
    firsts: Mapping[Tensor, Tensor],
    sequences: Mapping[Tensor, Tensor],
    results: Sequence[Tensor],
    *,
    collected: Iterable[Tensor] = (),
    checks: Iterable[Tensor] = (),
    reverse: bool,
) -> Node:
    """The node of a `Scan`, given each carry's first value and each slice's sequence."""
    graph, steps = current(), layout.fixed(next(iter(sequences.values())).shape[0])
    scan = p.Scan(
        steps, reverse, tuple(firsts), tuple(sequences), tuple(results), tuple(collected), tuple(checks)
    )
    body = body_between({*firsts, *sequences}, [*scan.results, *scan.collected, *scan.checks])
    histories = [Type(x.dtype, (steps + 1, *x.shape), x.weak) for x in firsts]
    stacks = [Type(x.dtype, (steps, *x.shape), x.weak) for x in scan.collected]
    inputs = [*firsts.values(), *sequences.values(), *body.outer]
    return graph.add(scan, inputs, *histories, *stacks, guard=graph.guard)


def body_of(node: Node, collected: Iterable[Tensor] | None = None) -> list[Node]:
    """The nodes that a pass must run, in order, if just these of its stacks are wanted."""
    scan = node.primitive
    assert isinstance(scan, p.Scan)
    given = {*scan.carries, *scan.slices, *scan.split(node.inputs)[2]}
    reached = set[Node]()
    pending = [*scan.results, *scan.checks, *(scan.collected if collected is None else collected)]
    while pending:
        if (x := pending.pop()) not in given and x.value is None and x.node not in reached:
            reached.add(x.node)
            pending += x.node.dependencies()
    return sorted(reached, key=lambda each: each.position)
