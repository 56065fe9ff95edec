"""How a gradient passes backwards through each primitive."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from trainops.base.dtypes import FLOAT64
from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.contraction import matmul, reduce, reduce_sum
from trainops.compiler.graph.elementwise import cast, known_values
from trainops.compiler.graph.nodes import Node, Tensor
from trainops.compiler.graph.rows import flatten, segment_sum, sparse_rows, take
from trainops.compiler.scalar.algebra import equal, exp, log, maximum, nan_to_zero, rsqrt, sign, where
from trainops.errors import InputError

# For each operand: its gradient, from the result's gradient g, the result z and the operands.
# None marks an operand that the result is constant in, almost everywhere.
_PARTIALS: dict[str, tuple[Callable[..., Tensor] | None, ...]] = {
    "cast": (lambda g, z, x: g,),
    "neg": (lambda g, z, x: -g,),
    "abs": (lambda g, z, x: g * x.apply("rint", sign(x)),),  # Rounding makes the sign flat at 0 too.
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
    "atan2": (lambda g, z, y, x: g * _over_squares(x, y), lambda g, z, y, x: -g * _over_squares(y, x)),
    "max": (lambda g, z, x, y: where(x >= y, g, 0), lambda g, z, x, y: where(x >= y, 0, g)),
    "min": (lambda g, z, x, y: where(x <= y, g, 0), lambda g, z, x, y: where(x <= y, 0, g)),
    "where": (None, lambda g, z, c, x, y: where(c, g, 0), lambda g, z, c, x, y: where(c, 0, g)),
}
_PASSING_ON = frozenset({"cast", "neg", "add", "sub", "max", "min", "where"})


def _over_squares(a: Tensor, b: Tensor) -> Tensor:
    """a / (a * a + b * b), and 0 at the origin. Neither is squared, for that could overflow."""
    size = maximum(abs(a), abs(b))
    a, b = a / size, b / size
    return where(equal(size, 0), 0, a / (a * a + b * b) / size)


def zero_with(g: Tensor, part: Tensor) -> Tensor:
    """`part`, which is `g` times a slope: zero wherever `g` is, even if that slope is infinite or NaN."""
    if (values := known_values(g)) is not None and values.all():
        return part
    return nan_to_zero(part, equal(g, 0))


def _has_finite_slope(node: Node, op: str, position: int) -> bool:
    if (op, position) not in (("mul", 0), ("mul", 1), ("div", 0)):
        return op in _PASSING_ON
    other = known_values(node.inputs[1 - position])
    return other is not None and bool(np.isfinite(other if op == "mul" else 1 / other).all())


def _leaves_as_it_is(g: Tensor, x: Tensor) -> bool:
    """Whether `g * x` is just `x`, as it is next to the sum that a gradient starts from."""
    is_alike = (g.shape, g.dtype, g.weak) == (x.shape, x.dtype, x.weak) and not sparse_rows(x)
    return is_alike and (values := known_values(g)) is not None and bool((values == 1).all())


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
            if partial is None:
                return None
            if op == "mul" and _leaves_as_it_is(g, other := node.inputs[1 - position]):
                return unbroadcast(current().alias(other, guard=current().guard | g.guard | other.guard), x)
            part = partial(g, z, *node.inputs)
            return unbroadcast(part if _has_finite_slope(node, op, position) else zero_with(g, part), x)
        case p.Reshape():
            return layout.reshape(g, x.shape)
        case p.Reduce(kind, axes):
            return _through_reduction(kind, axes, g, z, x)
        case p.View() as view:
            return _through_view(view, g, x)
        case p.Spread(view):
            return layout.view(g, view, x.shape)
        case p.Overlay(views):
            return layout.view(g, views[position], x.shape)
        case p.Concat(axis):
            start = _starts(node, axis)[position]
            if isinstance(start, int):
                return layout.narrow(g, axis, start, x.shape[axis])
            rows = take(layout.move_axis(g, axis, 0), layout.iota(x.shape[axis]) + start)
            return layout.move_axis(rows, 0, axis)
        case p.Product():
            a, b = node.inputs
            left, right = (layout.flip_last(a), g) if position else (g, layout.flip_last(b))
            if _is_flipped(x):  # The gradient is about to be flipped back, which then takes no copy.
                return layout.flip_last(matmul(layout.flip_last(right), layout.flip_last(left)))
            return matmul(left, right)
        case p.Gather(local):
            return segment_sum(flatten(node.inputs[1], g), x.shape[0], sparse=not local, local=local)
        case p.SegmentSum(local=local):
            return take(g, node.inputs[1], local=local)
    raise InputError(f"{node.site.op} has no gradient")


def _is_flipped(x: Tensor) -> bool:
    """Whether its matrices are transposed: their columns run along the last axis of what it views."""
    view = x.unaliased().node.primitive
    return isinstance(view, p.View) and view.moves[-2] == (len(view.origin) - 1, 1) and 1 not in x.shape[-2:]


def _starts(concat: Node, axis: int) -> list[Tensor | int]:
    """Where each part starts. They are kept, or a join of n parts would take n * n steps to differentiate."""
    known, key = current().resources, (concat, current().guard)
    if key not in known:
        lengths = (layout.length(part.shape[axis]) for part in concat.inputs[:-1])
        known[key] = list(itertools.accumulate(lengths, initial=0))
    starts = known[key]
    assert isinstance(starts, list)
    return starts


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
        return zero_with(g, g * cast(_product_of_others(cast(x, FLOAT64), axes), x.dtype, weak=x.weak))
    return share_of_extreme(g, equal(x, z), reduce_sum(equal(x, z), axes, keep=True))


def share_of_extreme(g: Tensor, chosen: Tensor, ties: Tensor) -> Tensor:
    """Ties share a gradient. Only a NaN result equals none of its inputs, and it gives NaN to all."""
    share = g / ties
    return where(chosen, share, where(equal(ties, 0), zero_with(g, share * 0), 0))


def _product_of_others(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The whole product over `x` would fail at a zero or an infinity, so those are set apart."""
    zero, infinite = equal(x, 0), equal(abs(x), math.inf)
    regular = where(zero, 1, where(infinite, sign(x), x))

    def of_others(values: Tensor) -> Tensor:
        return reduce_sum(values, axes, keep=True) - values

    # One other zero is kept as a factor, so that second derivatives see it.
    factor = where(of_others(zero) > 1, 0, where(of_others(zero) > 0, of_others(where(zero, x, 0)), 1))
    factor = factor * where(of_others(infinite) > 0, math.inf, 1)
    return factor * reduce("mul", regular, axes, keep=True) / regular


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
