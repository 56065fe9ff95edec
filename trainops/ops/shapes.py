"""Ops that make, reshape, join and split tensors."""

import itertools
import math

import numpy as np

from trainops.base.dtypes import INT32, DType, is_inexact
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.elementwise import (
    as_float,
    as_tensor,
    cast,
    full_like,
    literal,
    promote,
    scalar,
    widened,
)
from trainops.compiler.graph.integers import as_count, held_in
from trainops.compiler.graph.magnitudes import in_single
from trainops.compiler.graph.nodes import Dim, Extent, Tensor, bound, show
from trainops.compiler.graph.rows import as_integers, gather
from trainops.compiler.scalar.algebra import equal, where
from trainops.errors import InputError
from trainops.ops import lengths
from trainops.ops.registry import op
from trainops.ops.values import Dims, Ints, distinct_axes, stack, to_constant, to_dim


def valid_shape(dims: Dims) -> tuple[Dim, ...]:
    if any(bound(dim) < 0 for dim in dims):
        raise InputError(f"a shape cannot be negative: {show(dims)}")
    return tuple(dims)


@op()
def Const(value: Tensor, dtype: DType | None = None) -> Tensor:
    """A literal in a dtype of its own: `dtype`, or else the spec's float type or int32."""
    if dtype is None and value.weak:
        dtype = current().float_dtype if is_inexact(value.dtype) else INT32
    return value if dtype is None else held_in(value, dtype, "the value")


@op()
def Shape(input: Tensor, out_type: DType | None = None) -> Tensor:
    """The length of each axis."""
    counts = [as_tensor(layout.length(dim)) for dim in input.shape]
    return as_count(stack(counts) if counts else layout.iota(0), out_type)


@op()
def ShapeN(input: list[Tensor], out_type: DType | None = None) -> list[Tensor]:
    """The shape of each input."""
    return [Shape(x, out_type) for x in input]


@op()
def Size(input: Tensor, out_type: DType | None = None) -> Tensor:
    """The number of elements."""
    return as_count(as_tensor(layout.length(layout.total(input.shape))), out_type)


@op()
def Rank(input: Tensor) -> Tensor:
    """The number of axes."""
    return cast(literal(input.rank), INT32)


@op()
def Reshape(tensor: Tensor, shape: Dims) -> Tensor:
    """The same values in another shape, where one axis may be -1."""
    return lengths.reshape(tensor, shape)


@op()
def ExpandDims(input: Tensor, axis: int) -> Tensor:
    """Inserts an axis of length 1."""
    return layout.expand(input, axis)


@op()
def Squeeze(input: Tensor, axis: Ints = ()) -> Tensor:
    """Removes the named axes of length 1, or all of them. Name them where a batch can be one row."""
    axes = [layout.axis_of(each, input.rank) for each in axis]
    if any(input.shape[each] != 1 for each in axes):
        if current().never in current().guard:
            return input  # TensorFlow's losses squeeze under a condition on the rank, which is false here.
        raise InputError(f"cannot squeeze axes {list(axis)} of shape {show(input.shape)}")
    return layout.squeeze(input, axes or [each for each, dim in enumerate(input.shape) if dim == 1])


@op("y")
def Transpose(x: Tensor, perm: Ints | None = None) -> Tensor:
    """Reorders the axes; by default, reverses them."""
    order = list(range(x.rank))[::-1] if perm is None else distinct_axes(perm, x)
    if len(order) != x.rank:
        raise InputError(f"{order} is not an order of the axes of shape {show(x.shape)}")
    return layout.transpose(x, order)


@op()
def BroadcastTo(input: Tensor, shape: Dims) -> Tensor:
    """Repeats a tensor along new axes and those of length 1."""
    aligned = zip(input.shape, valid_shape(shape)[len(shape) - input.rank :], strict=False)
    if input.counts() and input.rank <= len(shape):
        input = layout.conform(input, [1 if own == 1 else dim for own, dim in aligned], "the input")
    return layout.broadcast(input, shape)


