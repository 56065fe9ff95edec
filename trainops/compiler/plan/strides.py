"""Arithmetic on strides: views, reshapes without copies, and merging the axes of a loop."""

from collections.abc import Sequence

from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.nodes import Shape, bounds
from trainops.compiler.plan.instructions import Access, Length, Lookup


def contiguous(sizes: Sequence[int]) -> tuple[int, ...]:
    strides = [1]
    for size in reversed(sizes):
        strides.append(strides[-1] * size)
    return tuple(strides[-2::-1])


def viewed(base: Access, view: p.View) -> Access:
    offset = base.offset + sum(
        start * stride for start, stride in zip(view.origin, base.strides, strict=True)
    )
    return Access(base.buffer, offset, tuple(step and base.strides[axis] * step for axis, step in view.moves))


def stretched(access: Access, own: Shape, rank: int) -> Access:
    """`access` broadcast from the shape `own` to `rank` axes."""
    strides = (0 if dim == 1 else stride for dim, stride in zip(own, access.strides, strict=True))
    return access._replace(strides=(*[0] * (rank - len(own)), *strides))


def reshaped(base: Access, old: Sequence[int], new: Sequence[int]) -> Access | None:
    """The same elements in another shape, or None if that takes a copy."""
    if 0 in old:
        return base._replace(strides=contiguous(new))
    sizes, (merged,) = collapse(old, [base])
    runs = list(zip(sizes, merged.strides, strict=True))
    strides: list[int] = []
    left, stride = 1, 0
    for size in reversed(new):
        if left == 1 and size > 1:
            length, stride = runs.pop()
            assert isinstance(length, int)
            left = length
        if left % size:
            return None
        strides.append(stride)
        left, stride = left // size, stride * size
    return base._replace(strides=tuple(reversed(strides)))


def along(access: Access, axes: Sequence[int]) -> Access:
    """`access` with only these axes, in this order."""
    lookup = access.lookup and Lookup(along(access.lookup.indices, axes), access.lookup.stride)
    return Access(access.buffer, access.offset, tuple(access.strides[axis] for axis in axes), lookup)


def shifted(access: Access, axis: int, steps: int) -> Access:
    lookup = access.lookup and access.lookup._replace(indices=shifted(access.lookup.indices, axis, steps))
    return access._replace(offset=access.offset + steps * access.strides[axis], lookup=lookup)


def in_blocks(access: Access, axis: int, length: int) -> Access:
    """`access` with an axis of blocks before `axis`, which then runs within a block of `length`."""
    lookup = access.lookup and access.lookup._replace(indices=in_blocks(access.lookup.indices, axis, length))
    strides = (*access.strides[:axis], access.strides[axis] * length, *access.strides[axis:])
    return access._replace(strides=strides, lookup=lookup)


def merged_axes(
    shape: Sequence[Length], accesses: Sequence[Access], axes: Sequence[int]
) -> tuple[list[int], list[Length]]:
    """The fewest axes that visit what `axes` do in the same order: their strides' axes, and lengths."""
    parts = [part for access in accesses for part in access.parts()]
    kept: list[int] = []
    lengths: list[Length] = []
    for axis in axes:
        size = shape[axis]
        if size == 1:
            continue
        if (
            kept
            and isinstance(size, int)
            and isinstance(previous := lengths[-1], int)
            and all(part.strides[kept[-1]] == part.strides[axis] * size for part in parts)
        ):
            kept[-1], lengths[-1] = axis, previous * size
        else:
            kept.append(axis)
            lengths.append(size)
    return kept, lengths


def collapse(shape: Sequence[Length], accesses: Sequence[Access]) -> tuple[tuple[Length, ...], list[Access]]:
    axes, lengths = merged_axes(shape, accesses, range(len(shape)))
    return tuple(lengths), [along(access, axes) for access in accesses]


def overlapping_axes(view: p.View, shape: Shape) -> list[int]:
    """Axes of a view such that, with these held still, no element is seen twice."""
    sizes = bounds(shape)
    moving = [axis for axis, size in enumerate(sizes) if size > 1]
    held: list[int] = []
    for target in {view.moves[axis].axis for axis in moving}:
        sharing = [axis for axis in moving if view.moves[axis].axis == target]
        sharing.sort(key=lambda axis: abs(view.moves[axis].step))
        reach = 1
        for axis in sharing:
            if abs(view.moves[axis].step) < reach:
                held += sorted(sharing, key=sizes.__getitem__)[:-1]
                break
            reach += abs(view.moves[axis].step) * (sizes[axis] - 1)
    return sorted(held)
