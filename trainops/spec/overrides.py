"""Changes to a spec from outside it: `--set` and `--feed`, and their forms in Python."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from trainops.errors import did_you_mean
from trainops.spec import reading
from trainops.spec.document import Item, Items, Pairs, Place, Text, Values, from_python, parse
from trainops.spec.feeds import change_feed, with_files
from trainops.spec.model import TOP_KEYS, Feed
from trainops.spec.naming import function_name
from trainops.spec.source import matching_files

# What a bare value stands for in each section whose keys are the spec's own names.
_SHORTHANDS = {"variables": "init", "feeds": "value", "ops": "value"}


def _item(value: object, label: str) -> Item:
    """Text is YAML only if it starts like a list, a mapping or a quotation; else it is taken whole."""
    if not isinstance(value, str):
        return from_python(value, label)
    text = value.strip()
    return parse(text, label) if text.startswith(tuple("[{'\"")) else Text(text, Place(label))


def with_setting(root: Item, path: str, value: object) -> Item:
    """A copy of the tree with one value replaced. Aliases of what it replaces keep the old one."""
    place, keys = Place(f"--set {path}"), path.split(".")
    new = _item(value, place.label)

    def visit(item: Item, depth: int) -> Item:
        if depth == len(keys):
            return new
        key, parent = keys[depth], ".".join(keys[:depth])
        if depth == 2 and keys[0] in _SHORTHANDS and not key.isdecimal():
            item = reading.long_form(item, _SHORTHANDS[keys[0]])
        if isinstance(item, Items):
            items = list(item.items)
            if key not in map(str, range(len(items))):
                raise place.error(f"'{parent}' is a list of {len(items)}, numbered from 0, with no '{key}'")
            items[int(key)] = visit(items[int(key)], depth + 1)
            return replace(item, items=items)
        if not isinstance(item, Pairs) and not reading.is_null(item):
            raise place.error(f"'{parent}' is a single value, with no '{key}' in it")
        pairs = reading.mapping(item, parent)
        if keys[:depth] == ["define"]:  # A function goes by its name.
            key = next((each for each in pairs.pairs if function_name(each) == key), key)
        if depth == 0 and (section := _section_of(pairs, key)):
            raise place.error(f"a path starts at the top of the spec; did you mean '{section}.{path}'?")
        # A mistyped name would otherwise define something that nothing uses.
        if depth == 1 and keys[0] in _SHORTHANDS and key not in pairs.pairs:
            raise place.error(f"'{parent}' has no '{key}'{did_you_mean(key, pairs.pairs)}")
        child = visit(pairs.pairs.get(key, Text("", place)), depth + 1)
        return replace(pairs, pairs={**pairs.pairs, key: child}, key_places={key: place} | pairs.key_places)

    if keys[0] == "include":
        raise place.error("'include' cannot be set, since settings apply to the spec that it gives")
    if len(keys) > 16:
        raise place.error("no spec is that deep")
    return visit(root, 0)


def _section_of(top: Pairs, name: str) -> str | None:
    """The section that defines `name`, unless that is also a key of the spec itself."""
    holders = (key for key in _SHORTHANDS if isinstance(x := top.pairs.get(key), Pairs) and name in x.pairs)
    return None if name in TOP_KEYS else next(holders, None)


def with_source(feed: Feed, value: object) -> Feed:
    """The feed with its data from a value, its text as YAML, a path, or `@FILE[:KEY]`."""
    label = f"--feed {feed.name}" if isinstance(value, str) else f"the value for '{feed.name}'"
    if isinstance(value, os.PathLike):
        return with_files(feed, [Path(value)])
    if isinstance(value, str) and value.startswith("@") and value != "@":
        file, key = _file_and_key(value[1:])
        return with_files(feed, matching_files([str(file)]), key)
    item = _item(value, label)
    if isinstance(item, Text) and not reading.is_number(item):
        raise reading.unexpected(item, "the value", "a number, a list or @FILE")
    return change_feed(feed, item)


def _file_and_key(text: str) -> tuple[Path, str | None]:
    """Both file names and keys may hold colons, so the file is the longest start that exists."""
    text = os.path.expanduser(text)
    cuts = [i for i, character in enumerate(f"{text}:") if character == ":"]
    cut = next((i for i in reversed(cuts) if os.path.exists(text[:i])), cuts[0])
    return Path(text[:cut]), text[cut + 1 :] or None


def as_text(item: Item) -> Any:
    """The tree as plain dicts, lists and strings."""
    if isinstance(item, Pairs):
        return {key: as_text(value) for key, value in item.pairs.items()}
    if isinstance(item, Items):
        return [as_text(each) for each in item.items]
    if isinstance(item, Values):
        digest = xxhash.xxh3_64_hexdigest(np.ascontiguousarray(item.array).reshape(-1).view("u1").data)
        return f"{item.array.dtype.name}{list(item.array.shape)} {digest}"
    return f'"{item.text}"' if item.quoted and Text(item.text, item.place).is_null else item.text


def from_text(text: str, place: Place) -> Text:
    """The scalar that `as_text` wrote so. Only text that would be taken for null has kept its quotes."""
    if text[:1] == text[1:][-1:] == '"' and Text(text[1:-1], place).is_null:
        return Text(text[1:-1], place, quoted=True)
    return Text(text, place, quoted=not Text(text, place).is_null)


def describe_source(value: object) -> Any:
    return as_text(from_python(value, "a feed"))
