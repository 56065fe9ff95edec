"""The `ops` and `outputs` sections."""

import typing
from collections.abc import Collection, Mapping
from typing import Any

from trainops.errors import InputError, did_you_mean
from trainops.graph.nodes import State
from trainops.ops import find_op
from trainops.spec import reading
from trainops.spec.document import Item, Items, Pairs, Place, Text, Values
from trainops.spec.model import Entry
from trainops.spec.parser import parse_expression
from trainops.spec.syntax import Call, Expression, ListOf, Literal, MappingOf, names_in, walk


class Scope:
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
            if typing.get_origin(kind) is not dict:
                raise reading.unexpected(item, what, "an expression")
            keys, values = typing.get_args(kind)
            return MappingOf(
                [
                    (
                        self.expression(Text(key, item.place_of(key), True), what, keys),
                        self.expression(value, what, values),
                    )
                    for key, value in item.pairs.items()
                ]
            )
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

    def entry(self, name: str, item: Item, place: Place) -> Entry:
        what, when = f"'{name}'", None
        if reading.is_null(item):
            raise reading.unexpected(item, what, "an expression or a mapping")
        if isinstance(item, Pairs):
            value = self._call(item, what) if "op" in item.pairs else self._value(item, what)
            if "when" in item.pairs and not reading.is_null(item.pairs["when"]):
                when = self.expression(item.pairs["when"], f"'when' of {what}")
        else:
            value = self.expression(item, what)
        stateful = any(
            isinstance(x, Call) and x.op.stateful for root in (value, when) if root for x in walk(root)
        )
        return Entry(name, place.label, value, when, names_in(value, when), stateful)

    def _value(self, item: Pairs, what: str) -> Expression:
        if "value" not in item.pairs:
            hint = next(filter(None, (did_you_mean(key, ["op", "value"]) for key in item.pairs)), "")
            raise item.place.error(f"{what} needs an 'op' or a 'value'{hint}")
        reading.mapping(item, what, ("value", "when"))
        return self.expression(item.pairs["value"], what)

    def _call(self, item: Pairs, what: str) -> Call:
        given = {key: value for key, value in item.pairs.items() if key not in ("op", "when")}
        name = reading.text(item.pairs["op"], f"the op of {what}")
        try:
            op = find_op(name)
        except InputError as error:
            raise item.pairs["op"].place.error(f"{what}: {error}") from None
        what = f"{what} ({name})"
        reading.mapping(item, what, ["op", "when", *op.parameters])
        try:
            op.match((), given)
        except InputError as error:
            raise item.place.error(f"{what}: {error}") from None
        return Call(
            op, {key: self.expression(value, what, op.parameters[key].kind) for key, value in given.items()}
        )

    def outputs(self, item: Item, what: str) -> dict[str, Entry]:
        if isinstance(item, Pairs):
            named = [(name, value, item.place_of(name)) for name, value in item.pairs.items()]
        else:
            listed = [] if reading.is_null(item) else reading.sequence(item, what)
            named = [(reading.text(each, f"each of {what}"), each, each.place) for each in listed]
        outputs: dict[str, Entry] = {}
        for name, value, place in named:
            if name in outputs:
                raise place.error(f"the output '{name}' is listed twice")
            entry = self.entry(name, value, place)
            if entry.stateful:
                raise place.error(f"the output '{name}' changes state; make it an entry of 'ops'")
            if name == "step" and entry.value != self.expression(Text("step", place), what):
                raise place.error("an output cannot be named 'step': every record has its step already")
            if name != "step":
                outputs[name] = entry
        return outputs


def written_states(entry: Entry) -> list[tuple[Call, str]]:
    """Each call that takes a variable itself, with that variable's name."""
    calls = [each for each in walk(entry.value) if isinstance(each, Call) and each.op.stateful]
    return [
        (call, name)
        for call in calls
        for key, argument in call.arguments.items()
        if call.op.parameters[key].kind in (State, list[State])
        for name in names_in(argument)
    ]