@op()
def ReverseV2(tensor: Tensor, axis: Ints) -> Tensor:
    """Reverses some axes."""
    for each in distinct_axes(axis, tensor):
        if isinstance(size := tensor.shape[each], int):
            tensor = layout.narrow(tensor, each, size - 1, size, -1)
        else:
            tensor = gather(tensor, size.count - 1 - layout.iota(size), each)
    return tensor


@op()
def ConcatV2(values: list[Tensor], axis: int) -> Tensor:
    """Joins tensors along an axis."""
    return layout.concat(promote(*values), layout.axis_of(axis, values[0].rank))


@op()
def Concat(concat_dim: int, values: list[Tensor]) -> Tensor:
    """ConcatV2 with the axis first."""
    return ConcatV2(values, concat_dim)


@op()
def Pack(values: list[Tensor], axis: int = 0) -> Tensor:
    """Stacks tensors along a new axis."""
    return stack(values, axis)


@op()
def Unpack(value: Tensor, num: int | None = None, axis: int = 0) -> list[Tensor]:
    """The list of slices along an axis; pick one with `name[i]`."""
    axis = layout.axis_of(axis, value.rank)
    if num is not None and num != value.shape[axis]:
        raise InputError(f"cannot unpack {num} slices along axis {axis} of shape {show(value.shape)}")
    count = layout.fixed(value.shape[axis])
    return [layout.squeeze(part, [axis]) for part in Split(axis, value, count)] if count else []


_MAX_PIECES = 100_000


