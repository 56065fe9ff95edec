"""Linear systems. They are solved in float64, for each matrix in the last two axes."""

from trainops.base.dtypes import BOOL, FLOAT64, DType
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import matmul
from trainops.compiler.graph.elementwise import as_float, promote
from trainops.compiler.graph.gradient import with_gradient
from trainops.compiler.graph.layout import flip_last
from trainops.compiler.graph.nodes import Dim, Tensor, show
from trainops.compiler.scalar.algebra import equal, not_equal
from trainops.errors import InputError
from trainops.ops import lapack
from trainops.ops.diagonals import MatrixDiagPart
from trainops.ops.linear import MatrixBandPart
from trainops.ops.registry import op
from trainops.ops.shapes import ReverseV2


def wide_matrices(x: Tensor, *, square: bool = False) -> tuple[Tensor, DType]:
    """`x` in float64, and the dtype that results return to."""
    if (x := as_float(x)).dtype.kind == "c":
        raise InputError("complex matrices are not supported")
    if x.rank < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise InputError(f"expected {'square ' * square}matrices, not shape {show(x.shape)}")
    return x.cast(FLOAT64), x.dtype


def identity_matrix(size: Dim) -> Tensor:
    return equal(layout.iota(size, 1), layout.iota(size)).cast(FLOAT64)


def triangle(x: Tensor, *, lower: bool) -> Tensor:
    return MatrixBandPart(x, -1, 0) if lower else MatrixBandPart(x, 0, -1)


def _system(matrix: Tensor, rhs: Tensor) -> tuple[Tensor, Tensor, DType]:
    matrix, rhs = promote(matrix, rhs, inexact=True)
    (a, dtype), (b, _) = wide_matrices(matrix, square=True), wide_matrices(rhs)
    batch = layout.broadcast_shape([a.shape[:-2], b.shape[:-2]])
    b = layout.conform(b, [*b.shape[:-2], a.shape[-1], b.shape[-1]], "'rhs'")
    return layout.broadcast(a, [*batch, *a.shape[-2:]]), layout.broadcast(b, [*batch, *b.shape[-2:]]), dtype


@op()
def MatrixSolve(matrix: Tensor, rhs: Tensor, adjoint: bool = False) -> Tensor:
    """The x for which `matrix @ x` is `rhs`. A singular matrix fails the run. Leading axes broadcast."""
    a, b, dtype = _system(matrix, rhs)
    a = flip_last(a) if adjoint else a
    outputs = Type(FLOAT64, b.shape), Type(BOOL, b.shape[:-2])
    found, singular = routines.call(lapack.solve, [a, b], *outputs, leading=a.rank - 2)
    found = current().alias(found, *require(~singular, lambda: "the matrix is singular"))

    def backward(g: Tensor) -> list[Tensor]:
        of_rhs = MatrixSolve(a, g, adjoint=True)
        return [-matmul(of_rhs, flip_last(x)), of_rhs]

    x = with_gradient(found, [a, b], backward)
    return x.cast(dtype)


@op()
def MatrixInverse(input: Tensor, adjoint: bool = False) -> Tensor:
    """The inverse of each matrix. A singular one fails the run."""
    a, dtype = wide_matrices(input, square=True)
    return MatrixSolve(a, identity_matrix(a.shape[-1]), adjoint).cast(dtype)


def solve_triangle(a: Tensor, b: Tensor, *, lower: bool) -> Tensor:
    """For float64 operands with equal leading axes. A zero on the diagonal gives NaN."""
    a = triangle(a, lower=lower)
    # With its equations and unknowns in reverse order, a lower triangle is an upper one.
    operands = [ReverseV2(a, [-1, -2]), ReverseV2(b, [-2])] if lower else [a, b]
    (found,) = routines.call(lapack.solve_upper, operands, Type(FLOAT64, b.shape), leading=a.rank - 2)

    def backward(g: Tensor) -> list[Tensor]:
        of_rhs = solve_triangle(flip_last(a), g, lower=not lower)
        return [-matmul(of_rhs, flip_last(x)), of_rhs]

    x = with_gradient(ReverseV2(found, [-2]) if lower else found, [a, b], backward)
    return x


@op()
def MatrixTriangularSolve(matrix: Tensor, rhs: Tensor, lower: bool = True, adjoint: bool = False) -> Tensor:
    """MatrixSolve for the lower or the upper triangle of `matrix`; the other is never read."""
    a, b, dtype = _system(matrix, rhs)
    check = require(not_equal(MatrixDiagPart(a), 0), lambda: "the matrix is singular: its diagonal holds a 0")
    x = solve_triangle(flip_last(a) if adjoint else a, b, lower=lower != adjoint)
    return current().alias(x, *check).cast(dtype)
