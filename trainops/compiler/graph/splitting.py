"""For each primitive, how it can work on one share of a batch."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from trainops.compiler.graph import primitives as p
from trainops.compiler.graph import routines
from trainops.compiler.graph.nodes import Extent, Node, Tensor, bounds

Axes = Sequence[int | None]


class Splitting(NamedTuple):
    """The axis along which each input is needed split, or None for whole, and that of the output.

    With `combined_by`, the output is instead one term of that reduction over the shares.
    """

    inputs: Axes
    output: int | None = None
    combined_by: str | None = None


def how_to_split(node: Node, axes: Axes, rows: int) -> Splitting:
    """`axes` says how the inputs are split now. Asking for them all whole is always right."""
    splitting = _rule(node, axes, rows) if any(axis is not None for axis in axes) else None
    if splitting is None or any(
        # A length that depends on the data cannot be cut by rows; it is split only if it was made so.
        wanted is not None and wanted != have and isinstance(x.shape[wanted], Extent)
        for x, wanted, have in zip(node.inputs, splitting.inputs, axes, strict=True)
    ):
        return Splitting([None] * len(axes))
    return splitting


def _rule(node: Node, axes: Axes, rows: int) -> Splitting | None:
    output = node.outputs[0]
    x, axis = next((x, axis) for x, axis in zip(node.inputs, axes, strict=True) if axis is not None)
    match node.primitive:
        case p.Alias():
            return Splitting(axes, axes[0])
        case p.Alert() if axes[0] is not None:
            return Splitting(axes)
        case p.Map():
            return _elementwise(node, axis + output.rank - x.rank, x, axis)
        case p.Reduce(_, reduced) if axis not in reduced:
            return Splitting(axes, axis)
        case p.Reduce(kind) if not kind.startswith("arg"):
            return Splitting(axes, combined_by=kind)
        case p.Reshape():
            return _reshape(x, axis, output, rows)
        case p.View() as view:
            found = _walks(view, output, x).get(axis)
            return None if found is None else Splitting(axes, found)
        case p.Spread(view):
            found = {own: target for target, own in _walks(view, x, output).items()}.get(axis)
            return None if found is None else Splitting(axes, found)
        case p.Overlay(views):
            walks = [_walks(view, part, output) for view, part in zip(views, node.inputs, strict=True)]
            found = {own: target for target, own in walks[node.inputs.index(x)].items()}.get(axis)
            if found is not None and all(found in each for each in walks):
                return Splitting([each[found] for each in walks], found)
        case p.Concat(along) if along != axis:
            return Splitting([axis] * len(axes), axis)
        case p.Product():
            return _product(axes, output.rank)
        case p.Gather(local=True) if axes[1] is not None:
            return Splitting([0, 0], 0)
        case p.Gather() if axes[1] is not None:
            return Splitting([None, axes[1]], axes[1])
        case p.Gather() if axis > 0:
            return Splitting(axes, axis - 1 + node.inputs[1].rank)
        case p.SegmentSum(local=True):
            return Splitting([0, 0], 0)
        # A sparse gradient travels as its rows, never as a table.
        case p.SegmentSum(sparse=False) if list(axes) == [0, 0] and not output.counts():
            return Splitting(axes, combined_by="add")
        case p.Routine(routines.enumerate_runs):
            return Splitting([0, 0], 0)
        case p.Routine(leading=leading) if axis < leading:
            return Splitting([axis] * len(axes), axis)
    return None


def _elementwise(node: Node, along: int, split: Tensor, axis: int) -> Splitting | None:
    output = node.outputs[0]
    if output.shape[along] != split.shape[axis]:
        return None
    own = [along - output.rank + x.rank for x in node.inputs]
    spans = [at >= 0 and x.shape[at] == output.shape[along] for x, at in zip(node.inputs, own, strict=True)]
    return Splitting([at if span else None for at, span in zip(own, spans, strict=True)], along)


def _reshape(x: Tensor, axis: int, output: Tensor, rows: int) -> Splitting | None:
    before = math.prod(bounds(x.shape[:axis]))
    for along, dim in enumerate(output.shape):
        by_rows = isinstance(dim, int) and isinstance(x.shape[axis], int) and dim % rows == 0
        if math.prod(bounds(output.shape[:along])) == before and (by_rows or dim is x.shape[axis]):
            return Splitting([axis], along)
    return None


def _walks(view: p.View, viewer: Tensor, base: Tensor) -> dict[int, int]:
    """For each axis of `base` that one axis of the view runs along from end to end, that axis."""
    moving = [move.axis for move in view.moves if move.step]
    return {
        move.axis: own
        for own, move in enumerate(view.moves)
        if move.step == 1 and moving.count(move.axis) == 1 and viewer.shape[own] == base.shape[move.axis]
    }


def _product(axes: Axes, rank: int) -> Splitting:
    left, right = axes
    down, across = rank - 2, rank - 1
    if left == down:
        return Splitting([down, None], down)
    if left == across or (left is None and right == down):
        return Splitting([across, down], combined_by="add")
    if left is None and right == across:
        return Splitting(axes, across)
    batch = right if left is None else left
    return Splitting([batch, batch], batch)
