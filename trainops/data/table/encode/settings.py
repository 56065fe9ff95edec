"""A feed's settings as an encoding, and whether they agree with the one that a checkpoint holds."""

import json
from dataclasses import replace
from typing import Any

from trainops.data.messages import listed, quoted
from trainops.data.schema import Column, Encoding, Kind
from trainops.data.table.cells import canonical
from trainops.data.table.selection import Heading, locate, select, selection_of, shares_names
from trainops.errors import InputError
from trainops.spec.source import CHOICE_SETTINGS, MEANING_SETTINGS, Source

REFIT_ADVICE = "To learn afresh how the tables are read, add --refit."


def describe(source: Source, heading: Heading, stored: Encoding | None) -> tuple[Encoding, list[int]]:
    """How a feed is to be made, and the positions of its columns in this table."""
    selection = selection_of(source)
    stated = _stated(source, heading)
    if stored is None:
        columns = select(heading, selection)
        return replace(stated, columns=columns), [column.position for column in columns]
    encoding = _with_settings(stored, stated, source.restated)
    is_restated = not set(source.restated).isdisjoint(CHOICE_SETTINGS)
    if not is_restated and (selection == stored.selection or _selects_the_same(selection, stored)):
        return encoding, locate(heading, stored)
    # Other settings may find the same columns in a file that is laid out otherwise.
    columns = select(heading, selection)
    if shares_names(heading, stored) and not is_restated:
        matches = [x.name for x in columns] == [x.name for x in stored.columns]
    else:
        matches = len(columns) == len(stored.columns) and (is_restated or heading.width != stored.width)
    if not matches or stated.vector != stored.vector:
        raise InputError(
            f"{heading.path}: its settings now select {_labels(columns, stated)}, and it was trained on "
            f"{_labels(stored.columns, stored)}\n{REFIT_ADVICE}"
        )
    return encoding, [column.position for column in columns]


def _stated(source: Source, heading: Heading) -> Encoding:
    vocabulary = source.vocabulary
    if isinstance(vocabulary, tuple):
        vocabulary, seen = tuple(map(canonical, vocabulary)), set()
        for word in vocabulary:
            if word in seen:
                raise InputError(f"{heading.path}: `vocabulary` lists {quoted(word)} twice")
            seen.add(word)
    if source.buckets is not None and not 1 <= source.buckets < 2**63:
        raise InputError(f"{heading.path}: `buckets` must be from 1 to 2**63 - 1, not {source.buckets}")
    kind: Kind = "buckets" if source.buckets else "numbers" if vocabulary is None else "vocabulary"
    return Encoding(
        kind,
        vector=source.column is not None,
        header=heading.names,
        width=heading.width,
        selection=selection_of(source),
        missing=source.missing,
        missing_marks=source.missing_marks,
        scale=source.scale,
        vocabulary=vocabulary,
        unknown=bool(source.unknown) or (source.min_count or 1) > 1,
        min_count=source.min_count or 1,
        split=source.split,
        buckets=source.buckets,
    )


def _with_settings(stored: Encoding, stated: Encoding, restated: tuple[str, ...]) -> Encoding:
    changed = {x: new for x in MEANING_SETTINGS if (new := getattr(stated, x)) != getattr(stored, x)}
    refused = [name for name in changed if not _keeps_meaning(name, stored, stated, name in restated)]
    if refused:
        differences = "; ".join(
            f"`{name}` is {_shown(changed[name])}, and was {_shown(getattr(stored, name))} in training"
            for name in refused
        )
        raise InputError(f"{differences}\n{REFIT_ADVICE}")
    return replace(stored, **changed) if changed else stored


def _keeps_meaning(name: str, old: Encoding, new: Encoding, is_restated: bool) -> bool:
    """Whether every number and code still means what it did, once this setting has changed."""
    if name == "missing":
        was_never_filled = old.missing in (None, "drop")
        return new.missing == "drop" or (was_never_filled and new.missing not in ("mean", "median"))
    if name == "missing_marks":
        return is_restated or (old.kind == "numbers" and old.missing is None)
    if name == "vocabulary" and isinstance(old.vocabulary, tuple) and isinstance(new.vocabulary, tuple):
        # Another file may spell the same words in its own way.
        return is_restated or (not old.unknown and new.vocabulary[: len(old.vocabulary)] == old.vocabulary)
    return False


def _selects_the_same(selection: tuple[str, ...], stored: Encoding) -> bool:
    try:
        columns = select(Heading("", stored.header, stored.width), selection)
    except InputError:
        return False
    same_rank = stored.vector == (selection[0] == "column")
    return same_rank and [x.position for x in columns] == [x.position for x in stored.columns]


def _labels(columns: tuple[Column, ...], encoding: Encoding) -> str:
    labels = listed([column.label for column in columns])
    return f"the column {labels}" if encoding.vector else f"[{labels}]"


def _shown(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{listed(value)}]"
    return "not set" if value is None else value if isinstance(value, str) else json.dumps(value)
