"""Views and their adjoints, as slices, gathers, transposes, pads and scatters."""

from collections.abc import Sequence
from typing import NamedTuple

from trainops.base.dtypes import FLOAT32, INT64, DType, is_half
from trainops.compiler.graph.primitives import Move
from trainops.interop.onnx.exporter.scalars import carrier
from trainops.interop.onnx.exporter.writer import Length, Writer


class Viewing(NamedTuple):
    """A view of `shape` into a tensor of shape `base`."""

    origin: Sequence[Length]
    moves: Sequence[Move]
    shape: Sequence[Length]
    base: Sequence[Length]


def view(writer: Writer, x: str, viewing: Viewing, dtype: DType) -> str:
    origin, moves, shape, base = viewing
    # For each axis that `x` has by now, the axis of the view that it becomes, or None.
    becomes: list[int | None] = []
    for axis in reversed(range(len(base))):
        walkers = [own for own, move in enumerate(moves) if move.step and move.axis == axis]
        walks = [(shape[own], moves[own].step) for own in walkers] or [(1, 1)]
        x = _along(writer, x, axis, base[axis], origin[axis], walks)
        becomes[:0] = walkers if walkers else [None]
    x = writer.squeeze(x, [axis for axis, own in enumerate(becomes) if own is None])
    kept = [own for own in becomes if own is not None]
    x = writer.transpose(x, [kept.index(own) for own in sorted(kept)])
    added = [own for own in range(len(shape)) if own not in kept]
    x = writer.unsqueeze(x, added)
    repeats = [length if own in added else 1 for own, length in enumerate(shape)]
    if set(repeats) <= {1}:
        return x
    wide = FLOAT32 if is_half(dtype) else dtype
    return writer.cast(writer.expand(writer.cast(x, dtype, wide), repeats), wide, dtype)


def _along(
    writer: Writer, x: str, axis: int, size: Length, start: Length, walks: list[tuple[Length, int]]
) -> str:
    """Replace one axis by one for each walk, which is a count and a step."""
    (count, step), *others = walks
    if not others and (start, count, step) == (0, size, 1):
        return x
    if not others and isinstance(size, int) and isinstance(start, int) and isinstance(count, int):
        stop = start + count * step
        return writer.slice(x, axis, start, None if stop < 0 else stop, step)
    # Where an axis proves too short, a gather fails; a slice would go on with fewer entries.
    places = writer.scalar(_natural(writer, start))
    for position, (count, step) in enumerate(walks, 1):
        steps = (
            writer.count_to(count)
            if step == 1
            else writer.add("Mul", writer.count_to(count), writer.scalar(step))
        )
        places = writer.add("Add", places, writer.unsqueeze(steps, range(1, 1 + len(walks) - position)))
    return writer.add("Gather", x, places, axis=axis)


def _natural(writer: Writer, length: Length) -> Length:
    """A formula can give a negative number for an axis shorter than any that was traced."""
    return length if isinstance(length, int) else writer.add("Max", length, writer.vector([0]))


def spread(writer: Writer, x: str, viewing: Viewing, fill: float, dtype: DType) -> str:
    origin, moves, shape, base = viewing
    x = writer.cast(x, dtype, wide := carrier(dtype))
    if list(moves) == [Move(axis, 1) for axis in range(len(base))]:
        after = [
            0 if own == whole else writer.plus(whole, writer.times(writer.plus(before, own), -1))
            for before, own, whole in zip(origin, shape, base, strict=True)
        ]
        result = writer.add(
            "Pad",
            x,
            writer.vector([_natural(writer, n) for n in (*origin, *after)]),
            writer.constant(fill, wide),
        )
    else:
        assert not fill, "only padding has a fill"
        size, flat = writer.product(base), [writer.product(shape)]
        places = writer.reshape(
            view(writer, writer.reshape(writer.count_to(size), base), viewing, INT64), flat
        )
        result = writer.reshape(scatter(writer, writer.reshape(x, flat), places, [size], wide), base)
    return writer.cast(result, wide, dtype)


def scatter(
    writer: Writer,
    values: str,
    rows: str,
    shape: Sequence[Length],
    dtype: DType,
    reduction: str = "add",
    start: float = 0,
) -> str:
    """A table of `start`, into which each row of `values` is reduced at the place that `rows` gives."""
    values = writer.cast(values, dtype, wide := carrier(dtype, reduction))
    places = writer.add("Expand", writer.unsqueeze(rows, range(1, len(shape))), writer.add("Shape", values))
    table = writer.expand(writer.constant(start, wide), shape)
    return writer.cast(writer.add("ScatterElements", table, places, values, reduction=reduction), wide, dtype)
