"""Laying values out as the entries and the functions of a spec."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from trainops.checkpoint.onnx_copies import MADE_UP
from trainops.interop.onnx.importer.algebra.layout import is_stored
from trainops.interop.onnx.importer.algebra.lengths import show
from trainops.interop.onnx.importer.algebra.values import Function, Value, ancestry, current
from trainops.interop.onnx.importer.printing import Printer
from trainops.interop.writer import draft
from trainops.interop.writer.draft import Draft, Entry, Feed, Variable
from trainops.interop.writer.names import Identifiers
from trainops.interop.writer.terms import Term
from trainops.spec.catalogue import OPS

_WIDTH = 100
# An expression this short gains nothing by a line of its own.
_SHORT = 24
_VIEWS = ("Reshape", "Transpose", "Squeeze", "index", "SplitHeads")


def _stem(x: Value) -> str:
    """PyTorch's older exporter ends each name with the tensor's place among its node's outputs."""
    return x.module or re.sub(r"_output_\d+$", "", x.name).strip("/") or x.op.lower()


def _is_weight(x: Value) -> bool:
    return is_stored(x.first if x.op == "Transpose" else x)


class _Lines:
    """The entries of the spec or of one function. `named` are the values that need none."""

    def __init__(self, drafter: "Drafter", names: Identifiers, named: Mapping[Value, str]) -> None:
        self.entries: dict[str, Entry] = {}
        self._names, self._leaves = names, set(named)
        self._terms = {value: Term(name) for value, name in named.items()}
        self._inline: set[Value] = set()
        self._entered: dict[Value, str] = {}
        self._lazy: set[Value] = set()  # Calls that must stay inside the entry that decides whether they run.
        self._printer = Printer(self._terms.__getitem__, drafter.name_of)

    def write(self, roots: Sequence[Value], labels: Mapping[Value, str]) -> list[str]:
        """The expressions of `roots`. Each value in `labels` gets an entry of that name."""
        values = [x for x in ancestry(roots, self._leaves) if x not in self._leaves]
        uses = Counter([*roots, *(each for value in values for each in value.inputs())])
        self._lazy = {
            x for value in values if value.op in ("choice", "when") for x in value.inputs() if x.op == "call"
        }
        for value in values:
            self._fit(value)
            is_alone = value.op in ("Scan", "when", "choice") or (
                value.op == "call" and value not in self._lazy
            )
            is_alias = value.op == "output" or value.op == "constant"
            if value in labels or is_alone or (uses[value] > 1 and not is_alias):
                self._enter(value, labels.get(value))
        names = [self._entered[x] for x in values if x in self._entered]
        self.entries = {name: self.entries[name] for name in names}
        return [self._terms[root].text for root in roots]

    def _fit(self, value: Value) -> None:
        """Give its longest inputs their own entries until it fits on a line."""
        self._inline.add(value)
        while len((term := self._expression(value)).text) > _WIDTH:
            movable = [
                x for x in value.inputs() if x in self._inline and x not in self._lazy and not _is_weight(x)
            ]
            longest = max(movable, key=lambda x: len(self._terms[x].text), default=None)
            if longest is None or len(self._terms[longest].text) <= _SHORT:
                break
            self._enter(longest, None)
        self._terms[value] = term

    def _expression(self, value: Value) -> Term:
        return self._terms[value.first] if value.op == "when" else self._printer.expression(value)

    def _namesake(self, value: Value) -> Value:
        """A view of an inner module's result takes its name: `query` says more than `attention`."""
        inner = value
        while inner.op in _VIEWS and inner.first in self._inline:
            inner = inner.first
        return inner if inner.module and inner.module.startswith(value.module) else value

    def _enter(self, value: Value, label: str | None) -> None:
        name, text = label or self._names.fresh(_stem(self._namesake(value))), self._terms[value].text
        self._entered[value] = name
        self.entries[name] = (
            {"value": text, "when": self._terms[value.arguments[1]].text} if value.op == "when" else text
        )
        self._terms[value] = Term(name)
        self._inline.discard(value)


