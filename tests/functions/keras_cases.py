"""The layers and optimizers that are held to Keras. `python -m tests.functions.record_keras` records them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

RECORDED = Path(__file__).with_name("keras.npz")
LENGTHS = [5, 2, 3]
KEYS = np.array([[1, 1, 1, 0], [1, 0, 0, 0], [1, 1, 1, 1]], bool)


class Layer(NamedTuple):
    """`call` is ours, and `keras` the class with its `settings`. `weights` are our names in Keras's order."""

    call: str
    keras: str
    settings: dict
    shape: tuple
    weights: str = "kernel bias"


def _convolution(arguments, rank, **settings):
    name = f"Conv{rank}D{'Transpose' * ('Transpose' in arguments)}"
    return Layer(f"nn.{arguments}", name, {"filters": 4, **settings}, (2, *[7, 6, 5][:rank], 2))


def _recurrent(name, arguments="", **settings):
    settings |= {"units": 3, "return_sequences": True}
    return Layer(f"nn.{name}(x, 3{arguments})", name, settings, (3, 5, 4), "kernel recurrent_kernel bias")


def _attention(arguments="", **settings):
    weights = " ".join(f"{x}/kernel {x}/bias" for x in ("query", "key", "value", "output"))
    settings |= {"num_heads": 2, "key_dim": 3}
    return Layer(f"nn.Attention(x, 2{arguments})", "MultiHeadAttention", settings, (3, 4, 6), weights)


LAYERS = {
    "dense": Layer("nn.Dense(x, 3)", "Dense", {"units": 3}, (2, 5, 4)),
    "no bias": Layer("nn.Dense(x, 3, false)", "Dense", {"units": 3, "use_bias": False}, (5, 4), "kernel"),
    "causal": _convolution(
        "Conv(x, 4, 3, 1, 'causal', 2)", 1, kernel_size=3, padding="causal", dilation_rate=2
    ),
    "strided": _convolution(
        "Conv(x, 4, [3, 2], 2, 'same')", 2, kernel_size=(3, 2), strides=2, padding="same"
    ),
    "grouped": _convolution("Conv(x, 4, 3, groups=2)", 2, kernel_size=3, groups=2),
    "volume": _convolution("Conv(x, 4, 2)", 3, kernel_size=2),
    "up 1": _convolution("ConvTranspose(x, 4, 3, 2)", 1, kernel_size=3, strides=2),
    "up 2": _convolution("ConvTranspose(x, 4, 3, 2, 'same')", 2, kernel_size=3, strides=2, padding="same"),
    "up 3": _convolution("ConvTranspose(x, 4, 2)", 3, kernel_size=2),
    "embedding": Layer(
        "nn.Embedding(Cast(Abs(x), int32), 5, 3)",
        "Embedding",
        {"input_dim": 5, "output_dim": 3},
        (3, 4),
        "embeddings",
    ),
    "batch": Layer(
        "nn.BatchNorm(x)", "BatchNormalization", {}, (3, 4, 2), "gamma beta moving_mean moving_variance"
    ),
    "layer": Layer("nn.LayerNorm(x)", "LayerNormalization", {}, (3, 2, 5), "gamma beta"),
    "group": Layer("nn.GroupNorm(x, 2)", "GroupNormalization", {"groups": 2}, (2, 3, 2, 6), "gamma beta"),
    "rms": Layer("nn.RMSNorm(x)", "RMSNormalization", {}, (3, 2, 5), "scale"),
    **{
        f"{name}{title}": _recurrent(name, arguments, **settings)
        for name in ("LSTM", "GRU")
        for title, arguments, settings in [
            ("", "", {}),
            (" lengths", f", {LENGTHS}", {}),
            (" reverse lengths", f", {LENGTHS}, true", {"go_backwards": True}),
        ]
    },
    "attention": _attention(),
    "attention causal": _attention(", causal=true"),
    "attention context keys": _attention(f", 2 * x[:, ::-1], {KEYS.tolist()}".lower()),
    "lora": Layer(
        "nn.LoRA(x, kernel, 2)",
        "Dense",
        {"units": 3, "use_bias": False, "lora_rank": 2},
        (5, 4),
        "/kernel a b",
    ),
}

VARIABLES = {
    "wide": (3, 5),
    "tall": (4, 2),
    "bias": (4,),
    "filter": (2, 3, 2),
    "embeddings": (4, 3),
    "one": (),
}
STEPS = 6
OPTIMIZERS = {
    "Lion": {},
    "Lion set": {"lr": 0.1, "beta1": 0.5, "beta2": 0.7, "weight_decay": 0.5},
    "Lamb": {},
    "Lamb set": {"lr": 0.1, "beta1": 0.5, "beta2": 0.7, "epsilon": 0.1, "weight_decay": 0.5},
    "Nadam": {},
    "Nadam set": {"lr": 0.1, "beta1": 0.5, "beta2": 0.7, "epsilon": 0.1, "clip_norm": 2, "ema": 0.75},
    "Adafactor": {},
    "Adafactor set": {
        "lr": 0.5,
        "beta2_decay": -0.5,
        "epsilon_1": 0.1,
        "epsilon_2": 1,
        "clip_threshold": 0.5,
    },
    "Muon": {},
    "Muon set": {
        "lr": 0.1,
        "momentum": 0.5,
        "nesterov": False,
        "ns_steps": 3,
        "rms_rate": 0,
        "weight_decay": 0.5,
    },
    "Muon adam": {"lr": 0.1, "exclude_embeddings": False, "adam_lr_ratio": 0.5, "adam_beta1": 0.5},
}


def normal(shape, *seed):
    return np.random.RandomState([sum(map(ord, str(each))) for each in seed]).normal(size=shape)


def start(name):
    return np.float32(normal(VARIABLES[name], name))


def target(name):
    """The loss is the sum of (variable - step * target) ** 2."""
    return np.float32(normal(VARIABLES[name], name, "target"))
