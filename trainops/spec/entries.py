"""The `ops` and `outputs` sections."""

import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeGuard

from trainops.errors import InputError, did_you_mean
from trainops.ops.registry import Signature
from trainops.ops.values import Groups, Selection
from trainops.spec import limits, reading
from trainops.spec.callees import TEXT_KINDS
from trainops.spec.document import Item, Items, Pairs, Place, Text, Values
from trainops.spec.model import Entry
from trainops.spec.parser import Context, parse_expression
from trainops.spec.syntax import (
    Call,
    Chain,
    Expression,
    ListOf,
    Literal,
    MappingOf,
    Name,
    Placed,
    callees_in,
    keyless_owners,
    names_in,
    size_of,
)


@contextmanager
def _at(place: Place, what: str) -> Iterator[None]:
    try:
        yield
    except InsideFunction as error:
        raise InsideFunction(f"{error}, called by {what} at {place.label}") from None
    except InputError as error:
        raise place.error(f"{what}: {error}") from None


class InsideFunction(InputError):
    """A mistake in a function, which was found on the way from a call. It names its own line."""


def check_size(size: int) -> None:
    if size > limits.MAX_EXPANDED:
        raise InputError(
            f"with its calls and repeats written out, a spec may have {limits.MAX_EXPANDED:,} parts at most; "
            "for a long loop, use Scan"
        )


def refuse_shared_keys(ops: Mapping[str, Entry], outputs: Mapping[str, Entry]) -> None:
    """An output and an op of one name would tie their variables without saying so."""
    for name in ops.keys() & outputs.keys():
        if keyless_owners(ops[name].value) and keyless_owners(outputs[name].value):
            raise InputError(
                f"{outputs[name].place}: the call in the output '{name}' would share its variables with "
                f"the one at {ops[name].place}; give it a key"
            )


class Names(Context):
    """Reads expressions, entries and outputs that may use some names."""

    def expression(self, item: Item, what: str, kind: Any = None) -> Expression:
        """An argument of the given kind: text where an op takes text, and otherwise an expression."""
        if isinstance(item, Values):
            return Literal(reading.array(item, what))
        if isinstance(item, Items):
            return ListOf([self.expression(x, what, kind if kind == Selection else None) for x in item.items])
        if isinstance(item, Pairs):
            return self._mapping(item, what, kind)
        if item.is_null:
            return Literal(None)
        if kind is bool and item.text not in self.known and item.text.lower() in ("yes", "no", "on", "off"):
            return Literal(reading.flag(item, what))
        with _at(item.place, what):
            if kind in TEXT_KINDS and item.text not in self.arguments:
                quoted = len(item.text) > 1 and item.text[0] == item.text[-1] and item.text[0] in "'\""
                return self.callees.as_kind(Literal(item.text[1:-1] if quoted else item.text), kind)
            return self._selector(item) if kind == Selection else parse_expression(item.text, self)

    def _selector(self, item: Text) -> Expression:
        """Text that names no variable is a pattern of keys, unless it looks like a mistyped name."""
        try:
            expression = parse_expression(item.text, self)
        except InputError:
            if item.text.startswith("[") or (item.text.isidentifier() and not item.quoted):
                raise
            return Literal(item.text)
        return Literal(item.text) if isinstance(expression, Chain) else expression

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
        stateful = any(callee.stateful for callee in callees_in(value, when))
        owners = keyless_owners(ListOf([value, when] if when else [value]))
        if len(owners) > 1:
            raise place.error(
                f"{what} has {len(owners)} calls that own variables ({', '.join(owners[:5])}), and its name "
                "can be the key of only one. Give each a key, as in key='first', or an entry of its own"
            )
        with _at(place, what):
            check_size(size_of(value, when))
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
        with _at(item.pairs["op"].place, what):
            callee = self.callees.accepting(self.callees.named(name), item.pairs.keys() - {"op", "when"})
        what = f"{what} ({name})"
        given = reading.mapping(item, what, ["op", *callee.parameters, "when"]).pairs
        keys = [key for key in given if key not in ("op", "when")]
        with _at(item.place, what):
            callee.match((), dict.fromkeys(keys))
        arguments = {
            key: self._groups(given[key], what, callee)
            if (kind := callee.parameters[key].kind) == Groups
            else self._argument(item, key, what, kind)
            for key in keys
        }
        return Call(callee, arguments)

    def _groups(self, item: Item, what: str, callee: Signature) -> Expression:
        """Each group is a `match`, and settings that are read as the op's own are."""
        groups: list[Expression] = []
        for each in reading.sequence(item, f"the groups of {what}"):
            names = reading.mapping(each, about := f"a group of {what}").pairs.keys() - {"match"}
            kinds = {name: x.kind for name, x in self.callees.accepting(callee, names).parameters.items()}
            given = reading.mapping(each, about, ["match", *kinds])
            if "match" not in given.pairs:
                raise each.place.error(f"{about} needs a 'match', such as '*/bias'")
            patterns = ListOf([*map(Literal, reading.texts(given.pairs["match"], f"the match of {about}"))])
            settings = [
                (key, self._argument(given, key, about, kinds[key])) for key in given.pairs if key in kinds
            ]
            groups.append(MappingOf([(Literal(key), x) for key, x in [("match", patterns), *settings]]))
        return ListOf(groups) if groups else Literal(None)

    def outputs(self, item: Item, what: str, declared: Mapping[str, Entry]) -> dict[str, Entry]:
        """A mapping of expressions, or a list, which may also name outputs that are already `declared`."""
        if isinstance(item, Pairs):
            named = item.placed()
        else:
            listed = [] if reading.is_null(item) else reading.sequence(item, what)
            named = [(_listed_name(each, what), each, each.place) for each in listed]
        outputs: dict[str, Entry] = {}
        for name, value, place in named:
            if name in outputs:
                raise place.error(f"the output '{name}' is listed twice")
            reused = name in declared and not isinstance(item, Pairs) and not _is_mean(value)
            entry = declared[name] if reused else self._output(name, value, place)
            if entry.stateful:
                raise place.error(f"the output '{name}' changes state; make it an entry of 'ops'")
            if name == "step" and not (isinstance(entry.value, Name) and entry.value.name == name):
                raise place.error("an output cannot be named 'step': every record has its step already")
            if name != "step":
                outputs[name] = entry
        return outputs

    def _output(self, name: str, item: Item, place: Place) -> Entry:
        if not _is_mean(item):
            return self.entry(name, item, place)
        reading.mapping(item, f"the output '{name}'", ("mean", "when"))
        pairs = {"value" if key == "mean" else key: value for key, value in item.pairs.items()}
        return replace(self.entry(name, Pairs(pairs, item.place), place), averaged=True)


def _is_mean(item: Item) -> TypeGuard[Pairs]:
    return isinstance(item, Pairs) and "mean" in item.pairs and "op" not in item.pairs


def _listed_name(item: Item, what: str) -> str:
    return reading.text(item.pairs["mean"] if _is_mean(item) else item, f"each of {what}")
