"""Maths that reads the same on a scalar of a formula and on a tensor of a graph."""

import math
from abc import ABC, abstractmethod
from typing import Self, TypeVar

from trainops.base.dtypes import DType

COMPARISONS = frozenset({"eq", "ne", "lt", "le"})


class Algebraic(ABC):
    """A symbolic value. `==` keeps its usual meaning, so that values can be dictionary keys."""

    __slots__ = ()
    dtype: DType

    @abstractmethod
    def apply(self, op: str, *operands: Self | float) -> Self:
        """The scalar operation `op` on `operands`, of which `self` is one."""

    @abstractmethod
    def cast(self, dtype: DType) -> Self: ...

    def __bool__(self) -> bool:
        raise TypeError("a symbolic value has no truth value: use where()")

    def __neg__(self) -> Self:
        return self.apply("neg", self)

    def __abs__(self) -> Self:
        return self.apply("abs", self)

    def __invert__(self) -> Self:
        return self.apply("not", self)

    def __add__(self, other: Self | float) -> Self:
        return self.apply("add", self, other)

    def __radd__(self, other: float) -> Self:
        return self.apply("add", other, self)

    def __sub__(self, other: Self | float) -> Self:
        return self.apply("sub", self, other)

    def __rsub__(self, other: float) -> Self:
        return self.apply("sub", other, self)

    def __mul__(self, other: Self | float) -> Self:
        return self.apply("mul", self, other)

    def __rmul__(self, other: float) -> Self:
        return self.apply("mul", other, self)

    def __truediv__(self, other: Self | float) -> Self:
        """Integers divide towards zero, and by zero give zero."""
        return self.apply("div", self, other)

    def __rtruediv__(self, other: float) -> Self:
        return self.apply("div", other, self)

    def __pow__(self, other: Self | float) -> Self:
        return self.apply("pow", self, other)

    def __lt__(self, other: Self | float) -> Self:
        return self.apply("lt", self, other)

    def __le__(self, other: Self | float) -> Self:
        return self.apply("le", self, other)

    def __gt__(self, other: Self | float) -> Self:
        return self.apply("lt", other, self)

    def __ge__(self, other: Self | float) -> Self:
        return self.apply("le", other, self)

    def __and__(self, other: Self | int) -> Self:
        return self.apply("and", self, other)

    def __or__(self, other: Self | int) -> Self:
        return self.apply("or", self, other)

    def __xor__(self, other: Self | int) -> Self:
        return self.apply("xor", self, other)

    def __rshift__(self, bits: int) -> Self:
        return self.apply("shr", self, bits)


X = TypeVar("X", bound=Algebraic)


def where(condition: X, if_true: X | float, if_false: X | float) -> X:
    return condition.apply("where", condition, if_true, if_false)


def equal(x: X, y: X | float) -> X:
    return x.apply("eq", x, y)


def not_equal(x: X, y: X | float) -> X:
    return x.apply("ne", x, y)


def maximum(x: X, y: X | float) -> X:
    """NaN if either is NaN."""
    return x.apply("max", x, y)


def minimum(x: X, y: X | float) -> X:
    return x.apply("min", x, y)


def remainder(x: X, y: X | float) -> X:
    """What `/` leaves over: it has the sign of `x`."""
    return x.apply("rem", x, y)


def sqrt(x: X) -> X:
    return x.apply("sqrt", x)


def rsqrt(x: X) -> X:
    """1 / sqrt(x), which a half type rounds once."""
    return x.apply("rsqrt", x)


def exp(x: X) -> X:
    return x.apply("exp", x)


def log(x: X) -> X:
    return x.apply("log", x)


def log1p(x: X) -> X:
    return x.apply("log1p", x)


def tanh(x: X) -> X:
    return x.apply("tanh", x)


def floor(x: X) -> X:
    return x.apply("floor", x)


def sign(x: X) -> X:
    return where(x > 0, 1, where(x < 0, -1, x))


def is_nan(x: X) -> X:
    return not_equal(x, x)


def nan_to_zero(x: X, condition: X) -> X:
    """Where `condition` holds, 0 in place of NaN. Other values stay, and so do their derivatives."""
    return where(condition & is_nan(x), 0, x)


def is_finite(x: X) -> X:
    return x.apply("abs", x) < math.inf
