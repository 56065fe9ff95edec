"""Putting a spec together from its sections."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainops.dtypes import FLOAT32, is_inexact
from trainops.errors import InputError
from trainops.spec import document, limits, overrides, reading
from trainops.spec.document import Items, Pairs, Place, Text
from trainops.spec.entries import Scope
from trainops.spec.feeds import Batching, read_feed
from trainops.spec.model import Entry, Spec, Variable
from trainops.spec.parser import RESERVED
from trainops.spec.variables import mark_counters, read_variable

TOP_KEYS = ("variables", "feeds", "batch", "ops", "outputs", "validate", "seed", "dtype", "version")
VERSION = 1


def load_spec(
    source: str | os.PathLike[str] | Mapping[str, Any],
    *,
    settings: Mapping[str, object] | None = None,
    feeds: Mapping[str, object] | None = None,
    data: str | os.PathLike[str] | None = None,
    fetch: Sequence[str] = (),
) -> Spec:
    """Read and check a spec, given as the path of a YAML file or as a dict.

    The other arguments are the command line's: `settings` maps dotted paths to values (`--set`),
    `feeds` maps feeds to values or "@FILE[:KEY]" (`--feed`), `data` is the batch's file (`--data`),
    and `fetch` replaces the outputs (`--fetch`). A value given as a string is read as YAML.
    """
    path = None if isinstance(source, Mapping) else Path(source)
    root = document.read_file(path) if path else document.from_python(source, "spec")
    if reading.is_null(root):
        raise root.place.error("the spec is empty")
    for where, value in (settings or {}).items():
        root = overrides.with_setting(root, where, value)
    if isinstance(root, Pairs) and "version" in root.pairs:
        _check_version(root.pairs["version"])
    top = reading.mapping(root, "a spec", TOP_KEYS).pairs
    sections = {
        key: reading.mapping(top.get(key, Text("", root.place)), f"'{key}'")
        for key in ("variables", "feeds", "ops")
    }
    places = _name_places(sections)

    listed = sections["feeds"]
    own_feeds = {name: read_feed(name, item, listed.place_of(name)) for name, item in listed.pairs.items()}
    stated = {
        name for name, item in listed.pairs.items() if isinstance(item, Pairs) and "format" in item.pairs
    }
    batching = Batching(top.get("batch"), own_feeds, stated)

    variables: dict[str, Variable] = {}
    for name, item in sections["variables"].pairs.items():
        place = sections["variables"].place_of(name)
        variables[name] = read_variable(name, item, place, variables, Scope(own_feeds, {}))

    known = {*variables, *own_feeds}
    scope = Scope(known, places)
    ops: dict[str, Entry] = {}
    for name, item in sections["ops"].pairs.items():
        ops[name] = scope.entry(name, item, sections["ops"].place_of(name))
        known.add(name)

    outputs = scope.outputs(top["outputs"], "'outputs'") if "outputs" in top else {}
    validation = batching.validation(top["validate"], scope, outputs) if "validate" in top else None
    if fetch:
        outputs = _fetched(fetch, outputs, scope)
    dtype = reading.dtype(top["dtype"], "'dtype'") if "dtype" in top else FLOAT32
    if not is_inexact(dtype):
        raise reading.unexpected(top["dtype"], "'dtype'", "a float type")
    seed = reading.whole(top["seed"], "'seed'") if "seed" in top else 0

    written = overrides.as_text(root)
    all_feeds = dict(batching.feeds)
    if data is not None:
        try:
            all_feeds |= batching.from_file(Path(data))
        except InputError as error:
            raise InputError(f"--data: {error}") from None
        written["--data"] = str(data)
    variables = mark_counters(variables, ops.values())
    spec = Spec(path, variables, all_feeds, batching.batch, ops, outputs, validation, seed, dtype, written)
    return with_feeds(spec, feeds or {})


def with_feeds(spec: Spec, values: Mapping[str, object]) -> Spec:
    """The spec with other data for some feeds."""
    changed = {name: overrides.with_source(spec.feed(name), value) for name, value in values.items()}
    written = {f"--feed {name}": overrides.describe_source(value) for name, value in values.items()}
    return replace(spec, feeds={**spec.feeds, **changed}, settings={**spec.settings, **written})


def _check_version(item: document.Item) -> None:
    if (version := reading.whole(item, "'version'", 1)) != VERSION:
        raise item.place.error(f"this trainops reads specs of version {VERSION}, not {version}")


def _name_places(sections: Mapping[str, Pairs]) -> dict[str, str]:
    places: dict[str, str] = {}
    for title, section in sections.items():
        if len(section.pairs) > limits.MAX_NAMES:
            raise section.place.error(f"a spec may have {limits.MAX_NAMES:,} {title} at most")
        for name in section.pairs:
            place = section.place_of(name)
            if not (name.isidentifier() and name.replace("_", "a").isalnum()):
                hint = "; for a name in checkpoints, use 'key'" if title == "variables" else ""
                raise place.error(
                    f"'{name}' is no name: use letters, digits and '_', with no digit first{hint}"
                )
            if name in RESERVED:
                raise place.error(f"'{name}' has a meaning of its own in expressions; choose another name")
            if name in places:
                raise place.error(f"the name '{name}' is already used at {places[name]}")
            places[name] = place.label
    return places


def _fetched(names: Sequence[str], outputs: Mapping[str, Entry], scope: Scope) -> dict[str, Entry]:
    """Each is one of the spec's outputs, or else a name or an expression."""
    place = Place("--fetch")
    others = [Text(name, place, True) for name in dict.fromkeys(names) if name not in outputs]
    available = {**outputs, **scope.outputs(Items([*others], place), "--fetch")}
    return {name: available[name] for name in names if name in available}
