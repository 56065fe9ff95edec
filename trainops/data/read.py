"""Reading each file once, for all the feeds that use it."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from trainops.base.dtypes import Array
from trainops.data.files import joined, read_bytes
from trainops.data.messages import blaming
from trainops.data.rows import Portion, finish
from trainops.data.sparse import Held
from trainops.data.tables import Tables
from trainops.errors import InputError, log
from trainops.spec.source import COLUMN_FORMATS, PAIR_FORMATS, Source

if TYPE_CHECKING:
    from trainops.data.table.encode.feed import ParsedFeed


class Reading(NamedTuple):
    """The `copies` among the feeds give a column's text. Tables that are `batched` are left unfinished."""

    wanted: Collection[str]
    tables: Tables
    part: Portion = "all"
    copies: Collection[str] = ()
    batched: Collection[str] = ()


def read_feeds(
    sources: Mapping[str, Source], reading: Reading | None = None
) -> dict[str, "Held | ParsedFeed"]:
    """The data of each feed that is wanted: aligned, in C order and in native byte order.

    Treat it as read-only: feeds may share an array, and a large one may be a memory map.
    """
    reading = reading or Reading(sources, Tables())
    by_files: dict[tuple[str, ...], dict[str, Source]] = {}
    for feed, source in sources.items():
        with suppress(*[InputError] * (feed not in reading.wanted)), blaming(feed):
            format = source.checked_format()
            if any("\0" in str(path) for path in source.paths):
                raise InputError("a file name cannot hold a NUL")
            by_files.setdefault((format, *map(os.path.realpath, source.paths)), {})[feed] = source

    data: dict[str, Held | ParsedFeed] = {}
    for (format, *_), feeds in by_files.items():
        wanted = {feed: source for feed, source in feeds.items() if feed in reading.wanted}
        if format in (*COLUMN_FORMATS, *PAIR_FORMATS):
            with suppress(*[InputError] * (not wanted)), _owning_up(next(iter((wanted or feeds).values()))):
                data |= _read_table(feeds, reading)
        elif wanted:
            data |= _read_arrays(format, wanted)
    return data


@contextmanager
def _owning_up(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        if source.format_is_a_guess and os.path.isfile(source.path):
            advice = "It was read as a table. If it is not one, set `format` to bytes or libsvm."
            raise InputError(f"{error}\n{advice}") from None
        raise


def _read_table(feeds: Mapping[str, Source], reading: Reading) -> dict[str, "Held | ParsedFeed"]:
    """A feed that is not wanted is parsed too, if it can be, where it drops rows or has yet to learn."""
    wanted, tables, part, copies, batched = reading
    others = [
        feed
        for feed, source in feeds.items()
        if feed not in wanted
        and (source.missing == "drop" or (part == "training" and source.learns and feed not in tables.schema))
    ]
    if not others and feeds.keys().isdisjoint(wanted):
        return {}
    from trainops.data.table.read import open_tables

    data: dict[str, Held | ParsedFeed] = {}
    for table in open_tables(feeds, wanted, copies, tables.schema, tables.pipes):
        parsed = table.parse(wanted, others)
        for feed, collector in table.collectors.items():
            tables.record(feed, collector.encoding)
        for warning in {text: None for feed, x in parsed.items() if feed in wanted for text in x.warnings()}:
            log.warning("%s", warning)
        data |= {feed: each for feed, each in parsed.items() if feed in batched}
        if whole := {feed: each for feed, each in parsed.items() if feed not in batched}:
            encoded, kept = finish(whole, wanted, len(next(iter(whole.values()))), tables, part)
            data |= {feed: each if kept is None else each[kept] for feed, each in encoded.items()}
    return data


def _read_arrays(format: str, feeds: Mapping[str, Source]) -> Mapping[str, Array]:
    paths = next(iter(feeds.values())).paths
    parts = [_read_file(path, format, feeds) for path in paths]
    if len(parts) == 1:
        return parts[0]
    return {feed: joined([part[feed] for part in parts], paths) for feed in feeds}


def _read_file(path: Path, format: str, feeds: Mapping[str, Source]) -> Mapping[str, Array]:
    # A run loads only the readers that it uses.
    keys = {feed: source.key for feed, source in feeds.items()}
    match format:
        case "hdf5":
            from trainops.data.hdf5 import read_hdf5

            return read_hdf5(path, keys)
        case "npz":
            from trainops.data.npy import read_npz

            return read_npz(path, keys)
        case "npy":
            from trainops.data.npy import read_npy

            return dict.fromkeys(feeds, read_npy(path))
        case "idx":
            from trainops.data.idx import read_idx

            return dict.fromkeys(feeds, read_idx(path))
        case _:
            return dict.fromkeys(feeds, read_bytes(path))
