"""Fourier transforms of real signals, and the parts of complex numbers.

Gradients pass through real tensors only. So a spectrum is computed as its two parts, and the ops that
take it apart again go back to those.
"""

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, Array, DType
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import as_float, full_like
from trainops.compiler.graph.gradient import stop_gradient
from trainops.compiler.graph.nodes import Tensor, show
from trainops.compiler.scalar.algebra import equal, is_finite, maximum, sqrt, where
from trainops.errors import InputError
from trainops.ops import fourier
from trainops.ops.registry import op
from trainops.ops.values import Ints


def _joined(real: Array, imaginary: Array) -> list[Array]:
    return [np.stack([real, imaginary], -1).view(np.result_type(real.dtype, np.complex64))[..., 0]]


def _parted(z: Array) -> list[Array]:
    return [z.real, z.imag]


def _parts(z: Tensor, dtype: DType | None) -> list[Tensor]:
    if z.dtype.kind != "c":
        parts = [z := as_float(z), full_like(z, 0)]
    elif (primitive := z.node.primitive) == p.Routine(_joined, leading=z.rank):
        parts = list(z.node.inputs)
    elif isinstance(primitive, p.Alias | p.View | p.Reshape | p.Gather):
        source, *others = z.node.inputs
        parts = [
            current().add(primitive, [x, *others], Type(x.dtype, z.shape), guard=z.guard).outputs[0]
            for x in _parts(source, None)
        ]
    else:
        part = Type(np.finfo(z.dtype).dtype, z.shape, z.weak)
        parts = list(routines.call(_parted, [z], part, part, leading=z.rank))
    return parts if dtype is None else [x.cast(dtype) for x in parts]


@op()
def Real(input: Tensor, Tout: DType | None = None) -> Tensor:
    """The real part."""
    return _parts(input, Tout)[0]


@op()
def Imag(input: Tensor, Tout: DType | None = None) -> Tensor:
    """The imaginary part."""
    return _parts(input, Tout)[1]


@op("y")
def ComplexAbs(x: Tensor, Tout: DType | None = None) -> Tensor:
    """The magnitude of a complex number. Its gradient is 0 at 0."""
    a, b = _parts(x, Tout)
    # Dividing by the larger part keeps the squares from overflowing.
    larger = stop_gradient(maximum(abs(a), abs(b)))
    plain = (larger > 0) & is_finite(larger)
    a, b = (where(plain, part / where(plain, larger, 1), 1) for part in (a, b))
    return where(plain, larger * sqrt(a * a + b * b), larger)


def _length(input: Tensor, fft_length: Ints) -> int:
    if not input.rank or len(fft_length) != 1 or fft_length[0] < 1:
        raise InputError(f"cannot transform shape {show(input.shape)} with the length {list(fft_length)}")
    return fft_length[0]


def _cut_or_padded(x: Tensor, length: int) -> Tensor:
    kept = min(layout.fixed(x.shape[-1]), length)
    return layout.pad(layout.narrow(x, x.rank - 1, 0, kept), [*[(0, 0)] * (x.rank - 1), (0, length - kept)])


@op()
def RFFT(input: Tensor, fft_length: Ints, Tcomplex: DType | None = None) -> Tensor:
    """The `fft_length // 2 + 1` frequencies of the last axis, which is cut or padded to `fft_length`.

    A gradient passes from Real, Imag, ComplexAbs or IRFFT of the result, or of slices of it.
    """
    if (x := as_float(input)).dtype.kind == "c" or (Tcomplex is not None and Tcomplex.kind != "c"):
        raise InputError("RFFT takes real numbers and gives complex ones")
    dtype = (
        np.result_type(x.dtype if x.dtype == FLOAT64 else FLOAT32, np.complex64)
        if Tcomplex is None
        else Tcomplex
    )
    part, length = np.finfo(dtype).dtype, _length(x, fft_length)
    spectrum = fourier.transform(_cut_or_padded(x.cast(part), length).cast(FLOAT64))
    parts = [_cut_or_padded(each, length // 2 + 1).cast(part) for each in spectrum]
    return routines.call(_joined, parts, Type(dtype, parts[0].shape), leading=x.rank)[0]


@op()
def IRFFT(input: Tensor, fft_length: Ints, Treal: DType | None = None) -> Tensor:
    """The real signal of `fft_length` values whose RFFT is the input."""
    length = _length(input, fft_length)
    real, imaginary = (_cut_or_padded(x, length // 2 + 1) for x in _parts(input, None))
    # Every frequency but the lowest and the highest also stands for its mirror image.
    frequency = layout.iota(length // 2 + 1)
    share = where(equal(frequency, 0) | equal(2 * frequency, length), 1, 2).cast(real.dtype) / length
    conjugate = (_cut_or_padded(x.cast(FLOAT64), length) for x in (real * share, -imaginary * share))
    signal = fourier.transform(*conjugate)[0].cast(real.dtype)
    return signal if Treal is None else signal.cast(Treal)
