"""The `feeds` section."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainops.base.dtypes import UINT64
from trainops.errors import did_you_mean, log
from trainops.spec import reading
from trainops.spec.document import Item, Items, Pairs, Place, Text, Values
from trainops.spec.model import Feed
from trainops.spec.source import CHOICE_SETTINGS, FORMATS, Source, matching_files

FILLS = ("nan", "mean", "median", "drop")
SCALES = ("standard", "minmax")
_NAMED_SPLITS = {"words": "words", "space": " ", "tab": "\t", "\\t": "\t"}


def _one_of(choices: tuple[str, ...], item: Item, what: str, others: str = "") -> str:
    if (name := reading.text(item, what)) not in choices:
        raise reading.unexpected(
            item, what, f"{others}one of {', '.join(choices)}", did_you_mean(name, choices)
        )
    return name


read_format = functools.partial(_one_of, FORMATS)


def read_files(item: Item, what: str) -> list[Path]:
    """A name, a pattern, or a list of them."""
    items = reading.sequence(item, what) if isinstance(item, Items) and item.items else [item]
    for each in items:
        reading.path(each, what)
    return [path for each in items for path in matching_files([reading.text(each, what)], each.place.folder)]


def _read_missing(item: Item, what: str) -> float | str:
    if isinstance(item, Text) and item.text.lower() in ("nan", ".nan"):
        return "nan"
    if reading.is_number(item) or isinstance(item, Values):
        return reading.real(item, what)
    return _one_of(FILLS, item, what, "a number or ")


def _read_vocabulary(item: Item, what: str) -> tuple[str, ...] | str:
    return "learn" if isinstance(item, Text) and item.text == "learn" else reading.texts(item, what)


def _read_split(item: Item, what: str) -> str:
    separator = reading.text(item, what)
    if separator in _NAMED_SPLITS:
        return _NAMED_SPLITS[separator]
    # A word, such as `comma`, would match nothing and leave every cell whole.
    if not separator or re.fullmatch(r"[^\W\d_]{3,}\.?", separator):
        hint = did_you_mean(separator, _NAMED_SPLITS)
        raise reading.unexpected(item, what, 'a separator such as ",", or words, space or tab', hint)
    return separator


def _read_encoding(item: Item, what: str) -> str:
    try:
        b"x".decode(name := reading.text(item, what), "ignore")
    except (LookupError, ValueError):
        raise reading.unexpected(item, what, "an encoding such as utf-8, latin-1, cp1252 or utf-16") from None
    return name


SELECTORS: dict[str, Callable[[Item, str], Any]] = {
    "format": read_format,
    "key": reading.text,
    "column": reading.text,
    "columns": reading.texts,
    "exclude": reading.texts,
    "header": reading.flag,
    "missing": _read_missing,
    "missing_marks": reading.texts,
    "scale": functools.partial(_one_of, SCALES),
    "vocabulary": _read_vocabulary,
    "unknown": reading.flag,
    "min_count": functools.partial(reading.whole, least=1),
    "split": _read_split,
    "buckets": functools.partial(reading.whole, least=1),
    "separator": reading.text,
    "decimal": reading.text,
    "skip": functools.partial(reading.whole, least=0),
    "encoding": _read_encoding,
    "quote": reading.text,
}
FEED_KEYS = ("value", "file", "dtype", "shape", *SELECTORS)
_RIVALS = (CHOICE_SETTINGS, ("vocabulary", "buckets"))


def read_feed(name: str, item: Item, place: Place) -> Feed:
    feed = change_feed(Feed(name, place.label), item)
    return replace(feed, selection={key: value for key, value in feed.selection.items() if key != "restated"})


def with_files(feed: Feed, paths: Sequence[Path], key: str | None = None, *, is_first: bool = False) -> Feed:
    """The feed with other files. Unless they are its first, it loses the settings that they do not take."""
    path, *more = paths
    if is_first:
        return replace(
            feed, file=path, selection={**feed.selection, "more": tuple(more)} if more else feed.selection
        )
    source = Source(feed.file or Path(), **feed.selection).with_file(path, key, more)
    selection = {name: value for name, value in vars(source).items() if value is not None}
    return replace(feed, value=None, plain=False, file=selection.pop("path"), selection=selection)


def change_feed(feed: Feed, item: Item) -> Feed:
    """The feed with the settings in `item`, and those of its own that still apply."""
    what = f"feed '{feed.name}'"
    if isinstance(item, Text) and not (item.is_null or reading.is_number(item)):
        hint = "; a file is written {file: NAME}, and an expression belongs in 'ops'"
        raise reading.unexpected(item, what, "a number, a list or a mapping", hint)
    given = reading.mapping(reading.long_form(item, "value"), what, FEED_KEYS).pairs
    for key, choice, place in item.placed() if isinstance(item, Pairs) else ():
        if key in CHOICE_SETTINGS and key not in given and isinstance(choice, Text) and not choice.text:
            log.warning("%s: '%s' of %s has no value, and is ignored", place.label, key, what)
    if "dtype" in given:
        feed = replace(feed, dtype=reading.dtype(given["dtype"], f"the dtype of {what}"))
    if "value" in given:
        for key in sorted(given.keys() & {"file", *SELECTORS}):
            raise item.place.error(f"{what} has a 'value', so '{key}' does not apply")
        plain = not isinstance(given["value"], Values)
        value = reading.array(given["value"], what, unsigned=feed.dtype == UINT64)
        feed = replace(feed, value=value, plain=plain, file=None)
    if "file" in given:
        is_new = feed.file is None and feed.value is None
        feed = with_files(feed, read_files(given["file"], f"the file of {what}"), is_first=is_new)
    chosen = {key: read(given[key], f"'{key}' of {what}") for key, read in SELECTORS.items() if key in given}
    if chosen:
        chosen["restated"] = (*feed.selection.get("restated", ()), *chosen)
    displaced = {key for rivals in _RIVALS if chosen.keys() & rivals for key in rivals}
    feed = replace(feed, selection={k: v for k, v in feed.selection.items() if k not in displaced} | chosen)
    # Beside `unknown`, a mistyped `learn` would pass for a list of one word, which no cell has.
    if (
        isinstance(word := given.get("vocabulary"), Text)
        and word.text != "learn"
        and "unknown" in feed.selection
    ):
        raise reading.unexpected(word, f"'vocabulary' of {what}", "learn, or a list in brackets")
    if "shape" in given:
        sizes = reading.sequence(given["shape"], f"the shape of {what}")
        known = [-1 if reading.is_null(n) else reading.whole(n, f"a length of {what}", -1) for n in sizes]
        feed = replace(feed, shape=tuple(None if size < 0 else size for size in known))
    return feed
