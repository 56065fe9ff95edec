"""Factorisations. They are computed in float64, for each matrix in the last two axes."""

from collections.abc import Callable

from trainops.base.dtypes import BOOL, FLOAT64
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import matmul
from trainops.compiler.graph.elementwise import full_like
from trainops.compiler.graph.gradient import with_gradient
from trainops.compiler.graph.layout import flip_last
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.algebra import equal, where
from trainops.errors import InputError
from trainops.ops import lapack
from trainops.ops.linear import MatrixBandPart
from trainops.ops.registry import op
from trainops.ops.solvers import identity_matrix, solve_triangle, triangle, wide_matrices


def _factor(factor: Tensor, a: Tensor, backward: Callable[[Tensor], Tensor]) -> Tensor:
    return with_gradient(factor, [a], lambda g: [backward(g)])


def _columns(x: Tensor, start: int, end: int | None = None) -> Tensor:
    return layout.narrow(x, x.rank - 1, start, (layout.fixed(x.shape[-1]) if end is None else end) - start)


@op()
def Cholesky(input: Tensor) -> Tensor:
    """The lower triangle L for which `L @ L.T` is the input, which must be positive definite.

    Only the input's lower triangle is read. The gradient is that of a symmetric input.
    """
    a, dtype = wide_matrices(input, square=True)
    outputs = Type(FLOAT64, a.shape), Type(BOOL, a.shape[:-2])
    found, failed = routines.call(lapack.cholesky, [a], *outputs, leading=a.rank - 2)
    check = require(
        ~failed, lambda: "the matrix is not positive definite; a little more on its diagonal may help"
    )

    def backward(g: Tensor) -> Tensor:
        upper = flip_last(lower)
        middle = triangle(matmul(upper, g), lower=True) * (1 - identity_matrix(a.shape[-1]) / 2)
        both = solve_triangle(upper, flip_last(solve_triangle(upper, middle, lower=False)), lower=False)
        return (both + flip_last(both)) / 2

    lower = _factor(current().alias(found, *check), a, backward)
    return lower.cast(dtype)


def _through_tall_qr(q: Tensor, r: Tensor, of_q: Tensor, of_r: Tensor) -> Tensor:
    """The gradient of the matrix whose square factor is `r`."""
    mixed = matmul(r, flip_last(of_r)) - matmul(flip_last(of_q), q)
    lower = triangle(mixed, lower=True)
    symmetric = lower + flip_last(lower) - MatrixBandPart(mixed, 0, 0)
    return flip_last(solve_triangle(r, flip_last(of_q + matmul(q, symmetric)), lower=False))


@op("q r")
def Qr(input: Tensor, full_matrices: bool = False) -> tuple[Tensor, Tensor]:
    """Orthonormal columns `q` and an upper triangle `r`, whose product is the input.

    With `full_matrices`, `q` is square; a tall matrix then has no gradient.
    """
    a, dtype = wide_matrices(input)
    batch, (rows, columns) = a.shape[:-2], map(layout.fixed, a.shape[-2:])
    inner = rows if full_matrices else min(rows, columns)
    outputs = Type(FLOAT64, (*batch, rows, inner)), Type(FLOAT64, (*batch, inner, columns))
    found = routines.call(lapack.qr, [a], *outputs, settings=(full_matrices,), leading=len(batch))

    def backward(of_q: Tensor, of_r: Tensor) -> Tensor:
        if inner > columns:
            raise InputError("Qr of a tall matrix has no gradient with 'full_matrices'")
        if inner == columns:
            return _through_tall_qr(q, r, of_q, of_r)
        of_rest = _columns(of_r, inner)
        of_q = of_q + matmul(_columns(a, inner), flip_last(of_rest))
        square = _through_tall_qr(q, _columns(r, 0, inner), of_q, _columns(of_r, 0, inner))
        return layout.concat([square, matmul(q, of_rest)], a.rank - 1)

    q: Tensor = _factor(found[0], a, lambda g: backward(g, full_like(r, 0)))
    r: Tensor = _factor(found[1], a, lambda g: backward(full_like(q, 0), g))
    return q.cast(dtype), r.cast(dtype)


def _inverse_or_zero(x: Tensor) -> Tensor:
    return where(equal(x, 0), 0, 1 / where(equal(x, 0), 1, x))


def _through_vectors(s: Tensor, own: Tensor, other: Tensor, g: Tensor) -> Tensor:
    """The gradient of `own @ diag(s) @ other.T`, from the gradient `g` of `own`."""
    count, s = layout.fixed(s.shape[-1]), layout.expand(s, -2)
    if (spare := layout.fixed(own.shape[-1]) - count) > 1:
        raise InputError("with 'full_matrices', Svd has no gradient if the sides differ by more than 1")
    first, of_first = _columns(own, 0, count), _columns(g, 0, count)
    mixed = matmul(flip_last(first), of_first)
    turn = (mixed - flip_last(mixed)) * _inverse_or_zero(s * s - flip_last(s * s))
    total = matmul(first, turn * s)
    if own.shape[-2] != count:
        outside = of_first - matmul(first, mixed)
        if spare:
            outside = outside - matmul(_columns(own, count), matmul(flip_last(_columns(g, count)), first))
        total = total + outside * _inverse_or_zero(s)
    return matmul(total, flip_last(_columns(other, 0, count)))


@op("s u v")
def Svd(input: Tensor, compute_uv: bool = True, full_matrices: bool = False) -> tuple[Tensor, Tensor, Tensor]:
    """Singular values `s` in descending order, and vectors for which `u * s @ v.T` is the input.

    The sign of each pair of vectors is arbitrary. Without `compute_uv`, `u` and `v` are empty.
    """
    a, dtype = wide_matrices(input)
    batch, sides = a.shape[:-2], [layout.fixed(dim) for dim in a.shape[-2:]]
    count = min(sides)
    values = Type(FLOAT64, (*batch, count))
    vectors = [Type(FLOAT64, (*batch, side, side if full_matrices else count)) for side in sides]
    found = routines.call(lapack.svd, [a], values, *vectors, settings=(full_matrices,), leading=len(batch))

    def through_values(g: Tensor) -> Tensor:
        return matmul(_columns(u, 0, count) * layout.expand(g, -2), flip_last(_columns(v, 0, count)))

    s = _factor(found[0], a, through_values)
    u: Tensor = _factor(found[1], a, lambda g: _through_vectors(s, u, v, g))
    v: Tensor = _factor(found[2], a, lambda g: flip_last(_through_vectors(s, v, u, g)))
    if compute_uv:
        return s.cast(dtype), u.cast(dtype), v.cast(dtype)
    # The vectors are then computed only for a gradient.
    (alone,) = routines.call(lapack.singular_values, [a], values, leading=len(batch))
    empty = layout.iota(0).cast(dtype)
    return _factor(alone, a, through_values).cast(dtype), empty, empty
