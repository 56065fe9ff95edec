"""TensorFlow's gradient ops, which imported graphs hold. Each takes the path that `Gradient` takes."""

from collections.abc import Callable, Sequence

from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.derivatives import backward, zero_with
from trainops.compiler.graph.elementwise import as_float, full_like, meet, promote, scalar
from trainops.compiler.graph.gradient import gradient, with_gradient
from trainops.compiler.graph.integers import exact_sum
from trainops.compiler.graph.nodes import Dim, Extent, Node, Tensor
from trainops.compiler.graph.rows import checked, unique
from trainops.compiler.scalar.algebra import where
from trainops.ops import convolution, indexing, layers, segments
from trainops.ops.registry import op
from trainops.ops.shapes import valid_shape
from trainops.ops.values import Dims, Ints


def pull_back(function: Callable[..., Tensor], inputs: Sequence[Tensor], g: Tensor) -> list[Tensor]:
    """The gradients of the inputs of `function`, given the gradient `g` of its result."""
    # Under identities of their own, the inputs get no gradient through one another.
    own = [current().alias(x, identity=object()) for x in map(as_float, inputs)]
    result = function(*own)
    g = layout.conform(meet(g, result.dtype, "the gradient"), result.shape, "the gradient")
    seeded = with_gradient(result, [result], lambda _: [g])
    return [full_like(x, 0) if (found := gradient(seeded, x)) is None else found for x in own]


def transposed(linear: Callable[[Tensor], Tensor], shape: Sequence[Dim], g: Tensor) -> Tensor:
    """The gradient of the input of a linear function, which depends on that input's shape alone."""
    return pull_back(linear, [layout.broadcast(scalar(0, as_float(g).dtype), valid_shape([*shape]))], g)[0]


def _from_input(forward: Callable[[Tensor], Tensor]) -> None:
    name = forward.__name__

    @op("backprops", names=f"{name}Grad", doc=f"The gradient of the input of {name}.")
    def from_input(gradients: Tensor, features: Tensor) -> Tensor:
        return pull_back(forward, [features], gradients)[0]


def _from_result(names: str, rule: Callable[[Tensor, Tensor], Tensor]) -> None:
    forward = names.split()[0].removesuffix("Grad")

    @op("z", names=names, doc=f"The gradient of the input of {forward}, from its result `y`.")
    def from_result(y: Tensor, dy: Tensor) -> Tensor:
        return rule(*promote(y, dy, inexact=True))


def _rule_of(scalar_op: str) -> Callable[[Tensor, Tensor], Tensor]:
    """The derivative of a scalar op whose rule needs only its result."""

    def rule(y: Tensor, dy: Tensor) -> Tensor:
        graph, operand = current(), layout.broadcast(y, layout.broadcast_shape([y.shape, dy.shape]))
        found = backward(Node(graph, p.Map(scalar_op), (operand,), graph.guard, graph.site, 0, (y,)), 0, dy)
        assert found is not None
        return found

    return rule


for _forward in (layers.Relu, layers.Relu6, layers.Softplus, layers.Softsign):
    _from_input(_forward)
_from_result("TanhGrad", lambda y, dy: dy * (1 - y * y))
_from_result("SqrtGrad", _rule_of("sqrt"))
_from_result("RsqrtGrad", _rule_of("rsqrt"))
_from_result("SigmoidGrad", lambda y, dy: dy * y * (1 - y))
_from_result("ReciprocalGrad InvGrad", lambda y, dy: zero_with(dy, -dy * y * y))


@op("backprops")
def LeakyReluGrad(gradients: Tensor, features: Tensor, alpha: float = 0.2) -> Tensor:
    """The gradient of the input of LeakyRelu."""
    return pull_back(lambda x: layers.LeakyRelu(x, alpha), [features], gradients)[0]


@op("backprops")
def EluGrad(gradients: Tensor, outputs: Tensor) -> Tensor:
    """The gradient of the input of Elu, from its result."""
    return where(outputs < 0, (outputs + 1) * gradients, gradients)


@op("backprops")
def SeluGrad(gradients: Tensor, outputs: Tensor) -> Tensor:
    """The gradient of the input of Selu, from its result."""
    return gradients * where(outputs < 0, outputs + layers.SELU_SCALE * layers.SELU_ALPHA, layers.SELU_SCALE)


@op()
def BiasAddGrad(out_backprop: Tensor, data_format: str = "NHWC") -> Tensor:
    """The gradient of the bias of BiasAdd: the sum over all axes but the channels'."""
    channels = layers.channel_axis(out_backprop, data_format)
    return exact_sum(out_backprop, [axis for axis in range(out_backprop.rank) if axis != channels])


