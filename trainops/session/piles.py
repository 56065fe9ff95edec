"""Shuffling data that is larger than memory, without a seek of the disk for each row.

Before an epoch the data is copied, a pile of neighbouring rows at a time, with each pile in the order that
the epoch will take its rows. Steps then get the same rows as ever, and read every pile from top to bottom.
"""

import mmap
import os
import shutil
import weakref
from collections.abc import Iterator

import numpy as np

from trainops.base import cache
from trainops.base.dtypes import Array
from trainops.base.machine import available_bytes
from trainops.base.memory import format_bytes
from trainops.data.loaded import Data
from trainops.data.sparse import SparseMatrix
from trainops.data.table.stash import slices
from trainops.errors import RunError, log

_PILE_BYTES = 32 << 20
# The system keeps less than all the available memory for the pages of files.
_SHARE_KEPT = 0.8


def piles_for(data: Data) -> "Piles | None":
    """None where the rows are better taken from where they lie."""
    feeds = [data.feeds[name] for name in data.batched]
    arrays = [array for feed in feeds for array in feed.arrays().values()]
    mapped = sum(array.nbytes for array in arrays if not array.flags.writeable)
    if mapped <= _PILE_BYTES or mapped <= _SHARE_KEPT * available_bytes():
        return None
    if not all(x.is_input and x.feed.name not in data.changing for x in feeds):
        return None
    try:
        return Piles(data)
    except OSError as error:
        log.warning(
            f"the data is larger than memory, and shuffling it will be slow without room for a copy in "
            f"{cache.folder()}: {error.strerror or error}"
        )
        return None


class Piles:
    """Steps read `arrays` in place of those of the batched feeds."""

    def __init__(self, data: Data) -> None:
        self._feeds, self._kept = [data.feeds[name] for name in data.batched], data.kept
        originals = {key: array for feed in self._feeds for key, array in feed.arrays().items()}
        self._starts, size = {}, 0
        for key, array in originals.items():
            self._starts[key], size = size, size + array.nbytes + -array.nbytes % mmap.PAGESIZE
        self._file = cache.scratch_file()
        weakref.finalize(self, self._file.close)
        if shutil.disk_usage(cache.folder()).free < size:
            raise OSError(f"it needs {format_bytes(size)}")
        self._file.truncate(size)
        copy = mmap.mmap(self._file.fileno(), size, access=mmap.ACCESS_READ)
        self.arrays = {
            key: np.ndarray(x.shape, x.dtype, copy, self._starts[key]) for key, x in originals.items()
        }
        # The originals are still bound, so that a change to their files is noticed.
        self.arrays |= {f"{key}/unshuffled": array for key, array in originals.items()}
        self._rows = len(self._feeds[0].data)
        self._height = max(1, _PILE_BYTES * self._rows // size)

    def deal(self, order: Array) -> Iterator[bool]:
        """Copy the data for an epoch, a pile at a time. `order` comes to say where its rows now lie."""
        tops = np.arange(0, len(order), self._height)
        filled, sources = tops.copy(), np.empty_like(order)
        for block in slices(len(order)):
            piles = order[block] // self._height
            by_pile, counts = np.argsort(piles, kind="stable"), np.bincount(piles, minlength=len(tops))
            places = np.arange(len(piles)) + (filled - counts.cumsum() + counts).repeat(counts)
            sources[places] = order[block][by_pile]
            order[block][by_pile] = places
            filled += counts
            yield True
        for top in tops.tolist():
            self._copy(top, sources[top : top + self._height])
            yield True

    def _copy(self, top: int, sources: Array) -> None:
        """Rows that batches leave out stay where they are."""
        first, taken = top, sources - top
        if self._kept is not None:
            kept = self._kept[top : top + len(sources)]
            first, taken = int(kept[0]), np.arange(kept[-1] + 1 - kept[0])
            taken[kept - first] = self._kept[sources] - first
        for feed in self._feeds:
            if isinstance(feed.data, SparseMatrix):
                pile, start = feed.data[first + taken], int(feed.data.indptr[first])
                self._write(feed.key("indptr"), first, start + pile.indptr)
                self._write(feed.key("columns"), start, pile.columns)
                self._write(feed.key("values"), start, pile.values)
            else:
                self._write(feed.key("values"), first, np.array(feed.data[first : first + len(taken)])[taken])

    def _write(self, key: str, first: int, rows: Array) -> None:
        place = self._starts[key] + first * self.arrays[key].strides[0]
        data = rows.reshape(-1).view(np.uint8).data
        try:
            while data:
                count = os.pwrite(self._file.fileno(), data, place)
                data, place = data[count:], place + count
        except OSError as error:
            raise RunError(
                f"{cache.folder()}: cannot copy the data to shuffle it: {error.strerror}"
            ) from None
