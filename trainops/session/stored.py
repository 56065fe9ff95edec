"""The spec that a checkpoint stores, which lets the checkpoint stand in for it."""

import codecs
import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from trainops.base import dtypes
from trainops.base.arguments import PathLike, Paths, as_paths
from trainops.base.dtypes import Array
from trainops.base.keys import RUN_STATE
from trainops.checkpoint import open_restored
from trainops.errors import InputError
from trainops.session.array_notes import as_note, from_note
from trainops.spec import load_spec, reading
from trainops.spec.document import Item, Items, Pairs, Place, Text, Values
from trainops.spec.model import Spec
from trainops.spec.overrides import describe_source, from_text
from trainops.spec.syntax import Literal, walk

# The text of a spec names each array that Python gave it by its type and a digest.
_ARRAY = re.compile(r"([a-z]+[0-9]*)\[([0-9, ]*)\] [0-9a-f]{16}")
_LARGEST_KEPT = 4096
_FEED = "--feed "


def spec_notes(spec: Spec) -> dict[str, str | None]:
    """The spec as text, and those of its arrays that are small and are not its batch."""
    batched = spec.batch.feeds if spec.batch else ()
    entries = (*spec.ops.values(), *spec.outputs.values())
    values = [
        *(feed.value for name, feed in spec.feeds.items() if not feed.plain and name not in batched),
        *(part.value for entry in entries for part in walk(entry.value) if isinstance(part, Literal)),
    ]
    arrays = {describe_source(x): x for x in values if isinstance(x, np.ndarray) and x.size <= _LARGEST_KEPT}
    return {"spec": json.dumps(spec.settings), "arrays": as_note(arrays) if arrays else None}


def load_model(source: Spec | PathLike, restore: Paths = None, **changes: Any) -> tuple[Spec, list[Path]]:
    """A spec and the checkpoints to restore, from a spec, its file, or a checkpoint in its place.

    Such a checkpoint counts as the first to restore. `changes` are the keywords of `load_spec`.
    """
    files = as_paths(restore, "--restore")
    if isinstance(source, Spec):
        fetch = changes.pop("fetch", None)
        for name in (name for name, value in changes.items() if value):
            raise InputError(f"give '{name}' to load_spec, or give a file in place of the loaded spec")
        names = [fetch] if isinstance(fetch, str) else fetch or source.outputs
        return replace(source, outputs={x: source.outputs.get(x) or source[x].entry for x in names}), files
    if not _is_checkpoint(Path(source)):
        return load_spec(source, **changes), files
    files = [Path(source), *files]
    return stored_spec(files, **changes), files


def _is_checkpoint(path: Path) -> bool:
    """Every format of checkpoint has a NUL near its start, and text has none unless it is UTF-16."""
    if os.path.isdir(path):
        return True
    try:
        start = b""
        if os.path.isfile(path):
            with path.open("rb") as file:
                start = file.read(512)
    except OSError:
        return False
    is_utf16 = start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return b"\0" in start and not is_utf16 and path.suffix.lower() not in (".yaml", ".yml")


def stored_spec(
    checkpoint: Paths,
    *,
    settings: Mapping[str, object] | None = None,
    feeds: Mapping[str, object] | None = None,
    data: Paths = None,
    fetch: Sequence[str] = (),
) -> Spec:
    """The spec that wrote a checkpoint, with the overrides of that run. The keywords are `load_spec`'s.

    A file that it names is looked for beside the checkpoint, and then in the working directory.
    """
    files = as_paths(checkpoint, "the checkpoint")
    with open_restored(files) as opened:
        notes = dict(opened.notes) if opened else {}
    if "spec" not in notes:
        raise InputError(f"{files[0]} stores no spec; give the spec's file, and this one to --restore")
    try:
        written, rebuilder = dict(json.loads(notes["spec"])), _Rebuilder(files[-1], notes)
    except (TypeError, ValueError):
        raise InputError(f"{files[-1]}: '{RUN_STATE}spec' is damaged; give the spec's file") from None
    sections = {key: rebuilder.item(value, (key,)) for key, value in written.items() if key[:2] != "--"}

    # An override of that run gives way to whatever now says where the same feed comes from.
    changed = {".".join(path.split(".")[:2]) for path in settings or {}}
    has_new_rows = bool(data) or bool(changed & {"batch", "batch.file"})
    batched = written.get("batch", {}).get("feeds", []) if has_new_rows else []
    overridden = {*(feeds or {}), *([batched] if isinstance(batched, str) else batched)}
    fed = {key.removeprefix(_FEED): value for key, value in written.items() if key.startswith(_FEED)}
    earlier = {
        name: rebuilder.source(value, name)
        for name, value in fed.items()
        if name not in overridden and f"feeds.{name}" not in changed
    }
    known = {name: value for name, value in earlier.items() if value is not None}
    data = data if has_new_rows else written.get("--data")
    spec = load_spec(sections, settings=settings, feeds={**known, **(feeds or {})}, data=data, fetch=fetch)
    lacking = {name: replace(spec.feeds[name], value=None, file=None) for name in earlier.keys() - known}
    return replace(spec, path=files[-1], feeds={**spec.feeds, **lacking})


class _Rebuilder:
    def __init__(self, path: Path, notes: Mapping[str, str]) -> None:
        self._path, self._arrays = path, from_note(notes.get("arrays", "{}"))

    def item(self, value: Any, keys: tuple[str, ...]) -> Item:
        place = Place(f"{self._path}: {'.'.join(keys)}")
        if isinstance(value, dict):
            return Pairs({key: self.item(each, (*keys, key)) for key, each in value.items()}, place)
        if isinstance(value, list):
            return Items([self.item(each, keys) for each in value], place)
        if found := _ARRAY.fullmatch(value):
            array = self._array(found, keys, place)
            return Text("", place) if array is None else Values(array, place)
        if keys[-1] == "file":
            place = place._replace(folder=self._folder_of(value))
        return from_text(value, place)

    def _array(self, found: re.Match[str], keys: tuple[str, ...], place: Place) -> Array | None:
        """A variable needs only its first value's type, and a feed can be left without a source."""
        if found[0] in self._arrays or "feeds" in keys[:2]:
            return self._arrays.get(found[0])
        if "variables" not in keys:
            raise place.error("this array was too large to be stored with the spec; give the spec itself")
        return np.zeros([int(length) for length in re.findall("[0-9]+", found[2])], dtypes.named(found[1]))

    def _folder_of(self, name: str) -> Path:
        return self._path.parent if os.path.exists(self._path.parent / name) else Path()

    def source(self, value: Any, name: str) -> object:
        """What `--feed` was given, or None for an array that was not stored."""
        if not isinstance(value, str):
            return self.item(value, ("feeds", name))
        if _ARRAY.fullmatch(value):
            return self._arrays.get(value)
        text = Text(value.strip(), Place(name))
        return value if text.text.startswith(tuple("@[{'\"")) or reading.is_number(text) else Path(value)
