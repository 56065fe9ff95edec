"""Dense layers, embeddings, activations, noise and changes of shape."""

from dataclasses import replace

from trainops.interop.keras.settings import spelled
from trainops.interop.keras.translation import Call, Value, translates


@translates("Dense")
def dense(call: Call) -> Value:
    return call.activate(call.like(call.apply("nn.Dense", call.x.text)))


@translates("EinsumDense")
def einsum_dense(call: Call) -> Value:
    call.config.get("output_shape")
    inputs, _, output = call.config["equation"].partition("->")
    bias = call.shape_of("bias") if call.config.get("bias_axes") else None
    text = call.apply("keras.EinsumDense", call.x.text, kernel_shape=call.shape_of("kernel"), bias_shape=bias)
    return call.activate(Value(text, call.x.rank - len(inputs.split(",")[0]) + len(output)))


@translates("Embedding")
def embedding(call: Call) -> Value:
    ids = call.x
    mask = call.add("mask", f"{ids.text} != 0") if call.config.get("mask_zero") else None
    call.translation.lookups[call.name] = ids.text
    function = "keras.Embedding" if call.config.get("dropout") else "nn.Embedding"
    return Value(call.apply(function, ids.text), ids.rank + 1, mask)


@translates("Masking")
def masking(call: Call) -> Value:
    x = call.x
    mask = call.add("mask", f"Any({x.text} != {spelled(call.config['mask_value'])}, -1)")
    return Value(f"SelectV2({mask}[..., null], {x.text}, 0)", x.rank, mask)


@translates("Identity")
def identity(call: Call) -> Value:
    return call.x


@translates("ActivityRegularization")
def activity_regularization(call: Call) -> Value:
    strengths = {name: call.config.get(name, 0) for name in ("l1", "l2")}
    call.layer.config["activity_regularizer"] = {"class_name": "L1L2", "config": strengths}
    return call.x


@translates("Activation")
def activation(call: Call) -> Value:
    return call.activate(call.x)


@translates("ReLU")
def relu(call: Call) -> Value:
    match [call.config.get(name) for name in ("max_value", "negative_slope", "threshold")]:
        case [None | 6 as top, None | 0, None | 0]:
            return call.activate(call.x, "relu6" if top else "relu")
    return call.like(call.apply("keras.ReLU", call.x.text))


@translates("ThresholdedReLU")
def thresholded_relu(call: Call) -> Value:
    return call.like(call.apply("keras.ReLU", call.x.text, threshold=float(call.config["theta"])))


@translates("LeakyReLU")
def leaky_relu(call: Call) -> Value:
    slope = call.config["negative_slope" if "negative_slope" in call.config else "alpha"]
    return call.like(f"LeakyRelu({call.x.text}, {spelled(slope)})")


@translates("ELU")
def elu(call: Call) -> Value:
    return call.like(call.apply("keras.ELU", call.x.text))


@translates("PReLU")
def prelu(call: Call) -> Value:
    call.config.get("shared_axes")
    return call.like(call.apply("keras.PReLU", call.x.text, shape=call.shape_of("alpha")))


@translates("LayerScale")
def layer_scale(call: Call) -> Value:
    """From ConvNeXt."""
    call.config.get("init_values")
    return call.like(call.apply("keras.LayerScale", call.x.text))


@translates("Softmax")
def softmax(call: Call) -> Value:
    x = replace(call.x, mask=call.args[1].text) if call.args[1:] else call.x
    if call.axes() == [x.rank - 1] and not x.mask:
        return call.activate(x, "softmax")
    return call.like(call.apply("keras.Softmax", x.text, mask=x.mask))


@translates("Dropout", "SpatialDropout")
def dropout(call: Call) -> Value:
    x, rate, shape = call.x, call.config["rate"], call.config.get("noise_shape")
    if call.layer.kind != "Dropout":
        ones = [1] * (x.rank - 2)
        shape = (
            [None, None, *ones] if call.config.get("data_format") == "channels_first" else [None, *ones, None]
        )
    if shape:
        return call.like(call.apply("keras.Dropout", x.text, noise_shape=[n or -1 for n in shape]))
    fixed = "" if call.scope.training is None else f", {spelled(call.scope.training)}"
    return call.like(f"Dropout({x.text}, {spelled(rate)}{fixed})")


@translates("GaussianNoise", "GaussianDropout", "AlphaDropout")
def noise(call: Call) -> Value:
    return call.like(call.apply(f"keras.{call.layer.kind}", call.x.text))


@translates("Rescaling")
def rescaling(call: Call) -> Value:
    scale, offset = (call.operand(call.config.get(name, 0)).text for name in ("scale", "offset"))
    return call.like(f"{call.x.text} * {scale}" + ("" if offset in ("0", "0.0") else f" + {offset}"))


@translates("Flatten")
def flatten(call: Call) -> Value:
    x = text = call.x.text
    if call.config.get("data_format") == "channels_first" and call.x.rank > 2:
        text = f"Transpose({x}, {[0, *range(2, call.x.rank), 1]})"
    return Value(f"Reshape({text}, [Shape({x})[0], -1])", 2)


@translates("Reshape")
def reshape(call: Call) -> Value:
    x, lengths = call.x.text, [spelled(length) for length in call.config["target_shape"]]
    rows = f"Shape({x})[0]"
    return Value(f"Reshape({x}, [{', '.join([rows, *lengths])}])", 1 + len(lengths))


@translates("Permute")
def permute(call: Call) -> Value:
    return Value(f"Transpose({call.x.text}, {spelled([0, *call.config['dims']])})", call.x.rank)


@translates("RepeatVector")
def repeat_vector(call: Call) -> Value:
    return Value(f"Tile({call.x.text}[:, null], {spelled([1, call.config['n'], 1])})", 3)
