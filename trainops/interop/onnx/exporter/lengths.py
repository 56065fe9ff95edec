"""Formulas for the numbers that differ from one trace to the next."""

import itertools
import math
from collections.abc import Sequence
from typing import TypeAlias

from trainops.interop.onnx.exporter.writer import Length, Writer

Samples: TypeAlias = tuple[int, ...]
"""One number as it is in each trace."""

CONSECUTIVE = 4
"""An axis is traced at this many lengths in a row, which shows every remainder of a division by so much."""

_MOST_FACTORS = 3


class Lengths:
    """A formula is `a * product + b`, over lengths that the model reads from its tensors, or a quotient."""

    def __init__(self, writer: Writer, outer: "Lengths | None" = None) -> None:
        self._writer = writer
        self._measured: dict[Samples, str] = dict(outer._measured) if outer else {}
        self._found: dict[Samples, Length] = dict(outer._found) if outer else {}

    def measure(self, samples: Samples, value: str, axis: int) -> None:
        """Note that an axis of a value has these lengths."""
        if len(set(samples)) > 1 and samples not in self._found:
            if not (found := self._product(samples)):
                found = self._measured[samples] = self._writer.add("Shape", value, start=axis, end=axis + 1)
            self._found[samples] = found

    def find(self, samples: Samples) -> Length | None:
        if len(set(samples)) == 1:
            return samples[0]
        if found := self._found.get(samples) or self._product(samples) or self._quotient(samples):
            self._found[samples] = found
        return found

    def _product(self, samples: Samples) -> Length | None:
        writer = self._writer
        for count in range(1, _MOST_FACTORS + 1):
            for factors in itertools.combinations_with_replacement(self._measured, count):
                if line := _line([math.prod(each) for each in zip(*factors, strict=True)], samples):
                    product = writer.product(self._measured[factor] for factor in factors)
                    return writer.plus(writer.times(product, line[0]), line[1])
        return None

    def _quotient(self, samples: Samples) -> Length | None:
        """`a * ((length + c) // divisor) + b`, as strides and halves give."""
        writer = self._writer
        for (lengths, name), divisor in itertools.product(self._measured.items(), range(2, CONSECUTIVE + 1)):
            for shift in range(divisor if len({n % divisor for n in lengths}) == divisor else 0):
                if line := _line([(n + shift) // divisor for n in lengths], samples):
                    quotient = writer.add(
                        "Div", *(writer.vector([x]) for x in (writer.plus(name, shift), divisor))
                    )
                    return writer.plus(writer.times(quotient, line[0]), line[1])
        return None


def _line(xs: Sequence[int], ys: Sequence[int]) -> tuple[int, int] | None:
    """The whole slope and offset that give each y from its x, if more than two points bear them out."""
    if len(set(xs)) < 3:
        return None
    low, high = xs.index(min(xs)), xs.index(max(xs))
    slope = (ys[high] - ys[low]) // (xs[high] - xs[low])
    offset = ys[low] - slope * xs[low]
    return (slope, offset) if all(slope * x + offset == y for x, y in zip(xs, ys, strict=True)) else None
