"""Fourier transforms. ONNX holds the two parts of a complex number along a last axis."""

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, INT64
from trainops.interop.onnx.importer.algebra import layout
from trainops.interop.onnx.importer.algebra.arithmetic import cast, count_up, minimum, select
from trainops.interop.onnx.importer.algebra.layout import expand, move_axis, pick, reshape
from trainops.interop.onnx.importer.algebra.lengths import as_dim, fixed
from trainops.interop.onnx.importer.algebra.values import Dim, Value, known, make
from trainops.interop.onnx.importer.rules.table import rule


def _spectrum(x: Value, length: Dim, onesided: int) -> tuple[Value, Value]:
    """Both parts of the transform of a real signal along its last axis."""
    shape = [*x.shape[:-1], as_dim(length // 2 + 1)]
    half = make("RFFT", [x, [length]], np.result_type(x.dtype, np.complex64), shape)
    real, imaginary = (make(part, [half], x.dtype, shape) for part in ("Real", "Imag"))
    if onesided:
        return real, imaginary
    places = count_up(length)
    real, imaginary = (
        layout.gather(part, minimum(places, length - places), -1) for part in (real, imaginary)
    )
    return real, select(places * 2 > length, -imaginary, imaginary)


def _transform(x: Value, length: Dim, *, inverse: int = 0, onesided: int = 0) -> Value:
    """Of [..., time, parts]."""
    wide, sign = cast(x, FLOAT64 if x.dtype == FLOAT64 else FLOAT32), -1 if inverse else 1
    real, imaginary = _spectrum(pick(wide, -1, 0), length, onesided)
    if fixed(x.shape[-1], "the last axis") == 2:
        other_real, other_imaginary = _spectrum(pick(wide, -1, 1) * sign, length, onesided)
        real, imaginary = real - other_imaginary, imaginary + other_real
    y = layout.stack([real, imaginary * sign], -1)
    return cast(y / cast(length, y.dtype) if inverse else y, x.dtype)


@rule()
def DFT(
    x: Value, dft_length: Value | None = None, axis: Value | None = None, *, inverse: int, onesided: int
) -> Value:
    place = -2 if axis is None else known(reshape(axis, []), "the axis")
    signal = move_axis(x, place, -2)
    bins = signal.shape[-2]
    given = None if dft_length is None else as_dim(cast(reshape(dft_length, []), INT64))
    if not (inverse and onesided):
        return move_axis(
            _transform(signal, bins if given is None else given, inverse=inverse, onesided=onesided),
            -2,
            place,
        )
    # Each frequency but the first, and the last of an even length, also stands for its mirror image.
    length, places = as_dim(2 * (bins - 1)) if given is None else given, count_up(bins)
    counts = cast(places * 2 <= length, x.dtype) + cast((places > 0) & (places * 2 < length), x.dtype)
    return move_axis(
        expand(pick(_transform(signal * expand(counts, 1), length, inverse=1), -1, 0), -1), -2, place
    )


@rule()
def STFT(
    x: Value, step: Value, window: Value | None = None, frame_length: Value | None = None, *, onesided: int
) -> Value:
    x, stride = expand(x, -1) if x.rank == 2 else x, cast(reshape(step, []), INT64)
    if window is not None:
        length = window.shape[0]
    else:
        length = x.shape[1] if frame_length is None else as_dim(cast(reshape(frame_length, []), INT64))
    starts = count_up(as_dim((x.shape[1] - length) // stride + 1)) * stride
    frames = layout.gather(x, expand(starts, 1) + count_up(length), 1)
    return _transform(frames if window is None else frames * expand(window, 1), length, onesided=onesided)
