"""The `train` entry of a compiled model, and the optimizer's state that it starts from."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from trainops.base.dtypes import INT64, DType
from trainops.checkpoint import TensorType
from trainops.interop.keras.optimizers import Optimizer, Rule
from trainops.interop.keras.slots import COUNT, TRAIN, Slots, slot_key, slots_of, unsaved
from trainops.interop.keras.translation import Translation
from trainops.interop.keras.weights import Weight

Tensors: TypeAlias = dict[str, tuple[TensorType, Callable[[], Any]]]
"""What a checkpoint will hold, each with a function that reads it."""

_GIVEN_SQUARES: dict[str, dict[str, Any]] = {
    "Adam": {"optimizer": "keras.Adam"},
    "AdamWithAmsgrad": {"optimizer": "keras.Adam", "amsgrad": True},
    "keras.RMSprop": {},
    "keras.Adagrad": {},
}


def add_train(
    translation: Translation, optimizer: Optimizer, rule: Rule, slots: Slots, needed: Collection[str]
) -> dict[str, str]:
    """Returns the optimizer of the entry, and that of each weight that has another."""
    settings = dict(rule.settings)
    if isinstance(rate := settings["lr"], str):
        updates = translation.add("updates", f"step - 1 + {slots.count}" if slots.count else "step - 1")
        settings["lr"] = translation.add("learning_rate", rate.replace("{t}", updates))
    is_clipped = any(name.startswith("clip_") for name in settings)
    squares_lookups = optimizer.version.since(3) and slots.is_from_tensorflow and not is_clipped
    if squares_lookups and (groups := list(_embedding_groups(translation, rule, needed))):
        settings["groups"] = groups
    translation.draft.ops[TRAIN] = {"op": "Minimize", "loss": "loss", "optimizer": rule.optimizer, **settings}
    others = {f"{TRAIN}/{x['match']}": x["optimizer"] for x in settings.get("groups", ()) if "optimizer" in x}
    return {TRAIN: rule.optimizer} | others


def _embedding_groups(
    translation: Translation, rule: Rule, needed: Collection[str]
) -> Iterator[dict[str, Any]]:
    """A regularizer makes an embedding's gradient dense, and then there is nothing special about it."""
    if rule.optimizer not in _GIVEN_SQUARES:
        return
    squares: dict[Weight, list[str]] = {}
    for entry, ids in translation.lookups.items():
        if entry in needed and (layer := translation.owners.get(entry)):
            weight = translation.weights.by_layer[layer]["embeddings"]
            if weight.trainable and not layer.config.get("embeddings_regularizer"):
                text = f"keras.LookupSquares(loss, {entry}, {ids}, Shape({entry}.embeddings)[0])"
                squares.setdefault(weight, []).append(text)
    for weight, texts in squares.items():
        entry = translation.add(f"{weight.layer.key}_squares", " + ".join(texts))
        yield {"match": weight.key, **_GIVEN_SQUARES[rule.optimizer], "squares": entry}


def optimizer_state(
    translation: Translation, trained: Sequence[Weight], rule: Rule, slots: Slots, dtype: DType
) -> Tensors:
    saved, file = translation.saved, translation.saved.weights
    tensors: Tensors = {COUNT: (TensorType((), INT64), lambda: slots.count)}
    for weight in trained:
        for slot, shape in slots_of(weight, rule, saved):
            stored = slots.stored.get(key := slot_key(weight, slot), weight.stored if slot == "ema" else None)
            start = partial(np.full, shape, unsaved(slot, rule, slots.count))
            tensors[key] = TensorType(shape, dtype), partial(stored.read, file) if stored else start
    return tensors
