"""Ops that write variables: whole, by rows, or at coordinates."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from trainops.base.dtypes import BOOL, FLOAT64, Array, DType, finite_range, is_integer
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.alerts import keep, require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import reduce, reduce_sum
from trainops.compiler.graph.control import update
from trainops.compiler.graph.elementwise import literal
from trainops.compiler.graph.integers import Overflow, exactly, fitted, held_in
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.rows import Rows, checked, flatten, take
from trainops.compiler.graph.state import State
from trainops.compiler.scalar.algebra import maximum, minimum
from trainops.compiler.scalar.formula import Scalar
from trainops.errors import InputError
from trainops.ops.arithmetic import nonzero_divisor
from trainops.ops.indexing import Coordinates
from trainops.ops.registry import op

Combine = Callable[[Any, Any], Any]

_GROWING: dict[Combine, np.ufunc] = {
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
}


def _replace(old: Scalar, new: Scalar) -> Scalar:
    return new


def _write(var: State, value: Tensor, combine: Combine) -> Tensor:
    value = layout.conform(held_in(value, var.dtype, "the value"), var.shape, f"the value for '{var.name}'")
    _check_arithmetic(var, combine)
    if _could_wrap(var, combine):
        value, combine = fitted(exactly(combine, current().read(var), value), var.dtype), _replace
    return update([var], lambda old, new: [combine(old, new)], [value])


def _check_arithmetic(var: State, combine: Combine) -> None:
    ordered = combine in (minimum, maximum)
    if (var.dtype.kind == "b" and combine is not _replace) or (var.dtype.kind == "c" and ordered):
        raise InputError(f"this op cannot update '{var.name}', which is {var.dtype.name}")


def _could_wrap(var: State, combine: Combine) -> bool:
    return is_integer(var.dtype) and combine in _GROWING and not current().as_tensorflow


def _final_values(old: Array, places: Array, updates: Array, ufunc: np.ufunc) -> list[Array]:
    """What each update's row comes to in unbounded integers, and whether that is beyond the dtype."""
    _, first, inverse = np.unique(places, return_index=True, return_inverse=True)
    exact = object if old.itemsize == 8 else FLOAT64
    ufunc.at(new := old[first].astype(exact), inverse, updates.astype(exact))
    low, high = finite_range(old.dtype)
    return [np.clip(new, -1e300, 1e300).astype(FLOAT64)[inverse], ((new < low) | (new > high))[inverse]]


def _update_rows(var: State, rows: Rows, combine: Combine, axes: int = 1) -> Tensor:
    graph = current()
    if _could_wrap(var, combine):
        table = layout.reshape(graph.read(var), [math.prod(var.shape[:axes]), *var.shape[axes:]])
        old = take(table, rows.indices)
        # The slow, exact check is for the steps where all updates together could reach a limit.
        low, high = finite_range(var.dtype)
        is_safe = literal(False)
        if combine in (operator.add, operator.sub):
            before = old.cast(FLOAT64)
            change = combine(0, rows.values.cast(FLOAT64))
            fall, rise = (reduce_sum(part(change, 0)) for part in (minimum, maximum))
            is_safe = reduce("min", (before + fall >= low * 0.99) & (before + rise <= high * 0.99))
        with graph.under(graph.guard_where(~is_safe)):
            types = Type(FLOAT64, old.shape), Type(BOOL, old.shape)
            new, wrong = routines.call(_final_values, [old, *rows], *types, settings=(_GROWING[combine],))
            keep(require(~wrong, Overflow(var.dtype), new, wrong))
    return update(
        [var], lambda old, new: [combine(old, new)], [rows.values], indices=rows.indices, indexed_axes=axes
    )


