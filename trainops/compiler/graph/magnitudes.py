"""Sums of squares that neither overflow nor vanish while their root would fit."""

from trainops.base.dtypes import FLOAT64
from trainops.compiler.graph.elementwise import cast
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.algebra import where


def safe_unit(largest: Tensor) -> Tensor:
    """A factor that lets numbers up to `largest` be squared and summed in their float32 or float64.

    It is a power of two, and 1 for numbers of any ordinary size, so it changes no digit.
    """
    edge, factor = (2.0**450, 2.0**600) if largest.dtype == FLOAT64 else (2.0**40, 2.0**90)
    unit = where(largest > edge, 1 / factor, where(largest < 1 / edge, factor, 1))
    return cast(unit, largest.dtype)
