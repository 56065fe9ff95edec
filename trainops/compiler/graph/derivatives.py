"""How a gradient passes backwards through each primitive."""

import math
from collections.abc import Callable

from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.contraction import matmul, reduce, reduce_sum
from trainops.compiler.graph.elementwise import cast
from trainops.compiler.graph.nodes import Node, Tensor
from trainops.compiler.graph.rows import flatten, segment_sum, sparse_rows, take
from trainops.compiler.scalar.algebra import equal, exp, log, rsqrt, sign, where
from trainops.errors import InputError

# For each operand: its gradient, from the result's gradient g, the result z and the operands.
# None marks an operand that the result is constant in, almost everywhere.
_PARTIALS: dict[str, tuple[Callable[..., Tensor] | None, ...]] = {
    "cast": (lambda g, z, x: g,),
    "neg": (lambda g, z, x: -g,),
    "abs": (lambda g, z, x: g * sign(x),),
    "sqrt": (lambda g, z, x: 0.5 * g / z,),
    "rsqrt": (lambda g, z, x: -0.5 * g * (z * z * z),),
    "exp": (lambda g, z, x: g * z,),
    "expm1": (lambda g, z, x: g * exp(x),),
    "log": (lambda g, z, x: g / x,),
    "log1p": (lambda g, z, x: g / (1 + x),),
    "tanh": (lambda g, z, x: g * (1 - z * z),),
    "sin": (lambda g, z, x: g * x.apply("cos", x),),
    "cos": (lambda g, z, x: -g * x.apply("sin", x),),
    "tan": (lambda g, z, x: g * (1 + z * z),),
    "asin": (lambda g, z, x: g * rsqrt(1 - x * x),),
    "acos": (lambda g, z, x: -g * rsqrt(1 - x * x),),
    "atan": (lambda g, z, x: g / (1 + x * x),),
    "sinh": (lambda g, z, x: g * x.apply("cosh", x),),
    "cosh": (lambda g, z, x: g * x.apply("sinh", x),),
    "erf": (lambda g, z, x: g * (2 / math.sqrt(math.pi)) * exp(-x * x),),
    "floor": (None,),
    "ceil": (None,),
    "rint": (None,),
    "add": (lambda g, z, x, y: g, lambda g, z, x, y: g),
    "sub": (lambda g, z, x, y: g, lambda g, z, x, y: -g),
    "mul": (lambda g, z, x, y: g * y, lambda g, z, x, y: g * x),
    "div": (lambda g, z, x, y: g / y, lambda g, z, x, y: -g * (z / y)),
    "rem": (lambda g, z, x, y: g, lambda g, z, x, y: -g * z.apply("rint", (x - z) / y)),
    "pow": (
        lambda g, z, x, y: g * y * x ** where(equal(y, 0), 1, y - 1),
        lambda g, z, x, y: g * z * log(where(x > 0, x, 1)),
    ),
    "atan2": (lambda g, z, y, x: g * x / (x * x + y * y), lambda g, z, y, x: -g * y / (x * x + y * y)),
    "max": (lambda g, z, x, y: where(x >= y, g, 0), lambda g, z, x, y: where(x >= y, 0, g)),
    "min": (lambda g, z, x, y: where(x <= y, g, 0), lambda g, z, x, y: where(x <= y, 0, g)),
    "where": (None, lambda g, z, c, x, y: where(c, g, 0), lambda g, z, c, x, y: where(c, 0, g)),
}


def backward(node: Node, position: int, g: Tensor) -> Tensor | None:
    """The gradient of input `position`, given `g` for the node's output. None stands for zero."""
    x, z = node.inputs[position], node.outputs[0]
    match node.primitive:
        case p.Alias():
            # The checks on a value hold for its gradient too, even if nothing else needs that value.
            return current().alias(g, *node.inputs[1:]) if node.inputs[1:] else g
        case p.Map(op):
            partial = _PARTIALS[op][position]
            g = g * 1 if sparse_rows(g) else g  # Only a table that is gathered as it stands is sparse.
            return None if partial is None else unbroadcast(partial(g, z, *node.inputs), x)
        case p.Reshape():
            return layout.reshape(g, x.shape)
        case p.Reduce(kind, axes):
            return _through_reduction(kind, axes, g, z, x)
        case p.View() as view:
            return _through_view(view, g, x)
        case p.Spread(view):
            return layout.view(g, view, x.shape)
        case p.Concat(axis):
            start = sum(layout.length(part.shape[axis]) for part in node.inputs[:position])
            if isinstance(start, int):
                return layout.narrow(g, axis, start, x.shape[axis])
            rows = take(layout.move_axis(g, axis, 0), layout.iota(x.shape[axis]) + start)
            return layout.move_axis(rows, 0, axis)
        case p.Product():
            a, b = node.inputs
            return matmul(layout.flip_last(a), g) if position else matmul(g, layout.flip_last(b))
        case p.Gather(local):
            return segment_sum(flatten(node.inputs[1], g), x.shape[0], sparse=not local, local=local)
        case p.SegmentSum(local=local):
            return take(g, node.inputs[1], local=local)
    raise InputError(f"{node.site.op} has no gradient")


def unbroadcast(g: Tensor, x: Tensor) -> Tensor:
    """Sum `g` over the axes along which `x` was broadcast, and give it the dtype of `x`."""
    g = cast(g, x.dtype, weak=x.weak)
    if g.shape == x.shape:
        return g
    added = g.rank - x.rank
    axes = [axis for axis, dim in enumerate(g.shape) if axis < added or x.shape[axis - added] != dim]
    return layout.reshape(reduce_sum(g, axes, keep=True), x.shape)


def _through_reduction(kind: str, axes: tuple[int, ...], g: Tensor, z: Tensor, x: Tensor) -> Tensor:
    if kind == "add":
        return layout.broadcast(g, x.shape)
    if kind == "mul":
        # z / x would fail at a zero, where the gradient is the product of the others.
        zero = equal(x, 0)
        nonzero = where(zero, 1, x)
        other_zeros = reduce_sum(zero, axes, keep=True) - zero
        # One other zero is kept as a factor, so that second derivatives see it.
        zeros = where(zero, x, 0)
        lone = reduce_sum(zeros, axes, keep=True) - zeros
        factor = where(other_zeros > 1, 0, where(other_zeros > 0, lone, 1))
        return g * factor * reduce("mul", nonzero, axes, keep=True) / nonzero
    chosen = equal(x, z)
    return where(chosen, g / reduce_sum(chosen, axes, keep=True), 0)


def _through_view(view: p.View, g: Tensor, x: Tensor) -> Tensor:
    repeated = [axis for axis, move in enumerate(view.moves) if not move.step]
    g = reduce_sum(g, repeated)
    moves = tuple(move for move in view.moves if move.step)
    axes = [move.axis for move in moves]
    covers = g.size == x.size and len(set(axes)) == len(axes) and not any(view.origin)
    if covers and all(
        move.step == 1 and dim == x.shape[move.axis] for move, dim in zip(moves, g.shape, strict=True)
    ):
        return layout.reshape(layout.transpose(g, sorted(range(g.rank), key=axes.__getitem__)), x.shape)
    return layout.spread(g, p.View(view.origin, moves), x.shape)
