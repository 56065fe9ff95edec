"""Keras's optimizers as the settings of `Minimize`, and the order in which they save their slots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from trainops.interop.keras import library
from trainops.interop.keras.model import kind_of
from trainops.interop.keras.saved import Saved
from trainops.interop.keras.settings import Settings, Unsupported, spelled
from trainops.interop.keras.weights import Weights

_HARMLESS = ("jit_compile", "is_legacy_optimizer", "ema_momentum", "loss_scale_factor", "relative_step")
_SCHEDULES = [
    "ExponentialDecay",
    "InverseTimeDecay",
    "PiecewiseConstantDecay",
    "PolynomialDecay",
    "CosineDecay",
    "CosineDecayRestarts",
]
_RENAMED = {"beta_1": "beta1", "beta_2": "beta2", "beta_2_decay": "beta2_decay", "nesterov": "use_nesterov"}
_RENAMED |= {f"{name}_regularization_strength": name for name in ("l1", "l2", "l2_shrinkage")}
_RENAMED |= {"learning_rate_power": "lr_power"}

_ADAM = {"beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-7}
# Keras 2's archives, and the first of Keras 3, have just the name that `compile` got.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "SGD": {"learning_rate": 0.01},
    **dict.fromkeys(("Adam", "Adamax", "Nadam"), _ADAM),
    "AdamW": _ADAM | {"weight_decay": 0.004},
    "RMSprop": {"rho": 0.9, "epsilon": 1e-7},
    "Adagrad": {"initial_accumulator_value": 0.1, "epsilon": 1e-7},
    "Adadelta": {"rho": 0.95, "epsilon": 1e-7},
    **{kind: {} for kind in ("Ftrl", "Adafactor", "Lion")},
}


@dataclass
class Rule:
    """Each of `groups` is saved whole before the next, with all its slots for one weight side by side."""

    optimizer: str
    settings: dict[str, Any]
    groups: Sequence[Sequence[str]] = ()


class Optimizer:
    """Keras has had three families: its own first, TensorFlow's `OptimizerV2`, and the one since 2.11.

    `{t}` in the learning rate stands for the number of updates so far.
    """

    def __init__(self, saved: Saved, weights: Weights) -> None:
        assert saved.training
        item = saved.training.get("optimizer_config") or saved.training["optimizer"]
        item = _by_name(item) if isinstance(item, str) else item
        self.is_wrapped = kind_of(item).startswith("LossScaleOptimizer")
        item = item["config"]["inner_optimizer"] if self.is_wrapped else item
        self.kind = kind_of(item).removeprefix("Custom>")
        self.version, self.config = saved.version, Settings(item["config"], _HARMLESS)
        self.is_first = "lr" in self.config or self.version.is_classic
        self.is_new = "use_ema" in self.config
        self.is_v2 = not (self.is_first or self.is_new)
        self.rate = self.config["lr" if "lr" in self.config else "learning_rate"]
        self.places = self._places(saved, weights)
        # Keras 3 saves the rate after the count. A callback may have changed it since `compile`.
        self.saves_rate = self.is_new and self.version.since(3) and not isinstance(self.rate, dict)
        if self.saves_rate and self.places[1:]:
            self.rate = saved.weights.read(self.places[1]).item()

    def _places(self, saved: Saved, weights: Weights) -> list[str]:
        if saved.is_archive:
            return weights.in_folder("optimizer/inner_optimizer" if self.is_wrapped else "optimizer")
        places = saved.listed("optimizer_weights")
        # Keras 3 lists the count, the rate, the step and the scale of a loss scaler first.
        return places[4:] if self.is_wrapped and saved.version.since(3) else places

    def rule(self) -> Rule:
        if self.kind not in _RULES:
            raise Unsupported("this kind of optimizer is unknown")
        rule = _RULES[self.kind](self)
        if not self.is_new and self.kind != "Ftrl":
            rule.groups = [[slot] for group in rule.groups for slot in group]
        rule.settings = {"lr": self._learning_rate()} | rule.settings | self._stages()
        if "ema" in rule.settings:
            rule.groups = [["ema"], *rule.groups]
        self.config.refuse_unread()
        return rule

    def take(self, *names: str) -> dict[str, Any]:
        """Those of the settings that are in use, by their names here."""
        values = {_RENAMED.get(name, name): self.config.get(name) for name in names}
        return {
            name: _number(value) for name, value in values.items() if value is not None and value is not False
        }

    def _learning_rate(self) -> str | float:
        if isinstance(self.rate, dict):
            if (kind := kind_of(self.rate)) not in _SCHEDULES:
                raise Unsupported(f"the schedule {kind!r:.60}")
            settings = Settings(self.rate["config"])
            text = library.written(f"keras.{kind}", "{t}", settings=settings)
            settings.refuse_unread()
        else:
            text = spelled(float(self.rate))
        if (decay := self.config.get("decay")) and self.kind != "Nadam":
            return f"{text} / (1 + {spelled(decay)} * {{t}})"
        return text if isinstance(self.rate, dict) else float(text)

    def _stages(self) -> dict[str, Any]:
        names = {
            "clipnorm": "clip_norm" if self.is_first else "clip_each_norm",
            "global_clipnorm": "clip_norm",
        }
        names |= {"clipvalue": "clip_value", "weight_decay": "weight_decay"}
        stages = {ours: _number(value) for name, ours in names.items() if (value := self.config.get(name))}
        if not self.config.get("use_ema"):
            self.config.get("ema_overwrite_frequency")
            return stages
        return stages | {"ema": _number(self.config["ema_momentum"])}


def _by_name(name: str) -> dict[str, Any]:
    kind = next((kind for kind in _DEFAULTS if kind.lower() == name.lower()), name)
    return {
        "class_name": kind,
        "config": {"learning_rate": 0.001, "use_ema": False} | _DEFAULTS.get(kind, {}),
    }


def _number(value: Any) -> bool | float:
    return value if isinstance(value, bool) else float(spelled(float(value)))


def _sgd(o: Optimizer) -> Rule:
    settings = o.take("momentum", "nesterov")
    if not settings.get("momentum"):
        return Rule("GradientDescent", {})
    return Rule("KerasMomentum" if o.is_v2 else "keras.Momentum", settings, [["accum"]])


def _adam(o: Optimizer) -> Rule:
    settings = o.take("beta_1", "beta_2", "epsilon")
    if o.config.get("amsgrad"):
        return Rule("AdamWithAmsgrad", settings, [["m", "v"], ["vhat"]])
    return Rule("Adam", settings, [["m", "v"]])


def _adamax(o: Optimizer) -> Rule:
    return Rule(
        "AdaMax", o.take("beta_1", "beta_2", "epsilon") | ({"lazy": True} if o.is_v2 else {}), [["m", "v"]]
    )


def _nadam(o: Optimizer) -> Rule:
    settings = o.take("beta_1", "beta_2", "epsilon")
    if o.is_new:
        return Rule("Nadam", settings, [["m", "v"]])
    decay = o.config.get("schedule_decay", o.config.get("decay"))
    settings |= {"schedule_decay": _number(decay)} | ({"by_rows": True} if o.is_v2 else {})
    return Rule("keras.Nadam", settings, [["m", "v"]])


def _rmsprop(o: Optimizer) -> Rule:
    settings = o.take("rho", "momentum", "epsilon")
    has_momentum, is_centered = bool(settings.get("momentum")), bool(o.config.get("centered"))
    groups = [["ms"], *[["mom"]] * has_momentum, *[["mg"]] * is_centered]
    if o.is_v2 and has_momentum:
        return Rule("CenteredRMSProp" if is_centered else "RMSProp", settings, groups)
    flags = {"centered": is_centered, "epsilon_outside": not o.is_new}
    return Rule(
        "keras.RMSprop",
        {name: x for name, x in (settings | flags).items() if x or name in ("rho", "epsilon")},
        groups,
    )


def _adagrad(o: Optimizer) -> Rule:
    settings = {"initial_accumulator_value": 0.0} | o.take("epsilon", "initial_accumulator_value")
    return Rule("keras.Adagrad" if o.is_new else "AdagradV2", settings, [["accum"]])


def _adadelta(o: Optimizer) -> Rule:
    return Rule(
        "Adadelta" if o.is_v2 else "keras.Adadelta", o.take("rho", "epsilon"), [["accum", "accum_update"]]
    )


def _ftrl(o: Optimizer) -> Rule:
    settings = o.take(
        *(name for name, ours in _RENAMED.items() if ours[0] == "l"), "initial_accumulator_value"
    )
    if o.is_v2:
        o.config.choice("beta", 0)
    settings |= {} if o.is_v2 else o.take("beta")
    return Rule("FtrlV2" if o.is_v2 else "keras.Ftrl", settings, [["accum", "linear"]])


def _adafactor(o: Optimizer) -> Rule:
    return Rule(
        "Adafactor", o.take("beta_2_decay", "epsilon_1", "epsilon_2", "clip_threshold"), [["r", "c", "v"]]
    )


_RULES: dict[str, Callable[[Optimizer], Rule]] = {
    "SGD": _sgd,
    "Adam": _adam,
    "AdamW": _adam,
    "Adamax": _adamax,
    "Nadam": _nadam,
    "RMSprop": _rmsprop,
    "Adagrad": _adagrad,
    "Adadelta": _adadelta,
    "Ftrl": _ftrl,
    "Adafactor": _adafactor,
    "Lion": lambda o: Rule("Lion", o.take("beta_1", "beta_2"), [["m"]]),
    "Lamb": lambda o: Rule("Lamb", o.take("beta_1", "beta_2", "epsilon"), [["m", "v"]]),
}
