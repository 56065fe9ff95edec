"""Gathers and slices, and the `x[...]` of expressions."""

import functools
import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import TypeAlias

from trainops.base.dtypes import BOOL, INT64, Array, DType
from trainops.compiler.graph import composites, layout, routines
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import full_like, literal, widened
from trainops.compiler.graph.integers import exact_segment_sum
from trainops.compiler.graph.nodes import Dim, Shape, Tensor, bound, show, stems_from
from trainops.compiler.graph.rows import Rows, as_integers, checked, flatten, gather, take
from trainops.compiler.graph.state import State
from trainops.compiler.scalar.algebra import maximum, minimum, where
from trainops.errors import InputError
from trainops.ops.registry import op
from trainops.ops.shapes import valid_shape
from trainops.ops.values import Dims, Ints, spanning, stack

Index: TypeAlias = Tensor | slice | EllipsisType | None
"""A slice's parts are scalar tensors or None. None itself is a new axis."""


def subscript(x: Tensor, items: Sequence[Index]) -> Tensor:
    """`x[items]`. Numbers and slices count from the end when negative; tensors of indices may not."""
    consumed = sum(isinstance(item, Tensor | slice) for item in items)
    if consumed > x.rank or sum(item is ... for item in items) > 1:
        raise InputError(f"too many indices for shape {show(x.shape)}")
    tensors = [item for item in items if isinstance(item, Tensor)]
    if any(item.dtype == BOOL for item in tensors):
        raise InputError("cannot index with true and false: use x[Where(mask)[:, 0]] or SelectV2")
    if sum(item.rank > 0 for item in tensors) > 1:
        return _paired(x, items, tensors)
    axis = 0
    for item in items:
        if item is None:
            x, axis = layout.expand(x, axis), axis + 1
        elif isinstance(item, EllipsisType):
            axis += x.rank - axis - consumed
        elif isinstance(item, slice):
            x, axis, consumed = _sliced(x, axis, item), axis + 1, consumed - 1
        else:
            x, axis, consumed = _picked(x, axis, item), axis + item.rank, consumed - 1
    return x


def _paired(x: Tensor, items: Sequence[Index], tensors: list[Tensor]) -> Tensor:
    if not all(isinstance(item, Tensor) for item in items):
        raise InputError("several tensors of indices cannot be mixed with slices")
    shape, aligned = layout.align(*map(as_integers, tensors))
    return GatherNd(x, stack([layout.broadcast(each, shape) for each in aligned], -1))


def _picked(x: Tensor, axis: int, index: Tensor) -> Tensor:
    index, size = as_integers(index), x.shape[axis]
    if index.shape or index.value is None:
        return gather(x, index, axis)
    place = int(index.value)
    if not isinstance(size, int) or not -size <= place < size:
        return gather(x, index + layout.length(size) if -bound(size) <= place < 0 else index, axis)
    row = layout.squeeze(layout.narrow(x, axis, place % size, 1), [axis])
    return (
        current().shortcut(row, take(x, layout.iota() + place % size))
        if _feed_picks_rows(x, axis, [index])
        else row
    )


def _is_feed(primitive: p.Primitive) -> bool:
    return isinstance(primitive, p.Alias) and isinstance(primitive.identity, str)


def _feed_picks_rows(x: Tensor, axis: int, indices: Sequence[Tensor | None]) -> bool:
    """Then the gradient is sparse, as it would be in a run where that feed is no constant.

    Most optimizers treat a row that is absent otherwise than a row of zeros.
    """
    is_variable = isinstance(x.unaliased().node.primitive, p.Stored | p.Update)
    return (
        is_variable and not axis and any(each is not None and stems_from(each, _is_feed) for each in indices)
    )


def _sliced(x: Tensor, axis: int, part: slice) -> Tensor:
    given = [part.start, part.stop, part.step]
    ends = [
        each if each is None else layout.conform(as_integers(each), [], "a slice bound") for each in given
    ]
    known = [None if end is None or end.value is None else int(end.value) for end in ends]
    step, size = known[2], x.shape[axis]
    if step == 0 or (step is None and ends[2] is not None):
        raise InputError("a slice's step must be a constant other than 0")
    if all(end is None for end in ends[:2]) and step in (None, 1):
        return x
    if isinstance(size, int) and all(end is None or end.value is not None for end in ends):
        chosen = range(*slice(*known).indices(size))
        y = layout.narrow(x, axis, chosen.start, len(chosen), chosen.step if len(chosen) > 1 else 1)
        if _feed_picks_rows(x, axis, ends[:2]):
            y = current().shortcut(y, take(x, chosen.start + layout.iota(len(chosen)) * chosen.step))
        # Different slices can give the same view, or all of x.
        kind = composites.Slice(axis, known[0], known[1], step or 1)
        return current().alias(y, identity=kind).known_as(kind, x)
    return _sliced_in_each_step(x, axis, ends[:2], step or 1)