@op()
def Conv2DBackpropInput(
    input_sizes: Dims,
    filter: Tensor,
    out_backprop: Tensor,
    strides: Ints,
    padding: str,
    use_cudnn_on_gpu: bool = True,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Tensor:
    """The gradient of the images of Conv2D, which is also a transposed convolution."""
    settings = strides, padding, use_cudnn_on_gpu, explicit_paddings, data_format, dilations
    return transposed(lambda x: convolution.Conv2D(x, filter, *settings), input_sizes, out_backprop)


@op()
def Conv2DBackpropFilter(
    input: Tensor,
    filter_sizes: Dims,
    out_backprop: Tensor,
    strides: Ints,
    padding: str,
    use_cudnn_on_gpu: bool = True,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Tensor:
    """The gradient of the filter of Conv2D."""
    settings = strides, padding, use_cudnn_on_gpu, explicit_paddings, data_format, dilations
    return transposed(lambda w: convolution.Conv2D(input, w, *settings), filter_sizes, out_backprop)


@op()
def DepthwiseConv2dNativeBackpropInput(
    input_sizes: Dims,
    filter: Tensor,
    out_backprop: Tensor,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Tensor:
    """The gradient of the images of DepthwiseConv2dNative."""
    settings = strides, padding, explicit_paddings, data_format, dilations
    return transposed(
        lambda x: convolution.DepthwiseConv2dNative(x, filter, *settings), input_sizes, out_backprop
    )


@op()
def DepthwiseConv2dNativeBackpropFilter(
    input: Tensor,
    filter_sizes: Dims,
    out_backprop: Tensor,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
    dilations: Ints = (1, 1, 1, 1),
) -> Tensor:
    """The gradient of the filter of DepthwiseConv2dNative."""
    settings = strides, padding, explicit_paddings, data_format, dilations
    return transposed(
        lambda w: convolution.DepthwiseConv2dNative(input, w, *settings), filter_sizes, out_backprop
    )


@op()
def MaxPoolGrad(
    orig_input: Tensor,
    orig_output: Tensor,
    grad: Tensor,
    ksize: Ints,
    strides: Ints,
    padding: str,
    explicit_paddings: Ints = (),
    data_format: str = "NHWC",
) -> Tensor:
    """The gradient of the input of MaxPool."""
    settings = ksize, strides, padding, explicit_paddings, data_format
    return pull_back(lambda x: convolution.MaxPool(x, *settings), [orig_input], grad)[0]


@op()
def AvgPoolGrad(
    orig_input_shape: Dims, grad: Tensor, ksize: Ints, strides: Ints, padding: str, data_format: str = "NHWC"
) -> Tensor:
    """The gradient of the input of AvgPool."""
    settings = ksize, strides, padding, data_format
    return transposed(lambda x: convolution.AvgPool(x, *settings), orig_input_shape, grad)


@op()
def StridedSliceGrad(
    shape: Dims,
    begin: Tensor,
    end: Tensor,
    strides: Ints,
    dy: Tensor,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """The gradient of the input of StridedSlice: `dy` in its place among zeros."""
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return transposed(lambda x: indexing.StridedSlice(x, begin, end, strides, *masks), shape, dy)


def _of_segments(forward: Callable[[Tensor, Tensor, Tensor], Tensor]) -> None:
    name = forward.__name__

    @op(names=f"{name}Grad", doc=f"The gradient of the data of {name}, which has `output_dim0` rows.")
    def of_segments(grad: Tensor, indices: Tensor, segment_ids: Tensor, output_dim0: int | Extent) -> Tensor:
        return transposed(lambda x: forward(x, indices, segment_ids), [output_dim0, *grad.shape[1:]], grad)

    @op(
        "output sorted_unique_indices",
        names=f"{name}GradV2",
        doc=f"The rows of {name}Grad that `indices` touch, and their numbers in ascending order.",
    )
    def of_touched_rows(
        grad: Tensor, indices: Tensor, segment_ids: Tensor, dense_output_dim0: int
    ) -> tuple[Tensor, Tensor]:
        indices = layout.conform(indices, [layout.total(indices.shape)], "'indices'")
        touched, places = unique(checked(indices, dense_output_dim0), ascending=True, limit=dense_output_dim0)
        return of_segments(grad, places, segment_ids, touched.shape[0]), touched.cast(indices.dtype)


for _reduction in (segments.SparseSegmentSum, segments.SparseSegmentMean, segments.SparseSegmentSqrtN):
    _of_segments(_reduction)
