"""Matrix products."""

import re

from trainops.base.dtypes import DType
from trainops.compiler.graph import layout
from trainops.compiler.graph.contraction import matmul
from trainops.compiler.graph.elementwise import cast, full_like, promote
from trainops.compiler.graph.integers import exact_sum, exactly
from trainops.compiler.graph.nodes import Dim, Shape, Tensor, show
from trainops.compiler.graph.rows import SparseRows, sparse_matmul
from trainops.compiler.scalar.algebra import where
from trainops.errors import InputError
from trainops.ops.lengths import reshape
from trainops.ops.registry import op

_AXES = r"[A-Za-z]*(?:\.\.\.[A-Za-z]*)?"
_EQUATION = re.compile(rf"(?P<operands>{_AXES}(?:,{_AXES})*)->(?P<result>{_AXES})")


def _flipped(x: Tensor, flip: bool) -> Tensor:
    if flip and x.rank < 2:
        raise InputError(f"cannot transpose shape {show(x.shape)}")
    return layout.flip_last(x) if flip else x


def _product(a: Tensor, b: Tensor) -> Tensor:
    return exactly(matmul, a, b, span=lambda left, right: (left * right).summed(a.shape[-1]))


@op("product")
def MatMul(
    a: Tensor | SparseRows,
    b: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    grad_a: bool = False,
    grad_b: bool = False,
) -> Tensor:
    """`a @ b`. Leading axes broadcast, either may be a vector, and `a` may be a sparse feed."""
    b = _flipped(b, transpose_b)
    if not isinstance(a, SparseRows):
        return _product(_flipped(a, transpose_a), b)
    if transpose_a:
        raise InputError("a sparse matrix cannot be transposed; Gradient gives what that would")
    return sparse_matmul(a, b)


@op(names="BatchMatMulV2 BatchMatMul")
def BatchMatMulV2(
    x: Tensor, y: Tensor, adj_x: bool = False, adj_y: bool = False, grad_x: bool = False, grad_y: bool = False
) -> Tensor:
    """Multiplies the matrices in the last two axes; the leading axes broadcast."""
    if (adj_x and x.dtype.kind == "c") or (adj_y and y.dtype.kind == "c"):
        raise InputError("the adjoint of a complex matrix is not supported")
    return _product(_flipped(x, adj_x), _flipped(y, adj_y))


@op()
def BatchMatMulV3(
    x: Tensor,
    y: Tensor,
    Tout: DType | None = None,
    adj_x: bool = False,
    adj_y: bool = False,
    grad_x: bool = False,
    grad_y: bool = False,
) -> Tensor:
    """BatchMatMulV2, computed in the dtype `Tout`."""
    if Tout is not None:
        x, y = cast(x, Tout), cast(y, Tout)
    return BatchMatMulV2(x, y, adj_x, adj_y)


@op()
def Einsum(inputs: list[Tensor], equation: str) -> Tensor:
    """A contraction such as 'bij,bjk->bik'. '...' stands for leading or other axes, which broadcast."""
    misfit = InputError(f"'{equation}' does not fit shapes {', '.join(show(x.shape) for x in inputs)}")
    parts = _EQUATION.fullmatch(equation.replace(" ", ""))
    if not parts or len(labels := parts["operands"].split(",")) != len(inputs):
        raise misfit
    unnamed = [_unnamed_axes(x, names) for x, names in zip(inputs, labels, strict=True)]
    common = layout.broadcast_shape([x.shape[axes] for x, axes in zip(inputs, unnamed, strict=True)])
    spelt = "".join(map(chr, range(len(common))))  # No equation can hold these characters.
    operands = []
    for x, names, axes in zip(promote(*inputs), labels, unnamed, strict=True):
        if "..." in names:
            x = _broadcast_within(x, axes, common)
        if len(names := names.replace("...", spelt)) != x.rank:
            raise misfit
        operands.append(_diagonals(x, names))
    result = parts["result"].replace("...", spelt)
    if len(set(result)) < len(result) or not set(spelt) <= set(result) <= set(parts["operands"] + spelt):
        raise misfit
    x, names = operands.pop(0)
    while operands:
        other = operands.pop(0)
        x, names = _contract(x, names, *other, "".join([result, *(later for _, later in operands)]))
    x, names = _sum_out(x, names, result)
    return layout.transpose(x, [names.index(name) for name in result])


