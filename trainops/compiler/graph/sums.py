"""Adding up the gradients that reach one tensor, in time and memory that are linear in their own sizes."""

import functools
import operator
from collections.abc import Sequence

from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.control import or_zero, unguarded
from trainops.compiler.graph.nodes import Guard, Tensor, bound
from trainops.compiler.graph.rows import Rows, join, segment_sum, sparse_rows

# Fewer full-sized terms than this cost little, and fuse into their sum.
_MANY_SLICES = 3
_MANY_GATHERS = 8


def widened_to(g: Tensor, guard: Guard) -> Tensor:
    """A gradient for every step where `guard` holds: zero, or with no rows, where it had no value."""
    if g.guard <= guard or not (rows := sparse_rows(g)):
        return or_zero(g, guard)
    graph, length = current(), rows.indices.shape[0]
    count = or_zero(graph.alias(layout.length_tensor(length), guard=g.guard), guard)
    extent = graph.extent(bound(length), count)
    indices, values = (layout.narrow(unguarded(x, guard), 0, 0, extent) for x in rows)
    return segment_sum(Rows(indices, values), g.shape[0], sparse=True)


def sum_of_gradients(parts: Sequence[Tensor]) -> Tensor:
    """The sum, which stays sparse if they all are.

    It keeps the conditions that they share, so that the rest of a branch not taken is skipped too.
    """
    if len(parts) == 1:
        return parts[0]
    shared = frozenset.intersection(*(part.guard for part in parts))
    sparse = [rows for part in parts if sparse_rows(part) and (rows := sparse_rows(widened_to(part, shared)))]
    if len(sparse) == len(parts) or len(sparse) >= _MANY_GATHERS:
        gathered = segment_sum(join(sparse), parts[0].shape[0], sparse=True)
        if not (parts := [part for part in parts if not sparse_rows(part)]):
            return gathered
        parts.append(gathered)
    pieces = [_piece(part) for part in parts]
    if sum(x is not part for (x, _), part in zip(pieces, parts, strict=True)) < _MANY_SLICES:
        return functools.reduce(operator.add, [widened_to(part, shared) for part in parts])
    overlay, like = p.Overlay(tuple(view for _, view in pieces)), parts[0]
    return current().emit(
        overlay, [widened_to(x, shared) for x, _ in pieces], Type(like.dtype, like.shape, like.weak)
    )


def _piece(part: Tensor) -> tuple[Tensor, p.View]:
    """The gradient of a slice, and where that slice lies. Any other part lies on the whole."""
    graph, x = current(), part
    while isinstance(x.node.primitive, p.Alias) and len(x.node.inputs) == 1 and x not in graph.rules:
        x = x.node.inputs[0]
    if isinstance(spread := x.node.primitive, p.Spread) and spread.fill == 0:
        moved = [move.axis for move in spread.view.moves]
        if len(set(moved)) == len(moved):  # Sliding windows overlap themselves.
            return graph.alias(x.node.inputs[0], guard=part.guard), spread.view
    return part, layout.whole(part.rank)
