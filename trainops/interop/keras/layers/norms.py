"""The layers that normalise."""

from collections.abc import Callable

from trainops.interop.keras.settings import Unsupported, spelled
from trainops.interop.keras.translation import Call, Value, translates


def _on_last_axis(call: Call, normalise: Callable[[str], str]) -> Value:
    """With the layer's one axis moved to the end and back."""
    x, axes = call.x, call.axes()
    if axes[1:]:
        raise Unsupported(f"axis={axes}")
    if axes == [x.rank - 1]:
        return call.like(normalise(x.text))
    order = [*(axis for axis in range(x.rank) if axis not in axes), *axes]
    back = [order.index(axis) for axis in range(x.rank)]
    return call.like(f"Transpose({normalise(f'Transpose({x.text}, {order})')}, {back})")


def _is_affine(call: Call) -> bool:
    return all([call.config.get("center", True), call.config.get("scale", True)])


@translates("BatchNormalization")
def batch_normalization(call: Call) -> Value:
    x, scope, version = call.x, call.scope, call.version
    by_batch: bool | str | None = scope.training
    if not scope.trainable:
        # The Keras that was a library of its own went on using each batch's statistics.
        by_batch = (by_batch if by_batch is not None else "training") if version.is_classic else False
    # TensorFlow's fused kernel knows no masks, and corrects the variance.
    is_fused = not version.since(3) and x.rank in (4, 5) and call.axes() in ([1], [x.rank - 1])
    unbiased = version.since(2, 1, 3) if version.is_classic else is_fused
    mask = None if is_fused or not version.since(2, 12) else x.mask
    if scope.times and by_batch is not False:
        times = " * ".join(scope.times)
        return _on_last_axis(call, lambda x: call.apply("keras.BatchNormByTime", x, times, by_batch=by_batch))
    follows_nn = by_batch is None if scope.trainable else by_batch is False
    if _is_affine(call) and follows_nn and not (scope.trainable and (unbiased or mask)):
        return _on_last_axis(call, lambda x: call.apply("nn.BatchNorm", x))
    return _on_last_axis(
        call, lambda x: call.apply("keras.BatchNorm", x, mask=mask, unbiased=unbiased, by_batch=by_batch)
    )


@translates("LayerNormalization")
def layer_normalization(call: Call) -> Value:
    if call.config.get("rms_scaling"):
        _is_affine(call)  # Keras passes over both settings.
        return call.like(call.apply("keras.Uncentred", call.x.text, axis=call.axes()))
    if (axes := call.axes()) == [call.x.rank - 1] and _is_affine(call):
        return call.like(call.apply("nn.LayerNorm", call.x.text))
    return call.like(call.apply("keras.LayerNorm", call.x.text, axis=axes))


@translates("GroupNormalization")
def group_normalization(call: Call) -> Value:
    library = "nn" if _is_affine(call) else "keras"
    return _on_last_axis(call, lambda x: call.apply(f"{library}.GroupNorm", x))


@translates("RMSNormalization")
def rms_normalization(call: Call) -> Value:
    return _on_last_axis(call, lambda x: call.apply("nn.RMSNorm", x))


@translates("UnitNormalization")
def unit_normalization(call: Call) -> Value:
    return call.like(call.apply("keras.UnitLength", call.x.text))


@translates("Normalization")
def normalization(call: Call) -> Value:
    axes = spelled(call.axes(default=[]))
    if call.config.get("mean") is None:
        return call.like(
            call.apply("keras.Normalization", call.x.text, shape=call.shape_of("mean"), axis=axes)
        )
    mean, variance = (call.operand(call.config[name]).text for name in ("mean", "variance"))
    return call.like(call.apply("keras.Standardised", call.x.text, mean, variance, axes))
