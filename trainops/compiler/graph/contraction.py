"""Nodes that combine elements along axes: reductions and matrix products."""

import math
from collections.abc import Iterable, Sequence

from trainops.base.dtypes import FLOAT32, FLOAT64, INT64, is_half
from trainops.compiler.graph import composites, layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import cast, common_type, promote, widened
from trainops.compiler.graph.nodes import Tensor, bound, show
from trainops.compiler.scalar.algebra import is_finite, where
from trainops.errors import InputError


def reduce(kind: str, x: Tensor, axes: Iterable[int] | None = None, *, keep: bool = False) -> Tensor:
    chosen = tuple(range(x.rank) if axes is None else sorted({layout.axis_of(a, x.rank) for a in axes}))
    if kind in ("add", "mul"):
        x = widened(x)
    elif x.dtype.kind == "c":
        raise InputError("complex numbers have no order")
    shape = tuple(1 if axis in chosen else dim for axis, dim in enumerate(x.shape))
    if kind.startswith("arg"):
        x = current().emit(p.Reduce(kind, chosen), [x], Type(INT64, shape))
    elif shape != x.shape:
        x = current().emit(p.Reduce(kind, chosen), [x], Type(x.dtype, shape, x.weak))
    return x if keep else layout.squeeze(x, chosen)


def reduce_sum(x: Tensor, axes: Iterable[int] | None = None, *, keep: bool = False) -> Tensor:
    return reduce("add", x, axes, keep=keep)


def reduce_mean(x: Tensor, axes: Iterable[int] | None = None, *, keep: bool = False) -> Tensor:
    chosen = list(range(x.rank) if axes is None else {layout.axis_of(axis, x.rank) for axis in axes})
    return sum_over(x, chosen, layout.length(layout.total([x.shape[axis] for axis in chosen])), keep=keep)


def sum_over(x: Tensor, axes: Sequence[int], count: Tensor | int, *, keep: bool = False) -> Tensor:
    """A sum divided by `count`. Neither need fit the dtype of `x`."""
    if is_half(x.dtype):
        return cast(reduce_sum(cast(x, FLOAT64), axes, keep=keep) / count, x.dtype)
    is_whole = x.dtype.kind in "biu"
    summed = reduce_sum(cast(x, INT64, weak=x.weak) if is_whole else x, axes, keep=keep)
    if is_whole and x.dtype.itemsize == 8:
        dtype, weak = common_type([summed], inexact=True)
        summed = cast(reduce_sum(cast(x, FLOAT64), axes, keep=keep), dtype, weak=weak)
    numerator, denominator = promote(summed, count, inexact=True)
    plain = numerator / denominator
    if x.dtype == FLOAT32:
        wide = reduce_sum(cast(x, FLOAT64), axes, keep=keep)
        narrow = cast(wide, FLOAT32)
        safe = where(is_finite(narrow), narrow / denominator, cast(wide / count, FLOAT32))
    elif x.dtype == FLOAT64:
        # A power of two changes no digit.
        unit = 0.5 ** math.prod(bound(x.shape[axis]) for axis in axes).bit_length()
        safe = reduce_sum(x * unit, axes, keep=keep) / (denominator * unit)
    else:
        return plain
    return current().shortcut(safe, plain).known_as(composites.Safeguarded(), plain)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` as in NumPy: vectors are accepted, and leading axes broadcast."""
    a, b = (widened(x) for x in promote(a, b))
    inner = (a.shape[-1], b.shape[-min(2, b.rank)]) if a.rank and b.rank else None
    if inner is None or (inner[0] != inner[1] and all(isinstance(dim, int) for dim in inner)):
        raise InputError(f"cannot multiply shapes {show(a.shape)} and {show(b.shape)}")
    if b.rank == 1:
        return layout.squeeze(product := matmul(a, layout.expand(b, 1)), [product.rank - 1])
    if a.rank == 1:
        return layout.squeeze(product := matmul(layout.expand(a, 0), b), [product.rank - 2])
    if a.rank > 2 and b.rank == 2 and not a.counts():
        rows = layout.reshape(a, [layout.total(a.shape[:-1]), a.shape[-1]])
        return layout.reshape(matmul(rows, b), [*a.shape[:-1], b.shape[1]])
    if is_half(a.dtype):
        return cast(matmul(cast(a, FLOAT32), cast(b, FLOAT32)), a.dtype)
    batch = layout.broadcast_shape([a.shape[:-2], b.shape[:-2]])
    b = layout.conform(b, [*b.shape[:-2], a.shape[-1], b.shape[-1]], "the right-hand matrix")
    a, b = (layout.broadcast(x, [*batch, *x.shape[-2:]]) for x in (a, b))
    return current().emit(p.Product(), [a, b], Type(a.dtype, (*batch, a.shape[-2], b.shape[-1]), a.weak))
