"""The 57 Apply ops: each update rule in its dense, sparse, Resource and ref forms."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from trainops.base.dtypes import Array, is_half, is_inexact
from trainops.compiler.graph import layout
from trainops.compiler.graph.alerts import keep, require, warn_once
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.control import flushed, update
from trainops.compiler.graph.elementwise import meet
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.graph.rows import as_integers, checked
from trainops.compiler.graph.state import State
from trainops.compiler.scalar.algebra import equal
from trainops.compiler.scalar.formula import Scalar
from trainops.errors import InputError
from trainops.ops.registry import Parameter, op
from trainops.ops.values import as_scalar
from trainops.optim import rules as rules
from trainops.optim.family import FAMILIES, Family

_COMPARE = {">": operator.gt, ">=": operator.ge, "<=": operator.le}
_DECAY_RATES = ("beta1", "beta2", "beta", "rho", "momentum")
_BLOCK = 1 << 16


def apply_rule(
    family: Family,
    states: Sequence[State],
    gradient: Tensor,
    hyperparameters: Mapping[str, Tensor],
    attributes: Mapping[str, bool],
    indices: Tensor | None = None,
    *,
    distinct: bool = False,
) -> Tensor:
    """Update a variable and its slots, at every row or at checked `indices`."""
    var = states[0]
    _check_states(family, states)
    shape = var.shape if indices is None else (*indices.shape, *var.shape[1:])
    gradient = layout.conform(
        meet(gradient, var.dtype, "the gradient"), shape, f"the gradient of '{var.name}'"
    )
    settings = {name: _setting(name, hyperparameters[name], var) for name in family.hyperparameters}
    _check_limits(family, settings, attributes)
    if family.rebuilds_from:
        _audit_fresh_slot(family, var, states[1 + list(family.slots).index(family.rebuilds_from)])
    # A constant exponent lets the compiler drop the general power.
    power = settings["lr_power"].value if "lr_power" in settings else None

    def rule(*scalars: Scalar) -> list[Scalar]:
        inputs = dict(zip(["var", *family.slots, family.gradient, *settings], scalars, strict=True))
        if power is not None:
            inputs["lr_power"] = scalars[0].tracer.constant(power, var.dtype)
        new_var, *slots = family.rule(**inputs, **attributes)
        return [new_var, *map(flushed, slots)]

    return update(states, rule, [gradient, *settings.values()], indices=indices, distinct=distinct)


def _check_states(family: Family, states: Sequence[State]) -> None:
    var = states[0]
    if not is_inexact(var.dtype) or (var.dtype.kind == "c" and not family.takes_complex):
        raise InputError(f"{family.name} cannot update '{var.name}', which is {var.dtype.name}")
    for slot in states[1:]:
        if (slot.dtype, slot.shape) != (var.dtype, var.shape):
            raise InputError(
                f"the slot '{slot.name}' is {slot.dtype.name}{show(slot.shape)}, "
                f"but its variable '{var.name}' is {var.dtype.name}{show(var.shape)}"
            )


def _setting(name: str, given: Tensor, var: State) -> Tensor:
    given = as_scalar(given, name)
    if name == "global_step":
        given = as_integers(given, "'global_step'")
    rounded = meet(given, var.dtype, f"'{name}'")
    if is_half(var.dtype) and given.dtype != var.dtype:
        keep(_rounding_warning(name, given, rounded))
    return rounded


def _rounding_warning(name: str, given: Tensor, rounded: Tensor) -> list[Tensor]:
    """One for all the variables of a dtype, if a setting is rounded to where it does nothing."""

    def describe(before: Array, after: Array) -> str:
        change = f"{name} = {float(before):g} to {float(after):g}"
        return f"{after.dtype.name} rounds {change}; change it or use float32"

    graph, limit = current(), 1 if name in _DECAY_RATES else 0
    if (key := ("rounding", graph.site, name, rounded)) in graph.resources:
        return []
    graph.resources[key] = None
    spoilt = (equal(rounded, 0) & ~equal(given, 0)) | (equal(rounded, limit) & ~equal(given, limit))
    return warn_once(spoilt, describe, given, rounded)


def _check_limits(family: Family, settings: Mapping[str, Tensor], attributes: Mapping[str, bool]) -> None:
    for name, relation in family.limits.items():
        if name == "lr" and attributes.get("multiply_linear_by_lr"):
            relation = ">="
        wanted = f"'{name}' must be {relation} 0"
        holds = _COMPARE[relation](settings[name], 0)
        keep(require(holds, lambda value, wanted=wanted: f"{wanted}, not {value}", settings[name]))


def _audit_fresh_slot(family: Family, var: State, slot: State) -> None:
    site = current().site

    def audit(arrays: dict[str, Array]) -> str | None:
        if not _is_zero(arrays[slot.key]) or _is_zero(arrays[var.key]):
            return None
        return (
            f"{site}: {family.name} rebuilds '{var.name}' from its slots, and '{slot.name}' is still zero: "
            "the present non-zero weights will be wiped"
        )

    current().audits.append(audit)


def _is_zero(array: Array) -> bool:
    """Stops at the first block that is not, so that a large table in use costs little."""
    flat = array.reshape(-1)
    return not any(flat[start : start + _BLOCK].any() for start in range(0, flat.size, _BLOCK))


def _register(family: Family, *, sparse: bool, resource: bool) -> None:
    gradient = "grad" if sparse else family.gradient
    parameters = []
    for name in family.inputs:
        kind = State if name in ("var", *family.slots) else Tensor
        parameters.append(Parameter(gradient if name == family.gradient else name, kind))
        if sparse and name == family.gradient:
            parameters.append(Parameter("indices", Tensor))
    flags = {"use_locking": False, **family.attributes}
    parameters += [Parameter(name, bool, default) for name, default in flags.items()]

    summary, _, formula = family.doc.partition("\n")
    rows = "\nIt updates the rows in `indices`, one after another." if sparse else ""

    @op(
        "" if resource else "out",
        names=f"{'Resource' * resource}{'Sparse' * sparse}Apply{family.name}",
        doc=f"{summary}{rows}\n{formula}",
        stateful=True,
        parameters=parameters,
    )
    def apply(**given: Any) -> Tensor:
        states = [given[name] for name in ("var", *family.slots)]
        attributes = {name: given[name] for name in family.attributes if name in given}
        indices = _row_indices(given["indices"], states[0]) if sparse else None
        return apply_rule(family, states, given[gradient], given, attributes, indices)


def _row_indices(indices: Tensor, var: State) -> Tensor:
    if not var.shape:
        raise InputError(f"'{var.name}' is a scalar, and has no rows to update")
    if indices.rank != 1:
        raise InputError(f"'indices' must be a vector, not of shape {show(indices.shape)}")
    return checked(indices, var.shape[0])


for _family in FAMILIES.values():
    for _sparse in (False, True)[: 1 + _family.has_sparse_form]:
        for _resource in (True, False)[: 1 + _family.has_ref_form]:
            _register(_family, sparse=_sparse, resource=_resource)
