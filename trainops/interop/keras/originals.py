"""Where each tensor of an imported model belongs in the file that it came from."""

from contextlib import suppress

from trainops.checkpoint import Checkpoint
from trainops.interop.keras.model import read_model
from trainops.interop.keras.optimizers import Optimizer
from trainops.interop.keras.saved import reading, saved_in
from trainops.interop.keras.settings import Unsupported
from trainops.interop.keras.slots import TRAIN, saved_slots
from trainops.interop.keras.weights import Stored, Weights
from trainops.tracing.restoring import optimizers


def origins(original: Checkpoint, tuned: Checkpoint) -> dict[str, Stored]:
    """By the key that an import gives it. The optimizer's state is there only if `tuned` has all of it."""
    if (saved := saved_in(original)) is None:
        return {}
    with reading(original.path):
        weights = Weights(saved, read_model(saved))
        found = {weight.key: weight.stored for weight in weights}
        if saved.training and saved.training.get("loss"):
            with suppress(Unsupported):
                rule = (optimizer := Optimizer(saved, weights)).rule()
                slots = saved_slots(saved, weights, optimizer, rule).stored
                if optimizers(tuned).get(TRAIN) == rule.optimizer and slots.keys() <= tuned.entries.keys():
                    found |= slots
        return found
