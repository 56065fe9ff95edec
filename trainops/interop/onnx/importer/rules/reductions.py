"""Reductions, running totals and rankings."""

import functools
from collections.abc import Callable, Sequence

from trainops.base.dtypes import BOOL, FLOAT64, INT64, is_integer
from trainops.interop.onnx.importer.algebra import layout
from trainops.interop.onnx.importer.algebra.arithmetic import (
    apply,
    cast,
    narrowed,
    reduce,
)
from trainops.interop.onnx.importer.algebra.layout import axis_of, items_of, reshape
from trainops.interop.onnx.importer.algebra.lengths import as_dim
from trainops.interop.onnx.importer.algebra.values import Span, Value, call, make
from trainops.interop.onnx.importer.rules.indexing import GatherElements
from trainops.interop.onnx.importer.rules.table import rule

Reducer = Callable[[str, Value], Value]

_FORMULAS: dict[str, Callable[[Reducer, Value], Value]] = {
    "Sum": lambda over, x: over("Sum", x),
    "Mean": lambda over, x: over("Mean", x),
    "Prod": lambda over, x: over("Prod", x),
    "Max": lambda over, x: over("Any" if x.dtype == BOOL else "Max", x),
    "Min": lambda over, x: over("All" if x.dtype == BOOL else "Min", x),
    "L1": lambda over, x: over("Sum", apply("Abs", x)),
    "L2": lambda over, x: over("EuclideanNorm", apply("Abs", x) if x.rank == 0 else x),
    "SumSquare": lambda over, x: over("Sum", x * x),
    "LogSum": lambda over, x: apply("Log", over("Sum", x)),
    "LogSumExp": lambda over, x: over("LogSumExp", x),
}
_INEXACT = ("Mean", "L2", "LogSum", "LogSumExp")


def _reduction(
    name: str, /, x: Value, axes: Value | None = None, *, keepdims: int, noop_with_empty_axes: int = 0
) -> Value:
    given = [] if axes is None else items_of(axes, "the axes")
    chosen = given if given or noop_with_empty_axes else range(x.rank)

    def over(op: str, y: Value) -> Value:
        numbers = [axis for axis in chosen if isinstance(axis, int)]
        if len(numbers) == len(chosen):
            return reduce(
                op,
                apply("Abs", y) if op == "EuclideanNorm" and not chosen else y,
                numbers,
                keep=bool(keepdims),
            )
        shape = [None] * (y.rank if keepdims else y.rank - len(chosen))
        return narrowed(make(op, [y, axes], y.dtype, shape, keep_dims=bool(keepdims) or None))

    wide = cast(x, FLOAT64) if name in _INEXACT and is_integer(x.dtype) else x
    return cast(_FORMULAS[name](over, wide), x.dtype)


for _name in _FORMULAS:
    rule(f"Reduce{_name}")(functools.partial(_reduction, _name))


def position(op: str, /, x: Value, *, axis: int, keepdims: int, select_last_index: int = 0) -> Value:
    axis = axis_of(axis, x.rank)
    searched = layout.sliced(x, {axis: Span(step=-1)}) if select_last_index else x
    found = call(op, [searched, axis], INT64, [*x.shape[:axis], *x.shape[axis + 1 :]])
    found = x.shape[axis] - 1 - found if select_last_index else found
    found.is_natural = True
    return layout.expand(found, axis) if keepdims else found


def _running(op: str, /, x: Value, axis: Value, *, exclusive: int, reverse: int) -> Value:
    settings = {"exclusive": bool(exclusive) or None, "reverse": bool(reverse) or None}
    return narrowed(call(op, [x, as_dim(reshape(axis, []))], x.dtype, x.shape, **settings))


for _name in ("ArgMax", "ArgMin"):
    rule(_name)(functools.partial(position, _name))
for _name in ("CumSum", "CumProd"):
    rule(_name)(functools.partial(_running, _name.capitalize()))


@rule()
def TopK(x: Value, k: Value, *, axis: int, largest: int = 1, sorted: int = 1) -> tuple[Value, Value]:
    order = call("ArgSort", [x, axis], INT64, x.shape, direction="DESCENDING" if largest else None)
    order = make("Cast", [order, INT64], INT64, x.shape)
    order.is_natural = True
    places = layout.sliced(order, {axis: Span(stop=reshape(k, []))})
    return GatherElements(x, places, axis=axis), places


def _norm(x: Value, axes: Sequence[int], p: int) -> Value:
    if p == 2:
        return reduce("EuclideanNorm", x, axes, keep=True)
    return reduce("Sum", apply("Abs", x) ** p, axes, keep=True) ** (1 / p)


@rule()
def LpNormalization(x: Value, *, axis: int, p: int) -> Value:
    return apply("DivNoNan", x, _norm(x, [axis], p))


@rule()
def GlobalLpPool(x: Value, *, p: int) -> Value:
    return _norm(x, range(2, x.rank), p)


@rule()
def GlobalAveragePool(x: Value) -> Value:
    return reduce("Mean", x, range(2, x.rank), keep=True)


@rule()
def GlobalMaxPool(x: Value) -> Value:
    return reduce("Max", x, range(2, x.rank), keep=True)
