"""Keeping what lies between an op's input and its result from overflowing or vanishing."""

from collections.abc import Callable

from trainops.base.dtypes import FLOAT32, FLOAT64, is_half
from trainops.compiler.graph.elementwise import cast
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.algebra import where


def in_single(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(x)`, which for a half type is computed in float32 and rounded once."""
    return cast(function(cast(x, FLOAT32)), x.dtype) if is_half(x.dtype) else function(x)


def safe_unit(largest: Tensor) -> Tensor:
    """A factor that lets numbers up to `largest` be squared and summed in their float32 or float64.

    It is a power of two, and 1 for numbers of any ordinary size, so it changes no digit.
    """
    edge, factor = (2.0**450, 2.0**600) if largest.dtype == FLOAT64 else (2.0**40, 2.0**80)
    unit = where(largest > edge, 1 / factor, where(largest < 1 / edge, factor, 1))
    return cast(unit, largest.dtype, weak=largest.weak)
