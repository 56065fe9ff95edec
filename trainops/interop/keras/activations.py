"""Keras's activations, by the names that it saves."""

from typing import Any

from trainops.interop.keras.saved import Version
from trainops.interop.keras.settings import Unsupported

_EXPRESSIONS = {
    "linear": "{}",
    "relu": "Relu({})",
    "relu6": "Relu6({})",
    "leaky_relu": "LeakyRelu({})",
    "elu": "Elu({})",
    "celu": "Elu({})",
    "selu": "Selu({})",
    "gelu": "Gelu({})",
    "silu": "Silu({})",
    "tanh": "Tanh({})",
    "sigmoid": "Sigmoid({})",
    "softmax": "Softmax({})",
    "softplus": "Softplus({})",
    "softsign": "Softsign({})",
    "exponential": "Exp({})",
    "log_softmax": "LogSoftmax({})",
    "log_sigmoid": "-Softplus(-{})",
    "hard_tanh": "ClipByValue({}, -1, 1)",
    "hard_sigmoid": "keras.HardSigmoid({})",
    "steep_sigmoid": "keras.HardSigmoid({}, 0.2)",
    "sparse_sigmoid": "keras.HardSigmoid({}, 0.5)",
    "hard_silu": "keras.HardSilu({})",
    "hard_shrink": "keras.HardShrink({})",
    "soft_shrink": "keras.SoftShrink({})",
    "tanh_shrink": "keras.TanhShrink({})",
    "sparse_plus": "keras.SparsePlus({})",
    "squareplus": "keras.SquarePlus({})",
    "mish": "keras.Mish({})",
    "glu": "keras.Glu({})",
}
_ALIASES = {
    "swish": "silu",
    "hard_swish": "hard_silu",
    "softmax_v2": "softmax",
    "log_softmax_v2": "log_softmax",
}


def activation_name(saved: Any, version: Version) -> str:
    match saved:
        case {"class_name": "function", "config": str(name), "module": str(module)} if "keras" in module:
            pass
        case {"class_name": str(kind), "config": config}:
            raise Unsupported(f"the activation {config if isinstance(config, str) else kind!r:.60}")
        case _:
            name = saved or "linear"
    if name == "hard_sigmoid" and not version.since(3):
        return "steep_sigmoid"
    if (name := _ALIASES.get(name, name)) not in _EXPRESSIONS:
        raise Unsupported(f"the activation {name!r:.60}")
    return str(name)


def activated(text: str, name: str) -> str:
    return _EXPRESSIONS[name].format(text)
