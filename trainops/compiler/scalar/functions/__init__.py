"""Transcendental functions as formulas, whose every step IEEE 754 fixes.

The C library's and NumPy's differ from one CPU to the next. These give the same bits on any CPU and
engine, are within 3 units in the last place, and are right at zeros, infinities and NaN.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from trainops.base.dtypes import FLOAT32, FLOAT64, DType, is_float
from trainops.compiler.scalar.formula import Formula, Scalar, trace
from trainops.compiler.scalar.functions import angles, exponentials, single

_Function = Callable[..., Scalar]

_DOUBLE: dict[str, _Function] = {
    "exp": exponentials.exp,
    "expm1": exponentials.expm1,
    "log": exponentials.log,
    "log1p": exponentials.log1p,
    "tanh": exponentials.tanh,
    "sinh": exponentials.sinh,
    "cosh": exponentials.cosh,
    "erf": exponentials.erf,
    "pow": exponentials.power,
    "sin": angles.sin,
    "cos": angles.cos,
    "tan": angles.tan,
    "asin": angles.asin,
    "acos": angles.acos,
    "atan": angles.atan,
    "atan2": angles.atan2,
}
SHORT: dict[str, _Function] = {
    "exp": single.exp,
    "expm1": single.expm1,
    "log": single.log,
    "log1p": single.log1p,
    "tanh": single.tanh,
    "erf": single.erf,
}
"""The float32 functions that are worth a copy in each loop."""
# Any other float32 function rounds the float64 one.
_SINGLE: dict[str, _Function] = {
    **SHORT,
    "pow": exponentials.single_power,
    "sin": single.sin,
    "cos": single.cos,
    "atan": single.atan,
}

NAMES = frozenset(_DOUBLE)


class Definition(NamedTuple):
    """A function is the first result of `usual`. If there is a `rare` formula, it takes over wherever the
    second result is true, and need not be computed elsewhere.
    """

    usual: Formula
    rare: Formula | None = None


def is_defined(op: str, dtype: DType) -> bool:
    return op in NAMES and is_float(dtype)


@functools.cache
def definition(op: str, dtype: DType) -> Definition:
    """For float32 or float64. The half types round the float32 function."""

    def widened(*args: Scalar, **settings: object) -> Scalar:
        return _DOUBLE[op](*(x.cast(FLOAT64) for x in args), **settings).cast(dtype)

    usual = (_SINGLE if dtype == FLOAT32 else {}).get(op, widened)
    if op in ("sin", "cos", "tan"):
        return Definition(
            trace(lambda x: [usual(x), angles.is_far(x)], [dtype]),
            trace(lambda x: [widened(x, reduced=angles.far_angle)], [dtype]),
        )
    return Definition(trace(lambda *args: [usual(*args)], [dtype] * (1 + (op in ("pow", "atan2")))))
