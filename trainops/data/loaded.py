"""A spec's feeds, loaded and checked."""

import itertools
import os
from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from copy import copy as shallow_copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from trainops.base.dtypes import BOOL, FLOAT64, INT64, Array, DType, exact_integers, is_float, is_inexact
from trainops.compiler.graph.nodes import show
from trainops.data import files
from trainops.data.messages import listed
from trainops.data.read import Reading, read_feeds
from trainops.data.rows import Portion, finish
from trainops.data.schema import Encoding
from trainops.data.sparse import Held, SparseMatrix
from trainops.data.table.stash import slices
from trainops.data.tables import Tables
from trainops.errors import InputError, did_you_mean, log
from trainops.spec.model import Feed, Spec
from trainops.spec.source import COLUMN_FORMATS, LAYOUT_SETTINGS, STDIN, Source

KEPT_ROWS = "_trainops/kept_rows"
# A feed this small is a constant of the graph, so that it can serve as a shape or an axis.
CONSTANT_SIZE = 64

_BLOCK = 1 << 20
_CHECKED_ROWS = 1024
_DIGEST_BYTES = 256 << 20
_DIGEST_SAMPLES = 4096
_MAX_LISTED = 1000


@dataclass
class Loaded:
    """`data` as it is held, and the type in which ops see it. A feed of a table has an `encoding`."""

    feed: Feed
    data: Held
    dtype: DType
    weak: bool
    encoding: Encoding | None = None
    # Where `data` holds the rows that batches are made of, unless that is all of them.
    kept: Array | None = None

    @property
    def is_input(self) -> bool:
        """Whether steps read it from its arrays. Otherwise it is a constant, unless it changes."""
        return isinstance(self.data, SparseMatrix) or (self.data.size > CONSTANT_SIZE and not self.feed.plain)

    def arrays(self) -> dict[str, Array]:
        parts = self.data.parts() if isinstance(self.data, SparseMatrix) else {"values": self.data}
        return {self.key(part): array for part, array in parts.items()}

    def key(self, part: str) -> str:
        return f"_trainops/feeds/{self.feed.name}/{part}"

    def digest(self) -> str:
        """Tells whether the data has changed. Of a very large array, it samples the rows."""
        digest, is_table = xxhash.xxh3_64(), self.feed.source is not None and self.feed.source.is_table
        for array in (*self.arrays().values(), *([] if self.kept is None else [self.kept])):
            # What a table holds counts, and not the type in which the cache has it.
            dtype = _table_dtype(array, self.dtype) if is_table and array is self.data else array.dtype
            stride = -(-len(array) // _DIGEST_SAMPLES) if array.size * dtype.itemsize > _DIGEST_BYTES else 1
            flat = array[::stride].reshape(-1)
            for block in slices(flat.size):
                digest.update(np.ascontiguousarray(flat[block], dtype).view(np.uint8).data)
        return digest.hexdigest()


class Data:
    """The feeds among `names`. Those that are `changing` get new values between steps.

    Batches are made of `rows` rows: those of `part` that no feed drops. Unless that is all of them, `kept`
    has their numbers. `copied` has the texts, in those rows, of the columns to `copy`.
    """

    def __init__(
        self,
        spec: Spec,
        names: Iterable[str],
        changing: Collection[str] = (),
        *,
        tables: Tables | None = None,
        part: Portion = "all",
        copy: Iterable[str] = (),
    ) -> None:
        wanted, tables = set(names), tables or Tables()
        tables = tables if part == "training" else tables.apart()
        # A feed whose rows are not used, only its size or texts, is read only to learn those.
        described = {name.partition(".")[0] for name in wanted}
        wanted |= described if part == "training" else described - tables.schema.keys()
        self.schema = tables.schema
        in_batch = spec.batch.feeds if spec.batch else ()
        self.changing, self._float_dtype = changing, spec.dtype
        self.batched = [name for name in in_batch if name in wanted]
        feeds = [x for name, x in spec.feeds.items() if name in wanted or (x.plain and name not in in_batch)]
        _check_sources(feeds)
        sources = {name: source for name, feed in spec.feeds.items() if (source := feed.source)}
        copies = _copies(
            copy, [sources[x] for x in (*self.batched, *sorted(wanted), *in_batch) if x in sources]
        )
        with tables.saying_things_once():
            batched = {*in_batch, *copies} if self.batched else ()
            reading = Reading({*wanted, *copies}, tables, part, copies, batched)
            read = {x.name: x.value for x in feeds if x.value is not None} | read_feeds(
                sources | copies, reading
            )
            self.rows = self._count_rows(spec, read, [*self.batched, *copies])
            held = self._finished(spec, read, reading)
        self.copied = {str(x.column): self._kept_rows(held[name]) for name, x in copies.items()}
        self.feeds = {}
        for feed in feeds:
            data, encoding = held[feed.name], tables.schema.get(feed.name)
            if feed.name in changing:
                data = np.array(data)
            elif encoding and isinstance(data, np.ndarray) and not (feed.source and feed.source.is_table):
                feed, data = _as_raw_numbers(feed, data, encoding)
            self.feeds[feed.name] = loaded = _prepared(feed, data, spec.dtype, encoding)
            loaded.kept = self.kept if feed.name in self.batched else None
            _check_shape(loaded, spec.batch.size if spec.batch and feed.name in self.batched else None)

    def _finished(self, spec: Spec, read: Mapping[str, Any], reading: Reading) -> dict[str, Held]:
        self.kept: Array | None = None
        held = {name: data for name, data in read.items() if isinstance(data, np.ndarray | SparseMatrix)}
        if self.rows is None:
            return held
        holdout = spec.validation and spec.validation.holdout
        parsed = {name: feed for name, feed in read.items() if name not in held}
        is_held_out = partial(holdout.holds, seed=spec.seed) if holdout else None
        encoded, self.kept = finish(
            parsed, reading.wanted, self.rows, reading.tables, reading.part, is_held_out
        )
        self.rows = self.rows if self.kept is None else len(self.kept)
        return held | encoded

    def _kept_rows(self, texts: Held) -> Array:
        assert isinstance(texts, np.ndarray)
        return texts if self.kept is None else texts[self.kept]

    def _count_rows(self, spec: Spec, read: Mapping[str, Sized], names: Iterable[str]) -> int | None:
        if not (spec.batch and self.batched):
            return None
        counts, place = {}, spec.batch.place
        for name in names:
            if getattr(read[name], "shape", None) == ():
                raise InputError(f"{place}: feed '{name}' is a single number, and cannot be batched")
            counts[name] = len(read[name])
        if len(set(counts.values())) > 1 or 0 in counts.values():
            lines = [f"{place}: batched feeds must have the same number of rows, at least 1"]
            for name, count in counts.items():
                file = spec.feeds[name].file if name in spec.feeds else None
                lines.append(f"  '{name}' has {count}" + (f" in {file}" if file else ""))
            raise InputError("\n".join(lines))
        return counts[self.batched[0]]

    def supplied(self, feeds: Mapping[str, Loaded], batched: Sequence[str]) -> "Data":
        """This data with more feeds, which are changing. Those that are `batched` make up its batches."""
        other = shallow_copy(self)
        other.feeds, other.changing, other.batched = {**self.feeds, **feeds}, feeds.keys(), list(batched)
        other.rows = len(feeds[batched[0]].data) if batched else None
        return other

    def refill(self, feeds: Iterable[Feed]) -> None:
        """Put in new values, of the same types, for feeds that are changing."""
        for feed in feeds:
            held = self.feeds[feed.name].data if feed.name in self.feeds else None
            if isinstance(held, np.ndarray) and feed.value is not None:
                _prepared(feed, feed.value, self._float_dtype)
                held[...] = feed.value

    def arrays(self) -> dict[str, Array]:
        arrays = {key: array for loaded in self.feeds.values() for key, array in loaded.arrays().items()}
        return arrays if self.kept is None else {**arrays, KEPT_ROWS: self.kept}


def _copies(columns: Iterable[str], sources: Sequence[Source]) -> dict[str, Source]:
    """Each column as a feed of the first of these that is a table."""
    copies = {}
    for column in columns:
        if not (table := next((x for x in sources if x.likely_format in COLUMN_FORMATS), None)):
            raise InputError(f"--copy {column}: no feed reads a table with columns")
        layout = {name: getattr(table, name) for name in LAYOUT_SETTINGS}
        copies[f"--copy {column}"] = Source(
            table.path, table.likely_format, column=column, more=table.more, **layout
        )
    return copies


def _as_raw_numbers(feed: Feed, data: Array, encoding: Encoding) -> tuple[Feed, Array]:
    """An array in place of a table is filled and scaled as the table was."""
    if not (encoding.fills or encoding.scales):
        return feed, data
    if not encoding.vector and data.shape[-1:] != (len(encoding.columns),):
        columns = listed([column.label for column in encoding.columns])
        raise InputError(
            f"{feed.place}: feed '{feed.name}' must have the columns {columns}, not shape {show(data.shape)}"
        )
    from trainops.data.table.encode.numbers import NumberRules

    return replace(feed, plain=False), NumberRules(encoding)(data).reshape(data.shape)


def _check_sources(feeds: Iterable[Feed]) -> None:
    faults: dict[object, str] = {}
    for feed in feeds:
        start = f"{feed.place}: feed '{feed.name}'"
        if feed.file is None and feed.value is None:
            faults[feed.name] = f"{start} has no source; give it one with --feed {feed.name}=..."
        for file in feed.files:
            if file != STDIN and not os.path.exists(file) and file not in faults:
                faults[file] = f"{start}: {file}: no such file{did_you_mean(file.name, _names_beside(file))}"
    if faults:
        raise InputError("\n".join(faults.values()))


def _names_beside(file: Path) -> list[str]:
    try:
        with os.scandir(file.parent) as entries:
            return [entry.name for entry in itertools.islice(entries, _MAX_LISTED) if entry.name != file.name]
    except (OSError, ValueError):
        return []


def _prepared(feed: Feed, data: Held, float_dtype: DType, encoding: Encoding | None = None) -> Loaded:
    if isinstance(data, SparseMatrix):
        return Loaded(feed, data, float_dtype if feed.dtype is None else feed.dtype, False, encoding)
    if feed.plain and feed.dtype is None:
        return Loaded(feed, data, data.dtype, data.dtype != BOOL, encoding)
    is_table = feed.source is not None and feed.source.is_table
    natural = float_dtype if is_float(data.dtype) else INT64 if is_table else data.dtype
    dtype = natural if feed.dtype is None else feed.dtype
    fits = dtype == data.dtype or (is_table and dtype == natural)
    if not fits and (not is_inexact(dtype) or (data.dtype.kind == "c" and dtype.kind != "c")):
        _check_fits(feed, data, dtype)
    # Narrowing once saves doing it at every step, unless that would round numbers that may be indices.
    is_mapped = isinstance(data, np.memmap) or (is_table and data.nbytes >= files.MAP_FROM_BYTES)
    narrows = data.dtype == FLOAT64 and is_float(dtype)
    if narrows and not is_mapped and _is_exact_in(data, dtype):
        data = data.astype(dtype)
    elif (
        narrows
        and feed.dtype is None
        and _rounds_whole_numbers(data[:_CHECKED_ROWS] if is_mapped else data, dtype)
    ):
        log.warning(
            "%s: feed '%s' holds whole numbers that %s rounds; they are exact only as indices. "
            "To compute with them, give it 'dtype: int64'.",
            feed.place,
            feed.name,
            dtype.name,
        )
    return Loaded(feed, data, dtype, False, encoding)


def _is_exact_in(data: Array, dtype: DType) -> bool:
    return bool(max(data.max(initial=0), -data.min(initial=0)) <= exact_integers(dtype))


def _table_dtype(data: Array, seen_as: DType) -> DType:
    if data.dtype == FLOAT64 and is_float(seen_as) and _is_exact_in(data, seen_as):
        return seen_as
    return data.dtype if is_float(data.dtype) else INT64


def _rounds_whole_numbers(data: Array, dtype: DType) -> bool:
    with np.errstate(all="ignore"):
        return np.array_equal(data, data.astype(INT64)) and not np.array_equal(data, data.astype(dtype))


def _check_fits(feed: Feed, data: Array, dtype: DType) -> None:
    flat = data.reshape(-1)
    for start in range(0, flat.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        with np.errstate(all="ignore"):
            wrong = block.real.astype(dtype) != block
        if wrong.any():
            first = int(wrong.argmax())
            place = [int(i) for i in np.unravel_index(start + first, data.shape)]
            where = f"{f' at {place}' if place else ''}{f' of {feed.file}' if feed.file else ''}"
            cause = f"is {dtype.name}, which cannot hold {block[first]}{where}"
            raise InputError(f"{feed.place}: feed '{feed.name}' {cause}")


def _check_shape(loaded: Loaded, batch_size: int | None) -> None:
    """The first length of a batched feed may be that of the data or that of a batch."""
    feed, data = loaded.feed, loaded.data
    if feed.shape is None or isinstance(data, SparseMatrix):
        return
    wanted = (None, *feed.shape[1:]) if feed.shape[:1] == (batch_size,) else feed.shape
    fits = all(want in (None, have) for want, have in zip(wanted, data.shape, strict=False))
    if len(wanted) != data.ndim or not fits:
        origin = feed.file or "its value"
        raise InputError(
            f"{feed.place}: feed '{feed.name}' must have shape {show(feed.shape)}, "
            f"but {origin} has {show(data.shape)}"
        )
