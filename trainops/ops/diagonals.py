"""The diagonals of matrices. `k` is one diagonal: 0 is the main one, and those above it are positive."""

from trainops.compiler.graph import layout
from trainops.compiler.graph.elementwise import full_like, promote
from trainops.compiler.graph.nodes import Dim, Tensor, bound, show
from trainops.compiler.graph.rows import gather
from trainops.compiler.scalar.algebra import equal, where
from trainops.errors import InputError
from trainops.ops.registry import op
from trainops.ops.shapes import valid_shape
from trainops.ops.values import Ints


def _offset(k: Ints) -> int:
    if len(set(k)) != 1:
        raise InputError(f"'k' must name one diagonal, not the band {list(k)}")
    return k[0]


def _length(x: Tensor, k: int) -> Dim:
    """That of diagonal `k` of the matrices in `x`."""
    if x.rank < 2:
        raise InputError(f"expected matrices, not shape {show(x.shape)}")
    rows, columns = x.shape[-2:]
    if k and not -layout.fixed(rows) < k < layout.fixed(columns):
        raise InputError(f"shape {show(x.shape)} has no diagonal {k}")
    if rows == columns and not k:
        return rows
    return min(layout.fixed(rows) + min(k, 0), layout.fixed(columns) - max(k, 0))


def _with_diagonal(x: Tensor, diagonal: Tensor, k: int) -> Tensor:
    length = _length(x, k)
    diagonal = layout.conform(diagonal, [*x.shape[:-2], length], "'diagonal'")
    rows, columns = x.shape[-2:]
    if rows != length:
        # A value for every row; those of the rows that the diagonal misses are never chosen.
        margins = max(-k, 0), bound(rows) - bound(length) - max(-k, 0)
        diagonal = layout.pad(diagonal, [*[(0, 0)] * (x.rank - 2), margins])
    return where(equal(layout.iota(columns), layout.iota(rows, 1) + k), layout.expand(diagonal, -1), x)


def _diagonal_of(x: Tensor, k: int) -> Tensor:
    length = _length(x, k)
    rows, columns = map(bound, x.shape[-2:])
    room = layout.spread(x, layout.whole(x.rank), [*x.shape[:-2], rows, columns])
    first = k if k > 0 else -k * columns
    places = layout.iota(length) * (columns + 1) + first
    return gather(layout.reshape(room, [*x.shape[:-2], rows * columns]), places, -1)


@op()
def MatrixDiag(diagonal: Tensor) -> Tensor:
    """Square matrices of zeros, with the last axis of `diagonal` on their diagonals."""
    if not diagonal.rank:
        raise InputError("a scalar is no diagonal")
    columns = layout.expand(full_like(diagonal, 0), -1)
    return _with_diagonal(layout.broadcast(columns, [*diagonal.shape, diagonal.shape[-1]]), diagonal, 0)


@op()
def MatrixDiagV3(
    diagonal: Tensor, k: Ints, num_rows: int, num_cols: int, padding_value: Tensor, align: str = "RIGHT_LEFT"
) -> Tensor:
    """Matrices of `padding_value` with `diagonal` as diagonal `k`. A size of -1 is the least that fits."""
    if not diagonal.rank:
        raise InputError("a scalar is no diagonal")
    offset, length = _offset(k), diagonal.shape[-1]
    rows, columns = (layout.fixed(length) + max(n, 0) if offset else length for n in (-offset, offset))
    if num_rows == num_cols == -1:
        rows = columns = max(rows, columns, key=bound)
    sizes = [rows if num_rows == -1 else num_rows, columns if num_cols == -1 else num_cols]
    diagonal, padding = promote(diagonal, layout.conform(padding_value, [], "'padding_value'"))
    empty = layout.broadcast(padding, valid_shape([*diagonal.shape[:-1], *sizes]))
    return _with_diagonal(empty, diagonal, offset)


@op("diagonal")
def MatrixDiagPart(input: Tensor) -> Tensor:
    """The main diagonal of each matrix."""
    return _diagonal_of(input, 0)


@op("diagonal")
def MatrixDiagPartV3(input: Tensor, k: Ints, padding_value: Tensor, align: str = "RIGHT_LEFT") -> Tensor:
    """Diagonal `k` of each matrix: 0 is the main one, and those above it are positive."""
    return _diagonal_of(input, _offset(k))


@op()
def MatrixSetDiag(input: Tensor, diagonal: Tensor) -> Tensor:
    """The matrices with another main diagonal."""
    return _with_diagonal(input, diagonal, 0)


@op()
def MatrixSetDiagV3(input: Tensor, diagonal: Tensor, k: Ints, align: str = "RIGHT_LEFT") -> Tensor:
    """The matrices with another diagonal `k`."""
    return _with_diagonal(input, diagonal, _offset(k))


@op()
def Diag(diagonal: Tensor) -> Tensor:
    """Zeros with every axis twice, and `diagonal` where both sets of coordinates agree."""
    return layout.reshape(MatrixDiag(layout.ravel(diagonal)), diagonal.shape * 2)


@op("diagonal")
def DiagPart(input: Tensor) -> Tensor:
    """The inverse of Diag."""
    half = input.shape[: input.rank // 2]
    square = layout.reshape(layout.conform(input, half * 2, "'input'"), [layout.total(half)] * 2)
    return layout.reshape(MatrixDiagPart(square), half)
