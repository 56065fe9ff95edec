"""The values that an integer tensor can hold, as far as that shows before step 1."""

from dataclasses import dataclass

import numpy as np

from trainops.base.dtypes import BOOL, DType
from trainops.compiler.graph.nodes import Dim, bound

# No integer type reaches this far, so a larger number would say nothing more.
_VAST = 1 << 65


@dataclass(frozen=True)
class Span:
    """From `low` to `high`. A `loose` one stems from the mere limits of a type of 32 bits or more."""

    low: int
    high: int
    loose: bool = False

    @staticmethod
    def of_type(dtype: DType) -> "Span":
        if dtype == BOOL:
            return Span(0, 1)
        return Span(int(np.iinfo(dtype).min), int(np.iinfo(dtype).max), loose=dtype.itemsize >= 4)

    def fits(self, dtype: DType) -> bool:
        limits = Span.of_type(dtype)
        return limits.low <= self.low and self.high <= limits.high

    def __or__(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), max(self.high, other.high), self.loose or other.loose)

    def __neg__(self) -> "Span":
        return Span(-self.high, -self.low, self.loose)

    def __abs__(self) -> "Span":
        return Span(0, max(-self.low, self.high), self.loose)

    def __add__(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high, self.loose or other.loose)

    def __sub__(self, other: "Span") -> "Span":
        return self + -other

    def __mul__(self, other: "Span") -> "Span":
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Span(min(corners), max(corners), self.loose or other.loose)

    def __pow__(self, other: "Span") -> "Span":
        size = min(max(abs(self).high, 1) ** min(max(other.high, 0), 65), _VAST)
        return Span(-size if self.low < 0 else 0, size, self.loose or other.loose)

    def summed(self, terms: Dim) -> "Span":
        """That of a sum of up to so many values."""
        return self * Span(0, bound(terms))

    def multiplied(self, factors: Dim) -> "Span":
        return self ** Span(0, bound(factors))