def _unnamed_axes(x: Tensor, names: str) -> slice:
    before, dots, after = names.partition("...")
    return slice(len(before), max(len(before), x.rank - len(after))) if dots else slice(0, 0)


def _broadcast_within(x: Tensor, axes: slice, dims: Shape) -> Tensor:
    before, own, after = x.shape[: axes.start], x.shape[axes], x.shape[axes.stop :]
    x = layout.reshape(x, [*before, *[1] * (len(dims) - len(own)), *own, *after])
    return layout.broadcast(x, [*before, *dims, *after])


def _diagonals(x: Tensor, names: str) -> tuple[Tensor, str]:
    """Along the axes that share a name, only the diagonal takes part."""
    while name := next((name for name in names if names.count(name) > 1), None):
        first, last = names.index(name), names.rindex(name)
        if (size := layout.fixed(x.shape[first])) != x.shape[last]:
            raise InputError(f"axis '{name}' has two lengths in shape {show(x.shape)}")
        others = [axis for axis in range(x.rank) if axis not in (first, last)]
        x = layout.transpose(x, [*others, first, last])
        x = layout.narrow(layout.reshape(x, [*x.shape[:-2], size * size]), len(others), 0, size, size + 1)
        names = "".join(names[axis] for axis in (*others, first))
    return x, names


def _sum_out(x: Tensor, names: str, needed: str) -> tuple[Tensor, str]:
    unused = [axis for axis, name in enumerate(names) if name not in needed]
    return exact_sum(x, unused), "".join(name for name in names if name in needed)


def _contract(a: Tensor, left: str, b: Tensor, right: str, needed: str) -> tuple[Tensor, str]:
    (a, left), (b, right) = _sum_out(a, left, needed + right), _sum_out(b, right, needed + left)
    batch = [name for name in left if name in right and name in needed]
    inner = [name for name in left if name in right and name not in needed]
    rows, columns = [name for name in left if name not in right], [name for name in right if name not in left]
    sizes: dict[str, Dim] = {}
    for name, dim in zip(left + right, a.shape + b.shape, strict=True):
        if sizes.setdefault(name, dim) != dim and isinstance(dim, int) and isinstance(sizes[name], int):
            raise InputError(f"axis '{name}' has two lengths, in shapes {show(a.shape)} and {show(b.shape)}")
    b = layout.conform(b, [sizes[name] for name in right], "an operand")

    def matrices(x: Tensor, names: str, *groups: list[str]) -> Tensor:
        x = layout.transpose(x, [names.index(name) for group in (batch, *groups) for name in group])
        merged = [layout.total([sizes[name] for name in group]) for group in groups]
        return reshape(x, [*(sizes[name] for name in batch), *merged])

    product = _product(matrices(a, left, rows, inner), matrices(b, right, inner, columns))
    names = "".join(batch + rows + columns)
    return reshape(product, [sizes[name] for name in names]), names


@op("band")
def MatrixBandPart(input: Tensor, num_lower: int, num_upper: int) -> Tensor:
    """Zeroes all but some diagonals of each matrix. A negative count keeps that whole triangle."""
    if input.rank < 2:
        raise InputError(f"expected matrices, not shape {show(input.shape)}")
    offset = layout.iota(input.shape[-1]) - layout.iota(input.shape[-2], 1)
    lower, upper = (input.size if count < 0 else count for count in (num_lower, num_upper))
    return where((offset >= -lower) & (offset <= upper), input, full_like(input, 0))
