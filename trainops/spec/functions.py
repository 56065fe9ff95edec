"""The `define` section, and the library of functions that comes with trainops."""

import functools
import re
import threading
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from trainops.errors import InputError
from trainops.ops.registry import REQUIRED, Parameter, Signature
from trainops.ops.values import Selection
from trainops.optim.family import FAMILIES
from trainops.spec import document, limits, reading
from trainops.spec.callees import TEXT_KINDS, Callees
from trainops.spec.counters import mark_counters
from trainops.spec.document import Item, Pairs, Place, Text
from trainops.spec.entries import InsideFunction, Names, check_size, refuse_shared_keys
from trainops.spec.model import Entry, Function, Variable
from trainops.spec.naming import function_name, name_places
from trainops.spec.parser import Context, parse_signature
from trainops.spec.syntax import (
    Defined,
    Expression,
    Literal,
    Name,
    callees_in,
    calls_in,
    names_in,
    size_of,
    unplaced,
)
from trainops.spec.variables import read_variable

FUNCTION_KEYS = ("doc", "variables", "ops", "returns")
LIBRARY = Path(__file__).with_name("library")
_NEW_FUNCTION = re.compile(r"\n(?=  (?:\? )?[\w.]+\()")


class Functions(Callees):
    """Functions that may use the `shared` names. Each is read when first called, so their order is free.

    `hidden` are the spec's other names, which a function gets only as arguments.
    """

    def __init__(self, item: Item | None, shared: Collection[str] = (), hidden: Collection[str] = ()) -> None:
        self.shared, self.hidden = shared, hidden
        self._written: dict[str, tuple[str, Item, Place]] = {}
        self._read: dict[str, Function] = {}
        self._reading: list[str] = []
        self._lock = threading.RLock()  # The libraries serve every thread.
        for signature, body, place in reading.mapping(item, "'define'").placed() if item else ():
            if (name := function_name(signature)) in self._written:
                raise place.error(
                    f"the function '{name}' is already defined at {self._written[name][2].label}"
                )
            self._written[name] = signature, body, place

    def own(self, name: str) -> Function | None:
        with self._lock:
            if name in self._written and name not in self._read:
                self._read[name] = self._read_one(name)
            return self._read.get(name)

    def read_all(self) -> list[Function]:
        return [function for name in self._written if (function := self.own(name))]

    def _read_one(self, name: str) -> Function:
        if name in self._reading:
            cycle = " -> ".join([*self._reading[self._reading.index(name) :], name])
            raise InputError(f"a function cannot call itself ({cycle}); for a loop, use 'repeat' or Scan")
        _check_depth(len(self._reading) + 1)
        self._reading.append(name)
        try:
            return _Body(self, *self._written[name]).function()
        except InputError as error:
            raise InsideFunction(f"{error}\n  in {name}") from None
        except RecursionError:
            raise InputError("its calls and expressions are nested too deeply") from None
        finally:
            self._reading.pop()

    def find(self, name: str) -> Signature | None:
        return self.own(name) or super().find(name) or self._from_library(name)

    def _from_library(self, name: str) -> Function | None:
        return library("nn" if name.startswith("nn.") else "optimizers").own(name)

    def function_names(self) -> Collection[str]:
        return [*self._written, *library("nn")._written]

    def optimizer(self, name: str) -> Signature | None:
        return self.own(name) or (None if name in FAMILIES else self._from_library(name))

    def optimizer_names(self) -> list[str]:
        return list(dict.fromkeys([*library("optimizers")._own_optimizers(), *self._own_optimizers()]))

    def _own_optimizers(self) -> list[str]:
        """The functions here whose first arguments are `var` and `grad`."""
        return [
            name for name, (text, _, _) in self._written.items() if re.search(r"\(\s*var\s*,\s*grad\b", text)
        ]

    def optimizer_settings(self) -> Collection[str]:
        found = ((each, name) for each in (self, library("optimizers")) for name in each._own_optimizers())
        functions = (each.own(name) for each, name in found if name not in each._reading)
        return {name for function in functions if function for name in list(function.arguments)[2:]}


def _check_depth(depth: int) -> None:
    if depth > limits.MAX_CALL_DEPTH:
        raise InputError(f"calls may be nested {limits.MAX_CALL_DEPTH} deep at most")


@functools.cache
def library(name: str) -> Functions:
    """`nn` or `optimizers`. A library calls its own functions and the ops, whatever a spec defines."""
    root = document.parse((LIBRARY / f"{name}.yaml").read_text("utf-8"), f"{name}.yaml", LIBRARY)
    return Functions(reading.mapping(root, "a library").pairs["define"])


def library_source(name: str) -> str | None:
    """A function of the libraries as it is written there."""
    blocks = (
        block for file in LIBRARY.glob("*.yaml") for block in _NEW_FUNCTION.split(file.read_text("utf-8"))
    )
    return next((block.rstrip() for block in blocks if function_name(block.lstrip("? ")) == name), None)


