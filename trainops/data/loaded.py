"""A spec's feeds, loaded and checked."""

import itertools
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from trainops.base.dtypes import BOOL, FLOAT64, INT64, Array, DType, exact_integers, is_float, is_inexact
from trainops.compiler.graph.nodes import show
from trainops.data.read import read_feeds
from trainops.data.sparse import SparseMatrix
from trainops.errors import InputError, did_you_mean, log
from trainops.spec.model import Feed, Spec

_BLOCK = 1 << 20
_DIGEST_BYTES = 256 << 20
_DIGEST_SAMPLES = 4096
_MAX_LISTED = 1000


@dataclass
class Loaded:
    """`data` as it is held, and the type in which ops see it."""

    feed: Feed
    data: Array | SparseMatrix
    dtype: DType
    weak: bool

    def arrays(self) -> dict[str, Array]:
        parts = self.data.parts() if isinstance(self.data, SparseMatrix) else {"values": self.data}
        return {self.key(part): array for part, array in parts.items()}

    def key(self, part: str) -> str:
        return f"_trainops/feeds/{self.feed.name}/{part}"

    def digest(self) -> str:
        """Tells whether the data has changed. Of a very large array, it samples the rows."""
        digest = xxhash.xxh3_64()
        for array in self.arrays().values():
            stride = -(-len(array) // _DIGEST_SAMPLES) if array.nbytes > _DIGEST_BYTES else 1
            digest.update(np.ascontiguousarray(array[::stride]).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()


class Data:
    """The feeds among `names`. Those that are `changing` get new values between steps."""

    def __init__(self, spec: Spec, names: Iterable[str], changing: Collection[str] = ()) -> None:
        wanted = set(names)
        feeds = [feed for name, feed in spec.feeds.items() if name in wanted or feed.plain]
        _check_sources(feeds)
        read = read_feeds({feed.name: source for feed in feeds if (source := feed.source)})
        self.feeds = {x.name: _prepared(x, read.get(x.name, x.value), spec.dtype) for x in feeds}
        self.changing, self._float_dtype = changing, spec.dtype
        for name in self.feeds.keys() & changing:
            self.feeds[name].data = np.array(self.feeds[name].feed.value)
        self.batched = [name for name in (spec.batch.feeds if spec.batch else ()) if name in wanted]
        for name in set(spec.batch.feeds if spec.batch else ()) - wanted:
            self.feeds.pop(name, None)
        self.rows = self._count_rows(spec)
        for name, loaded in self.feeds.items():
            _check_shape(loaded, spec.batch.size if spec.batch and name in self.batched else None)

    def _count_rows(self, spec: Spec) -> int | None:
        if not (spec.batch and self.batched):
            return None
        counts, place = {}, spec.batch.place
        for name in self.batched:
            data = self.feeds[name].data
            if not isinstance(data, SparseMatrix) and not data.shape:
                raise InputError(f"{place}: feed '{name}' is a single number, and cannot be batched")
            counts[name] = len(data)
        if len(set(counts.values())) > 1 or 0 in counts.values():
            lines = [f"{place}: batched feeds must have the same number of rows, at least 1"]
            for name, count in counts.items():
                file = self.feeds[name].feed.file
                lines.append(f"  '{name}' has {count}" + (f" in {file}" if file else ""))
            raise InputError("\n".join(lines))
        return counts[self.batched[0]]

    def refill(self, feeds: Iterable[Feed]) -> None:
        """Put in new values, of the same types, for feeds that are changing."""
        for feed in feeds:
            held = self.feeds[feed.name].data if feed.name in self.feeds else None
            if isinstance(held, np.ndarray) and feed.value is not None:
                _prepared(feed, feed.value, self._float_dtype)
                held[...] = feed.value

    def arrays(self) -> dict[str, Array]:
        return {key: array for loaded in self.feeds.values() for key, array in loaded.arrays().items()}


def _check_sources(feeds: Iterable[Feed]) -> None:
    faults: dict[object, str] = {}
    for feed in feeds:
        start = f"{feed.place}: feed '{feed.name}'"
        if feed.file is None and feed.value is None:
            faults[feed.name] = f"{start} has no source; give it one with --feed {feed.name}=..."
        elif feed.file and not os.path.exists(feed.file) and feed.file not in faults:
            hint = did_you_mean(feed.file.name, _names_beside(feed.file))
            faults[feed.file] = f"{start}: {feed.file}: no such file{hint}"
    if faults:
        raise InputError("\n".join(faults.values()))


def _names_beside(file: Path) -> list[str]:
    try:
        with os.scandir(file.parent) as entries:
            return [entry.name for entry in itertools.islice(entries, _MAX_LISTED) if entry.name != file.name]
    except (OSError, ValueError):
        return []


def _prepared(feed: Feed, data: Array | SparseMatrix | None, float_dtype: DType) -> Loaded:
    assert data is not None
    if isinstance(data, SparseMatrix):
        return Loaded(feed, data, float_dtype if feed.dtype is None else feed.dtype, False)
    if feed.plain and feed.dtype is None:
        return Loaded(feed, data, data.dtype, data.dtype != BOOL)
    dtype = feed.dtype if feed.dtype is not None else float_dtype if is_float(data.dtype) else data.dtype
    if dtype != data.dtype and (not is_inexact(dtype) or (data.dtype.kind == "c" and dtype.kind != "c")):
        _check_fits(feed, data, dtype)
    # Narrowing once saves doing it at every step, unless that would round numbers that may be indices.
    narrows = data.dtype == FLOAT64 and is_float(dtype) and not isinstance(data, np.memmap)
    if narrows and max(data.max(initial=0), -data.min(initial=0)) <= exact_integers(dtype):
        data = data.astype(dtype)
    elif narrows and feed.dtype is None and _rounds_whole_numbers(data, dtype):
        log.warning(
            "%s: feed '%s' holds whole numbers that %s rounds; they are exact only as indices. "
            "To compute with them, give it 'dtype: int64'.",
            feed.place,
            feed.name,
            dtype.name,
        )
    return Loaded(feed, data, dtype, False)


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
