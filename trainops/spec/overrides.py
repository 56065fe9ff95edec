"""Changes to a spec from outside it: `--set` and `--feed`, and their forms in Python."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import xxhash

from trainops.errors import did_you_mean
from trainops.spec import reading
from trainops.spec.document import Item, Items, Pairs, Place, Text, Values, from_python, parse
from trainops.spec.feeds import change_feed
from trainops.spec.model import Feed

# What a bare value stands for in each section whose keys are the spec's own names.
_SHORTHANDS = {"variables": "init", "feeds": "value", "ops": "value"}


def _item(value: object, label: str) -> Item:
    return parse(value, label) if isinstance(value, str) else from_python(value, label)


def with_setting(root: Item, path: str, value: object) -> Item:
    """A copy of the tree with one value replaced. Aliases of what it replaces keep the old one."""
    place, keys = Place(f"--set {path}"), path.split(".")
    new = _item(value, place.label)

    def visit(item: Item, depth: int) -> Item:
        if depth == len(keys):
            return new
        key, parent = keys[depth], ".".join(keys[:depth])
        if depth == 2 and keys[0] in _SHORTHANDS and not isinstance(item, Pairs) and not key.isdecimal():
            item = Pairs({} if reading.is_null(item) else {_SHORTHANDS[keys[0]]: item}, item.place)
        if isinstance(item, Items):
            if key not in map(str, range(len(item.items))):
                raise place.error(
                    f"'{parent}' is a list of {len(item.items)}, numbered from 0, with no '{key}'"
                )
            return replace(
                item, items=[visit(x, depth + 1) if str(i) == key else x for i, x in enumerate(item.items)]
            )
        if not isinstance(item, Pairs) and not reading.is_null(item):
            raise place.error(f"'{parent}' is a single value, with no '{key}' in it")
        pairs = reading.mapping(item, parent)
        # A mistyped name would otherwise define something that nothing uses.
        if depth == 1 and keys[0] in _SHORTHANDS and key not in pairs.pairs:
            raise place.error(f"'{parent}' has no '{key}'{did_you_mean(key, pairs.pairs)}")
        child = visit(pairs.pairs.get(key, Text("", place)), depth + 1)
        return replace(pairs, pairs={**pairs.pairs, key: child}, key_places={key: place} | pairs.key_places)

    if len(keys) > 16:
        raise place.error("no spec is that deep")
    return visit(root, 0)


def with_source(feed: Feed, value: object) -> Feed:
    """The feed with its data from a value, its text as YAML, a path, or `@FILE[:KEY]`."""
    label = f"--feed {feed.name}" if isinstance(value, str) else f"the value for '{feed.name}'"
    if isinstance(value, os.PathLike):
        return feed.with_file(Path(value))
    if isinstance(value, str) and value.startswith("@"):
        return feed.with_file(*_file_and_key(value[1:]))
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
        array = item.array
        return (
            f"{array.dtype.name}{list(array.shape)} {xxhash.xxh3_64_hexdigest(array.ravel().view('u1').data)}"
        )
    return item.text


def describe_source(value: object) -> Any:
    return as_text(from_python(value, "a feed"))