class _Body:
    """Reads one function, and keeps track of the spec's names that it uses."""

    def __init__(self, functions: Functions, signature: str, item: Item, place: Place) -> None:
        self._functions, self._signature, self._place = functions, signature, place
        try:
            self._name, self._defaults = parse_signature(signature, Context(functions.shared, {}, functions))
        except InputError as error:
            raise place.error(f"the function '{function_name(signature)[:100]}': {error}") from None
        if reading.is_null(item):
            raise reading.unexpected(item, self._name, "an expression or a mapping")
        is_call = isinstance(item, Pairs) and "op" in item.pairs
        whole = Pairs({"returns": item}, item.place) if is_call else reading.long_form(item, "returns")
        self._given = reading.mapping(whole, self._name, FUNCTION_KEYS)
        self._local, self._known = set[str](), set(functions.shared)
        self._uses, self._parts = set[str](), list[Expression | None]()
        for name, default in self._defaults.items():
            self._note(name, [default])

    def _note(self, name: str | None, parts: list[Expression | None]) -> None:
        """From here on `name` is the function's own; `parts` could still mean the spec's."""
        self._uses |= names_in(*parts, local=self._local)
        self._parts += parts
        if name:
            self._local.add(name)
            self._known.add(name)

    def _section(self, title: str) -> Pairs:
        return reading.mapping(
            self._given.pairs.get(title, Text("", self._place)), f"'{title}' of {self._name}"
        )

    def function(self) -> Function:
        sections = {title: self._section(title) for title in ("variables", "ops")}
        places = name_places(sections, dict.fromkeys(self._defaults, self._place.label))
        outside = "the top of the spec: a function sees its variables and feeds, and gets ops as arguments"
        later = dict.fromkeys(self._functions.hidden, outside) | places
        names = Names(self._known, later, self._functions, self._defaults)
        variables: dict[str, Variable] = {}
        for name, item, place in sections["variables"].placed():
            variables[name] = read_variable(name, item, place, names)
            self._note(name, variables[name].expressions)
        ops: dict[str, Entry] = {}
        for name, item, place in sections["ops"].placed():
            ops[name] = names.entry(name, item, place)
            self._note(name, [ops[name].value, ops[name].when])
        returns = {name: names.entry(key, item, place) for name, key, item, place in self._returned()}
        self._note(None, [part for entry in returns.values() for part in (entry.value, entry.when)])
        refuse_shared_keys(ops, {entry.name: entry for entry in returns.values()})
        callees, size = callees_in(*self._parts), 1 + len(variables) + size_of(*self._parts)
        depth = 1 + max((x.depth for x in callees if isinstance(x, Defined)), default=0)
        try:
            check_size(size)
            _check_depth(depth)
        except InputError as error:
            raise self._place.error(f"{self._name}: {error}") from None
        return Function(
            name=self._name,
            written=" ".join(self._signature.split()),
            place=self._place.label,
            arguments=self._arguments(),
            variables=mark_counters(variables, [*ops.values(), *returns.values()], local=True),
            ops=ops,
            returns=returns,
            doc=reading.text(self._given.pairs["doc"], "'doc'").strip() if "doc" in self._given.pairs else "",
            stateful=any(callee.stateful for callee in callees),
            uses=frozenset(self._uses - {"step", "training"}),
            owns_variables=bool(variables)
            or any(isinstance(x, Defined) and x.owns_variables for x in callees),
            size=size,
            depth=depth,
        )

    def _returned(self) -> Iterator[tuple[str, str, Item, Place]]:
        """Each output's name, the name of its entry, and what was written."""
        item = self._given.pairs.get("returns")
        if isinstance(item, Pairs) and "op" not in item.pairs and item.pairs.keys() != {"value", "when"}:
            name_places({"outputs": item})
            yield from ((name, name, value, place) for name, value, place in item.placed())
        elif item:
            yield "output", "returns", item, self._given.place_of("returns")

    def _arguments(self) -> Mapping[str, Parameter]:
        """An argument takes text if its default is text, or if the body hands it to one that does."""
        kinds: dict[str, Any] = {
            name: str
            for name, x in self._defaults.items()
            if isinstance(x, Literal) and isinstance(x.value, str)
        }
        for call in calls_in(*self._parts):
            for name, argument in call.arguments.items():
                kind = call.op.parameters[name].kind
                if isinstance(passed := unplaced(argument), Name) and kind in (*TEXT_KINDS, Selection):
                    kinds[passed.name] = kind
        return {
            name: Parameter(
                name, kind, REQUIRED if default is None else self._functions.as_kind(default, kind)
            )
            for name, default in self._defaults.items()
            for kind in [kinds.get(name, Any)]
        }
