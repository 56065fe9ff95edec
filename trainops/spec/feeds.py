"""The `feeds`, `batch` and `validate` sections."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainops.errors import InputError, did_you_mean
from trainops.feeds import FORMATS
from trainops.spec import reading
from trainops.spec.document import Item, Pairs, Place, Values
from trainops.spec.entries import Scope
from trainops.spec.model import Batch, Entry, Feed, Validation


def _texts(item: Item, what: str) -> tuple[str, ...]:
    return tuple(reading.text(each, what) for each in reading.sequence(item, what))


def _format(item: Item, what: str) -> str:
    if (name := reading.text(item, what)) not in FORMATS:
        raise item.place.error(
            f"{what} must be one of {', '.join(FORMATS)}, not '{name}'{did_you_mean(name, FORMATS)}"
        )
    return name


SELECTORS: dict[str, Callable[[Item, str], Any]] = {
    "format": _format,
    "key": reading.text,
    "column": reading.text,
    "columns": _texts,
    "exclude": _texts,
    "header": reading.flag,
    "vocabulary": _texts,
    "buckets": functools.partial(reading.whole, least=1),
    "separator": reading.text,
    "decimal": reading.text,
    "skip": functools.partial(reading.whole, least=0),
}
FEED_KEYS = ("value", "file", "dtype", "shape", *SELECTORS)
BATCH_KEYS = ("feeds", "size", "file", "format", "shuffle", "drop_remainder")
VALIDATE_KEYS = ("every", "file", "feeds", "outputs")
_RIVALS = (("column", "columns", "exclude"), ("vocabulary", "buckets"))


def read_feed(name: str, item: Item, place: Place) -> Feed:
    return change_feed(Feed(name, place.label), item)


def change_feed(feed: Feed, item: Item) -> Feed:
    """The feed with the settings in `item`, and those of its own that still apply."""
    what = f"feed '{feed.name}'"
    if not isinstance(item, Pairs) and not reading.is_null(item):
        item = Pairs({"value": item}, item.place)
    given = reading.mapping(item, what, FEED_KEYS).pairs
    if "value" in given:
        for key in given.keys() & {"file", *SELECTORS}:
            raise item.place.error(f"{what} has a 'value', so '{key}' does not apply")
        plain = not isinstance(given["value"], Values)
        feed = replace(feed, value=reading.array(given["value"], what), plain=plain, file=None)
    if "file" in given:
        feed = feed.with_file(reading.path(given["file"], f"the file of {what}"))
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


class Batching:
    """The `batch` section, and the feeds that take their file from it."""

    def __init__(self, item: Item | None, feeds: Mapping[str, Feed], stated_formats: set[str]) -> None:
        self.batch: Batch | None = None
        self.feeds = dict(feeds)
        self._followers: list[str] = []
        if item is None:
            return
        given = reading.mapping(item, "'batch'", BATCH_KEYS).pairs
        for key in ("feeds", "size"):
            if key not in given:
                raise item.place.error(f"'batch' needs '{key}'")
        names = _texts(given["feeds"], "the feeds of 'batch'")
        for name in names:
            if name not in feeds:
                raise given["feeds"].place.error(
                    f"'batch' names '{name}', which is no feed{did_you_mean(name, feeds)}"
                )
        if not names or len(set(names)) < len(names):
            raise given["feeds"].place.error("'batch' must name at least one feed, and each once")
        flags = {
            key: reading.flag(given[key], f"'{key}'") for key in ("shuffle", "drop_remainder") if key in given
        }
        self.batch = Batch(
            item.place.label, names, reading.whole(given["size"], "the size of 'batch'", 1), **flags
        )
        file = reading.path(given["file"], "the file of 'batch'") if "file" in given else None
        self._followers = [name for name in names if feeds[name].value is None and feeds[name].file is None]
        for name in names:
            feed = replace(feeds[name], file=file) if name in self._followers else feeds[name]
            # A feed's own file keeps the format that its name tells.
            unnamed = name in self._followers or "format" not in feed.selection
            if "format" in given and name not in stated_formats and unnamed:
                feed = replace(
                    feed, selection={**feed.selection, "format": _format(given["format"], "'format'")}
                )
            self.feeds[name] = feed
        if not self._followers and len({feeds[name].file for name in names} - {None}) == 1:
            self._followers = [name for name in names if feeds[name].file]

    def from_file(self, path: Path) -> dict[str, Feed]:
        """The batched feeds that read another file when the batch does."""
        if not self._followers:
            raise InputError("no feed takes its data from the file of a 'batch'; change each feed's own file")
        return {name: self.feeds[name].with_file(path) for name in self._followers}

    def validation(self, item: Item, scope: Scope, outputs: Mapping[str, Entry]) -> Validation:
        given = reading.mapping(item, "'validate'", VALIDATE_KEYS).pairs
        if "every" not in given:
            raise item.place.error("'validate' needs 'every'")
        changed: dict[str, Feed] = {}
        if "file" in given:
            path = reading.path(given["file"], "the file of 'validate'")
            try:
                changed = self.from_file(path)
            except InputError as error:
                raise given["file"].place.error(str(error)) from None
        if "feeds" in given:
            for name, change in reading.mapping(
                given["feeds"], "the feeds of 'validate'", self.feeds
            ).pairs.items():
                changed[name] = replace(
                    change_feed(changed.get(name, self.feeds[name]), change), place=change.place.label
                )
        if "outputs" in given:
            outputs = scope.outputs(given["outputs"], "the outputs of 'validate'")
        return Validation(reading.whole(given["every"], "'every' of 'validate'", 1), changed, outputs)
