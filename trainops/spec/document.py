"""YAML as a tree of untyped text that knows its lines. What a scalar means is up to its place."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import yaml

from trainops.base.dtypes import Array
from trainops.base.files import require_file
from trainops.errors import InputError
from trainops.spec import hints, limits

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HDF5_START = b"\x89HDF"
_PLAIN_TAGS = {None, "!", *(f"tag:yaml.org,2002:{t}" for t in ("str", "int", "float", "bool", "seq", "map"))}


class Place(NamedTuple):
    """Where a value was written, and the folder that its paths are relative to."""

    label: str
    folder: Path = Path()

    def error(self, message: str) -> InputError:
        return InputError(f"{self.label}: {message}")


@dataclass(slots=True)
class Text:
    text: str
    place: Place
    quoted: bool = False

    @property
    def is_null(self) -> bool:
        return not self.quoted and self.text in ("", "~", "null", "Null", "NULL")

    @property
    def is_cut_short(self) -> bool:
        return not self.quoted and self.text.count("(") > self.text.count(")")


@dataclass(slots=True)
class Items:
    items: list["Item"]
    place: Place


@dataclass(slots=True)
class Pairs:
    pairs: dict[str, "Item"]
    place: Place
    key_places: dict[str, Place] = field(default_factory=dict)

    def place_of(self, key: str) -> Place:
        return self.key_places.get(key) or self.pairs[key].place

    def placed(self) -> list[tuple[str, "Item", Place]]:
        return [(key, value, self.place_of(key)) for key, value in self.pairs.items()]


@dataclass(slots=True)
class Values:
    """An array, which only a spec given in Python can hold."""

    array: Array
    place: Place


Item: TypeAlias = Text | Items | Pairs | Values


def read_file(path: Path) -> Item:
    require_file(path)
    with path.open("rb") as file:
        if file.read(len(_HDF5_START)) == _HDF5_START:
            raise InputError(
                f"{path} is HDF5, not a spec; give the spec's file, and a checkpoint to --restore"
            )
    if path.stat().st_size > limits.MAX_BYTES:
        most = f"{limits.MAX_BYTES >> 20} MiB"
        raise InputError(f"{path}: a spec may be {most} at most; keep data in feed files")
    try:
        return parse(path.read_text("utf-8-sig"), str(path), path.parent)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8 text; save the spec as UTF-8") from None


def parse(text: str, name: str, folder: Path | None = None) -> Item:
    """One YAML document. Text from a file has a `folder`, and its places have line numbers."""
    builder = _Builder(name, folder)
    try:
        return builder.document(yaml.parse(text, _Loader))
    except yaml.MarkedYAMLError as error:
        # An unfinished key or quotation is noticed only further down.
        unfinished = "scanning" in (error.context or "")
        mark = (unfinished and error.context_mark) or error.problem_mark
        number = mark.line if mark else 0
        lines = text.split("\n")
        # A key that no ordinary space follows is taken for text, and the line after it for the fault.
        if 0 < number < len(lines) and re.match(r"[^:#]*:[^\S \t\r]", lines[number - 1]):
            number -= 1
        line = "".join(lines[number : number + 1])
        shown = f"\n  {line.strip()[:200]}" if line.strip() else ""
        inline = "flow" in (error.context or "")
        if inline and error.context_mark and error.context_mark.line != number:
            shown = f", in brackets that open on line {error.context_mark.line + 1}{shown}"
        hint = hints.for_yaml(line, inline=inline)
        raise builder.place(number).error(f"not valid YAML: {error.problem}{shown}{hint}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        position = getattr(error, "position", 0)
        place = builder.place(text.encode(errors="replace").count(b"\n", 0, position))
        raise place.error(f"not valid YAML: {str(error).splitlines()[0]}") from None


class _Builder:
    """Builds from parser events, so that depth and aliases are bounded before they can do harm."""

    def __init__(self, name: str, folder: Path | None) -> None:
        self._name, self._folder = name, folder
        self._anchors: dict[str, tuple[Item, int, int]] = {}
        self._count = self._deepest = 0
        self._line, self._place = -1, Place(name)

    def place(self, line: int) -> Place:
        if self._folder is not None and line != self._line:
            self._line, self._place = line, Place(f"{self._name}:{line + 1}", self._folder)
        return self._place

    def document(self, events: Iterator[Any]) -> Item:
        self._events = events
        next(events)
        if isinstance(next(events), yaml.StreamEndEvent):
            return Text("", self.place(0))
        root = self._item(next(events), 0)
        next(events)
        if not isinstance(extra := next(events), yaml.StreamEndEvent):
            raise self.place(extra.start_mark.line).error("a second YAML document starts here; a spec is one")
        return root

    def _grow(self, count: int, depth: int, place: Place) -> None:
        self._count += count
        self._deepest = max(self._deepest, depth)
        if self._count > limits.MAX_VALUES:
            raise place.error(f"a spec may hold {limits.MAX_VALUES:,} values at most, with aliases expanded")
        if depth > limits.MAX_DEPTH:
            raise place.error(f"a spec may be nested {limits.MAX_DEPTH} deep at most")

    def _item(self, event: Any, depth: int) -> Item:
        place = self.place(event.start_mark.line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise place.error(f"the alias '*{event.anchor}' has no finished anchor above it")
            item, count, height = self._anchors[str(event.anchor)]
            self._grow(count, depth + height, place)
            return item
        if event.tag not in _PLAIN_TAGS:
            raise place.error(f"the YAML tag '{event.tag}' has no meaning in a spec")
        before, outer, self._deepest = self._count, self._deepest, depth
        if isinstance(event, yaml.ScalarEvent):
            self._grow(1 + len(event.value) // limits.TEXT_PER_VALUE, depth, place)
            item = Text(event.value, place, bool(event.style))
        else:
            self._grow(1, depth, place)
            children = self._children(depth + 1)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            item = Items(list(children), place) if is_list else _pairs(children, place, event.flow_style)
        if event.anchor:
            self._anchors[event.anchor] = item, self._count - before, self._deepest - depth
        self._deepest = max(outer, self._deepest)
        return item

    def _children(self, depth: int) -> Iterator[Item]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._item(event, depth)


def _pairs(children: Iterator[Item], place: Place, inline: bool) -> Pairs:
    result, merged, merged_at = Pairs({}, place), list[Item](), 0
    for key, value in zip(children, children, strict=False):
        if not isinstance(key, Text):
            raise key.place.error("a key must be plain text")
        if inline and isinstance(value, Text) and value.is_cut_short:
            raise value.place.error(f"'{value.text[:200]}' is cut short. {hints.QUOTE_IT}")
        if key.text in result.pairs:
            first = result.place_of(key.text).label
            raise key.place.error(f"the key '{key.text}' is repeated; it is also at {first}")
        if key.text == "<<" and not key.quoted:
            merged += value.items if isinstance(value, Items) else [value]
            merged_at = len(result.pairs)
        else:
            result.pairs[key.text], result.key_places[key.text] = value, key.place
    if not merged:
        return result
    inherited: dict[str, Item] = {}
    for source in merged:
        if not isinstance(source, Pairs):
            raise source.place.error("'<<' merges mappings only")
        inherited |= {key: value for key, value in source.pairs.items() if key not in inherited}
    # Ops run in order, so what is merged keeps the place where '<<' stands.
    above = dict(itertools.islice(result.pairs.items(), merged_at))
    return Pairs(above | inherited | result.pairs, place, result.key_places)


def from_python(value: object, label: str, depth: int = 0) -> Item:
    """The tree of a spec given as dicts, lists, numbers, strings and arrays."""
    place = Place(label)
    if depth > limits.MAX_DEPTH:
        raise InputError(f"a spec may be nested {limits.MAX_DEPTH} deep at most")
    if isinstance(value, Item):
        return value
    if isinstance(value, Mapping):
        return Pairs({str(k): from_python(v, f"{label}.{k}", depth + 1) for k, v in value.items()}, place)
    if isinstance(value, list | tuple | range):
        return Items([from_python(item, label, depth + 1) for item in value], place)
    if isinstance(value, bool | np.bool_) or value is None:
        return Text("null" if value is None else str(value).lower(), place)
    if isinstance(value, str | os.PathLike | np.dtype):
        return Text(str(value), place, quoted=True)
    if isinstance(value, int | float | complex):
        return Text(str(value), place)
    if isinstance(value, type) and issubclass(value, np.generic):
        return Text(np.dtype(value).name, place)
    if hasattr(value, "__array__"):
        return Values(np.asarray(value), place)
    raise place.error(f"a spec cannot hold a {type(value).__name__}")
