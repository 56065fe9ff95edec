"""Arrays that are written a block of rows at a time, and then mapped from the cache."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from trainops.base import cache
from trainops.base.dtypes import Array

KIND = "tables"
_BLOCK_CELLS = 1 << 19


class Stash(NamedTuple):
    """Read-only arrays, and `facts` about them in types that JSON has. With no `key`, it is not kept."""

    key: str | None
    arrays: dict[str, Array]
    facts: dict[str, Any]


def key_for(*parts: object) -> str | None:
    """None if the first part is: what comes from something that cannot be kept cannot be either."""
    # Raise the number whenever the same input would give other arrays or facts.
    return None if parts[0] is None else cache.key_of(4, *parts)


def fetch(key: str | None) -> Stash | None:
    if key is None or (index := cache.fetch(KIND, key)) is None:
        return None
    forms, facts = orjson.loads(index)
    arrays = {}
    for name, form in forms.items():
        if (data := cache.fetch(KIND, cache.key_of(key, name))) is None:
            return None
        arrays[name] = _array(data, *form)
    return Stash(key, arrays, facts)


class StashWriter:
    def __init__(self, key: str | None) -> None:
        self._key = key
        self._writers: dict[str, cache.Writer] = {}
        self._forms: dict[str, tuple[str, tuple[int, ...]]] = {}

    def append(self, **arrays: Array) -> None:
        for name, rows in arrays.items():
            if name not in self._writers:
                self._writers[name] = cache.Writer(KIND, self._key and cache.key_of(self._key, name))
                self._forms[name] = rows.dtype.str, rows.shape[1:]
            self._writers[name].write(np.ascontiguousarray(rows).reshape(-1).view(np.uint8).data)

    def finish(self, **facts: Any) -> Stash:
        arrays = {name: _array(writer.finish(), *self._forms[name]) for name, writer in self._writers.items()}
        if self._key:
            cache.store(KIND, self._key, orjson.dumps([self._forms, facts]))
        return Stash(self._key, arrays, facts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for writer in self._writers.values():
            writer.close()


def slices(rows: int, width: int = 1) -> Iterator[slice]:
    """Blocks of rows that are small enough to copy."""
    step = max(1, _BLOCK_CELLS // max(1, width))
    return (slice(start, min(rows, start + step)) for start in range(0, rows, step))


def _array(data: memoryview, dtype: str, row_shape: tuple[int, ...]) -> Array:
    return np.frombuffer(data, dtype).reshape(-1, *row_shape)