@op()
def Split(axis: int, value: Tensor, num_split: int) -> list[Tensor]:
    """A list of equal pieces along an axis; pick one with `name[i]`."""
    size = layout.fixed(value.shape[layout.axis_of(axis, value.rank)])
    if not 1 <= num_split <= _MAX_PIECES or size % num_split:
        raise InputError(
            f"cannot split a length of {size} into {num_split} equal pieces (1 to {_MAX_PIECES:,})"
        )
    return SplitV(value, [size // num_split] * num_split, axis)


@op()
def SplitV(value: Tensor, size_splits: Ints, axis: int, num_split: int | None = None) -> list[Tensor]:
    """A list of pieces of the given lengths, of which one may be -1."""
    axis = layout.axis_of(axis, value.rank)
    whole = layout.fixed(value.shape[axis])
    sizes = [whole - sum(size_splits) - 1 if size == -1 else size for size in size_splits]
    if sum(sizes) != whole or min(sizes, default=0) < 0 or num_split not in (None, len(sizes)):
        raise InputError(f"cannot split a length of {whole} into {list(size_splits)}")
    ends = itertools.accumulate(sizes)
    return [layout.narrow(value, axis, end - size, size) for size, end in zip(sizes, ends, strict=True)]


def _margins(x: Tensor, paddings: Ints) -> list[Ints]:
    if len(paddings) != 2 * x.rank or min(paddings, default=0) < 0:
        raise InputError(
            f"'paddings' must be [before, after] for each axis of {show(x.shape)}, none negative"
        )
    return [paddings[2 * axis : 2 * axis + 2] for axis in range(x.rank)]


@op()
def Pad(input: Tensor, paddings: Ints) -> Tensor:
    """Adds zeros before and after each axis."""
    margins = _margins(input, paddings)
    for axis, dim in enumerate(input.shape):
        if isinstance(dim, Extent) and any(margins[axis]):
            zero = current().constant(np.zeros((), input.dtype), weak=input.weak)
            before, after = (
                layout.broadcast(zero, [*input.shape[:axis], size, *input.shape[axis + 1 :]])
                for size in margins[axis]
            )
            input, margins[axis] = layout.concat([before, input, after], axis), (0, 0)
    return layout.pad(input, margins)


@op()
def PadV2(input: Tensor, paddings: Ints, constant_values: Tensor) -> Tensor:
    """Adds a value before and after each axis."""
    inside = Pad(layout.broadcast(literal(True), input.shape), paddings)
    return where(inside, Pad(input, paddings), layout.conform(constant_values, [], "'constant_values'"))


@op()
def Tile(input: Tensor, multiples: Dims) -> Tensor:
    """Repeats a tensor along each axis."""
    if len(valid_shape(multiples)) != input.rank:
        raise InputError(f"'multiples' must have a count for each axis of {show(input.shape)}")
    for axis, count in enumerate(multiples):
        if count != 1:
            before, dim, after = input.shape[:axis], input.shape[axis], input.shape[axis + 1 :]
            copies = layout.broadcast(layout.expand(input, axis), [*before, count, dim, *after])
            input = lengths.reshape(copies, [*before, layout.total([count, dim]), *after])
    return input


@op()
def Fill(dims: Dims, value: Tensor) -> Tensor:
    """A tensor of one value."""
    return layout.broadcast(layout.conform(value, [], "'value'"), valid_shape(dims))


def _filled(name: str, value: int) -> None:
    @op(names=name, doc=f"{name} of a shape, in `dtype` or else the spec's float type.")
    def filled(shape: Dims, dtype: DType | None = None) -> Tensor:
        dtype = current().float_dtype if dtype is None else dtype
        return layout.broadcast(scalar(value, dtype), valid_shape(shape))


_filled("Zeros", 0)
_filled("Ones", 1)


@op("y")
def ZerosLike(x: Tensor) -> Tensor:
    """Zeros in the shape and dtype of x."""
    return full_like(x, 0)


@op("y")
def OnesLike(x: Tensor) -> Tensor:
    """Ones in the shape and dtype of x."""
    return full_like(x, 1)


@op()
def Range(start: Tensor, limit: Tensor, delta: Tensor | None = None) -> Tensor:
    """start, start + delta, ... up to but not including `limit`. `delta` defaults to 1."""
    given = [
        layout.conform(x, [], "an argument") for x in (start, limit, literal(1) if delta is None else delta)
    ]
    start, limit, delta = promote(*given)
    first, stride = to_constant(start).item(), to_constant(delta).item()
    count: Dim
    if limit.value is None and (first, stride) == (0, 1):
        count = to_dim(limit)
    else:
        with np.errstate(all="ignore"):
            span = np.float64(to_constant(limit).real.item() - first.real) / stride.real
        if not 0 <= span < math.inf:
            raise InputError(f"there is no range from {first} to {limit.value} in steps of {stride}")
        count = math.ceil(span)

    def values(start: Tensor) -> Tensor:
        places, step = (cast(x, start.dtype, weak=start.weak) for x in (layout.iota(count), delta))
        return start + places * step

    return in_single(values, widened(start))


@op()
def LinSpace(start: Tensor, stop: Tensor, num: int) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`."""
    start, stop = promote(*(layout.conform(as_float(x), [], "an end") for x in (start, stop)))
    places, last = layout.iota(*valid_shape([num])), max(num - 1, 1)

    def values(start: Tensor) -> Tensor:
        place, end = (cast(x, start.dtype, weak=start.weak) for x in (places, stop))
        between = start + place * ((end - start) / last)
        return where(equal(places, 0), start, where(equal(places, last), end, between))

    return in_single(values, start)


@op()
def OneHot(
    indices: Tensor,
    depth: int,
    on_value: Tensor | None = None,
    off_value: Tensor | None = None,
    axis: int = -1,
) -> Tensor:
    """`on_value` (1.0) at each index along a new axis, and `off_value` (0.0) elsewhere.

    An index outside 0..depth-1 gives a row of `off_value`.
    """
    axis = layout.axis_of(axis, indices.rank + 1)
    classes = layout.iota(*valid_shape([depth]), *[1] * (indices.rank - axis))
    on = literal(1.0) if on_value is None else layout.conform(on_value, [], "'on_value'")
    off = literal(0) if off_value is None else layout.conform(off_value, [], "'off_value'")
    return where(equal(layout.expand(as_integers(indices), axis), classes), on, off)
