"""Matrix products as cuBLAS calls, with copies of the operands that it cannot read where they lie."""

from collections.abc import Sequence
from typing import NamedTuple

from trainops.base.dtypes import FLOAT32, FLOAT64
from trainops.compiler.engine.cuda.kernel import Kernel, Launch, Temporary, capacity
from trainops.compiler.engine.cuda.reductions import reduction_launches
from trainops.compiler.plan.instructions import Access, Count, Matrices, Product, Reduction, Region, most
from trainops.compiler.plan.strides import contiguous, merged_axes
from trainops.compiler.scalar.formula import trace

_LARGEST_INT = (1 << 31) - 1


class Strided(NamedTuple):
    """Matrices `step` elements apart, with contiguous rows `leading` apart; or columns, if `transposed`."""

    first: Access
    transposed: bool
    leading: int
    step: int


class Gemm(NamedTuple):
    """`batch` products [m, k] @ [k, n].

    cuBLAS can see neither guards nor lengths, so it always runs, and at the largest size. That is
    harmless as long as `out` is scratch: no one reads what a skipped step or a surplus row leaves there.
    """

    a: Strided
    b: Strided
    out: Strided
    m: int
    n: int
    k: int
    batch: int

    @property
    def arguments(self) -> tuple[Access, ...]:
        return self.a.first, self.b.first, self.out.first


def product_launches(work: Product, guard: Sequence[Access]) -> list[Launch | Gemm]:
    launches: list[Launch | Gemm] = []

    def with_one_run(matrices: Matrices) -> Region:
        if len(matrices.rows) == len(matrices.columns) == 1:
            return matrices.region
        launch, packed = _packed(matrices.region, guard)
        launches.append(launch)
        return Region(packed.first._replace(strides=contiguous([*map(most, matrices.shape)])), matrices.shape)

    a, b = with_one_run(work.a), with_one_run(work.b)
    *batch, m, n = map(most, work.out.shape)
    depth, target, out = a.shape[-1], work.out.access, _as_strided(work.out.region)
    sizes = (m, n, most(depth), capacity(batch))
    fits = all(0 < size <= _LARGEST_INT for size in sizes) and target.dtype in (FLOAT32, FLOAT64)
    if not (fits and out and not out.transposed and target.buffer and target.buffer.name is None):
        return [*launches, *reduction_launches(_as_reduction(a, b, work.out.region), guard)]
    operands = []
    for region in (a, b):
        matrices = None if isinstance(depth, Count) else _as_strided(region)
        if matrices is None:
            launch, matrices = _packed(region, guard)
            launches.append(launch)
        operands.append(matrices)
    return [*launches, Gemm(operands[0], operands[1], out, *sizes)]


def _as_strided(region: Region) -> Strided | None:
    access, shape = region.access, [most(length) for length in region.shape]
    batch, _ = merged_axes(shape, [access], range(len(shape) - 2))
    step = access.strides[batch[0]] if batch else 0
    if len(batch) > 1 or step < 0 or access.lookup:
        return None
    for transposed, (outer, inner) in ((False, (-2, -1)), (True, (-1, -2))):
        leading = access.strides[outer] if shape[outer] > 1 else shape[inner]
        if (shape[inner] == 1 or access.strides[inner] == 1) and shape[inner] <= leading <= _LARGEST_INT:
            return Strided(access, transposed, leading, step)
    return None


def _packed(region: Region, guard: Sequence[Access]) -> tuple[Launch, Strided]:
    """A contiguous copy with zeros past its lengths, where they add nothing to a product."""
    shape = [most(length) for length in region.shape]
    packed = Access(Temporary(region.access.dtype, capacity(shape)), 0, contiguous(shape))
    k = Kernel(guard)
    with k.across(shape):
        k.unravel("i", shape, range(len(shape)))
        inside = [f"i{axis} < {k.length(length)}" for axis, length in enumerate(region.shape)]
        k.write(packed, f"{' && '.join(inside)} ? {k.read(region.access)} : 0")
    return k.finish(), Strided(packed, False, shape[-1], shape[-2] * shape[-1])


def _as_reduction(*regions: Region) -> Reduction:
    """The same product over the axes [..., m, k, n]."""
    (a, a_shape), (b, _), (out, out_shape) = regions
    depth = len(a_shape) - 1

    def still_along(access: Access, axis: int) -> Access:
        return access._replace(strides=(*access.strides[:axis], 0, *access.strides[axis:]))

    return Reduction(
        (*a_shape, out_shape[-1]),
        "add",
        range(depth, depth + 1),
        trace(lambda x, y: [x * y], [a.dtype, b.dtype]),
        (still_along(a, depth + 1), still_along(b, depth - 1)),
        still_along(out, depth),
    )
