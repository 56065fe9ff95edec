"""Models, as specs and data, that TensorFlow's optimizers train in record_training.py."""

import numpy as np

from tests.reference.case import Draws

draw = Draws(4)
STEPS = 20

# tf.compat.v1.train rounds hyperparameters to float32, which holds all of these exactly.
_SHRINK = {"l1": 0.0625, "l2": 0.375}
_ADAM = {"lr": 0.125, "beta1": 0.5, "beta2": 0.75, "epsilon": 0.25}
_RMS = {"lr": 0.125, "rho": 0.75, "momentum": 0.5, "epsilon": 0.25}
_SIGN = {"lr": 0.125, "sign_decay": 0.75, "beta": 0.5}

OPTIMIZER_STEPS = 5
OPTIMIZERS = {
    "GradientDescent": {"lr": 0.125},
    "ProximalGradientDescent": {"lr": 0.125, **_SHRINK},
    "Momentum": {"lr": 0.125, "momentum": 0.75, "use_nesterov": True},
    "KerasMomentum": {"lr": 0.125, "momentum": 0.75},
    "Adagrad": {"lr": 0.125, "initial_accumulator_value": 0.5},
    "AdagradV2": {"lr": 0.125, "epsilon": 0.25},
    "ProximalAdagrad": {"lr": 0.125, **_SHRINK},
    "AdagradDA": {"lr": 0.125, **_SHRINK},
    "Adadelta": {"lr": 0.5, "rho": 0.75, "epsilon": 0.25},
    "RMSProp": _RMS,
    "CenteredRMSProp": _RMS,
    "Ftrl": {"lr": 0.125, **_SHRINK, "lr_power": -0.75},
    "FtrlV2": {"lr": 0.125, **_SHRINK, "l2_shrinkage": 0.25},
    "Adam": _ADAM,
    "AdamWithAmsgrad": _ADAM,
    "AdaMax": _ADAM,
    "AddSign": {**_SIGN, "alpha": 1.5},
    "PowerSign": {**_SIGN, "logbase": 0.5},
}
# What each optimizer of tf.compat.v1.train must be told; the rest is left to its defaults.
_RATED = (
    "GradientDescent ProximalGradientDescent Adagrad ProximalAdagrad AdagradDA RMSProp CenteredRMSProp Ftrl"
)
REQUIRED = {
    **{name: {"lr": 0.125} for name in _RATED.split()},
    "Momentum": {"lr": 0.125, "momentum": 0.75},
    "Adadelta": {},
    "Adam": {},
}

# Each has `variables`, `data` with a row for each step, and a `loss`. `table` has a sparse gradient.
LOOKUP = {
    "variables": {"table": draw(7, 3), "w": draw(3)},
    "data": {"ids": draw.below(6, STEPS, 4), "y": draw(STEPS, 4)},
    "loss": "Mean((table[ids] @ w - y) ** 2)",
}
MODELS = {
    "mlp": {
        "variables": {"w1": draw(6, 9) / 3, "b1": draw(9) / 3, "w2": draw(9, 4) / 3, "b2": np.zeros(4)},
        "data": {"x": draw(STEPS, 8, 6), "y": draw.below(4, STEPS, 8)},
        "loss": "Mean(SparseSoftmaxCrossEntropyWithLogits(Relu(x @ w1 + b1) @ w2 + b2, y))",
        "train": {"optimizer": "Adam", "lr": 0.03125, "beta1": 0.5, "beta2": 0.5, "epsilon": 2**-10},
    },
    "conv": {
        "variables": {"k1": draw(3, 3, 2, 4) / 4, "b": draw(4) / 4, "k2": draw(2, 2, 4, 3) / 4},
        "data": {"x": draw(STEPS, 4, 7, 7, 2), "y": draw.below(3, STEPS, 4)},
        "loss": """Mean(SparseSoftmaxCrossEntropyWithLogits(Mean(Conv2D(
            MaxPool(Relu(BiasAdd(Conv2D(x, k1, 1, 'SAME'), b)), 3, 2, 'SAME'), k2, 2, 'VALID'),
            [1, 2]), y))""",
        "train": {"optimizer": "Momentum", "lr": 0.03125, "momentum": 0.875},
    },
    "embedding": {
        "variables": {"words": draw(30, 4) / 2, "bias": np.zeros(30)},
        "data": {
            "u": draw.below(12, STEPS, 8),
            "v": draw.below(25, STEPS, 8, 3),
            "y": draw.below(2, STEPS, 8) * 1.0,
        },
        "loss": "Mean(SigmoidCrossEntropyWithLogits(y, Sum(words[u] * Mean(words[v], 1), 1) + bias[u]))",
        "train": {"optimizer": "Adagrad", "lr": 0.5, "initial_accumulator_value": 0.125},
    },
}

# A Keras class and its arguments, and the settings that docs/tensorflow.md gives for it.
DENSE = {
    "variables": {"w": draw(4, 3), "b": draw(3)},
    "data": {"x": draw(STEPS, 8, 4), "y": draw.below(3, STEPS, 8)},
    "loss": "Mean(SparseSoftmaxCrossEntropyWithLogits(x @ w + b, y))",
}
_DAMPED = {"epsilon": 0.01}
KERAS = [
    (
        "SGD",
        {"momentum": 0.5, "nesterov": True},
        {"optimizer": "KerasMomentum", "momentum": 0.5, "use_nesterov": True},
    ),
    ("Adam", _DAMPED, {"optimizer": "Adam", **_DAMPED}),
    ("Adam", {"amsgrad": True, **_DAMPED}, {"optimizer": "AdamWithAmsgrad", **_DAMPED}),
    ("AdamW", {"weight_decay": 0.5, **_DAMPED}, {"optimizer": "Adam", "weight_decay": 0.5, **_DAMPED}),
    ("Adam", {"global_clipnorm": 0.5, **_DAMPED}, {"optimizer": "Adam", "clip_norm": 0.5, **_DAMPED}),
    ("Adamax", _DAMPED, {"optimizer": "AdaMax", **_DAMPED}),
    ("Adadelta", _DAMPED, {"optimizer": "Adadelta", **_DAMPED}),
    ("Adagrad", _DAMPED, {"optimizer": "Adagrad", "initial_accumulator_value": 0.11}),
    ("RMSprop", _DAMPED, {"optimizer": "RMSProp", "initial_accumulator_value": 0, **_DAMPED}),
]
