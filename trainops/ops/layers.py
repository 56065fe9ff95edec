"""Activations, losses and normalisation."""

import math
import operator
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import FLOAT16, FLOAT32, Array, is_half
from trainops.compiler.graph import composites, layout
from trainops.compiler.graph.alerts import require, warn_once
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.contraction import reduce, reduce_mean, reduce_sum
from trainops.compiler.graph.derivatives import unbroadcast, zero_with
from trainops.compiler.graph.elementwise import as_float, elementwise, promote
from trainops.compiler.graph.gradient import stop_gradient, with_gradient
from trainops.compiler.graph.integers import exactly
from trainops.compiler.graph.magnitudes import in_single, safe_unit
from trainops.compiler.graph.nodes import Tensor, bound, show
from trainops.compiler.graph.random import Stream
from trainops.compiler.graph.rows import checked
from trainops.compiler.scalar.algebra import equal, exp, log, log1p, maximum, minimum, rsqrt, tanh, where
from trainops.errors import InputError
from trainops.ops.arithmetic import sigmoid
from trainops.ops.registry import op
from trainops.ops.values import to_condition

SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772


def _named(name: str, x: Tensor, y: Tensor) -> Tensor:
    return y.known_as(composites.Activation(name), x)


@op("activations")
def Relu(features: Tensor) -> Tensor:
    """max(x, 0)."""
    y = _named("relu", features, maximum(features, 0))
    # Testing the result lets the input fuse away.
    return with_gradient(y, [features], lambda g: [where(y > 0, g, 0)])


@op("activations")
def Relu6(features: Tensor) -> Tensor:
    """min(max(x, 0), 6)."""
    y = minimum(maximum(features, 0), 6)
    return with_gradient(y, [features], lambda g: [where((y > 0) & (y < 6), g, 0)])


@op("activations")
def LeakyRelu(features: Tensor, alpha: float = 0.2) -> Tensor:
    """x where it is positive, and alpha * x elsewhere."""
    return where(features > 0, features, features * alpha)


@op("activations")
def Elu(features: Tensor) -> Tensor:
    """x where it is positive, and exp(x) - 1 elsewhere."""
    return where(features > 0, features, elementwise("expm1", minimum(features, 0)))


@op("activations")
def Selu(features: Tensor) -> Tensor:
    """Elu, scaled so that it keeps a mean of 0 and a variance of 1."""
    negative = elementwise("expm1", minimum(features, 0))
    return where(features < 0, negative * (SELU_SCALE * SELU_ALPHA), features * SELU_SCALE)


@op("activations")
def Softplus(features: Tensor) -> Tensor:
    """log(1 + exp(x)), without overflow."""
    x = as_float(features)
    return with_gradient(maximum(x, 0) + log1p(exp(-abs(x))), [x], lambda g: [zero_with(g, g * sigmoid(x))])


@op("activations")
def Softsign(features: Tensor) -> Tensor:
    """x / (1 + |x|)."""
    x = as_float(features)
    size = 1 + abs(x)
    # The quotient rule would subtract two nearly equal terms.
    return with_gradient(x / size, [x], lambda g: [zero_with(g, g / size / size)])


@op("activations")
def Silu(features: Tensor) -> Tensor:
    """x * Sigmoid(x), also known as swish."""
    return as_float(features) * sigmoid(features)


@op("activations")
def Gelu(features: Tensor, approximate: bool = False) -> Tensor:
    """x times the normal distribution function of x, or with `approximate` its tanh form."""
    return in_single(_gelu_by_tanh if approximate else _gelu, as_float(features))


def _gelu(x: Tensor) -> Tensor:
    return _named("gelu", x, 0.5 * x * (1 + elementwise("erf", x * math.sqrt(0.5))))


def _gelu_by_tanh(x: Tensor) -> Tensor:
    return _named("gelu_tanh", x, 0.5 * x * (1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x)))))


