"""Which rows each step gets. It is a function of the step, so a checkpoint need only say where it began."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xxhash

from trainops.base.dtypes import Array
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.nodes import Tensor
from trainops.data.loaded import Data
from trainops.data.table.stash import slices
from trainops.errors import InputError, log
from trainops.session.piles import Piles, piles_for
from trainops.spec.model import Batch


class Order:
    """The batches of an endless run of epochs, the first of them at step `began` + 1."""

    def __init__(self, batch: Batch, data: Data, seed: int) -> None:
        assert data.rows is not None
        self._batch, self._data, self._seed = batch, data, seed
        self.rows, self.size = data.rows, min(batch.size, data.rows)
        if batch.drop_remainder and batch.size > data.rows:
            raise InputError(
                f"{batch.place}: with drop_remainder, {data.rows} rows make no batch of {batch.size}"
            )
        short = 0 if batch.drop_remainder else data.rows % self.size
        self.sizes = [self.size, short] if short else [self.size]
        self.per_epoch = data.rows // self.size + bool(short)
        self.shuffled_rows = self.size * batch.shuffle
        self.began, self.is_continued = 0, False
        self._digests: dict[str, str] = {}
        self._epochs = range(0)
        self._batches: Array = np.empty(0)
        self._piles: Piles | None = None
        self._dealing: Iterator[bool] = iter(())

    def copied_arrays(self) -> dict[str, Array]:
        """What steps should read in place of data that is too large to be shuffled where it lies."""
        self._piles = piles_for(self._data) if self._batch.shuffle else None
        return self._piles.arrays if self._piles else {}

    def ready(self, step: int, most: int) -> int:
        """How many of `most` steps after this one have their rows. If none, it has worked towards them."""
        if not self._piles:
            return most
        epoch, place = divmod(step - self.began, self.per_epoch)
        if epoch not in self._epochs:
            self._dealing = self._piles.deal(self._shuffle(range(epoch, epoch + 1))[0])
        try:
            return 0 if next(self._dealing, False) else min(most, self.per_epoch - place)
        except BaseException:  # The copy is half done, so it must begin again.
            self._epochs = range(0)
            raise

    def number_rows(self, size: int) -> Tensor:
        graph = current()
        if self._batch.shuffle:
            return layout.narrow(graph.tick("rows", shape=(self.size,)), 0, 0, size)
        return layout.iota(size) + graph.tick("first")

    def fill(self, ticks: Array) -> None:
        """Complete ticks whose consecutive steps are set."""
        counts = ticks["step"] - (self.began + 1)
        places = counts % self.per_epoch
        ticks["first"] = places * self.size
        ticks["plan"] = (places == self.per_epoch - 1) * (len(self.sizes) - 1)
        if self._batch.shuffle:
            first, last = (int(counts[end]) // self.per_epoch for end in (0, -1))
            if first not in self._epochs or last not in self._epochs:
                self._shuffle(range(first, last + 1))
            ticks["rows"] = self._batches[counts // self.per_epoch - self._epochs.start, places]

    def _shuffle(self, epochs: range) -> Array:
        """Each epoch's rows, sorted by a hash of the seed, the epoch and the row. Batches are views."""
        keys = [xxhash.xxh3_64_intdigest(repr((self._seed, "shuffle", epoch)).encode()) for epoch in epochs]
        padded = np.zeros((len(epochs), max(self.rows, used := self.per_epoch * self.size)), np.int64)
        self._epochs, self._batches = range(0), padded[:, :used].reshape(len(epochs), -1, self.size)
        order = padded[:, : self.rows].view(np.uint64)
        # The row rides in the hash's low bits, which makes a plain sort do the work of a slower argsort.
        low = np.uint64((1 << self.rows.bit_length()) - 1)
        for block in slices(self.rows, len(epochs)):
            rows = np.arange(block.start, block.stop, dtype=np.uint64)
            hashes: Array = np.array(keys, np.uint64)[:, None] + rows * np.uint64(0x9E3779B97F4A7C15)
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
                hashes ^= hashes >> np.uint64(shift)
                hashes *= np.uint64(factor)
            order[:, block] = hashes & ~low | rows
        order.sort()
        order &= low
        self._epochs = epochs
        return padded[:, : self.rows]

    def _settings(self) -> dict[str, Any]:
        batch = self._batch
        settings = [sorted(batch.feeds), batch.size, batch.shuffle, batch.drop_remainder]
        return {"rows": self.rows, "batch": settings, "seed": self._seed}

    def _own_digests(self) -> dict[str, str]:
        self._digests |= {
            name: self._data.feeds[name].digest() for name in self._data.batched if name not in self._digests
        }
        return self._digests

    def note(self) -> str:
        return json.dumps(
            {"began": self.began, **self._settings(), "data": self._own_digests()}, sort_keys=True
        )

    def resume(self, step: int, notes: Mapping[str, str]) -> None:
        """Go on from a checkpoint's position if it is one in this data, and otherwise from the first row."""
        self.began = step
        try:
            saved = json.loads(notes["position"])
            began, digests = int(saved["began"]), dict(saved["data"])
        except (KeyError, TypeError, ValueError):
            if step:
                log.info("the checkpoint holds no position in the data, so batches start at the first row")
            return
        names = {"rows": "the data", "batch": "'batch'", "seed": "'seed'"}
        changed = {names[key] for key, value in self._settings().items() if saved.get(key) != value}
        if any(digests.get(name, digest) != digest for name, digest in self._own_digests().items()):
            changed.add("the data")
        if changed or not 0 <= began <= step:
            what = " and ".join(sorted(changed)) or "the step"
            log.warning("%s changed since the checkpoint was saved, so batches start at the first row", what)
        else:
            self.began, self._digests, self.is_continued = began, digests | self._digests, True
