"""The `variables` section."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np

from trainops.checkpoint import RUN_STATE, check_key
from trainops.dtypes import Array
from trainops.errors import InputError, did_you_mean
from trainops.spec import reading
from trainops.spec.document import Item, Pairs, Place, Text
from trainops.spec.entries import Scope, written_states
from trainops.spec.model import Draw, Entry, Variable
from trainops.spec.syntax import Call, Chain, Expression, Literal, Name, walk

KEYS = ("shape", "dtype", "init", "key", "trainable")
NAMED_INITS = ("zeros", "ones", "glorot_uniform", "he_normal")


def read_variable(name: str, item: Item, place: Place, above: Collection[str], feeds: Scope) -> Variable:
    what = f"variable '{name}'"
    if not isinstance(item, Pairs) and not reading.is_null(item):
        item = Pairs({"init": item}, item.place)
    given = reading.mapping(item, what, KEYS).pairs
    key = reading.text(given["key"], f"the key of {what}").lstrip("/") if "key" in given else name
    try:
        check_key(key)
        if f"{key}/".startswith(RUN_STATE):
            raise InputError(f"keys under '{RUN_STATE}' are kept for the run's own state")
    except InputError as error:
        raise place.error(f"{what}: {error}") from None
    return Variable(
        name,
        place.label,
        key,
        _read_init(given["init"], f"the init of {what}", above) if "init" in given else Draw("zeros"),
        feeds.expression(given["shape"], f"the shape of {what}") if "shape" in given else None,
        reading.dtype(given["dtype"], f"the dtype of {what}") if "dtype" in given else None,
        reading.flag(given["trainable"], f"'trainable' of {what}") if "trainable" in given else True,
    )


def _read_init(item: Item, what: str, above: Collection[str]) -> Array | Draw | str:
    if isinstance(item, Pairs):
        given = reading.mapping(item, what, ("normal", "uniform")).pairs
        if len(given) != 1:
            raise reading.unexpected(item, what, "{normal: STDDEV} or {uniform: [LOW, HIGH]}")
        ((name, value),) = given.items()
        numbers = tuple(reading.real(each, what) for each in reading.sequence(value, what))
        if name == "normal" and (len(numbers) != 1 or numbers[0] < 0):
            raise value.place.error(f"{what}: 'normal' takes one standard deviation, of at least 0")
        if name == "uniform" and (len(numbers) != 2 or numbers[0] > numbers[1]):
            raise value.place.error(f"{what}: 'uniform' takes [LOW, HIGH]")
        return Draw(name, numbers)
    if isinstance(item, Text) and not reading.is_number(item):
        if item.text in NAMED_INITS:
            return Draw(item.text)
        if item.text in above:
            return item.text
        hint = did_you_mean(item.text, [*NAMED_INITS, *above])
        raise item.place.error(
            f"{what} is '{item.text}', which is no number, variable above, "
            f"or one of {', '.join(NAMED_INITS)}{hint}"
        )
    return reading.array(item, what)


def mark_counters(variables: Mapping[str, Variable], ops: Iterable[Entry]) -> dict[str, Variable]:
    """A variable that starts whole, and that ops only count with, must not stall where floats run out."""
    counts: dict[str, bool] = {}
    for entry in ops:
        for call, name in written_states(entry):
            value = call.arguments.get("value") or call.arguments.get("updates")
            counts[name] = counts.get(name, True) and value is not None and _is_count(value, name)
    return {
        name: replace(variable, counter=True)
        if counts.get(name) and isinstance(variable.init, np.ndarray) and variable.init.dtype.kind == "i"
        else variable
        for name, variable in variables.items()
    }


def _is_count(value: Expression, variable: str) -> bool:
    def is_whole(each: Expression) -> bool:
        match each:
            case Literal(number):
                return type(number) is int
            case Name(name):
                return name in ("step", variable)
            case Chain(_, rest):
                return all(op.name in ("AddV2", "Sub", "FloorDiv", "FloorMod") for op, _ in rest)
        return not isinstance(each, Call)

    return all(map(is_whole, walk(value)))
