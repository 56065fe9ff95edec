"""The spec that a model's layers are being written into, and one call of a layer."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from trainops.base.dtypes import Array
from trainops.errors import InputError
from trainops.interop.keras import library
from trainops.interop.keras.activations import activated, activation_name
from trainops.interop.keras.model import Layer, Node, flattened
from trainops.interop.keras.saved import Saved
from trainops.interop.keras.settings import Settings, Unsupported, spelled
from trainops.interop.keras.weights import Weights
from trainops.interop.writer.draft import Draft, Variable
from trainops.interop.writer.names import Identifiers
from trainops.interop.writer.terms import MAX_INLINE_VALUES
from trainops.spec.limits import MAX_NAMES

_HARMLESS = (
    *("trainable", "autocast", "seed", "unroll", "implementation", "unit_forget_bias", "synchronized"),
    *("batch_shape", "batch_input_shape", "build_input_shape", "input_dtype", "input_dim", "input_length"),
    *("query_shape", "key_shape", "value_shape", "flash_attention", "renorm_momentum", "fused", "lora_alpha"),
    *("activity_regularizer", "rng_type"),
)


@dataclass(frozen=True)
class Value:
    """A tensor. `mask` names its mask, and `logits` what a softmax or a sigmoid made it from."""

    text: str
    rank: int
    mask: str | None = None
    logits: str | None = None


class Scope(NamedTuple):
    """What the models around a layer say. `training` is None if it follows the run.

    `times` are the lengths of the axes that were merged into the rows, and that Keras goes along in turn.
    """

    trainable: bool = True
    training: bool | None = None
    times: tuple[str, ...] = ()


@dataclass
class Translation:
    """`problems` and `owners` go by entry, and count only if that entry is needed."""

    saved: Saved
    weights: Weights
    draft: Draft = field(default_factory=Draft)
    names: Identifiers = field(default_factory=lambda: Identifiers(["keras", "nn"]))
    constants: dict[str, Array] = field(default_factory=dict)
    owners: dict[str, Layer] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)
    # These matter only to a step of training.
    training_problems: dict[str, str] = field(default_factory=dict)
    activities: dict[str, Layer] = field(default_factory=dict)
    # The ids of each entry that looks up embeddings.
    lookups: dict[str, str] = field(default_factory=dict)
    # Tensors whose masks a layer has taken away.
    unmasked: set[str] = field(default_factory=set)
    training: bool | None = None

    def add(self, name: str, text: str) -> str:
        """An entry with a name like this one."""
        return self.put(self.names.fresh(name), text)

    def put(self, name: str, text: str) -> str:
        if len(self.draft.ops) >= MAX_NAMES:
            raise InputError(
                f"{self.saved.weights.path}: it needs over the {MAX_NAMES:,} ops that a spec may have"
            )
        self.draft.ops[name] = text
        return name

    def needed(self, roots: Iterable[str]) -> set[str]:
        """These names, and all that they are computed from."""
        found, pending = set[str](), list(roots)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                entry = self.draft.ops.get(name, "")
                pending += [used for text in flattened(entry) for used in _names_in(str(text))]
        return found


def _names_in(text: str) -> list[str]:
    return re.findall(r"(?<![\w.])\w+\b(?![(=])", re.sub(r"'[^']*'", "", text))


class Call:
    """A layer with its arguments, of which the tensors are `Value`s. Its result is to be the entry `name`."""

    def __init__(self, translation: Translation, layer: Layer, node: Node, scope: Scope, name: str) -> None:
        self.translation, self.layer, self.name = translation, layer, name
        self.version = translation.saved.version
        penalties = [key for key in layer.config if key.endswith(("_regularizer", "_constraint"))]
        self.config = Settings(layer.config, [*_HARMLESS, *penalties])
        self.args, self.kwargs = node.args, Settings(node.kwargs, ["mask"])
        self.results_used = node.results_used
        self._is_penalised = any(layer.config[key] for key in penalties if key != "activity_regularizer")
        self._owning: str | None = None
        self.scope = Scope(scope.trainable and layer.trainable, self._training(scope), scope.times)

    def _training(self, outer: Scope) -> bool | None:
        """Keras 3 overrules what a call says, and since 3.16 applies it to all later calls instead."""
        said: bool | None = self.kwargs.get("training")
        if not self.version.since(3):
            return outer.training if said is None else said
        if said is not None and self.version.since(3, 16):
            self.translation.training = said
        return self.translation.training

    @property
    def x(self) -> Value:
        """The first argument."""
        if not isinstance(x := self.args[0], Value):
            raise Unsupported("several inputs")
        mask = self.kwargs.get("mask")
        return replace(x, mask=mask.text) if isinstance(mask, Value) else x

    def like(self, text: str) -> Value:
        """A result with the axes and the mask of the first argument."""
        return Value(text, self.x.rank, self.x.mask)

    def apply(self, function: str, /, *first: str, **given: Any) -> str:
        """A call of one of the library's functions, with the layer's settings."""
        given = {"trainable": self.scope.trainable, "active": self.scope.training} | given
        text = library.written(function, *first, settings=self.config, **given)
        if library.function(function).owns_variables:
            self._owning = text
        return text

    def add(self, suffix: str, text: str) -> str:
        """An entry for a part of the layer."""
        return self.put(self.translation.names.fresh(f"{self.name}_{suffix}"), text)

    def put(self, name: str, text: str) -> str:
        if (owning := self._owning) and owning in text:
            if self._is_penalised and owning != text:
                # Its variables can be named only through an entry that is just the call.
                return self.put(name, text.replace(owning, self.add("layer", owning)))
            if name != self.layer.key:
                text = text.replace(owning, f"{owning[:-1]}, key={spelled(self.layer.key)})")
            self.translation.owners[name], self._owning = self.layer, None
        return self.translation.put(name, text)

    def named(self, suffix: str, text: str) -> str:
        """Text that can stand wherever a name can."""
        return text if text.isidentifier() else self.add(suffix, text)

    def operand(self, value: Any) -> Value:
        """A tensor, or a constant as one."""
        if isinstance(value, Value):
            return value
        if np.size(value) <= MAX_INLINE_VALUES:
            text = spelled(value)
            return Value(f"({text})" if text.startswith("-") else text, np.ndim(value))
        name = self.translation.names.fresh(f"{self.name}_constant")
        self.translation.constants[name] = np.asarray(value)
        self.translation.draft.variables[name] = Variable(name, trainable=False)
        return Value(name, np.ndim(value))

    def activate(self, value: Value, saved: Any = None) -> Value:
        """With the layer's activation, unless another is given."""
        name = activation_name(saved or self.config.get("activation"), self.version)
        if name in ("softmax", "sigmoid"):
            logits = self.named("logits", value.text)
            return replace(value, text=activated(logits, name), logits=logits)
        return value if name == "linear" else replace(value, text=activated(value.text, name), logits=None)

    def shape_of(self, weight: str) -> list[int]:
        translation = self.translation
        return list(
            translation.weights.by_layer[self.layer][weight].stored.type(translation.saved.weights).shape
        )

    def axes(self, default: Any = -1) -> list[int]:
        """The layer's `axis` or axes, counted from 0 and in order."""
        axis = self.config.get("axis", default)
        return sorted(each % self.x.rank for each in (axis if isinstance(axis, list) else [axis]))


Translator = Callable[[Call], Value | list[Value]]
T = TypeVar("T", bound=Translator)
TRANSLATORS: dict[str, Translator] = {}


def translates(*kinds: str) -> Callable[[T], T]:
    """Each of `kinds` is a class of layers, without its 1D, 2D or 3D."""

    def register(translator: T) -> T:
        TRANSLATORS.update(dict.fromkeys(kinds, translator))
        return translator

    return register
