"""Factorisations and solvers for stacks of float64 matrices. One that fails gives NaN, and no error."""

from collections.abc import Callable

import numpy as np

from trainops.base.dtypes import Array

# Once its rows and columns are scaled, a matrix that magnifies a vector this much has no digit left.
_SINGULAR_GROWTH = 1e15
_SMALL_TRIANGLE = 64


def _each(function: Callable[..., Array], *stacks: Array) -> Array:
    """The result has the shape of the last operand."""
    try:
        return function(*stacks)
    except np.linalg.LinAlgError:
        if stacks[0].ndim == 2:
            return np.full_like(stacks[-1], np.nan)
        return np.stack([_each(function, *operands) for operands in zip(*stacks, strict=True)])


def _is_finite(a: Array) -> Array:
    return np.asarray(np.isfinite(a).all((-2, -1), keepdims=True))


def cholesky(a: Array) -> list[Array]:
    """The factors, and which matrices are finite but not positive definite."""
    lower = _each(np.linalg.cholesky, a)
    return [lower, (_is_finite(np.tril(a)) & ~_is_finite(lower))[..., 0, 0]]


def _scale(a: Array, axis: int) -> Array:
    """Powers of two, which round nothing, near the largest magnitudes along an axis."""
    scale: Array = np.ldexp(0.5, np.frexp(np.abs(a).max(axis, keepdims=True, initial=0))[1])
    return scale


def solve(a: Array, b: Array) -> list[Array]:
    """The solutions, and which matrices are finite but singular."""
    by_row = _scale(a, -1)
    by_column = _scale(a / by_row, -2)
    probe = np.broadcast_to(np.sqrt(np.arange(2, a.shape[-1] + 2))[:, None] % 1 + 0.5, by_row.shape)
    found = _each(np.linalg.solve, a / by_row / by_column, np.concatenate([b / by_row, probe], -1))
    is_tame = np.abs(found[..., -1]).max(-1, initial=0) < _SINGULAR_GROWTH
    return [found[..., :-1] / by_column.swapaxes(-1, -2), _is_finite(a)[..., 0, 0] & ~is_tame]


def solve_upper(a: Array, b: Array) -> list[Array]:
    """Back substitution by halves, since NumPy's solver takes cubic time even on a triangle."""
    if a.shape[-1] <= _SMALL_TRIANGLE:
        return [_each(np.linalg.solve, a, b)]
    half = a.shape[-1] // 2
    (last,) = solve_upper(a[..., half:, half:], b[..., half:, :])
    (first,) = solve_upper(a[..., :half, :half], b[..., :half, :] - a[..., :half, half:] @ last)
    return [np.concatenate([first, last], -2)]


def qr(a: Array, full: bool) -> list[Array]:
    return list(np.linalg.qr(a, "complete" if full else "reduced"))


def singular_values(a: Array) -> list[Array]:
    finite = _is_finite(a)
    return [np.where(finite[..., 0], np.linalg.svd(np.where(finite, a, 0), compute_uv=False), np.nan)]


def svd(a: Array, full: bool) -> list[Array]:
    finite = _is_finite(a)
    u, s, v = np.linalg.svd(np.where(finite, a, 0), full)
    return [
        np.where(finite[..., 0], s, np.nan),
        *(np.where(finite, x, np.nan) for x in (u, v.swapaxes(-1, -2))),
    ]
