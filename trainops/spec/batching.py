"""The `batch` and `validate` sections."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from trainops.errors import did_you_mean
from trainops.spec import reading
from trainops.spec.document import Item, Pairs, Place, Text
from trainops.spec.entries import Names
from trainops.spec.feeds import change_feed, read_files, read_format, with_files
from trainops.spec.holdout import HOLDOUT_KEYS, read_holdout
from trainops.spec.limits import MAX_SHARDS
from trainops.spec.model import Batch, Entry, Feed, Validation, Watch
from trainops.spec.source import Source

_FLAGS = ("shuffle", "drop_remainder")
BATCH_KEYS = ("feeds", "size", "file", "format", *_FLAGS, "shards")
_DIRECTIONS = ("minimize", "maximize")
VALIDATE_KEYS = ("every", "file", *HOLDOUT_KEYS, "feeds", "outputs", *_DIRECTIONS, "patience", "ema")


class Batching:
    """The `batch` section, and the feeds with its defaults filled in."""

    def __init__(self, item: Item | None, feeds: Mapping[str, Feed]) -> None:
        self.batch: Batch | None = None
        self.feeds = dict(feeds)
        self._followers: list[str] = []
        if item is None:
            return
        given = reading.mapping(item, "'batch'", BATCH_KEYS).pairs
        self.batch = _read_batch(given, item.place, feeds)
        names = self.batch.feeds
        self._followers = [name for name in names if feeds[name].value is None and feeds[name].file is None]
        if "file" in given:
            files = read_files(given["file"], "the file of 'batch'")
            self.feeds |= {name: with_files(feeds[name], files, is_first=True) for name in self._followers}
        if "format" in given:
            default = {"format": read_format(given["format"], "the format of 'batch'")}
            for name in names:
                own = feeds[name]
                # A feed's own format stands, whether it is stated or its own file's name tells it.
                if own.file is None or Source(own.file).format_is_a_guess:
                    self.feeds[name] = replace(self.feeds[name], selection={**default, **own.selection})
        if not self._followers and len({feeds[name].file for name in names} - {None}) == 1:
            self._followers = [name for name in names if feeds[name].file]

    def from_files(self, paths: Sequence[Path], place: Place) -> dict[str, Feed]:
        """The batched feeds that read another file when the batch does."""
        if not self._followers:
            raise place.error("no feed takes its data from the file of a 'batch'; change each feed's file")
        return {name: with_files(self.feeds[name], paths) for name in self._followers}

    def validation(
        self, item: Item, scope: Names, outputs: Mapping[str, Entry], training: Mapping[str, Feed]
    ) -> Validation:
        """`training` has the feeds after overrides, which hold too wherever no other source is named."""
        given = reading.mapping(item, "'validate'", VALIDATE_KEYS).pairs
        if "every" not in given:
            raise item.place.error("'validate' needs 'every'")
        if (holdout := read_holdout(given)) and self.batch is None:
            raise item.place.error("'holdout' and 'fold' take rows from a 'batch', and there is none")
        changed: dict[str, Feed] = {}
        if file := given.get("file"):
            changed = self.from_files(read_files(file, "the file of 'validate'"), file.place)
        if "feeds" in given:
            changes = reading.mapping(given["feeds"], "the feeds of 'validate'", self.feeds)
            for name, change in changes.pairs.items():
                has_file = isinstance(change, Pairs) and "file" in change.pairs
                base = changed.get(name) or (self.feeds if has_file else training)[name]
                changed[name] = replace(change_feed(base, change), place=change.place.label)
        if "outputs" in given:
            outputs = scope.outputs(given["outputs"], "the outputs of 'validate'", outputs)
        every, watch = self._every(given["every"]), _read_watch(given, outputs, scope)
        if watch and watch.output not in outputs:
            outputs = {**outputs, **scope.outputs(Text(watch.output, Place(watch.place)), "'validate'", {})}
        closing = every is None or bool(watch or holdout)
        ema = given["ema"].place.label if "ema" in given and reading.flag(given["ema"], "'ema'") else None
        return Validation(every, changed, outputs, watch, closing, holdout, ema)

    def _every(self, item: Item) -> int | None:
        what = "'every' of 'validate'"
        if not isinstance(item, Text) or reading.is_number(item):
            return reading.whole(item, what, 1)
        if item.text != "epoch":
            raise reading.unexpected(item, what, "a whole number of steps, or 'epoch'")
        if self.batch is None:
            raise item.place.error("'every: epoch' needs a 'batch'")
        return None


def _read_watch(given: Mapping[str, Item], outputs: Mapping[str, Entry], scope: Names) -> Watch | None:
    stated = [key for key in _DIRECTIONS if key in given]
    if len(stated) > 1:
        raise given[stated[1]].place.error("'validate' takes 'minimize' or 'maximize', not both")
    if not stated:
        if "patience" in given:
            raise given["patience"].place.error("'patience' needs 'minimize' or 'maximize' beside it")
        return None
    item, names = given[stated[0]], [*outputs, *scope.known]
    written = reading.text(item, f"'{stated[0]}'")
    # Records show the output as val_NAME, so that is what people may write.
    name = next((each for each in (written, written.removeprefix("val_")) if each in names), None)
    if name is None:
        hint = did_you_mean(written, outputs) or did_you_mean(written, names)
        raise item.place.error(f"'{stated[0]}' names '{written}', which is no output or op{hint}")
    patience = reading.whole(given["patience"], "'patience'", 1) if "patience" in given else None
    return Watch(item.place.label, name, stated[0] == "maximize", patience)


def _read_batch(given: Mapping[str, Item], place: Place, feeds: Mapping[str, Feed]) -> Batch:
    for key in ("feeds", "size"):
        if key not in given:
            raise place.error(f"'batch' needs '{key}'")
    names, listed = reading.texts(given["feeds"], "the feeds of 'batch'"), given["feeds"].place
    for name in names:
        if name not in feeds:
            raise listed.error(f"'batch' names '{name}', which is no feed{did_you_mean(name, feeds)}")
    if not names or len(set(names)) < len(names):
        raise listed.error("'batch' must name at least one feed, and each once")
    size = reading.whole(given["size"], "the size of 'batch'", 1)
    flags = {key: reading.flag(given[key], f"'{key}'") for key in _FLAGS if key in given}
    shards = reading.whole(given["shards"], "'shards'", 1) if "shards" in given else None
    if shards and shards > MAX_SHARDS:
        raise given["shards"].place.error(f"'shards' can be at most {MAX_SHARDS}, not {shards}")
    return Batch(place.label, names, size, shards=shards, **flags)
