"""The `variables` section, of a spec or of a function."""

from trainops.base.dtypes import UINT64, Array, DType
from trainops.base.keys import RUN_STATE, check_key
from trainops.errors import InputError, did_you_mean
from trainops.spec import reading
from trainops.spec.document import Item, Pairs, Place, Text
from trainops.spec.entries import Names
from trainops.spec.model import Draw, Variable
from trainops.spec.syntax import Expression, Literal, Name

KEYS = ("shape", "dtype", "init", "key", "trainable", "when")
NAMED_INITS = ("zeros", "ones", "glorot_uniform", "glorot_normal", "he_normal", "he_uniform", "orthogonal")
DRAWS = {
    "normal": "{normal: STDDEV}",
    "truncated_normal": "{truncated_normal: STDDEV}",
    "uniform": "{uniform: [LOW, HIGH]}",
}


def read_variable(name: str, item: Item, place: Place, names: Names) -> Variable:
    """Its key is as it was written, since in a function a leading '/' or '.' has a meaning."""
    what = f"variable '{name}'"
    given = reading.mapping(reading.long_form(item, "init"), what, KEYS).pairs
    key = reading.text(given["key"], f"the key of {what}") if "key" in given else name
    try:
        check_variable_key(key.lstrip("/"))
    except InputError as error:
        raise place.error(f"{what}: {error}") from None

    def condition(setting: str) -> Expression | None:
        return names.expression(given[setting], f"'{setting}' of {what}", bool) if setting in given else None

    dtype = reading.dtype(given["dtype"], f"the dtype of {what}") if "dtype" in given else None
    return Variable(
        name,
        place.label,
        key,
        _read_init(given["init"], f"the init of {what}", names, dtype) if "init" in given else Draw("zeros"),
        names.expression(given["shape"], f"the shape of {what}") if "shape" in given else None,
        dtype,
        condition("trainable"),
        condition("when"),
    )


def check_variable_key(key: str) -> None:
    check_key(key)
    if f"{key}/".startswith(RUN_STATE):
        raise InputError(f"keys under '{RUN_STATE}' are kept for the run's own state")


def check_draw(name: str, numbers: list[float]) -> None:
    if name == "uniform" and (len(numbers) != 2 or not numbers[0] <= numbers[1]):
        raise InputError("'uniform' takes [LOW, HIGH]")
    if name != "uniform" and (len(numbers) != 1 or not numbers[0] >= 0):
        raise InputError(f"'{name}' takes one standard deviation, of at least 0")


def _read_init(item: Item, what: str, names: Names, dtype: DType | None) -> Array | Draw | Expression:
    if isinstance(item, Pairs):
        return _read_draw(item, what, names)
    if not isinstance(item, Text) or reading.is_number(item):
        return reading.array(item, what, unsigned=dtype == UINT64)
    if item.text in NAMED_INITS:
        return Draw(item.text)
    if item.text in names.known:
        return Name(item.text)
    if not item.text.isidentifier():
        return names.expression(item, what)
    meant = next((name for name in NAMED_INITS if name.startswith(f"{item.text}_")), item.text)
    hint = "" if item.text in DRAWS else did_you_mean(meant, [*NAMED_INITS, *names.known])
    forms = ", ".join(["a number", "a list", *NAMED_INITS, *DRAWS.values(), "an expression"])
    raise reading.unexpected(item, what, f"{forms} or a variable above", hint)


def _read_draw(item: Pairs, what: str, names: Names) -> Draw:
    given = reading.mapping(item, what, DRAWS).pairs
    if len(given) != 1:
        raise reading.unexpected(item, what, " or ".join(DRAWS.values()))
    ((name, value),) = given.items()
    items = reading.sequence(value, what)
    if any(isinstance(each, Text) and not reading.is_number(each) for each in items):
        return Draw(name, tuple(names.expression(each, what) for each in items))
    numbers = [reading.real(each, what) for each in items]
    try:
        check_draw(name, numbers)
    except InputError as error:
        raise value.place.error(f"{what}: {error}") from None
    return Draw(name, tuple(map(Literal, numbers)))