def _scatter(var: State, indices: Tensor, updates: Tensor, combine: Combine) -> Tensor:
    if not var.shape:
        raise InputError(f"'{var.name}' is a scalar, and has no rows to update")
    _check_arithmetic(var, combine)
    shape = (*indices.shape, *var.shape[1:])
    updates = held_in(updates, var.dtype, "'updates'")
    updates = (
        layout.conform(updates, shape, "'updates'") if updates.shape else layout.broadcast(updates, shape)
    )
    if combine is operator.truediv and is_integer(var.dtype):
        keep(nonzero_divisor(updates))
    return _update_rows(var, flatten(checked(indices, var.shape[0]), updates), combine)


@op("output_ref", stateful=True)
def Assign(ref: State, value: Tensor, validate_shape: bool = True, use_locking: bool = True) -> Tensor:
    """Sets a variable to a value of its shape, and gives the new value."""
    return _write(ref, value, _replace)


@op("", stateful=True)
def AssignVariableOp(resource: State, value: Tensor, validate_shape: bool = False) -> None:
    """Sets a variable to a value of its shape."""
    _write(resource, value, _replace)


@op("value")
def ReadVariableOp(resource: State, dtype: DType | None = None) -> Tensor:
    """A variable's value at this line."""
    if dtype is not None and dtype != resource.dtype:
        raise InputError(f"'{resource.name}' is {resource.dtype.name}, not {dtype.name}")
    return current().read(resource)


def _register_whole(name: str, combine: Combine, action: str) -> None:
    @op(
        "output_ref",
        names=f"Assign{name}",
        doc=f"{action} a variable, and gives the new value.",
        stateful=True,
    )
    def ref_form(ref: State, value: Tensor, use_locking: bool = False) -> Tensor:
        return _write(ref, value, combine)

    @op("", names=f"Assign{name}VariableOp", doc=f"{action} a variable.", stateful=True)
    def resource_form(resource: State, value: Tensor) -> None:
        _write(resource, value, combine)


def _register_rows(name: str, combine: Combine, formula: str) -> None:
    doc = f"For each index in turn: {formula}. `updates` may be a scalar."

    @op("output_ref", names=f"Scatter{name}", doc=doc, stateful=True)
    def ref_form(
        ref: State, indices: Tensor, updates: Tensor, use_locking: bool = name == "Update"
    ) -> Tensor:
        return _scatter(ref, indices, updates, combine)

    @op("", names=f"ResourceScatter{name}", doc=doc, stateful=True)
    def resource_form(resource: State, indices: Tensor, updates: Tensor) -> None:
        _scatter(resource, indices, updates, combine)


def _register_coordinates(name: str, combine: Combine, action: str, *, resource: bool) -> None:
    @op(
        "" if resource else "output_ref",
        names=f"{'Resource' * resource}ScatterNd{name}",
        doc=f"{action} the slices of a variable whose coordinates lie along the last axis of `indices`.",
        stateful=True,
    )
    def scatter(
        ref: State,
        indices: Tensor,
        updates: Tensor,
        use_locking: bool = resource or name == "Update",
        bad_indices_policy: str = "",
    ) -> Tensor:
        _check_arithmetic(ref, combine)
        at = Coordinates(ref.shape, indices, bad_indices_policy)
        return _update_rows(ref, at.rows(held_in(updates, ref.dtype, "'updates'")), combine, at.depth)


_register_whole("Add", operator.add, "Adds a value to")
_register_whole("Sub", operator.sub, "Subtracts a value from")
_register_rows("Update", _replace, "row = update")
_register_rows("Add", operator.add, "row += update")
_register_rows("Sub", operator.sub, "row -= update")
_register_rows("Mul", operator.mul, "row *= update")
_register_rows("Div", operator.truediv, "row /= update")
_register_rows("Min", minimum, "row = min(row, update)")
_register_rows("Max", maximum, "row = max(row, update)")
for _resource in (False, True):
    _register_coordinates("Update", _replace, "Replaces", resource=_resource)
    _register_coordinates("Add", operator.add, "Adds to", resource=_resource)
    _register_coordinates("Sub", operator.sub, "Subtracts from", resource=_resource)
