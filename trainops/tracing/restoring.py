"""Whether a checkpoint holds the state that a step needs."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence

from trainops.base.dtypes import FLOAT32, is_half
from trainops.base.keys import ACCUMULATORS, AVERAGE, RUN_STATE
from trainops.checkpoint import Checkpoint, TensorType
from trainops.compiler.graph.state import Owner, State
from trainops.errors import InputError, did_you_mean

# Each hint searches every key.
_MAX_HINTS = 20

OPTIMIZERS_NOTE = "optimizers"


def optimizers(checkpoint: Checkpoint | None) -> dict[str, str]:
    """The optimizer that last kept its state under each op's name, or under that and a variable's key."""
    writers: dict[str, str] = {}
    for layer in checkpoint.layers if checkpoint else ():
        try:
            writers |= dict(json.loads(layer.notes.get(OPTIMIZERS_NOTE, "{}")))
        except (TypeError, ValueError):
            raise InputError(f"{layer}: '{RUN_STATE}{OPTIMIZERS_NOTE}' is not a JSON object") from None
    return writers


def _writer(writers: Mapping[str, str], owner: Owner) -> str:
    return writers.get(f"{owner.entry}/{owner.variable}") or writers.get(owner.entry, owner.optimizer)


def optimizers_after(checkpoint: Checkpoint | None, states: Iterable[State]) -> dict[str, str]:
    """The same once these states are saved. Only a variable of a group with another optimizer is named."""
    owners = [x.owner for x in states if x.owner and x.owner.optimizer and not x.owner.adopted]
    writers = optimizers(checkpoint) | {
        x.entry: x.optimizer for x in sorted(owners, key=lambda x: not x.variable)
    }
    for owner in owners:
        writers.pop(key := f"{owner.entry}/{owner.variable}", None)
        if owner.optimizer != writers[owner.entry]:
            writers[key] = owner.optimizer
    return writers


def averages(keys: Collection[str]) -> dict[str, str]:
    """For each variable that has a moving average among these keys, the key of that."""
    found = {}
    for key in keys:
        *parts, slot = key.split("/")
        variables = ("/".join(parts[start:]) for start in range(1, len(parts)))
        if slot == AVERAGE and (variable := next((x for x in variables if x in keys), None)):
            found[variable] = key
    return found


def stored_averages(checkpoint: Checkpoint | None) -> dict[str, str]:
    """The same for `--ema`. An average does not speak for a variable that a later file has replaced."""
    if checkpoint is None:
        raise InputError("--ema takes moving averages from a checkpoint; name one with --restore")
    if not (stored := averages(checkpoint.entries)):
        raise InputError(f"--ema: {checkpoint} holds no moving averages; train with 'ema' in Minimize")
    place = checkpoint.layers.index
    found = {
        key: average
        for key, average in stored.items()
        if place(checkpoint.origin(average)) >= place(checkpoint.origin(key))
    }
    if not found:
        raise InputError("--ema: a later --restore replaces each variable that has a moving average")
    return found


def foreign(checkpoint: Checkpoint, states: Iterable[State]) -> dict[str, str]:
    """Keys that hold another optimizer's state: Adagrad's `accum` would wreck a run as Momentum's.

    Whatever wrote an adopted key, the user vouches for it.
    """
    writers = {layer: optimizers(layer) for layer in checkpoint.layers}
    return {
        x.key: f"{writer}'s, not {owner.optimizer}'s"
        for x in states
        if (owner := x.owner) and owner.has_slots and not owner.adopted and x.key in checkpoint.entries
        if (writer := _writer(writers[checkpoint.origin(x.key)], owner)) != owner.optimizer
    }


def of_optimizers(states: Sequence[State]) -> set[str]:
    """The keys of the slots, the counts, and the accumulators of `accumulate`."""
    folders = tuple({f"{ACCUMULATORS}{x.owner.entry}/" for x in states if x.owner})
    return {x.key for x in states if x.owner or x.key.startswith(folders)}


def left_by_optimizers(checkpoint: Checkpoint) -> set[str]:
    """The same of the optimizer ops that wrote the checkpoint, told by their keys."""
    found = set()
    for op in optimizers(checkpoint):
        for key in checkpoint.entries:
            variable, _, part = key.removeprefix(f"{op}/").rpartition("/")
            is_own = key.startswith(f"{op}/") and (
                variable in checkpoint.entries if variable else part == "_count"
            )
            if is_own or key.startswith(f"{ACCUMULATORS}{op}/"):
                found.add(key)
    return found


def missing(checkpoint: Checkpoint, states: Sequence[State]) -> list[State]:
    """Variables and slots that it lacks. Accumulators that it lacks simply start empty."""
    held = checkpoint.entries.keys() - foreign(checkpoint, states)
    absent = [x for x in states if x.key not in held and not x.key.startswith(RUN_STATE)]
    # Beside slots that start afresh, their count is worth naming.
    needy = {x.owner.entry for x in absent if x.owner and not x.optional}
    return [x for x in absent if not x.optional or (x.owner and x.owner.entry in needy)]


def unfit(checkpoint: Checkpoint, states: Iterable[State]) -> list[State]:
    def fits(state: State, stored: TensorType) -> bool:
        if state.length and stored.shape and stored.shape[0] <= state.shape[0]:
            stored = stored._replace(shape=(state.shape[0], *stored.shape[1:]))
        if state.key.startswith(ACCUMULATORS) and is_half(stored.dtype) and state.dtype == FLOAT32:
            stored = stored._replace(dtype=FLOAT32)  # Version 0.1.0 summed halves as halves.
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
    lines = [f"{checkpoint} does not fit the spec:"]
    for i, key in enumerate(absent):
        hint = did_you_mean(key, unused) if i < _MAX_HINTS and key not in checkpoint.entries else ""
        lines.append(f"  '{key}' is {instead.get(key, 'missing')}{hint}")
    for state in unfit(checkpoint, states):
        wanted = TensorType(state.shape, state.dtype)
        lines.append(f"  '{state.key}' is {checkpoint.entries[state.key]}, not {wanted}")
    if absent:
        also = ", and give each a shape" if shapeless else ""
        lines.append(f"Restore a file that has these, or start them with run-n --init-missing{also}.")
        if of_optimizers(states).issuperset(absent):
            lines.append("To start all the slots and counts afresh, add --fresh-optimizer.")
    return InputError("\n".join(lines))
