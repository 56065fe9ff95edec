"""Putting a spec together from its sections."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainops.base.arguments import Paths, as_paths
from trainops.base.dtypes import FLOAT32, DType, is_inexact
from trainops.errors import InputError
from trainops.spec import document, overrides, reading
from trainops.spec.batching import Batching
from trainops.spec.counters import mark_counters
from trainops.spec.document import Item, Items, Pairs, Place, Text
from trainops.spec.entries import Names, check_size, refuse_shared_keys
from trainops.spec.feeds import read_feed
from trainops.spec.functions import Functions
from trainops.spec.includes import merge_includes
from trainops.spec.model import SEMANTICS, TOP_KEYS, Entry, Spec, Variable
from trainops.spec.naming import NAMING_KEYS, name_places
from trainops.spec.source import matching_files
from trainops.spec.syntax import size_of
from trainops.spec.variables import read_variable

VERSION = 1


def load_spec(
    source: str | os.PathLike[str] | Mapping[str, Any],
    *,
    settings: Mapping[str, object] | None = None,
    feeds: Mapping[str, object] | None = None,
    data: Paths = None,
    fetch: Sequence[str] = (),
) -> Spec:
    """Read and check a spec, given as the path of a YAML file or as a dict.

    The other arguments are the command line's: `settings` maps dotted paths to values (`--set`),
    `feeds` maps feeds to values or "@FILE[:KEY]" (`--feed`), `data` has the batch's files (`--data`),
    and `fetch` replaces the outputs (`--fetch`). A string is read as it would be on the command line.
    """
    path = None if isinstance(source, Mapping) else Path(source)
    root = document.read_file(path) if path else document.from_python(source, "spec")
    if reading.is_null(root):
        raise root.place.error("the spec is empty")
    root, included = merge_includes(root, path, _check_version)
    for where, value in (settings or {}).items():
        root = overrides.with_setting(root, where, value)
    _check_version(root)
    top = reading.mapping(root, "a spec", TOP_KEYS).pairs
    sections = {key: reading.mapping(top.get(key, Text("", root.place)), f"'{key}'") for key in NAMING_KEYS}
    places = name_places(sections)

    own_feeds = {name: read_feed(name, item, place) for name, item, place in sections["feeds"].placed()}
    batching = Batching(top.get("batch"), own_feeds)
    functions = Functions(
        top.get("define"), {*sections["variables"].pairs, *own_feeds}, sections["ops"].pairs
    )
    known = set(own_feeds)
    scope = Names(known, places, functions)
    variables: dict[str, Variable] = {}
    for name, item, place in sections["variables"].placed():
        variable = read_variable(name, item, place, scope)
        variables[name] = replace(variable, key=variable.key.lstrip("/"))
        known.add(name)
    ops: dict[str, Entry] = {}
    for name, item, place in sections["ops"].placed():
        ops[name] = scope.entry(name, item, place)
        known.add(name)
    outputs = scope.outputs(top["outputs"], "'outputs'", {}) if "outputs" in top else {}
    refuse_shared_keys(ops, outputs)
    functions.read_all()
    try:
        check_size(size_of(*(entry.value for entry in (*ops.values(), *outputs.values()))))
    except InputError as error:
        raise root.place.error(str(error)) from None

    files = list(map(str, as_paths(data, "--data")))
    moved = batching.from_files(matching_files(files), Place("--data")) if files else {}
    spec = Spec(
        path=path,
        variables=mark_counters(variables, [*ops.values(), *outputs.values()]),
        feeds=batching.feeds | moved,
        batch=batching.batch,
        ops=ops,
        outputs=_fetched(fetch, outputs, scope) if fetch else outputs,
        validation=None,
        seed=reading.whole(top["seed"], "'seed'") if "seed" in top else 0,
        dtype=_float_dtype(top["dtype"]) if "dtype" in top else FLOAT32,
        settings=overrides.as_text(root) | ({"--data": files if files[1:] else files[0]} if files else {}),
        callees=functions,
        included=included,
        semantics=_semantics(top["semantics"]) if "semantics" in top else "exact",
        set_aside=tuple(file for name in moved for file in batching.feeds[name].files),
    )
    spec = with_feeds(spec, feeds or {})
    if "validate" not in top:
        return spec
    return replace(spec, validation=batching.validation(top["validate"], scope, outputs, spec.feeds))


def with_feeds(spec: Spec, values: Mapping[str, object]) -> Spec:
    """The spec with other data for some feeds."""
    changed = {name: overrides.with_source(spec.feed(name), value) for name, value in values.items()}
    written = {f"--feed {name}": overrides.describe_source(value) for name, value in values.items()}
    return replace(spec, feeds={**spec.feeds, **changed}, settings={**spec.settings, **written})


def _check_version(root: Item) -> None:
    """This comes first, because a later version may have other keys."""
    item = root.pairs.get("version") if isinstance(root, Pairs) else None
    if item and not reading.is_null(item) and (version := reading.whole(item, "'version'", 1)) != VERSION:
        raise item.place.error(f"this trainops reads specs of version {VERSION}, not {version}")


def _float_dtype(item: Item) -> DType:
    if not is_inexact(dtype := reading.dtype(item, "'dtype'")):
        raise reading.unexpected(item, "'dtype'", "a float type")
    return dtype


def _semantics(item: Item) -> str:
    if (name := reading.text(item, "'semantics'")) not in SEMANTICS:
        raise reading.unexpected(item, "'semantics'", " or ".join(SEMANTICS))
    return name


def _fetched(names: Sequence[str], outputs: Mapping[str, Entry], scope: Names) -> dict[str, Entry]:
    place = Place("--fetch")
    unique = [names] if isinstance(names, str) else dict.fromkeys(names)
    return scope.outputs(Items([Text(name, place, True) for name in unique], place), "--fetch", outputs)
