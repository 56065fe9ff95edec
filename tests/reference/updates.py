"""Three steps of each of the 57 Apply ops, in every dtype and with every attribute."""

import itertools

import numpy as np

from tests.reference.case import BF16, C64, C128, F16, F32, F64, I64, Case, Draws, EachStep, Var

WIDE = [F32, F64]
REAL = [*WIDE, F16, BF16]
ALL = [*REAL, C64, C128]

# Far from the usual defaults, so that every term moves even a bfloat16 result.
_SHRINK = {"l1": 0.6, "l2": 0.35}
_RMS = {"lr": 0.3, "rho": 0.7, "momentum": 0.45, "epsilon": 0.4}
_FTRL = {"lr": 0.3, **_SHRINK, "lr_power": -0.5}
_ADAM = {"beta1_power": 0.36, "lr": 0.3, "beta1": 0.6, "beta2": 0.8, "epsilon": 0.4}
_SIGN = {"lr": 0.3, "sign_decay": 0.7, "beta": 0.6}
_DA = "gradient_accumulator gradient_squared_accumulator"

# name: slots, hyperparameters, attribute, dtypes
FAMILIES = {
    "GradientDescent": ("", {"alpha": 0.3}, None, ALL),
    "ProximalGradientDescent": ("", {"alpha": 0.3, **_SHRINK}, None, WIDE),
    "Momentum": ("accum", {"lr": 0.3, "momentum": 0.7}, "use_nesterov", ALL),
    "KerasMomentum": ("accum", {"lr": 0.3, "momentum": 0.7}, "use_nesterov", ALL),
    "Adagrad": ("accum", {"lr": 0.3}, "update_slots", ALL),
    "AdagradV2": ("accum", {"lr": 0.3, "epsilon": 0.4}, "update_slots", ALL),
    "ProximalAdagrad": ("accum", {"lr": 0.3, **_SHRINK}, None, WIDE),
    "AdagradDA": (_DA, {"lr": 0.3, "l1": 0.2, "l2": 0.35}, None, WIDE),
    "Adadelta": ("accum accum_update", {"lr": 0.3, "rho": 0.7, "epsilon": 0.4}, None, ALL),
    "RMSProp": ("ms mom", _RMS, None, ALL),
    "CenteredRMSProp": ("mg ms mom", _RMS, None, ALL),
    "Ftrl": ("accum linear", _FTRL, "multiply_linear_by_lr", REAL),
    "FtrlV2": ("accum linear", {**_FTRL, "l2_shrinkage": 0.45}, "multiply_linear_by_lr", REAL),
    "Adam": ("m v", {**_ADAM, "beta2_power": 0.64}, "use_nesterov", ALL),
    "AdamWithAmsgrad": ("m v vhat", {**_ADAM, "beta2_power": 0.64}, None, REAL),
    "AdaMax": ("m v", _ADAM, None, [*WIDE, F16]),
    "AddSign": ("m", {**_SIGN, "alpha": 1.3}, None, REAL),
    "PowerSign": ("m", {**_SIGN, "logbase": 0.9}, None, REAL),
}
DENSE_ONLY = {"GradientDescent", "Adam", "AdamWithAmsgrad", "AdaMax", "AddSign", "PowerSign"}
_RESOURCE_ONLY = {"KerasMomentum", "AdamWithAmsgrad"}
_SQUARES = {"accum", "accum_update", "gradient_squared_accumulator", "ms", "v", "vhat"}

# Row 3 is never touched, and others come up to three times in a step.
_INDICES = np.array([[4, 0, 4, 2], [1, 1, 0, 1], [2, 4, 1, 0]])


def arguments_of(family, dtype, row=(4,), *, sparse=False):
    slots, settings, _, _ = FAMILIES[family]
    draw = Draws(len(family))
    arguments = {"var": Var(draw(5, *row, dtype=dtype))}
    for slot in slots.split():
        low, high = (1, 3) if slot in _SQUARES else (-0.9, 0.9)
        arguments[slot] = Var(draw(5, *row, low=low, high=high, dtype=dtype))
    gradient = "delta" if family.endswith("Descent") and not sparse else "grad"
    arguments[gradient] = EachStep(draw(3, 4 if sparse else 5, *row, dtype=dtype))
    if sparse:
        arguments["indices"] = EachStep(_INDICES)
    if family == "AdagradDA":
        arguments["global_step"] = EachStep(np.array([2, 3, 7], I64))
    return arguments | {name: np.array(value, dtype) for name, value in settings.items()}


def _variants(family, sparse):
    _, settings, attribute, dtypes = FAMILIES[family]
    flags = [{attribute: False}, {attribute: True}] if attribute else [{}]
    for dtype, flag in itertools.product(dtypes, flags):
        if sparse and dtype == BF16 and family.endswith("RMSProp"):
            continue
        usual = arguments_of(family, dtype, sparse=sparse) | flag
        yield usual
        if dtype == F64 and "l1" in settings:
            yield usual | {"l1": np.array(0.0), "use_locking": True}
        if dtype in WIDE and "lr_power" in settings:
            yield usual | {"lr_power": np.array(-0.7, dtype)}
    # TensorFlow has separate code for rows of one element.
    if sparse:
        yield arguments_of(family, F64, (), sparse=True)
        yield arguments_of(family, F64, (2, 2), sparse=True)


CASES = [
    Case(f"{kind}{'Sparse' * sparse}Apply{family}", **arguments)
    for family in FAMILIES
    for sparse in ([False] if family in DENSE_ONLY else [False, True])
    for kind in (["Resource"] if family in _RESOURCE_ONLY else ["Resource", ""])
    for arguments in _variants(family, sparse)
]
