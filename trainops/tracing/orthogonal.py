"""Gram-Schmidt orthonormalisation with the same bits on every CPU, which LAPACK's QR does not have."""

import numpy as np

from trainops.base.dtypes import Array

_FEW_ROWS = 16


def orthonormalised(normal: Array) -> list[Array]:
    """Its rows or its columns, whichever are fewer: the Q of a QR whose R has a positive diagonal."""
    is_wide = normal.shape[0] < normal.shape[1]
    rows = np.array(normal if is_wide else normal.T, order="C")
    _orthonormalise(rows)
    return [rows if is_wide else rows.T]


def _orthonormalise(rows: Array) -> None:
    if len(rows) <= _FEW_ROWS:
        for i, row in enumerate(rows):
            row /= np.sqrt((row * row).sum())
            rows[i + 1 :] -= (rows[i + 1 :] * row).sum(1, keepdims=True) * row
        return
    first, second = np.split(rows, [len(rows) // 2])
    _orthonormalise(first)
    second -= _product(_product(second, first.T), first)
    _orthonormalise(second)


def _product(a: Array, b: Array) -> Array:
    """a @ b, from slices of so few digits that BLAS adds their products exactly, in whatever order."""
    digits = (53 - a.shape[1].bit_length()) // 2
    left, right = _slices(a, digits), _slices(b, digits)
    smallest_first = [(0, 2), (1, 1), (2, 0), (0, 1), (1, 0), (0, 0)]
    return np.asarray(sum(left[i] @ right[j] for i, j in smallest_first))


def _slices(x: Array, digits: int) -> list[Array]:
    slices, unit = [], np.ldexp(1.0, np.frexp(np.abs(x).max())[1])
    for _ in range(3):
        unit /= 1 << digits
        slices.append(np.rint(x / unit) * unit)
        x = x - slices[-1]
    return slices
