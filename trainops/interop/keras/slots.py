"""An optimizer's saved state, under the keys that `Minimize` gives it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.interop.keras.optimizers import Optimizer, Rule
from trainops.interop.keras.saved import Saved
from trainops.interop.keras.weights import Stored, Weight, Weights

TRAIN = "train"
COUNT = f"{TRAIN}/_count"
# Long before this many updates, Nadam's product of momenta is 0.
_MOST_FACTORS = 100_000


@dataclass
class Slots:
    """`stored` is what the file has. It is empty before the first step, and if the state `is_stale`."""

    stored: dict[str, Stored] = field(default_factory=dict)
    count: int = 0
    is_stale: bool = False
    is_from_tensorflow: bool = False


def slot_key(weight: Weight, slot: str) -> str:
    return f"{TRAIN}/{weight.key}/{slot}"


def saved_slots(saved: Saved, weights: Weights, optimizer: Optimizer, rule: Rule) -> Slots:
    places, file = optimizer.places, saved.weights
    first = _leading_scalars(optimizer)
    parts = weights.trained
    wanted = [(part, slot) for group in rule.groups for part in parts for slot in group]
    if optimizer.kind == "Adafactor" and len(places) < first + len(wanted):
        wanted = [(part, slot) for part, slot in wanted if slot in _factors(file.entries[part].shape, "v")]
    # An archive does not name its backend, but only TensorFlow counts in 64 bits.
    counted = file.entries.get(places[0]) if places else None
    slots = Slots(is_from_tensorflow=counted.dtype == INT64 if counted else saved.backend == "tensorflow")
    if wanted and not places[first:]:
        return slots
    found = dict(zip(wanted, places[first:], strict=False))
    # After the slots may come Nadam's product, or one more slot that is not used.
    fits = len(places) - first - len(wanted) in (0, 1, len(parts)) and all(map(file.entries.get, places))
    if not fits or any(
        slot not in "rc" and file.entries[a].shape != file.entries[b].shape for (a, slot), b in found.items()
    ):
        return replace(slots, is_stale=bool(places))
    if first:
        slots.stored[COUNT], slots.count = Stored(places[:1]), int(file.read(places[0]).item())
    product = (
        places[first - 1 : first] if first > 1 and not optimizer.is_new else places[first + len(wanted) :]
    )
    for weight in (weight for weight in weights if weight.trainable):
        for slot, _ in slots_of(weight, rule, saved):
            own = product if slot == "u_product" else [found[part, slot] for part in weight.stored.places]
            if own:
                view = np.asarray if slot == "u_product" else weight.stored.view
                slots.stored[slot_key(weight, slot)] = Stored(own, view)
    return slots


def _leading_scalars(optimizer: Optimizer) -> int:
    """The count comes first, and then perhaps the learning rate or Nadam's product."""
    if "lr" in optimizer.config:
        return int(optimizer.kind not in ("RMSprop", "Adagrad", "Adadelta"))
    if optimizer.is_new:
        return 1 + optimizer.saves_rate
    return 1 + (optimizer.kind == "Nadam")


def _factors(shape: tuple[int, ...], *others: str) -> dict[str, tuple[int, ...]]:
    """The shapes of Adafactor's slots."""
    factors = {"r": shape[:-1], "c": (*shape[:-2], shape[-1])} if shape[1:] else {"v": shape}
    return factors | dict.fromkeys(others, shape)


def slots_of(weight: Weight, rule: Rule, saved: Saved) -> Iterator[tuple[str, tuple[int, ...]]]:
    """The name and the shape of each slot that `Minimize` keeps for a weight."""
    shape = weight.stored.type(saved.weights).shape
    for slot in (slot for group in rule.groups for slot in group):
        if slot == "ema" or rule.optimizer != "Adafactor":
            yield slot, shape
    if rule.optimizer == "Adafactor":
        yield from _factors(shape).items()
    if rule.optimizer.endswith("Nadam"):
        yield "u_product", ()


def unsaved(slot: str, rule: Rule, count: int) -> float | Array:
    """The value of a slot that the file lacks."""
    if slot == "u_product":
        steps = rule.settings.get("schedule_decay", 1) * np.arange(1, min(count, _MOST_FACTORS) + 1)
        return float(np.prod(rule.settings["beta1"] * (1 - 0.96**steps / 2)))
    return float(rule.settings.get("initial_accumulator_value", 0)) if slot == "accum" else 0.0
