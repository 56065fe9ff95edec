"""The `variables` section."""

from collections.abc import Collection

from trainops.base.dtypes import Array
from trainops.base.keys import RUN_STATE, check_key
from trainops.errors import InputError, did_you_mean
from trainops.spec import reading
from trainops.spec.document import Item, Pairs, Place, Text
from trainops.spec.entries import Names
from trainops.spec.model import Draw, Variable

KEYS = ("shape", "dtype", "init", "key", "trainable")
NAMED_INITS = ("zeros", "ones", "glorot_uniform", "he_normal")
_DRAWS = {"normal": "{normal: STDDEV}", "uniform": "{uniform: [LOW, HIGH]}"}


def read_variable(name: str, item: Item, place: Place, above: Collection[str], feeds: Names) -> Variable:
    what = f"variable '{name}'"
    given = reading.mapping(reading.long_form(item, "init"), what, KEYS).pairs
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
        given = reading.mapping(item, what, _DRAWS).pairs
        if len(given) != 1:
            raise reading.unexpected(item, what, " or ".join(_DRAWS.values()))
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
        hint = "" if item.text in _DRAWS else did_you_mean(item.text, [*NAMED_INITS, *above])
        forms = ", ".join(["a number", "a list", *NAMED_INITS, *_DRAWS.values()])
        raise reading.unexpected(item, what, f"{forms} or a variable above", hint)
    return reading.array(item, what)
