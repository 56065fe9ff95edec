"""Integer arithmetic that gives the true result or an error, unless the graph wraps as TensorFlow does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from trainops.base.dtypes import BOOL, FLOAT64, INT32, INT64, Array, DType, is_integer
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import TICK, current
from trainops.compiler.graph.contraction import reduce_sum
from trainops.compiler.graph.elementwise import cast, meet
from trainops.compiler.graph.nodes import Dim, Tensor, bound
from trainops.compiler.graph.rows import Rows, segment_sum
from trainops.compiler.graph.spans import Span
from trainops.errors import InputError

_MAX_DEPTH = 32
_LAST_STEP = 1 << 62


@dataclass(frozen=True)
class Overflow:
    """Describes the first value that `dtype` cannot hold. Equal ones let the graph share a check."""

    dtype: DType

    def __call__(self, values: Array, wrong: Array) -> str:
        wider = "a float type" if self.dtype.itemsize == 8 else "int64"
        return (
            f"{values[wrong].flat[0]:.15g} does not fit {self.dtype.name}: work in {wider} or, "
            "if integers are meant to wrap round, give the spec 'semantics: tensorflow'"
        )


def exactly(
    function: Callable[..., Tensor], *operands: Tensor, span: Callable[..., Span] | None = None
) -> Tensor:
    """`function(*operands)`, where `span`, or else `function` itself, gives the result's span from theirs.

    What is sure to fit costs nothing. A result of bytes, lengths or constants that may not fit gets a
    wider type. One of int32 or int64 data keeps its type, and each step checks it.
    """
    graph, result = current(), function(*operands)
    is_whole = all(is_integer(x.dtype) or x.dtype == BOOL for x in operands)
    if graph.as_tensorflow or not (is_whole and is_integer(result.dtype)):
        return result
    possible = (span or function)(*map(span_of, operands))
    assert isinstance(possible, Span)
    if possible.fits(result.dtype):
        graph.spans.setdefault(result, possible)
        return result
    # Integers are right modulo their range, so a rough value tells whether they have wrapped.
    rough = function(*(cast(x, FLOAT64) for x in operands))
    wrong = abs(rough - cast(result, FLOAT64)) >= 2.0 ** (8 * result.dtype.itemsize - 1)
    if wrong.value is not None and not wrong.value.any():
        return result
    if result.dtype.itemsize < 8 and (not possible.loose or wrong.value is not None):
        wider = INT32 if result.dtype.itemsize < 4 and possible.fits(INT32) else INT64
        return exactly(function, *(cast(x, wider) for x in operands), span=span)
    if result.weak and wrong.value is not None:
        return cast(rough, FLOAT64, weak=True)
    return graph.alias(result, *require(~wrong, Overflow(result.dtype), rough, wrong))


def count_along(x: Tensor, axes: Sequence[int] | None) -> int:
    """The most values that a reduction over these axes, or over all, combines into one."""
    return x.size if axes is None else math.prod(bound(x.shape[axis]) for axis in axes)


def exact_sum(x: Tensor, axes: Sequence[int] | None = None, keep: bool = False) -> Tensor:
    return exactly(
        lambda x: reduce_sum(x, axes, keep=keep), x, span=lambda each: each.summed(count_along(x, axes))
    )


def exact_segment_sum(rows: Rows, height: Dim) -> Tensor:
    def summed(values: Tensor) -> Tensor:
        return segment_sum(Rows(rows.indices, values), height)

    return exactly(summed, rows.values, span=lambda values: values.summed(rows.indices.size))


def fitted(x: Tensor, dtype: DType) -> Tensor:
    """Whole numbers in another integer type, which must hold them."""
    result = cast(x, dtype)
    if current().as_tensorflow or span_of(x).fits(dtype):
        return result
    wrong = abs(cast(x, FLOAT64) - cast(result, FLOAT64)) >= 2.0 ** (8 * dtype.itemsize - 1)
    return current().alias(result, *require(~wrong, Overflow(dtype), x, wrong))


def held_in(x: Tensor, dtype: DType, what: str) -> Tensor:
    """As `meet`, and no integer wraps on the way."""
    met = meet(x, dtype, what)
    return fitted(x, dtype) if is_integer(x.dtype) and is_integer(dtype) else met


def as_count(x: Tensor, dtype: DType | None) -> Tensor:
    """Lengths or positions in `dtype`, or else in int32 unless they may be too large for that."""
    if dtype is None:
        dtype = INT32 if (span := span_of(x)).loose or span.fits(INT32) else INT64
    if not is_integer(dtype):
        raise InputError(f"indices are integers, not {dtype.name}")
    return fitted(x, dtype)


def span_of(x: Tensor, depth: int = _MAX_DEPTH) -> Span:
    spans = current().spans
    if x not in spans:
        found = _derived(x, depth - 1) if depth else None
        spans[x] = found if found and found.fits(x.dtype) else Span.of_type(x.dtype)
    return spans[x]


def _derived(x: Tensor, depth: int) -> Span | None:
    if x.value is not None:
        return Span(int(x.value.min()), int(x.value.max())) if x.value.size else Span(0, 0)
    if extent := current().extents.get(x):
        return Span(0, extent.bound)
    inputs = x.node.inputs
    match x.node.primitive:
        case p.Input(name) if name == f"{TICK}step":
            return Span(0, _LAST_STEP, loose=True)
        case p.Iota():
            return Span(0, x.size)
        case p.Reduce("argmax" | "argmin"):
            return Span(0, max(inputs[0].size // max(x.size, 1) - 1, 0))
        case p.Alias() | p.Reshape() | p.View() | p.Gather() | p.Map("cast"):
            return _among(inputs[:1], depth)
        case p.Concat() | p.Map("min" | "max"):
            return _among(inputs, depth)
        case p.Map("where"):
            return _among(inputs[1:], depth)
    return None


def _among(tensors: tuple[Tensor, ...], depth: int) -> Span | None:
    if not all(is_integer(x.dtype) or x.dtype == BOOL for x in tensors):
        return None
    first, *others = (span_of(x, depth) for x in tensors)
    for other in others:
        first |= other
    return first
