"""Reading an item as what its place expects."""

import math
import os
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import Array, DType
from trainops.errors import InputError
from trainops.spec import hints
from trainops.spec.document import Item, Items, Pairs, Text, Values

_DIGITS = r"[0-9][0-9_]*+"
_DECIMAL = rf"(?:{_DIGITS}(?:\.[0-9_]*+)?|\.{_DIGITS})(?:[eE][-+]?[0-9]++)?j?"
NUMBER = rf"0[xX][0-9a-fA-F]++|{_DECIMAL}|\.(?i:inf|nan)\b"
_SIGNED = re.compile(rf"[-+]?(?:{NUMBER}|(?i:inf|infinity|nan))")
_COMPLEX = re.compile(rf"\(?[-+]?(?:{NUMBER})[-+](?:{NUMBER})(?<=j)\)?")
_INT64_LIMIT = 1 << 63
_FLAGS = {"true": True, "false": False}
_SWITCHES = {**_FLAGS, "yes": True, "no": False, "on": True, "off": False}


def to_number(text: str, limit: int = _INT64_LIMIT) -> int | float | complex:
    """The value of text that matches `NUMBER`, perhaps signed. `010` is ten."""
    text = text.lower().replace("_", "")
    if "x" in text or text.lstrip("+-").isdigit():
        whole = int(text, 16 if "x" in text else 10) if len(text) < 100 else limit
        if not -_INT64_LIMIT <= whole < limit:
            raise InputError(f"{text[:40]} is too large for a whole number; write it as a float, like 1e20")
        return whole
    return complex(text) if "j" in text else float(re.sub(r"\.(?=inf|nan)", "", text))


def _show(item: Item) -> str:
    if isinstance(item, Text):
        return "nothing" if item.is_null else f"'{item.text[:60]}'"
    return {Items: "a list", Pairs: "a mapping", Values: "an array"}[type(item)]


def unexpected(item: Item, what: str, wanted: str, hint: str = "") -> InputError:
    return item.place.error(f"{what} must be {wanted}, not {_show(item)}{hint}")


def is_null(item: Item) -> bool:
    return isinstance(item, Text) and item.is_null


def mapping(item: Item, what: str, keys: Collection[str] | None = None) -> Pairs:
    """A mapping, which may be left empty. Given `keys`, it has no others, and none set to null."""
    if is_null(item):
        return Pairs({}, item.place)
    if not isinstance(item, Pairs):
        raise unexpected(item, what, "a mapping", "; write each line as 'name: value'")
    if keys is None:
        return item
    for key in item.pairs:
        if key not in keys:
            raise item.place_of(key).error(f"{what} has no key '{key[:100]}'{hints.for_key(key, keys)}")
    given = {key: value for key, value in item.pairs.items() if not is_null(value)}
    return Pairs(given, item.place, item.key_places)


def long_form(item: Item, key: str) -> Item:
    """The mapping that a bare value is short for."""
    return item if isinstance(item, Pairs) or is_null(item) else Pairs({key: item}, item.place)


def sequence(item: Item, what: str) -> list[Item]:
    """A list; one value stands for a list of one."""
    if isinstance(item, Values) and item.array.ndim == 1:
        return [Text(str(each), item.place) for each in item.array.tolist()]
    if isinstance(item, Pairs | Values):
        raise unexpected(item, what, "a list")
    return item.items if isinstance(item, Items) else [item]


def text(item: Item, what: str) -> str:
    if not isinstance(item, Text):
        raise unexpected(item, what, "text")
    return item.text


def texts(item: Item, what: str) -> tuple[str, ...]:
    return tuple(text(each, what) for each in sequence(item, what))


def path(item: Item, what: str) -> Path:
    if not (written := text(item, what)) or "\0" in written:
        raise unexpected(item, what, "the name of a file")
    return item.place.folder / os.path.expanduser(written)


def flag(item: Item, what: str) -> bool:
    if not isinstance(item, Text) or item.text.lower() not in _SWITCHES:
        raise unexpected(item, what, "true or false")
    return _SWITCHES[item.text.lower()]


def is_number(item: Item) -> bool:
    if not isinstance(item, Text):
        return False
    return bool(_SIGNED.fullmatch(item.text) or item.text.lower() in _FLAGS or _COMPLEX.fullmatch(item.text))


def number(item: Item, what: str, limit: int = _INT64_LIMIT) -> int | float | complex:
    if isinstance(item, Values) and not item.array.shape and item.array.dtype.kind in "biufc":
        value: int | float | complex = item.array.item()
        return value
    if not isinstance(item, Text) or not is_number(item):
        raise unexpected(item, what, "a number")
    if item.text.lower() in _FLAGS:
        return _FLAGS[item.text.lower()]
    try:
        return to_number(item.text, limit)
    except ValueError as error:
        raise item.place.error(f"{what}: {error}") from None


def real(item: Item, what: str) -> float:
    if isinstance(value := number(item, what), complex | bool) or not math.isfinite(value):
        raise unexpected(item, what, "a finite number")
    return float(value)


def whole(item: Item, what: str, least: int | None = None) -> int:
    value = number(item, what) if is_number(item) or isinstance(item, Values) else None
    if isinstance(value, float) and value.is_integer() and abs(value) < 1 << 63:
        value = int(value)
    if type(value) is not int or (least is not None and value < least):
        bound = "" if least is None else f" of at least {least}"
        raise unexpected(item, what, f"a whole number{bound}")
    return value


def dtype(item: Item, what: str) -> DType:
    name = text(item, what)
    try:
        return dtypes.named(name)
    except InputError as error:
        raise item.place.error(f"{what}: {error}") from None


def array(item: Item, what: str, *, unsigned: bool = False) -> Array:
    """A number or a nested list of them, at full width. Only `unsigned` ones may be too large for int64."""
    if isinstance(item, Values):
        if item.array.dtype.name not in dtypes.NAMES:
            raise item.place.error(f"{what} must hold numbers, not {item.array.dtype}")
        return np.asarray(item.array, item.array.dtype.newbyteorder("="), order="C")

    def nested(each: Item) -> object:
        if isinstance(each, Items):
            return [nested(child) for child in each.items]
        return array(each, what) if isinstance(each, Values) else number(each, what, _INT64_LIMIT << unsigned)

    numbers = nested(item)
    try:
        found = np.array(numbers)
    except ValueError:
        raise item.place.error(f"the rows of {what} differ in length") from None
    # NumPy holds small and large whole numbers together as floats.
    if unsigned and all(isinstance(x, int) and x >= 0 for x in np.array(numbers, object).flat):
        return np.array(numbers, np.uint64)
    return found
