"""Record what TensorFlow gives for every case, into recorded/.

From the repository's root, with tensorflow-cpu installed: python -m tests.reference.record
Keras needs eager execution, so record_keras.py is run apart, in the same way.
"""

import inspect
import json
import re

import numpy as np
from tensorflow.python.framework import op_def_registry

from tests.reference import elementwise, layers, record_training, tensors, updates
from tests.reference.case import F32, F64, RECORDED, EachStep, Var, save
from tests.reference.session import new_session, tf

CASES = [*updates.CASES, *elementwise.CASES, *tensors.CASES, *layers.CASES]


def gelu(features, approximate=False):
    """tf.nn.gelu rounds its constants to float32."""
    if (x := features).dtype != F64:
        return tf.nn.gelu(x, approximate)
    if approximate:
        return x / 2 * (1 + tf.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    return x / 2 * tf.math.erfc(-x * 0.5**0.5)


def layer_norm(x, epsilon, scale=None, offset=None):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [-1], keepdims=True), offset, scale, epsilon)


def batch_norm(**arguments):
    """There is no float64 kernel, and the reserve spaces are private to each implementation."""
    narrowed = {k: tf.cast(x, F32) if tf.is_tensor(x) and x.dtype == F64 else x for k, x in arguments.items()}
    return tf.raw_ops.FusedBatchNormV3(**narrowed)[:3]


def depthwise(dilations=None, **arguments):
    """The CPU kernel ignores dilations, which tf.nn applies around it."""
    if dilations:
        return tf.nn.depthwise_conv2d(**arguments, dilations=dilations[1:3])
    return tf.raw_ops.DepthwiseConv2dNative(**arguments)


def channels_last(function):
    """The CPU kernels take NHWC only."""

    def call(data_format="NHWC", **arguments):
        if data_format == "NHWC":
            return function(**arguments)
        for name, x in arguments.items():
            if name in ("input", "value"):
                arguments[name] = tf.transpose(x, [0, 2, 3, 1])
            elif name in ("strides", "ksize"):
                arguments[name] = [x[i] for i in (0, 2, 3, 1)]
        return tf.transpose(function(**arguments), [0, 3, 1, 2])

    return call


STAND_INS = {
    "Const": tf.constant,
    "Gelu": gelu,
    "LayerNorm": layer_norm,
    "SigmoidCrossEntropyWithLogits": tf.nn.sigmoid_cross_entropy_with_logits,
    "FusedBatchNormV3": batch_norm,
    "DepthwiseConv2dNative": channels_last(depthwise),
    **{name: channels_last(getattr(tf.raw_ops, name)) for name in ("Conv2D", "MaxPool", "AvgPool")},
}


def flattened(outputs):
    return (
        [x for each in outputs for x in flattened(each)] if isinstance(outputs, list | tuple) else [outputs]
    )


def run(case):
    definition = op_def_registry.get(case.op)
    is_ref = definition is not None and any(each.is_ref for each in definition.input_arg)
    with new_session() as session:
        step, variables = tf.compat.v1.placeholder(tf.int32, []), []

        def convert(x):
            if isinstance(x, Var):
                variables.append(tf.compat.v1.Variable(x.array, use_resource=not is_ref))
                return variables[-1] if is_ref else variables[-1].handle
            if isinstance(x, list):
                return list(map(convert, x))
            if isinstance(x, EachStep):
                return tf.constant(x.array)[step]
            return tf.constant(x) if isinstance(x, np.ndarray) else x

        function = STAND_INS.get(case.op) or getattr(tf.raw_ops, case.op)
        outputs = flattened(function(**{name: convert(x) for name, x in case.arguments.items()}))
        if case.op == "Switch":  # The other output cannot be fetched.
            outputs = [outputs[int(case.arguments["pred"])]]
        session.run([variable.initializer for variable in variables])
        for i in range(case.steps):
            results = [np.array(x) for x in session.run(outputs, {step: i}) if x is not None]
        return results + session.run(variables)


def signatures():
    """Of all raw ops, so that one added to trainops is held to its signature at once."""
    found = {}
    for name in filter(re.compile("[A-Z]").match, dir(tf.raw_ops)):
        parameters = inspect.signature(getattr(tf.raw_ops, name)).parameters.values()
        found[name] = {
            "arguments": [each.name for each in parameters if each.name != "name"],
            "defaults": {
                x.name: x.default for x in parameters if x.default is not x.empty and x.name != "name"
            },
            "outputs": [each.name for each in op_def_registry.get(name).output_arg],
        }
    return json.dumps(found, default=lambda x: x.name if isinstance(x, tf.DType) else str(x))


if __name__ == "__main__":
    (RECORDED / "version.txt").write_text(f"TensorFlow {tf.__version__}, x86-64 CPU, one thread\n")
    save("signatures", {"json": [np.frombuffer(signatures().encode(), np.uint8)]})
    save("training", record_training.results())
    save("ops", {case.key: run(case) for case in CASES})
