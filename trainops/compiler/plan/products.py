"""Lowering matrix products."""

from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.nodes import Node, Tensor, bounds
from trainops.compiler.plan import strides
from trainops.compiler.plan.emitter import Emitter
from trainops.compiler.plan.fusion import is_matrix_product, resolved
from trainops.compiler.plan.instructions import PANEL_COLUMNS, Access, Buffer, Matrices, Product, Region, Run
from trainops.compiler.plan.locations import dense
from trainops.compiler.plan.matrices import regrouped
from trainops.compiler.plan.reductions import reduce


def product(e: Emitter, a: Tensor, b: Tensor, output: Tensor) -> None:
    if not output.size or a.shape[-1] == 0:
        e.zeros(output)
    elif is_matrix_product(output.node):
        e.places.allocate(output)
        right = e.panels.get(resolved(b)) or _matrices(e, b)
        e.emit(Product(_matrices(e, a), right, Matrices.of(e.region(output))))
    else:
        _times_vector(e, a, b, e.places.allocate(output))


def _matrices(e: Emitter, x: Tensor) -> Matrices:
    steps: list[Node] = []
    while (x := resolved(x)).node in e.fusion.inlined:
        steps.insert(0, x.node)
        x = x.node.inputs[0]
    source = e.region(x)
    while (matrices := regrouped(source, steps)) is None:
        (result,), primitive = steps[0].outputs, steps.pop(0).primitive
        if isinstance(primitive, p.View):
            place = strides.viewed(source.access, primitive)
        else:
            e.move(x.shape, source.access, place := dense(x))
            place = dense(result, place.buffer)
        x, source = result, Region(place, bounds(result.shape))
    return matrices


def _times_vector(e: Emitter, a: Tensor, b: Tensor, out: Access) -> None:
    """A reduction, taken in the order in which the matrix is stored."""
    matrix, vector, rows, depth = e.region(a).access, e.region(b).access, a.rank - 2, a.rank - 1
    vector = vector._replace(strides=(*vector.strides[:-2], 0, vector.strides[-2]))
    store = out._replace(strides=(*out.strides[:-1], 0))
    by_columns = abs(matrix.strides[rows]) < abs(matrix.strides[depth])
    order = [*range(rows), *((depth, rows) if by_columns else (rows, depth))]
    kernel = e.kernel(tuple(a.shape[axis] for axis in order))
    x, y = (kernel.load(strides.along(access, order)) for access in (matrix, vector))
    reduce(e, kernel, x * y, "add", [order.index(depth)], strides.along(store, order))


def in_panels(e: Emitter, b: Tensor) -> Matrices | None:
    """A copy of a right-hand matrix that products can read as it is, which repays a loop that reuses it."""
    *stack, depth, width = bounds(b.shape)
    if stack or b.counts() or not b.size or width % PANEL_COLUMNS:
        return None
    shape, place = (width // PANEL_COLUMNS, depth, PANEL_COLUMNS), Access(Buffer(b.dtype, b.size))
    source = strides.along(strides.in_blocks(e.region(b).access, 1, PANEL_COLUMNS), [1, 0, 2])
    e.move(shape, source, place._replace(strides=strides.contiguous(shape)))
    panel, line, column = map(Run, shape, strides.contiguous(shape))
    return Matrices(place, (), (line,), (panel, column))
