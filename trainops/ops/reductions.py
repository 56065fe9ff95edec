"""Reductions. `axis` is a number or a list, and defaults to all axes."""

from collections.abc import Callable

from trainops.base.dtypes import FLOAT32, FLOAT64, INT64, DType, is_half, is_integer
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import reduce, reduce_mean, reduce_sum
from trainops.compiler.graph.derivatives import zero_with
from trainops.compiler.graph.elementwise import as_float, as_tensor, cast, common_type, literal, widened
from trainops.compiler.graph.gradient import stop_gradient, with_gradient
from trainops.compiler.graph.integers import count_along, exact_sum, exactly, fitted
from trainops.compiler.graph.magnitudes import in_single, safe_unit
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.scalar.algebra import equal, exp, is_finite, log, sqrt, where
from trainops.errors import InputError
from trainops.ops.arithmetic import boolean, square_of_real
from trainops.ops.registry import op
from trainops.ops.values import Ints, distinct_axes


def _reduction(name: str, doc: str, function: Callable[[Tensor, Ints | None, bool], Tensor]) -> None:
    @op(names=name, doc=doc)
    def reduction(input: Tensor, axis: Ints | None = None, keep_dims: bool = False) -> Tensor:
        return function(input, None if axis is None else distinct_axes(axis, input), keep_dims)


def _product(x: Tensor, axes: Ints | None, keep: bool) -> Tensor:
    factors = count_along(x, axes)
    return exactly(lambda x: reduce("mul", x, axes, keep=keep), x, span=lambda x: x.multiplied(factors))


def _norm(x: Tensor, axes: Ints | None, keep: bool) -> Tensor:
    if x.dtype.kind == "c":
        raise InputError("complex numbers are not supported")
    wide, unit = cast(x, FLOAT64), literal(1)
    if x.dtype == FLOAT64:
        unit = safe_unit(reduce("max", abs(wide), axes, keep=True))
    root = sqrt(reduce_sum(square_of_real(wide * unit), axes, keep=True))

    def backward(g: Tensor) -> list[Tensor]:
        return [zero_with(g, g * where(equal(root, 0), 0, wide * unit / root))]

    like = reduce_sum(x, axes, keep=keep)
    dtype, weak = common_type([like], inexact=True)
    return cast(layout.reshape(with_gradient(root / unit, [wide], backward), like.shape), dtype, weak=weak)


_reduction("Sum", "The sum, accumulated in float64.", exact_sum)
_reduction("Mean", "The mean; integers become floats.", lambda x, axis, keep: reduce_mean(x, axis, keep=keep))
_reduction("Prod", "The product.", _product)
_reduction(
    "Max",
    "The largest value. Ties share the gradient.",
    lambda x, axis, keep: reduce("max", x, axis, keep=keep),
)
_reduction(
    "Min",
    "The smallest value. Ties share the gradient.",
    lambda x, axis, keep: reduce("min", x, axis, keep=keep),
)
_reduction(
    "All", "Whether every value is true.", lambda x, axis, keep: reduce("min", boolean(x), axis, keep=keep)
)
_reduction(
    "Any", "Whether some value is true.", lambda x, axis, keep: reduce("max", boolean(x), axis, keep=keep)
)
_reduction("EuclideanNorm", "sqrt(sum(x * x)), without overflow. Its gradient at 0 is 0.", _norm)


def log_sum_exp(x: Tensor, axes: Ints | None, keep: bool = False) -> Tensor:
    x = as_float(x)
    wide = x.cast(FLOAT32) if is_half(x.dtype) else x
    largest = stop_gradient(reduce("max", wide, axes, keep=True))
    shift = where(is_finite(largest), largest, 0)
    powers = exp(wide - shift)
    total = reduce_sum(powers, axes, keep=True)
    # Where every term is -inf, so is the result, and none of them has a gradient.
    y = with_gradient(log(total) + shift, [wide], lambda g: [g * powers / where(equal(total, 0), 1, total)])
    y = y if keep else layout.squeeze(y, range(x.rank) if axes is None else axes)
    return y.cast(x.dtype) if is_half(x.dtype) else y


_reduction("LogSumExp", "log(sum(exp(x))), without overflow.", log_sum_exp)


def index_type(dtype: DType | None, default: DType) -> DType:
    if dtype is not None and not is_integer(dtype):
        raise InputError(f"indices are integers, not {dtype.name}")
    return default if dtype is None else dtype


def _position(name: str, which: str) -> None:
    @op(names=name, doc=f"The position of the first {which} value along an axis, or in the flattened input.")
    def position(input: Tensor, dimension: int | None = None, output_type: DType | None = None) -> Tensor:
        axes = range(input.rank) if dimension is None else [layout.axis_of(dimension, input.rank)]
        length = as_tensor(layout.length(layout.total([input.shape[axis] for axis in axes])))
        input = current().alias(input, *require(length > 0, lambda: "the axis is empty"))
        return fitted(reduce(name.lower(), input, axes), index_type(output_type, INT64))


_position("ArgMax", "largest")
_position("ArgMin", "smallest")


@op()
def L2Loss(t: Tensor) -> Tensor:
    """sum(t * t) / 2."""
    if (t := as_float(t)).dtype.kind == "c":
        raise InputError("complex numbers are not supported")
    return in_single(lambda t: reduce_sum(t * 0.5 * t), t)


@op("out")
def Cumsum(x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """Running sums along an axis."""
    settings = (layout.axis_of(axis, x.rank), exclusive, reverse)

    def running(x: Tensor) -> Tensor:
        return routines.call(routines.running_sum, [x], Type(x.dtype, x.shape, x.weak), settings=settings)[0]

    sums = exactly(running, widened(x), span=lambda each: each.summed(x.shape[axis]))
    return with_gradient(sums, [x], lambda g: [Cumsum(g, axis, exclusive, not reverse)])
