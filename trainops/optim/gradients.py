"""`Gradient`."""

from trainops.base.dtypes import is_float, is_inexact
from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import cast, literal
from trainops.compiler.graph.gradient import gradient
from trainops.compiler.graph.nodes import Tensor, bound
from trainops.compiler.graph.rows import merge, sparse_rows
from trainops.compiler.graph.state import State
from trainops.errors import InputError
from trainops.ops.registry import op
from trainops.ops.values import Targets, Value


@op("output indices values")
def Gradient(y: Tensor, x: Targets) -> tuple[Value, ...]:
    """The gradient of `y` (or of its sum) with respect to a variable, a tensor or a list of them.

    Where `x` is used only through gathers or a sparse `@`, `indices` (sorted, unique) and `values`
    (summed) cover just the rows touched; otherwise they cover every row.
    """
    if isinstance(x, list):
        return tuple(map(list, zip(*(Gradient(y, each) for each in x), strict=True)))
    for name, dtype in (("y", y.dtype), ("x", x.dtype)):
        if not is_float(dtype):
            raise InputError(f"'{name}' must be a float, not {dtype.name}")
    if (dense := gradient(y, x)) is None:
        dense = _without_path(y, x)
    if rows := sparse_rows(dense):
        return dense, *merge(rows, bound(dense.shape[0]), ascending=True)
    values = dense if dense.shape else layout.expand(dense, 0)
    return dense, layout.iota(values.shape[0]), values


def _zeros(x: Tensor | State) -> Tensor:
    return layout.broadcast(cast(literal(0), x.dtype), x.shape)


def _ancestors(x: Tensor) -> set[Tensor]:
    found, pending = {x}, [x]
    while pending:
        new = set(pending.pop().node.dependencies()) - found
        found |= new
        pending += new
    return found


def _without_path(y: Tensor, x: Tensor | State) -> Tensor:
    """No gradient leads from `y` to `x`. That is a plain zero only if `y` does use `x`, as through ArgMax."""
    used = _ancestors(y)
    if not used.isdisjoint(current().versions[x] if isinstance(x, State) else [x]):
        return _zeros(x)
    if isinstance(x, Tensor) and any(is_inexact(z.dtype) and not z.weak for z in used & _ancestors(x)):
        return _rearranged(y, x, used)
    current().warn("'y' does not depend on 'x', so this gradient is always zero")
    return _zeros(x)


def _rearranged(y: Tensor, x: Tensor, used: set[Tensor]) -> Tensor:
    """A part of a tensor, such as w[0], has that part of its gradient."""
    if x in used:
        return _zeros(x) if (g := gradient(y, x)) is None else g
    node = x.node
    match node.primitive:
        case p.Stored() | p.Input() | p.Constant() | p.Update():
            return _zeros(x)
        case p.Alias():
            return _rearranged(y, node.inputs[0], used)
        case p.View() | p.Reshape() | p.Concat() | p.Gather():
            inputs = [_rearranged(y, z, used) if is_float(z.dtype) else z for z in node.inputs]
            return current().emit(node.primitive, inputs, Type(x.dtype, x.shape, x.weak))
    raise InputError(
        "'y' was not computed from 'x', though both come from the same values; "
        "give 'x' an entry of its own, and compute 'y' from that"
    )
