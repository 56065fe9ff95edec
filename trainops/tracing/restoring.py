"""Whether a checkpoint holds the state that a step needs."""

import json
from collections.abc import Iterable, Sequence

from trainops.base.keys import RUN_STATE
from trainops.checkpoint import Checkpoint, TensorType
from trainops.compiler.graph.state import State
from trainops.errors import InputError, did_you_mean

# Each hint searches every key.
_MAX_HINTS = 20

OPTIMIZERS_NOTE = "optimizers"


def optimizers(checkpoint: Checkpoint | None) -> dict[str, str]:
    """The optimizer that last kept its state under each op's name."""
    if checkpoint is None:
        return {}
    try:
        return dict(json.loads(checkpoint.notes.get(OPTIMIZERS_NOTE, "{}")))
    except (TypeError, ValueError):
        raise InputError(f"{checkpoint.path}: '{RUN_STATE}{OPTIMIZERS_NOTE}' is not a JSON object") from None


def foreign(checkpoint: Checkpoint, states: Iterable[State]) -> dict[str, str]:
    """Keys that hold another optimizer's state: Adagrad's `accum` would wreck a run as Momentum's."""
    writers = optimizers(checkpoint)
    return {
        x.key: f"{writer}'s, not {x.owner.optimizer}'s"
        for x in states
        if x.owner and x.owner.has_slots and x.key in checkpoint.entries
        if (writer := writers.get(x.owner.entry, x.owner.optimizer)) != x.owner.optimizer
    }


def missing(checkpoint: Checkpoint, states: Sequence[State]) -> list[State]:
    """Variables and slots that it lacks. Accumulators that it lacks simply start empty."""
    held = checkpoint.entries.keys() - foreign(checkpoint, states)
    return [x for x in states if x.key not in held and not x.key.startswith(RUN_STATE)]


def unfit(checkpoint: Checkpoint, states: Iterable[State]) -> list[State]:
    def fits(state: State, stored: TensorType) -> bool:
        if state.length and stored.shape and stored.shape[0] <= state.shape[0]:
            stored = stored._replace(shape=(state.shape[0], *stored.shape[1:]))
        return stored == TensorType(state.shape, state.dtype)

    return [x for x in states if x.key in checkpoint.entries and not fits(x, checkpoint.entries[x.key])]


def mismatch_error(
    checkpoint: Checkpoint, states: Iterable[State], shapeless: Sequence[str] = (), *, may_lack: bool = False
) -> InputError:
    """Lists everything that is missing or of another type."""
    states = list(states)
    absent = [*shapeless, *(state.key for state in ([] if may_lack else missing(checkpoint, states)))]
    unused = checkpoint.entries.keys() - {state.key for state in states}
    instead = checkpoint.others | foreign(checkpoint, states)
    lines = [f"{checkpoint.path} does not fit the spec:"]
    for i, key in enumerate(absent):
        hint = did_you_mean(key, unused) if i < _MAX_HINTS and key not in checkpoint.entries else ""
        lines.append(f"  '{key}' is {instead.get(key, 'missing')}{hint}")
    for state in unfit(checkpoint, states):
        wanted = TensorType(state.shape, state.dtype)
        lines.append(f"  '{state.key}' is {checkpoint.entries[state.key]}, not {wanted}")
    if absent:
        also = ", and give each a shape" if shapeless else ""
        lines.append(f"To start these afresh, add --init-missing{also}.")
    return InputError("\n".join(lines))
