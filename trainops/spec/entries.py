"""The `ops` and `outputs` sections."""

import typing
from collections.abc import Collection, Mapping
from typing import Any

from trainops.errors import InputError, did_you_mean
from trainops.spec import reading
from trainops.spec.document import Item, Items, Pairs, Place, Text, Values
from trainops.spec.model import Entry
from trainops.spec.parser import op_named, parse_expression
from trainops.spec.syntax import (
    Call,
    Expression,
    ListOf,
    Literal,
    MappingOf,
    Name,
    Placed,
    calls_in,
    names_in,
)


class Names:
    """The names that an expression may use, and where those that it may not yet use stand."""

    def __init__(self, known: Collection[str], later: Mapping[str, str]) -> None:
        self.known, self._later = known, later

    def expression(self, item: Item, what: str, kind: Any = None) -> Expression:
        """An argument of the given kind: text where an op takes text, and otherwise an expression."""
        if isinstance(item, Values):
            return Literal(reading.array(item, what))
        if isinstance(item, Items):
            return ListOf([self.expression(each, what) for each in item.items])
        if isinstance(item, Pairs):
            return self._mapping(item, what, kind)
        if item.is_null:
            return Literal(None)
        if kind is str:
            quoted = len(item.text) > 1 and item.text[0] == item.text[-1] and item.text[0] in "'\""
            return Literal(item.text[1:-1] if quoted else item.text)
        if kind is bool and item.text not in self.known and item.text.lower() in ("yes", "no", "on", "off"):
            return Literal(reading.flag(item, what))
        try:
            return parse_expression(item.text, self.known, self._later)
        except InputError as error:
            raise item.place.error(f"{what}: {error}") from None

    def _mapping(self, item: Pairs, what: str, kind: Any) -> MappingOf:
        if typing.get_origin(kind) is not dict:
            raise reading.unexpected(item, what, "an expression")
        key_kind, value_kind = typing.get_args(kind)
        keys = [self.expression(Text(key, item.place_of(key), True), what, key_kind) for key in item.pairs]
        values = [self.expression(value, what, value_kind) for value in item.pairs.values()]
        return MappingOf(list(zip(keys, values, strict=True)))

    def _argument(self, owner: Pairs, key: str, what: str, kind: Any = None) -> Expression:
        item = owner.pairs[key]
        expression = self.expression(item, what, kind)
        return expression if item.place == owner.place else Placed(expression, item.place.label)

    def entry(self, name: str, item: Item, place: Place) -> Entry:
        what, when = f"'{name}'", None
        if reading.is_null(item):
            raise reading.unexpected(item, what, "an expression or a mapping")
        if isinstance(item, Pairs):
            value = self._call(item, what) if "op" in item.pairs else self._value(item, what)
            if "when" in item.pairs and not reading.is_null(item.pairs["when"]):
                when = self._argument(item, "when", f"'when' of {what}")
        else:
            value = self.expression(item, what)
        stateful = any(call.op.stateful for call in calls_in(value, when))
        return Entry(name, place.label, value, when, names_in(value, when), stateful)

    def _value(self, item: Pairs, what: str) -> Expression:
        if "value" not in item.pairs:
            hint = next(filter(None, (did_you_mean(key, ["op", "value"]) for key in item.pairs)), "")
            raise item.place.error(f"{what} needs an 'op' or a 'value'{hint}")
        reading.mapping(item, what, ("value", "when"))
        if reading.is_null(item.pairs["value"]):
            raise reading.unexpected(item.pairs["value"], f"the value of {what}", "an expression")
        return self._argument(item, "value", what)

    def _call(self, item: Pairs, what: str) -> Call:
        name = reading.text(item.pairs["op"], f"the op of {what}")
        try:
            op = op_named(name)
        except InputError as error:
            raise item.pairs["op"].place.error(f"{what}: {error}") from None
        what = f"{what} ({name})"
        given = reading.mapping(item, what, ["op", *op.parameters, "when"]).pairs
        keys = [key for key in given if key not in ("op", "when")]
        try:
            op.match((), dict.fromkeys(keys))
        except InputError as error:
            raise item.place.error(f"{what}: {error}") from None
        return Call(op, {key: self._argument(item, key, what, op.parameters[key].kind) for key in keys})

    def outputs(self, item: Item, what: str, declared: Mapping[str, Entry]) -> dict[str, Entry]:
        """A mapping of expressions, or a list, which may also name outputs that are already `declared`."""
        if isinstance(item, Pairs):
            named = item.placed()
        else:
            listed = [] if reading.is_null(item) else reading.sequence(item, what)
            named = [(reading.text(each, f"each of {what}"), each, each.place) for each in listed]
        outputs: dict[str, Entry] = {}
        for name, value, place in named:
            if name in outputs:
                raise place.error(f"the output '{name}' is listed twice")
            reused = name in declared and not isinstance(item, Pairs)
            entry = declared[name] if reused else self.entry(name, value, place)
            if entry.stateful:
                raise place.error(f"the output '{name}' changes state; make it an entry of 'ops'")
            if name == "step" and not (isinstance(entry.value, Name) and entry.value.name == name):
                raise place.error("an output cannot be named 'step': every record has its step already")
            if name != "step":
                outputs[name] = entry
        return outputs
