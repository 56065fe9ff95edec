"""The older forms of FusedBatchNormV3, and the gradient ops of all three."""

from trainops.compiler.graph.elementwise import full_like
from trainops.compiler.graph.layout import narrow
from trainops.compiler.graph.nodes import Tensor
from trainops.ops.layers import FusedBatchNormV3
from trainops.ops.registry import op
from trainops.ops.tf.backprop import pull_back

_BACKPROPS = "x_backprop scale_backprop offset_backprop"


@op("y batch_mean batch_variance reserve_space_1 reserve_space_2", names="FusedBatchNorm FusedBatchNormV2")
def FusedBatchNorm(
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
    """FusedBatchNormV3 without its last output."""
    settings = epsilon, exponential_avg_factor, data_format, is_training
    return FusedBatchNormV3(x, scale, offset, mean, variance, *settings)[:5]


@op(f"{_BACKPROPS} reserve_space_3 reserve_space_4", names="FusedBatchNormGrad FusedBatchNormGradV2")
def FusedBatchNormGrad(
    y_backprop: Tensor,
    x: Tensor,
    scale: Tensor,
    reserve_space_1: Tensor,
    reserve_space_2: Tensor,
    epsilon: float = 0.0001,
    data_format: str = "NHWC",
    is_training: bool | None = None,
) -> tuple[Tensor, ...]:
    """The gradients of a FusedBatchNorm. Outside training, the reserve spaces are its mean and variance."""

    def normalised(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
        statistics = reserve_space_1, reserve_space_2
        return FusedBatchNormV3(x, scale, offset, *statistics, epsilon, 1, data_format, is_training)[0]

    gradients = pull_back(normalised, [x, scale, full_like(scale, 0)], y_backprop)
    nothing = narrow(full_like(scale, 0), 0, 0, 0)
    return *gradients, nothing, nothing


@op(f"{_BACKPROPS} reserve_space_4 reserve_space_5")
def FusedBatchNormGradV3(
    y_backprop: Tensor,
    x: Tensor,
    scale: Tensor,
    reserve_space_1: Tensor,
    reserve_space_2: Tensor,
    reserve_space_3: Tensor,
    epsilon: float = 0.0001,
    data_format: str = "NHWC",
    is_training: bool | None = None,
) -> tuple[Tensor, ...]:
    """FusedBatchNormGrad with a third reserve space, which is not used."""
    return FusedBatchNormGrad(
        y_backprop, x, scale, reserve_space_1, reserve_space_2, epsilon, data_format, is_training
    )
