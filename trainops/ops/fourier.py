"""The discrete Fourier transform as float64 matrix products, which have the same bits on every CPU."""

import math

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.memory import require_memory
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.contraction import matmul
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.reference import in_float64

Parts = tuple[Tensor, Tensor]
"""Real and imaginary."""

# Up to these lengths, a transform is one product with all the roots of unity.
_SHORT = 64
_SHORT_PRIME = 512
_BYTES_OF_ROOTS = 256


def transform(real: Tensor, imaginary: Tensor | None = None) -> Parts:
    """Along the last axis."""
    length = layout.fixed(real.shape[-1])
    require_memory(_BYTES_OF_ROOTS * length, f"a transform of length {length}")
    factor = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    if length > _SHORT and factor > 1:
        return _by_factors(real, imaginary, length // factor, factor)
    if length > _SHORT_PRIME:
        return _by_convolution(real, imaginary, length)
    c, s = _roots(np.outer(np.arange(length), np.arange(length)), length)
    if imaginary is None:
        return matmul(real, c), matmul(real, s)
    return matmul(real, c) - matmul(imaginary, s), matmul(real, s) + matmul(imaginary, c)


def _roots(powers: Array, length: int) -> Parts:
    """exp(-2 pi i * powers / length). Whole quarter turns are taken out first, so that those are exact."""
    quarters, rest = np.divmod(4 * np.arange(length), length)
    cos, sin = (in_float64(op, rest / length * (math.pi / 2)) for op in ("cos", "sin"))
    parts = np.choose(quarters, [cos, -sin, -cos, sin]), np.choose(quarters, [-sin, -cos, sin, cos])
    real, imaginary = (current().constant(part[powers % length] + 0.0) for part in parts)
    return real, imaginary


def _times(real: Tensor, imaginary: Tensor | None, factor: Parts) -> Parts:
    if imaginary is None:
        return real * factor[0], real * factor[1]
    return real * factor[0] - imaginary * factor[1], real * factor[1] + imaginary * factor[0]


def _by_factors(real: Tensor, imaginary: Tensor | None, height: int, width: int) -> Parts:
    """Cooley and Tukey's: the signal is a matrix, whose columns and then rows are transformed."""

    def columns(x: Tensor) -> Tensor:
        return layout.flip_last(layout.reshape(x, [*x.shape[:-1], height, width]))

    parts = transform(columns(real), None if imaginary is None else columns(imaginary))
    parts = _times(*parts, _roots(np.outer(np.arange(width), np.arange(height)), height * width))
    first, second = (layout.flip_last(x) for x in transform(*map(layout.flip_last, parts)))
    return layout.reshape(first, real.shape), layout.reshape(second, real.shape)


def _by_convolution(real: Tensor, imaginary: Tensor | None, length: int) -> Parts:
    """Bluestein's, for a prime length: a convolution with a chirp, done by transforms of a longer one."""
    size, axis = 1 << (2 * length).bit_length(), real.rank - 1
    chirp = _roots(np.arange(length) ** 2, 2 * length)
    distances = np.minimum(np.arange(size), size - np.arange(size))
    margins = [*[(0, 0)] * axis, (0, size - length)]
    spectrum = transform(*(layout.pad(x, margins) for x in _times(real, imaginary, chirp)))
    # With the parts swapped before and after, a transform is its own inverse.
    second, first = transform(*_times(*spectrum, transform(*_roots(-(distances**2), 2 * length)))[::-1])
    return _times(
        layout.narrow(first, axis, 0, length) / size, layout.narrow(second, axis, 0, length) / size, chirp
    )