def _sliced_in_each_step(x: Tensor, axis: int, ends: Sequence[Tensor | None], step: int) -> Tensor:
    """As `slice.indices` does it, for bounds or a length that only the step knows."""
    size = x.shape[axis]
    length = layout.length_tensor(size)
    low, high = (layout.iota(), length) if step > 0 else (layout.iota() - 1, length - 1)
    start, stop = (
        default if end is None else minimum(maximum(where(end < 0, end + length, end), low), high)
        for end, default in zip(ends, (low, high) if step > 0 else (high, low), strict=True)
    )
    stride = min(abs(step), max(bound(size), 1))
    span = maximum(stop - start if step > 0 else start - stop, 0)
    count = current().extent(-(-bound(size) // stride), (span + (stride - 1)) / stride)
    places = start + layout.iota(count) * (stride if step > 0 else -stride)
    return layout.move_axis(take(layout.move_axis(x, axis, 0), places), 0, axis)


@op()
def Gather(params: Tensor, indices: Tensor, validate_indices: bool = True) -> Tensor:
    """`params[indices]`: rows of a table. A negative or too large index is an error."""
    return gather(params, indices)


@op()
def GatherV2(params: Tensor, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> Tensor:
    """Slices along `axis`. The first `batch_dims` axes of both inputs run together."""
    batch_dims += indices.rank if batch_dims < 0 else 0
    if not batch_dims:
        return gather(params, indices, axis)
    axis, batch = layout.axis_of(axis, params.rank), params.shape[:batch_dims]
    if not 0 < batch_dims <= min(axis, indices.rank):
        raise InputError(
            f"shapes {show(params.shape)} and {show(indices.shape)} share no {batch_dims} leading axes"
        )
    indices = layout.conform(indices, [*batch, *indices.shape[batch_dims:]], "'indices'")
    moved = layout.move_axis(params, axis, batch_dims)
    table = layout.reshape(
        moved, [layout.total(moved.shape[: batch_dims + 1]), *moved.shape[batch_dims + 1 :]]
    )
    firsts = layout.iota(*batch, *[1] * (indices.rank - batch_dims)) * layout.fixed(params.shape[axis])
    picked = take(table, checked(indices, params.shape[axis]) + firsts)
    between = range(indices.rank, indices.rank + axis - batch_dims)
    order = [
        *range(batch_dims),
        *between,
        *range(batch_dims, indices.rank),
        *range(between.stop, picked.rank),
    ]
    return layout.transpose(picked, order)


@op()
def ResourceGather(
    resource: State,
    indices: Tensor,
    dtype: DType | None = None,
    batch_dims: int = 0,
    validate_indices: bool = True,
) -> Tensor:
    """Rows of a variable."""
    return GatherV2(current().read(resource), indices, batch_dims, batch_dims)


@op("index")
def Where(condition: Tensor) -> Tensor:
    """The coordinates of the true or non-zero values, one to a row. To choose values, use SelectV2."""
    output = Type(INT64, (routines.VARIES, condition.rank))
    return routines.call(routines.nonzero_places, [condition], output, bound=condition.size)[0]


class Coordinates:
    """The last axis of `indices`, as `places` in a table of `height` rows that merges `depth` axes.

    Under the policy 'IGNORE', `inside` says which lie within the shape. Otherwise all must.
    """

    def __init__(self, shape: Shape, indices: Tensor, policy: str) -> None:
        self.depth = layout.fixed(indices.shape[-1]) if indices.rank else 0
        if not 1 <= self.depth <= len(shape):
            raise InputError(
                f"indices of shape {show(indices.shape)} are no coordinates in shape {show(shape)}"
            )
        if policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
            raise InputError(f"bad_indices_policy must be 'ERROR' or 'IGNORE', not '{policy}'")
        self.height, self.row = layout.total(shape[: self.depth]), shape[self.depth :]
        parts = [as_integers(subscript(indices, [..., literal(axis)])) for axis in range(self.depth)]
        self.inside = None
        if policy == "IGNORE":
            fits = [(x >= 0) & (x < layout.length(dim)) for x, dim in zip(parts, shape, strict=False)]
            self.inside = functools.reduce(operator.and_, fits)
            parts = [where(self.inside, x, 0) for x in parts]
        self.places = checked(parts[0], shape[0])
        for x, dim in zip(parts[1:], shape[1:], strict=False):
            self.places = self.places * layout.fixed(dim) + checked(x, dim)

    def rows(self, updates: Tensor) -> Rows:
        rows = flatten(self.places, layout.conform(updates, (*self.places.shape, *self.row), "'updates'"))
        if self.inside is None:
            return rows
        kept = layout.squeeze(Where(layout.reshape(self.inside, rows.indices.shape)), [1])
        return Rows(take(rows.indices, kept), take(rows.values, kept))


@op()
def GatherNd(params: Tensor, indices: Tensor, bad_indices_policy: str = "") -> Tensor:
    """The slices whose coordinates lie along the last axis of `indices`.

    Coordinates out of range are an error, or with the policy 'IGNORE' give zeros.
    """
    at = Coordinates(params.shape, indices, bad_indices_policy)
    slices = take(layout.reshape(params, [at.height, *at.row]), at.places)
    if at.inside is None:
        return slices
    return where(spanning(at.inside, slices.rank), slices, full_like(slices, 0))


@op()
def ScatterNd(indices: Tensor, updates: Tensor, shape: Dims, bad_indices_policy: str = "") -> Tensor:
    """Zeros with `updates` added at coordinates: the inverse of GatherNd."""
    if updates.dtype == BOOL:
        return ScatterNd(indices, widened(updates), shape, bad_indices_policy) > 0
    at = Coordinates(valid_shape(shape), indices, bad_indices_policy)
    return layout.reshape(exact_segment_sum(at.rows(updates), at.height), shape)


@op()
def Slice(input: Tensor, begin: Tensor, size: Dims) -> Tensor:
    """A block of `size` from `begin`, which may change from step to step. A size of -1 takes the rest."""
    begin = layout.conform(as_integers(begin, "'begin'"), [input.rank], "'begin'")
    if len(size) != input.rank:
        raise InputError(f"'size' must have a number for each axis of {show(input.shape)}")
    for axis, wanted in enumerate(size):
        input = _block(input, axis, _picked(begin, 0, literal(axis)), wanted)
    return input


def _describe_start(start: Array, length: Array) -> str:
    return f"cannot begin at position {start} of a length of {length}"


def _block(x: Tensor, axis: int, start: Tensor, size: Dim) -> Tensor:
    whole = x.shape[axis]
    if start.value == 0 and size in (-1, whole):
        return x
    if size == -1:
        length = layout.length_tensor(whole)
        inside = require((start >= 0) & (start <= length), _describe_start, start, length)
        return _sliced(current().alias(x, *inside), axis, slice(start, None))
    valid_shape([size])
    if start.value is None or not isinstance(whole, int) or not isinstance(size, int):
        return gather(x, layout.iota(size) + start, axis)
    if not 0 <= int(start.value) <= whole - size:
        raise InputError(f"cannot take {size} from position {start.value} of a length of {whole}")
    return layout.narrow(x, axis, int(start.value), size)


@op()
def StridedSlice(
    input: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Ints,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """`x[a:b:c, ...]` in TensorFlow's encoding: bit i of a mask concerns the i-th index."""
    begin, end = (layout.conform(x, [len(strides)], name) for x, name in ((begin, "'begin'"), (end, "'end'")))
    items: list[Index] = []
    for i, stride in enumerate(strides):
        start, stop = (_picked(x, 0, literal(i)) for x in (begin, end))
        if ellipsis_mask >> i & 1:
            items.append(...)
        elif new_axis_mask >> i & 1:
            items.append(None)
        elif shrink_axis_mask >> i & 1:
            items.append(start)
        else:
            ends = None if begin_mask >> i & 1 else start, None if end_mask >> i & 1 else stop
            items.append(slice(*ends, literal(stride)))
    return subscript(input, items)