def _exponentials(logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's largest logit, exp(logit - largest), and each row's sum of those."""
    if not logits.rank:
        raise InputError("the logits need an axis of classes")
    largest = stop_gradient(reduce("max", logits, [-1], keep=True))
    powers = exp(logits - largest)
    return largest, powers, reduce_sum(powers, [-1], keep=True)


def _roomy(logits: Tensor) -> Tensor:
    """float16 cannot hold the sum over a large vocabulary."""
    is_cramped = logits.dtype == FLOAT16 and logits.rank and bound(logits.shape[-1]) > 65504
    return logits.cast(FLOAT32) if is_cramped else logits


def _like(y: Tensor, x: Tensor) -> Tensor:
    return y if y.dtype == x.dtype else y.cast(x.dtype)


def _drop_classes(x: Tensor) -> Tensor:
    return layout.squeeze(x, [x.rank - 1])


@op("softmax")
def Softmax(logits: Tensor) -> Tensor:
    """exp(x) / sum(exp(x)) along the last axis."""
    return in_single(_softmax, as_float(logits))


def _softmax(x: Tensor) -> Tensor:
    _, powers, total = _exponentials(x)

    def backward(g: Tensor) -> list[Tensor]:
        excess = g - reduce_sum(zero_with(g, g * y), [-1], keep=True)
        return [zero_with(excess, excess * y)]

    y = with_gradient(powers * (1 / total), [x], backward)
    return _named("softmax", x, y)


@op("logsoftmax")
def LogSoftmax(logits: Tensor) -> Tensor:
    """The logarithm of Softmax, without underflow."""
    x = _roomy(logits := as_float(logits))
    largest, _, total = _exponentials(x)
    return _like(_named("log_softmax", x, (x - largest) - log(total)), logits)


@op("loss backprop")
def SoftmaxCrossEntropyWithLogits(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The cross-entropy of each row of logits with a distribution, and softmax - labels."""
    logits, labels = promote(features, labels, inexact=True)
    if labels.shape[-1:] != logits.shape[-1:]:
        raise InputError(
            f"the labels have shape {show(labels.shape)} and the logits {show(logits.shape)}; "
            "for class numbers use SparseSoftmaxCrossEntropyWithLogits"
        )
    shape, inputs = layout.align(logits, labels)
    logits, labels = (_roomy(layout.broadcast(x, shape)) for x in inputs)
    largest, powers, total = _exponentials(logits)
    surprise = log(total) - (logits - largest)

    def backward(g: Tensor) -> list[Tensor]:
        g = layout.expand(g, -1)
        # TensorFlow takes the labels to sum to 1.
        mass = 1 if current().as_tensorflow else reduce_sum(labels, [-1], keep=True)
        return [zero_with(g, slope * g) for slope in (powers / total * mass - labels, surprise)]

    loss = reduce_sum(where(equal(labels, 0), 0, labels * surprise), [-1])
    loss = with_gradient(loss, [logits, labels], backward)
    return _like(loss, inputs[0]), _like(powers / total - labels, inputs[0])


@op("loss backprop")
def SparseSoftmaxCrossEntropyWithLogits(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """The cross-entropy of each row of logits with a class number, and softmax - one_hot(labels)."""
    logits = _roomy(features := as_float(features))
    largest, powers, total = _exponentials(logits)
    labels = checked(layout.conform(labels, logits.shape[:-1], "'labels'"), logits.shape[-1], "label")
    hot = equal(layout.iota(logits.shape[-1]), layout.expand(labels, -1))
    chosen = reduce_sum(where(hot, logits, 0), [-1])
    loss = log(_drop_classes(total)) - (chosen - _drop_classes(largest))
    backprop = powers / total - hot
    loss = with_gradient(loss, [logits], lambda g: [zero_with(g := layout.expand(g, -1), backprop * g)])
    return _like(loss, features), _like(backprop, features)


def _describe_labels(labels: Array) -> str:
    low, high = np.nanmin(labels.astype(float)), np.nanmax(labels.astype(float))
    return (
        f"labels must lie between 0 and 1, but these run from {low:g} to {high:g}, "
        f"so the loss can be negative; convert two classes with 'labels > {0 if low < 0 else 1}'"
    )


@op("loss")
def SigmoidCrossEntropyWithLogits(labels: Tensor, logits: Tensor) -> Tensor:
    """The logistic loss of each logit, for labels between 0 and 1, without overflow."""
    labels, x = promote(labels, logits, inexact=True)
    if labels.shape:
        labels = layout.conform(labels, x.shape, "'labels'")
    labels = current().alias(labels, *warn_once((labels < 0) | (labels > 1), _describe_labels, labels))
    loss = maximum(x, 0) - x * labels + log1p(exp(-abs(x)))

    def backward(g: Tensor) -> list[Tensor]:
        return [unbroadcast(zero_with(g, -g * x), labels), zero_with(g, g * (sigmoid(x) - labels))]

    return with_gradient(loss, [labels, x], backward)


def channel_axis(x: Tensor, data_format: str) -> int:
    if data_format not in ("NHWC", "NCHW", "NDHWC", "NCDHW"):
        raise InputError(f"data_format must be 'NHWC' or 'NCHW', not '{data_format}'")
    return layout.axis_of(1 if data_format[1] == "C" else -1, x.rank)


def _per_channel(values: Tensor, x: Tensor, axis: int, name: str) -> Tensor:
    values = layout.conform(values, [x.shape[axis]], f"'{name}'")
    return layout.reshape(values, [x.shape[axis], *[1] * (x.rank - axis - 1)])


@op()
def BiasAdd(value: Tensor, bias: Tensor, data_format: str = "NHWC") -> Tensor:
    """Adds a vector along the channel axis."""
    return exactly(operator.add, value, _per_channel(bias, value, channel_axis(value, data_format), "bias"))


@op()
def Dropout(x: Tensor, rate: Tensor, is_training: Tensor | None = None) -> Tensor:
    """While training, zeroes each value with probability `rate` and scales the rest by 1 / (1 - rate)."""
    graph, x = current(), as_float(x)
    describe = lambda rate: f"'rate' must be at least 0 and below 1, not {rate}"  # noqa: E731
    rate = layout.conform(as_float(rate), [], "'rate'")
    rate = graph.alias(rate, *require((rate >= 0) & (rate < 1), describe, rate))
    kept = Stream().uniform(x.shape, FLOAT32) >= rate.cast(FLOAT32)
    dropped = where(kept, x * (1 / (1 - rate)), 0)
    if is_training is None:
        return dropped if graph.training else x
    return where(to_condition(is_training), dropped, x)


class _Spread(NamedTuple):
    """`deviation * factor` is (x - mean) / sqrt(variance + epsilon), even where the variance overflows."""

    mean: Tensor
    variance: Tensor
    deviation: Tensor
    factor: Tensor


def _spread(x: Tensor, axes: list[int], epsilon: float) -> _Spread:
    mean = reduce_mean(x, axes, keep=True)
    unit = stop_gradient(minimum(safe_unit(reduce("max", abs(x - mean), axes, keep=True)), 1))
    deviation = x * unit - mean * unit
    variance = reduce_mean(deviation * deviation, axes, keep=True)
    return _Spread(mean, variance / unit / unit, deviation, rsqrt(variance + epsilon * unit * unit))


@op()
def LayerNorm(
    x: Tensor, scale: Tensor | None = None, offset: Tensor | None = None, epsilon: float = 1e-5
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) * scale + offset, over the last axis."""
    x = as_float(x)
    wide = x.cast(FLOAT32) if is_half(x.dtype) else x
    spread = _spread(wide, [-1], epsilon)
    y = (spread.deviation * spread.factor).known_as(composites.Standardisation(epsilon), wide)
    y = y.cast(x.dtype) if is_half(x.dtype) else y
    y = y if scale is None else y * scale
    return y if offset is None else y + offset


@op("y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3")
def FusedBatchNormV3(
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor | None = None,
    variance: Tensor | None = None,
    epsilon: float = 0.0001,
    exponential_avg_factor: float = 1,
    data_format: str = "NHWC",
    is_training: bool | None = None,
) -> tuple[Tensor, ...]:
    """Normalises each channel: by the batch's statistics while training, else by `mean` and `variance`.

    While training, `batch_mean` and `batch_variance` (with Bessel's correction) are the given
    ones moved towards the batch's by `exponential_avg_factor`; assign them to keep running averages.
    """
    x = as_float(x)
    axis = channel_axis(x, data_format)
    wide = x.cast(FLOAT32) if is_half(x.dtype) else x
    training = current().training if is_training is None else is_training

    def given(values: Tensor | None, name: str) -> Tensor:
        if values is None:
            raise InputError(f"'{name}' is needed outside training, and for a running average")
        values = _per_channel(values, x, axis, name)
        return values.cast(FLOAT32) if is_half(values.dtype) else values

    if training:
        others = [each for each in range(x.rank) if each != axis]
        *used, deviation, inverse = _spread(wide, others, epsilon)
        count = as_float(layout.length_tensor(layout.total([x.shape[each] for each in others])))
        results = [used[0], used[1] * (count / maximum(count - 1, 1))]
        if (factor := exponential_avg_factor) != 1:
            olds = given(mean, "mean"), given(variance, "variance")
            results = [(1 - factor) * old + factor * new for old, new in zip(olds, results, strict=True)]
    else:
        results = used = [given(mean, "mean"), given(variance, "variance")]
        deviation, inverse = wide - used[0], rsqrt(used[1] + epsilon)
    y = deviation * (inverse * given(scale, "scale")) + given(offset, "offset")
    vectors = [layout.reshape(each, [x.shape[axis]]) for each in (*results, *used)]
    return y.cast(x.dtype) if is_half(x.dtype) else y, *vectors, layout.iota().cast(wide.dtype)
