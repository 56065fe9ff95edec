"""Sorting along an axis."""

from trainops.base.dtypes import INT32, INT64
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.builder import Type
from trainops.compiler.graph.nodes import Tensor
from trainops.errors import InputError
from trainops.ops.indexing import GatherV2
from trainops.ops.registry import op
from trainops.ops.segments import top_places


def _places(rows: Tensor, direction: str) -> Tensor:
    if rows.dtype.kind == "c":
        raise InputError("complex numbers have no order")
    if direction.upper() == "DESCENDING":
        return top_places(rows, layout.fixed(rows.shape[-1]))
    if direction.upper() != "ASCENDING":
        raise InputError(f"'direction' must be 'ASCENDING' or 'DESCENDING', not '{direction}'")
    return routines.call(routines.ascending_places, [rows], Type(INT64, rows.shape), leading=rows.rank - 1)[0]


@op()
def Sort(values: Tensor, axis: int = -1, direction: str = "ASCENDING") -> Tensor:
    """The values in 'ASCENDING' or 'DESCENDING' order along an axis. NaN counts as the largest."""
    rows = layout.move_axis(values, axis := layout.axis_of(axis, values.rank), -1)
    return layout.move_axis(GatherV2(rows, _places(rows, direction), -1, rows.rank - 1), -1, axis)


@op()
def ArgSort(values: Tensor, axis: int = -1, direction: str = "ASCENDING", stable: bool = True) -> Tensor:
    """The positions from which Sort takes its values. Equal values always keep their order."""
    rows = layout.move_axis(values, axis := layout.axis_of(axis, values.rank), -1)
    return layout.move_axis(_places(rows, direction), -1, axis).cast(INT32)
