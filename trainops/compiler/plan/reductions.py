"""Lowering reductions. Their order depends on the shape alone, however the input is laid out or fused."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from trainops.base.dtypes import INT32, DType
from trainops.compiler.graph.nodes import Shape, bounds
from trainops.compiler.plan import strides
from trainops.compiler.plan.emitter import Emitter
from trainops.compiler.plan.instructions import COLUMNS_AT_ONCE, Access, Buffer, Length, Loop, Reduction, most
from trainops.compiler.plan.locations import Kernel
from trainops.compiler.scalar.algebra import equal, not_equal, where
from trainops.compiler.scalar.blocks import block_of
from trainops.compiler.scalar.formula import Formula, Scalar, trace
from trainops.compiler.scalar.reducing import ROW_LANES
from trainops.compiler.scalar.reference import accumulator_dtype

_BAND_UNIT = 32
_LONG_ROW = 32


class _Terms(NamedTuple):
    shape: Sequence[Length]
    formula: Formula
    loads: Sequence[Access]


def _held_in(place: Access, shape: Sequence[Length]) -> _Terms:
    return _Terms(shape, trace(lambda x: [x], [place.dtype]), [place])


def _scratch(dtype: DType, sizes: Sequence[int]) -> Access:
    size, *steps = strides.contiguous([1, *sizes])
    return Access(Buffer(dtype, size), 0, tuple(steps))


def reduce(e: Emitter, kernel: Kernel, value: Scalar, kind: str, axes: Sequence[int], store: Access) -> None:
    if kind.startswith("arg") and _is_along_long_rows(kernel.shape, axes):
        kind, value = "min", _place_if_best(e, kernel, value, kind.removeprefix("arg"), axes[0])
    terms = _Terms(e.places.lengths(kernel.shape), kernel.tracer.finish([value]), list(kernel.loads))
    block = block_of(kind, [*map(most, terms.shape)], axes)
    if block and isinstance(terms.shape[block[0]], int):
        terms = _by_blocks(e, terms, kind, axes, *block)
    _emit(e, terms, kind, axes, store)


def _is_along_long_rows(shape: Shape, axes: Sequence[int]) -> bool:
    return [*axes] == [len(shape) - 1] and isinstance(shape[-1], int) and _LONG_ROW <= shape[-1] < 1 << 31


def _place_if_best(e: Emitter, kernel: Kernel, value: Scalar, kind: str, axis: int) -> Scalar:
    """Two passes in whole vectors are quicker than one that remembers where it saw the best."""
    *others, length = bounds(kernel.shape)
    best = strides.stretched(_scratch(value.dtype, [*others, 1]), (*others, 1), axis + 1)
    reduce(e, kernel, value, kind, [axis], best)
    place = kernel.load(Access(None, 0, (*[0] * axis, 1))).cast(INT32)
    return where(equal(value, kernel.load(best)) | not_equal(value, value), place, length)


def _by_blocks(e: Emitter, terms: _Terms, kind: str, axes: Sequence[int], cut: int, length: int) -> _Terms:
    """Reduce each block, and return their results."""
    whole, rest = divmod(most(terms.shape[cut]), length)
    shape = [1 if axis in axes else size for axis, size in enumerate(terms.shape)]
    shape[cut] = whole + bool(rest)
    dtype = terms.formula.terms[terms.formula.results[0]].dtype
    partial = _scratch(accumulator_dtype(kind, dtype), [*map(most, shape)])
    for first, blocks, size in [(0, whole, length), (whole, 1, rest)][: 1 + bool(rest)]:
        loads = [strides.in_blocks(strides.shifted(x, cut, first * length), cut, size) for x in terms.loads]
        part = _Terms([*terms.shape[:cut], blocks, size, *terms.shape[cut + 1 :]], terms.formula, loads)
        store = strides.in_blocks(strides.shifted(partial, cut, first), cut, 1)
        _emit(e, part, kind, [axis + (axis >= cut) for axis in axes], store)
    return _held_in(partial, shape)


def _emit(e: Emitter, terms: _Terms, kind: str, axes: Sequence[int], store: Access) -> None:
    shape = terms.shape
    others = [axis for axis in range(len(shape)) if axis not in axes]
    if any(most(shape[axis]) == 0 for axis in others):
        return
    by_rows = max((axis for axis, length in enumerate(shape) if length != 1), default=-1) in axes
    if by_rows and _stays_apart(terms, axes):
        terms = _gathered(e, terms, [*others, *axes])
    kept, kept_lengths = strides.merged_axes(shape, [*terms.loads, store], others)
    reduced, reduced_lengths = strides.merged_axes(shape, terms.loads, axes)
    cut = len(kept) if by_rows else max(len(kept) - 1, 0)
    order = [*kept[:cut], *reduced, *kept[cut:]]
    lengths = (*kept_lengths[:cut], *reduced_lengths, *kept_lengths[cut:])
    *loads, store = (strides.along(access, order) for access in (*terms.loads, store))
    e.emit(
        _in_bands(
            Reduction(lengths, kind, range(cut, cut + len(reduced)), terms.formula, tuple(loads), store)
        )
    )


def _in_bands(work: Reduction) -> Reduction:
    """Very many columns as bands of fewer, which threads can share."""
    first, last, count = work.reduced.start, len(work.shape) - 1, work.shape[-1] if work.shape else 0
    if last != work.reduced.stop or not isinstance(count, int) or count <= COLUMNS_AT_ONCE:
        return work
    widths = range(min(COLUMNS_AT_ONCE, count // (4 * _BAND_UNIT) * _BAND_UNIT), 7 * _BAND_UNIT, -_BAND_UNIT)
    if not (width := next((each for each in widths if count % each == 0), 0)):
        return work
    order = [*range(first), last, *work.reduced, last + 1]
    *loads, store = (
        strides.along(strides.in_blocks(x, last, width), order) for x in (*work.loads, work.store)
    )
    shape = (*work.shape[:first], count // width, *work.shape[first:last], width)
    return replace(work, shape=shape, reduced=range(first + 1, last + 1), loads=tuple(loads), store=store)


def _stays_apart(terms: _Terms, axes: Sequence[int]) -> bool:
    """Whether the loads cut a row short, so that terms would fall into other lanes than if it lay whole."""
    apart, whole = (strides.merged_axes(terms.shape, loads, axes)[1] for loads in (terms.loads, []))
    return len(apart) > len(whole) and not (isinstance(apart[-1], int) and apart[-1] % ROW_LANES == 0)


def _gathered(e: Emitter, terms: _Terms, order: list[int]) -> _Terms:
    """The terms in contiguous scratch, with the axes in `order`."""
    shape, formula, loads = terms
    place = _scratch(formula.terms[formula.results[0]].dtype, [most(shape[axis]) for axis in order])
    place = strides.along(place, [order.index(axis) for axis in sorted(order)])
    if all(map(most, shape)):
        e.emit(Loop(tuple(shape), formula, tuple(loads), (place,)))
    return _held_in(place, shape)
