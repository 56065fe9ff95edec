"""The global norm of gradients, and bounding it."""

import functools
import operator
from collections.abc import Sequence

from trainops.base.dtypes import FLOAT32, FLOAT64
from trainops.compiler.graph.alerts import keep, require
from trainops.compiler.graph.contraction import reduce, reduce_sum
from trainops.compiler.graph.elementwise import cast
from trainops.compiler.graph.magnitudes import safe_unit
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.algebra import maximum, minimum, sqrt, where


def global_norm(gradients: Sequence[Tensor]) -> Tensor:
    norm, unit = _norm_in_units(gradients)
    return norm if unit is None else norm / unit


def clip_to_norm(gradients: Sequence[Tensor], limit: Tensor) -> list[Tensor]:
    """The gradients, scaled down if need be so that together they have a norm of `limit`."""
    limit = cast(limit, FLOAT64)
    keep(require(limit > 0, lambda value: f"'clip_norm' must be above 0, not {value}", limit))
    norm, unit = _norm_in_units(gradients)
    if unit is None:
        return [_scaled(g, minimum(limit / norm, 1)) for g in gradients]
    fits = limit / norm * unit >= 1
    unit, scale = where(fits, 1, unit), where(fits, 1, limit / norm)
    return [g * unit * scale if g.dtype == FLOAT64 else _scaled(g, unit * scale) for g in gradients]


def _norm_in_units(gradients: Sequence[Tensor]) -> tuple[Tensor, Tensor | None]:
    """float64 has no wider type to hold its squares, so such gradients are first multiplied by a unit."""
    wide = [cast(g, FLOAT64) for g in gradients]
    if all(g.dtype != FLOAT64 for g in gradients):
        return _norm(wide), None
    unit = safe_unit(functools.reduce(maximum, [reduce("max", abs(g)) for g in wide]))
    return _norm([g * unit for g in wide]), unit


def _norm(parts: Sequence[Tensor]) -> Tensor:
    return sqrt(functools.reduce(operator.add, [reduce_sum(g * g) for g in parts]))


def _scaled(g: Tensor, scale: Tensor) -> Tensor:
    """`g * scale`, for a float64 scale that may be too small for the dtype of `g`."""
    if g.dtype != FLOAT32:
        return g * cast(scale, FLOAT64, weak=True)
    # Two float32 factors keep the update's loop out of float64.
    unit = where(scale < 2.0**-100, 2.0**-100, 1)
    return g * cast(unit, FLOAT32) * cast(scale / unit, FLOAT32)
