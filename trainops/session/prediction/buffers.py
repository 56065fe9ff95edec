"""The arrays that a compiled program reads, into which each call's rows are copied."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from trainops.base.dtypes import INT64, Array, is_float
from trainops.data.loaded import Data, Loaded
from trainops.data.schema import Schema
from trainops.data.sparse import Held, SparseMatrix
from trainops.session.prediction.inputs import Given
from trainops.spec.model import Spec

_LEAST_ENTRIES = 1 << 15


def form_of(given: Given, *, all_at_once: bool = False) -> Hashable:
    """Calls of one form fit the same buffers."""
    return (
        given.size if all_at_once else None,
        *((name, x.dtype, x.shape) for name, x in given.others.items()),
        *(
            (name, x.dtype, x.shape[1:]) if isinstance(x, np.ndarray) else (name, _room_for(x, all_at_once))
            for name, x in given.rows.items()
        ),
    )


def _room_for(matrix: SparseMatrix, all_at_once: bool) -> int:
    """A round number of entries that holds all the rows, or else the longest."""
    entries = len(matrix.values)
    if entries > _LEAST_ENTRIES and not all_at_once:
        entries = int(np.diff(matrix.indptr).max())
    return max(_LEAST_ENTRIES, 1 << (entries - 1).bit_length())


class Buffers:
    """Room for `count` rows like those given. `data` has these as feeds, beside those of `fixed`."""

    def __init__(
        self, spec: Spec, fixed: Data, given: Given, count: int, *, all_at_once: bool = False
    ) -> None:
        self.count, self._others = count, {name: x.copy() for name, x in given.others.items()}
        self._dense, self._sparse = dict[str, Array](), dict[str, SparseMatrix]()
        for name, x in given.rows.items():
            if isinstance(x, np.ndarray):
                self._dense[name] = np.zeros((count, *x.shape[1:]), x.dtype)
            else:
                self._sparse[name] = _empty_like(x, count, _room_for(x, all_at_once))
        held: dict[str, Held] = {**self._dense, **self._sparse, **self._others}
        feeds = {name: _loaded(spec, name, x, fixed.schema) for name, x in held.items()}
        self.data = fixed.supplied(feeds, list(given.rows))
        self.keys = [key for loaded in feeds.values() for key in loaded.arrays()]

    def fill(self, given: Given, start: int) -> int:
        """Copy in as many rows as fit, from `start` on. Returns where it stopped."""
        rows: Mapping[str, Any] = given.rows
        stop = min(given.size, start + self.count)
        for name, matrix in self._sparse.items():
            indptr = rows[name].indptr
            if (limit := int(indptr[start]) + len(matrix.values)) < indptr[stop]:
                stop = int(np.searchsorted(indptr, limit, "right")) - 1
        for name, matrix in self._sparse.items():
            _copy_rows(rows[name], start, stop, matrix)
        for name, array in self._dense.items():
            array[: stop - start] = rows[name][start:stop]
        for name, array in self._others.items():
            array[...] = given.others[name]
        return stop


def _empty_like(matrix: SparseMatrix, count: int, entries: int) -> SparseMatrix:
    """Its first row has all the entries, so that the plans allow any batch as many."""
    indptr = np.minimum(np.arange(count + 1), 1) * entries
    return replace(matrix, indptr=indptr, columns=np.zeros(entries, INT64), values=np.zeros(entries))


def _copy_rows(source: SparseMatrix, start: int, stop: int, target: SparseMatrix) -> None:
    first, last = source.indptr[start], source.indptr[stop]
    target.indptr[: stop - start + 1] = source.indptr[start : stop + 1] - first
    target.columns[: last - first] = source.columns[first:last]
    target.values[: last - first] = source.values[first:last]


def _loaded(spec: Spec, name: str, held: Held, schema: Schema) -> Loaded:
    feed = replace(spec.feeds[name], plain=False)
    natural = spec.dtype if isinstance(held, SparseMatrix) or is_float(held.dtype) else held.dtype
    return Loaded(feed, held, natural if feed.dtype is None else feed.dtype, False, schema.get(name))
