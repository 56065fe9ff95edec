"""What the ops and the optimizer of one update rule need to know about it."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias

from trainops.compiler.scalar.formula import Scalar
from trainops.errors import InputError, did_you_mean

Rule: TypeAlias = Callable[..., Sequence[Scalar]]

FAMILIES: dict[str, "Family"] = {}


class Family:
    """A decorator that registers an update rule.

    `slots` gives each slot's initial value, and `defaults` the optimizer's hyperparameters. `limits`
    maps a hyperparameter to the comparison with zero that it must pass. `rebuilds_from` names the
    slot that var is recomputed from. The flags say which ops and dtypes TensorFlow has.
    """

    def __init__(
        self,
        slots: Mapping[str, float],
        defaults: Mapping[str, float] | None = None,
        *,
        limits: Mapping[str, str] | None = None,
        rebuilds_from: str | None = None,
        sparse: bool = False,
        ref: bool = True,
        complex: bool = True,
    ) -> None:
        self.slots = slots
        self.defaults = defaults or {}
        self.limits = limits or {}
        self.rebuilds_from = rebuilds_from
        self.has_sparse_form = sparse
        self.has_ref_form = ref
        self.takes_complex = complex

    def __call__(self, rule: Rule) -> Rule:
        self.rule = rule
        self.name = rule.__name__
        self.doc = inspect.cleandoc(rule.__doc__ or "")
        self.inputs = rule.__code__.co_varnames[: rule.__code__.co_argcount]
        self.attributes: dict[str, bool] = rule.__kwdefaults__ or {}
        self.gradient = "delta" if "delta" in self.inputs else "grad"
        self.hyperparameters = [x for x in self.inputs if x not in ("var", self.gradient, *self.slots)]
        FAMILIES[self.name] = self
        return rule


def unknown_optimizer(name: str, known: Collection[str] = FAMILIES.keys()) -> InputError:
    meant = {"sgd": "GradientDescent", "adamw": "Adam"}.get(name.lower(), name)
    hint = did_you_mean(meant, known)
    return InputError(f"unknown optimizer '{name[:100]}'{hint}\n  the optimizers are {', '.join(known)}")
