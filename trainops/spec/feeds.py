"""The `feeds` section."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from trainops.errors import did_you_mean
from trainops.spec import reading
from trainops.spec.document import Item, Place, Text, Values
from trainops.spec.model import Feed
from trainops.spec.source import FORMATS


def read_format(item: Item, what: str) -> str:
    if (name := reading.text(item, what)) not in FORMATS:
        raise reading.unexpected(item, what, f"one of {', '.join(FORMATS)}", did_you_mean(name, FORMATS))
    return name


SELECTORS: dict[str, Callable[[Item, str], Any]] = {
    "format": read_format,
    "key": reading.text,
    "column": reading.text,
    "columns": reading.texts,
    "exclude": reading.texts,
    "header": reading.flag,
    "vocabulary": reading.texts,
    "buckets": functools.partial(reading.whole, least=1),
    "separator": reading.text,
    "decimal": reading.text,
    "skip": functools.partial(reading.whole, least=0),
}
FEED_KEYS = ("value", "file", "dtype", "shape", *SELECTORS)
_RIVALS = (("column", "columns", "exclude"), ("vocabulary", "buckets"))


def read_feed(name: str, item: Item, place: Place) -> Feed:
    return change_feed(Feed(name, place.label), item)


def change_feed(feed: Feed, item: Item) -> Feed:
    """The feed with the settings in `item`, and those of its own that still apply."""
    what = f"feed '{feed.name}'"
    if isinstance(item, Text) and not (item.is_null or reading.is_number(item)):
        hint = "; a file is written {file: NAME}, and an expression belongs in 'ops'"
        raise reading.unexpected(item, what, "a number, a list or a mapping", hint)
    given = reading.mapping(reading.long_form(item, "value"), what, FEED_KEYS).pairs
    if "value" in given:
        for key in sorted(given.keys() & {"file", *SELECTORS}):
            raise item.place.error(f"{what} has a 'value', so '{key}' does not apply")
        plain = not isinstance(given["value"], Values)
        feed = replace(feed, value=reading.array(given["value"], what), plain=plain, file=None)
    if "file" in given:
        file = reading.path(given["file"], f"the file of {what}")
        feed = feed.with_file(file) if feed.file or feed.value is not None else replace(feed, file=file)
    chosen = {key: read(given[key], f"'{key}' of {what}") for key, read in SELECTORS.items() if key in given}
    displaced = {key for rivals in _RIVALS if chosen.keys() & rivals for key in rivals}
    feed = replace(feed, selection={k: v for k, v in feed.selection.items() if k not in displaced} | chosen)
    if "dtype" in given:
        feed = replace(feed, dtype=reading.dtype(given["dtype"], f"the dtype of {what}"))
    if "shape" in given:
        sizes = reading.sequence(given["shape"], f"the shape of {what}")
        known = [-1 if reading.is_null(n) else reading.whole(n, f"a length of {what}", -1) for n in sizes]
        feed = replace(feed, shape=tuple(None if size < 0 else size for size in known))
    return feed