class Drafter:
    def __init__(
        self, values: Sequence[Value], keys: Mapping[Value, str], weights: Collection[Value]
    ) -> None:
        self._keys, self._weights = keys, weights
        self._places = {x: user.module for x, user in _first_users(values).items() if _is_nameless(x)}
        self._draft = Draft()
        self._functions: dict[Function, str] = {}
        self._titles = Identifiers(
            [*OPS, *(signature.partition("(")[0] for signature in current().definitions)]
        )
        self._bodies: dict[str, str] = {}

    def _variable(self, value: Value, key: str) -> Variable:
        place = f" in {self._places[value]}" if self._places.get(value) else ""
        return Variable(key, value in self._weights, f"{value.dtype.name}{show(value.shape)}{place}")

    def name_of(self, function: Function) -> str:
        if function not in self._functions:
            self._functions[function] = self._define(function)
        return self._functions[function]

    def _define(self, function: Function) -> str:
        names = Identifiers(["key", "repeat"])
        own = {value: names.fresh(key.lstrip(".")) for value, key in function.variables.items()}
        parameters = {
            x: names.fresh(stem)
            for x, stem in zip(function.parameters, _parameter_names(function), strict=True)
        }
        lines = _Lines(self, names, parameters | own)
        results = lines.write(function.results, {})
        body = draft.Function(
            results[0]
            if len(results) == 1
            else {path[1:]: x for path, x in zip(function.paths(), results, strict=True)},
            {
                name: self._variable(value, function.variables[value])._replace(comment="")
                for value, name in own.items()
            },
            lines.entries,
        )
        self._note_definitions(ancestry(function.results, parameters))
        listed = ", ".join(parameters.values())
        if (text := f"{listed} {body}") not in self._bodies:
            self._bodies[text] = self._titles.fresh(function.name)
            self._draft.define[f"{self._bodies[text]}({listed})"] = body
        return self._bodies[text]

    def _note_definitions(self, values: Sequence[Value]) -> None:
        ops = {value.op for value in values}
        self._draft.define |= {
            key: body for key, body in current().definitions.items() if key.partition("(")[0] in ops
        }

    def draft(self, feeds: Sequence[Value], outputs: Mapping[str, Value]) -> Draft:
        """Feeds, outputs and variables have the first choice of names, in that order."""
        names, result = Identifiers(), self._draft
        values = ancestry(roots := list(outputs.values()))
        named = {feed: names[feed.name] for feed in feeds}
        for feed, name in named.items():
            result.feeds[name] = Feed(
                feed.name, feed.dtype.name, [x if isinstance(x, int) else None for x in feed.shape]
            )
        titles = {
            name: named[x] if x in named and x.name == name else names.fresh(name)
            for name, x in outputs.items()
        }
        for value in (x for x in values if x.op == "variable"):
            named[value] = names.fresh(self._keys[value])
            result.variables[named[value]] = self._variable(value, self._keys[value])
        self._note_definitions(values)
        lines = _Lines(self, names, named)
        labels = {
            x.first if x.op == "output" and not x.arguments[1] else x: titles[name]
            for name, x in outputs.items()
        }
        texts = dict(zip(titles.values(), lines.write(roots, labels), strict=False))
        result.ops = lines.entries | {title: text for title, text in texts.items() if title != text}
        result.outputs = list(titles.values())
        return result


def _first_users(values: Sequence[Value]) -> dict[Value, Value]:
    return {x: value for value in reversed(values) for x in value.inputs()}


def _is_nameless(x: Value) -> bool:
    return x.op == "variable" and bool(MADE_UP.fullmatch(x.name))


def _parameter_names(function: Function) -> list[str]:
    """What an exporter left nameless is called after what it is used in."""
    users, stems = _first_users(ancestry(function.results, function.parameters)), list[str]()
    for x in function.parameters:
        settings = [name for name, setting in users[x].settings.items() if setting is x] if x in users else []
        if _is_nameless(x) and x in users and not settings:
            stems.append(f"{_stem(users[x])}_{'weight' if x.rank > 1 else 'bias'}")
        elif settings and x.rank:
            stems.append(settings[0])
        else:
            stems.append("x" if not stems and x.op != "parameter" and x.rank else _stem(x))
    return stems
