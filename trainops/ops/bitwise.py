"""Operations on the bits of integers. The result keeps the operands' dtype."""

import operator
from collections.abc import Callable

import numpy as np

from trainops.base.dtypes import UINT64, is_integer
from trainops.compiler.graph.elementwise import cast, elementwise, promote, scalar
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.algebra import maximum, minimum
from trainops.errors import InputError
from trainops.ops.registry import op


def _integers(*operands: Tensor) -> list[Tensor]:
    if wrong := [x.dtype.name for x in operands if not is_integer(x.dtype)]:
        raise InputError(f"expected integers, not {wrong[0]}")
    return promote(*operands)


def _binary(name: str, doc: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @op("z", names=name, doc=doc)
    def binary(x: Tensor, y: Tensor) -> Tensor:
        return function(*_integers(x, y))


def _distance(y: Tensor) -> Tensor:
    return minimum(maximum(y, 0), 8 * y.dtype.itemsize - 1)


def _left_shift(x: Tensor, y: Tensor) -> Tensor:
    power = elementwise("shr", scalar(1 << 63, UINT64), 63 - _distance(y).cast(UINT64))
    return cast(x.cast(UINT64) * power, x.dtype, weak=x.weak)


_binary("BitwiseAnd", "The bits that are set in both.", operator.and_)
_binary("BitwiseOr", "The bits that are set in either.", operator.or_)
_binary("BitwiseXor", "The bits that are set in just one.", operator.xor)
_binary("LeftShift", "x * 2**y, wrapping round. `y` is held between 0 and the last bit.", _left_shift)
_binary(
    "RightShift",
    "x // 2**y. `y` is held between 0 and the last bit.",
    lambda x, y: elementwise("shr", x, _distance(y)),
)


@op("y")
def Invert(x: Tensor) -> Tensor:
    """Flips every bit."""
    return ~_integers(x)[0]


@op("y")
def PopulationCount(x: Tensor) -> Tensor:
    """How many bits are set, as uint8."""
    (x,) = _integers(x)
    bits = x.cast(UINT64) & scalar(256**x.dtype.itemsize - 1, UINT64)
    # Neighbouring counts are added in fields of twice the width, until one field holds them all.
    for width in (1, 2, 4, 8, 16, 32):
        field = scalar((2**64 - 1) // (2**width + 1), UINT64)
        bits = (bits & field) + ((bits >> width) & field)
    return bits.cast(np.dtype(np.uint8))
