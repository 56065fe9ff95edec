"""Lowering the nodes that put tensors into a larger one, with as little filling and copying as they allow."""

import itertools
from collections.abc import Sequence

from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.nodes import Node, Tensor, bounds
from trainops.compiler.plan import strides
from trainops.compiler.plan.emitter import Emitter
from trainops.compiler.plan.fusion import is_padding, resolved
from trainops.compiler.plan.instructions import Access, Lookup

# Whether pieces overlap is asked of each pair.
_FEW_PIECES = 16


def allocate(e: Emitter, x: Tensor) -> Access:
    """Memory for `x`: inside its padded form, if the plan has one."""
    if (padding := e.fusion.padded.get(x)) is None:
        return e.places.allocate(x)
    assert isinstance(padding.primitive, p.Spread)
    e.places.set(x, place := strides.viewed(e.places.allocate(padding.outputs[0]), padding.primitive.view))
    return place


def spread(e: Emitter, node: Node, view: p.View, fill: float) -> None:
    (x,), (output,) = node.inputs, node.outputs
    is_inside = e.fusion.padded.get(resolved(x)) is node
    whole = e.places.of(output) if is_inside else e.places.allocate(output)
    held, target = strides.overlapping_axes(view, x.shape), strides.viewed(whole, view)
    if is_padding(node):
        _fill_margins(e, whole, bounds(output.shape), view.origin, bounds(x.shape), fill)
    elif held or x.size != output.size or x.counts() != output.counts():
        e.fill(output.shape, whole, fill)
    if held:
        _add_overlapping(e, x, held, target)
    elif not is_inside:
        e.copy(x, target)


def _fill_margins(
    e: Emitter, place: Access, outer: Sequence[int], origin: Sequence[int], inner: Sequence[int], fill: float
) -> None:
    for axis, (before, size) in enumerate(zip(origin, inner, strict=True)):
        for start, stop in ((0, before), (before + size, outer[axis])):
            e.fill(
                (*inner[:axis], stop - start, *outer[axis + 1 :]), strides.shifted(place, axis, start), fill
            )
        place = strides.shifted(place, axis, before)


def _add_overlapping(e: Emitter, x: Tensor, held: list[int], target: Access) -> None:
    sizes, shape = bounds(x.shape), tuple(1 if axis in held else dim for axis, dim in enumerate(x.shape))
    for position in itertools.product(*(range(sizes[axis]) for axis in held)):
        load, store = e.places.of(x), target
        for axis, i in zip(held, position, strict=True):
            load, store = strides.shifted(load, axis, i), strides.shifted(store, axis, i)
        e.move(shape, load, store, accumulates=True)


def overlay(e: Emitter, parts: Sequence[Tensor], views: Sequence[p.View], output: Tensor) -> None:
    tiles = _tile(parts, views, output)
    target = e.places.allocate(output) if tiles else e.zeros(output)
    for x, view in zip(parts, views, strict=True):
        kernel = e.kernel(x.shape)
        # Adding 0 turns -0 into 0, as adding onto zeros does.
        value = kernel.value(x) + 0 if tiles else kernel.value(x)
        e.loop(kernel, [value], [strides.viewed(target, view)], accumulates=not tiles)


def _tile(parts: Sequence[Tensor], views: Sequence[p.View], output: Tensor) -> bool:
    """Whether the pieces are known to cover each element just once."""
    is_simple = all([move.axis for move in view.moves] == [*range(output.rank)] for view in views)
    if not is_simple or len(parts) > _FEW_PIECES or any(x.counts() for x in (output, *parts)):
        return False
    boxes = [
        [
            range(start, start + size * step, step or 1)
            for start, size, (_, step) in zip(view.origin, bounds(x.shape), view.moves, strict=True)
        ]
        for x, view in zip(parts, views, strict=True)
    ]
    pairs = itertools.combinations(boxes, 2)
    return sum(x.size for x in parts) == output.size and all(any(map(_are_apart, *pair)) for pair in pairs)


def _are_apart(a: range, b: range) -> bool:
    if a.step == b.step and (a.start - b.start) % a.step:
        return True
    return not (a and b) or max(a[0], a[-1]) < min(b[0], b[-1]) or max(b[0], b[-1]) < min(a[0], a[-1])


def concat(e: Emitter, parts: Sequence[Tensor], axis: int, output: Tensor) -> None:
    target = e.places.allocate(output)
    for part in parts:
        e.copy(part, target)
        if isinstance(length := e.places.lengths(part.shape)[axis], int):
            target = strides.shifted(target, axis, length)
        else:
            place = length.place._replace(strides=(0,) * output.rank)
            target = target._replace(lookup=Lookup(place, target.strides[axis]))
