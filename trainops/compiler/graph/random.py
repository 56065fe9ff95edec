"""Random tensors as pure functions of the seed, the step, the scope's key and the element's place."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import xxhash

from trainops.base.dtypes import FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, DType, exact_integers
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.elementwise import scalar
from trainops.compiler.graph.nodes import Shape, Tensor
from trainops.compiler.scalar.algebra import log, remainder, sqrt, where
from trainops.errors import InputError

_TRUNCATION_TRIES = 8  # All eight fall outside two standard deviations once in 5e10 draws.
# Up to here, the remainders of 63 random bits are equally likely to a part in a thousand or better.
_EVEN_REMAINDERS = 1 << 53


def _mix64(key: Tensor, added: Tensor | int) -> Tensor:
    """The SplitMix64 finaliser of a sum. An initialiser's constant keys are mixed without a node a step."""

    def mixed(x: Any, number: Callable[[int], Any]) -> Any:
        x = x + (number(added) if isinstance(added, int) else added.cast(UINT64))
        x = (x ^ (x >> 30)) * number(0xBF58476D1CE4E5B9)
        x = (x ^ (x >> 27)) * number(0x94D049BB133111EB)
        return x ^ (x >> 31)

    if key.value is not None and isinstance(added, int):
        return scalar(mixed(key.value, np.uint64), UINT64)
    result: Tensor = mixed(key, lambda number: scalar(number, UINT64))
    return result


def _mix32(x: Tensor) -> Tensor:
    """The `lowbias32` hash: 32-bit products vectorise where 64-bit ones do not."""
    x = (x ^ (x >> 16)) * 0x7FEB352D
    x = (x ^ (x >> 15)) * 0x846CA68B
    return x ^ (x >> 16)


class Stream:
    """The draws of one random call. A `fixed` stream is the same at every step."""

    def __init__(self, *, fixed: bool = False, salt: tuple[int, ...] = ()) -> None:
        graph = current()
        key = graph.scope.key
        name = repr((graph.seed, key, graph.draws[key], *(salt if any(salt) else ())))
        graph.draws[key] += 1
        self._key = scalar(xxhash.xxh3_64_intdigest(name.encode()), UINT64)
        if not fixed:
            self._key = _mix64(self._key, graph.step)
            for number in graph.scope.passes:
                self._key = _mix64(self._key, number)

    def _advance(self) -> None:
        self._key = _mix64(self._key, 0x9E3779B97F4A7C15)

    def _bits(self, shape: Shape) -> Tensor:
        self._advance()
        place = layout.iota(*shape)
        if place.size > 1 << 32:
            raise InputError("a random tensor can have at most 2**32 elements")
        # A constant scalar would be compiled in. With an axis it is loaded, and initialisers share a kernel.
        key = layout.reshape(self._key, [1]) if shape and self._key.value is not None else self._key
        return _mix32(_mix32(place.cast(UINT32) + key.cast(UINT32)) ^ (key >> 32).cast(UINT32))

    def integers(self, shape: Shape, bits: int) -> Tensor:
        """Uniform in 0..2**bits-1, for 1 to 31 or 33 to 63 bits."""
        if bits < 32:
            return (self._bits(shape) >> 32 - bits).cast(INT32)
        return self.integers(shape, bits - 32).cast(INT64) * (1 << 32) + self._bits(shape).cast(INT64)

    def below(self, shape: Shape, count: Tensor) -> Tensor:
        """Uniform in 0..count-1, for a uint64 scalar."""
        small = remainder(self.integers(shape, 63).cast(UINT64), count)
        if count.value is not None and count.value <= _EVEN_REMAINDERS:
            return small
        # The whole part of `count` times a fraction of 96 bits, by long multiplication.
        carry, halves = scalar(0, UINT64), (count & 0xFFFFFFFF, count >> 32)
        for _ in range(3):
            digit = self._bits(shape).cast(UINT64)
            carry = ((digit * halves[0] + (carry & 0xFFFFFFFF)) >> 32) + digit * halves[1] + (carry >> 32)
        return where(count <= _EVEN_REMAINDERS, small, carry)

    def uniform(self, shape: Shape, dtype: DType) -> Tensor:
        """Uniform in [0, 1)."""
        steps = exact_integers(dtype)
        return self.integers(shape, steps.bit_length() - 1).cast(dtype) * (1 / steps)

    def normal(self, shape: Shape, dtype: DType) -> Tensor:
        wide = FLOAT64 if dtype == FLOAT64 else FLOAT32
        radius = sqrt(-2 * log(1 - self.uniform(shape, wide)))
        angle = self.uniform(shape, wide) * (2 * math.pi)
        return (radius * angle.apply("cos", angle)).cast(dtype)

    def truncated_normal(self, shape: Shape, dtype: DType) -> Tensor:
        """Normal, drawn again wherever it lies more than two standard deviations out."""
        starts = []
        for _ in range(_TRUNCATION_TRIES):
            starts.append(copy.copy(self))
            for _ in range(4 if dtype == FLOAT64 else 2):
                self._advance()
        # The last try that falls inside counts, so constants seldom need the earlier ones.
        value = starts.pop().normal(shape, dtype)
        while starts and (value.value is None or (abs(value.value) >= 2).any()):
            value = where(abs(value) < 2, value, starts.pop().normal(shape, dtype))
        return where(abs(value) < 2, value, 0)
