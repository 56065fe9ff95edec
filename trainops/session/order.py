"""Which rows each step gets. It is a function of the step, so a checkpoint need only say where it began."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from trainops.base.dtypes import Array
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.nodes import Tensor
from trainops.data.loaded import Data
from trainops.errors import InputError, log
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
        self._epochs, self._batches = range(0), np.empty(0)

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
                self._epochs = range(first, last + 1)
                self._batches = self._shuffled(self._epochs)
            start = int(counts[0]) - self._epochs.start * self.per_epoch
            ticks["rows"] = self._batches[start : start + len(ticks)]

    def _shuffled(self, epochs: range) -> Array:
        """Each epoch's rows, sorted by a hash of the seed, the epoch and the row, and cut into batches."""
        keys = [xxhash.xxh3_64_intdigest(repr((self._seed, "shuffle", epoch)).encode()) for epoch in epochs]
        rows = np.arange(self.rows, dtype=np.uint64)
        hashes = np.array(keys, np.uint64)[:, None] + rows * np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            hashes ^= hashes >> np.uint64(shift)
            hashes *= np.uint64(factor)
        # The row rides in the hash's low bits, which makes a plain sort do the work of a slower argsort.
        low = np.uint64((1 << self.rows.bit_length()) - 1)
        hashes &= ~low
        hashes |= rows
        hashes.sort()
        batches = np.zeros((len(epochs), self.per_epoch * self.size), np.uint64)
        used = min(self.rows, batches.shape[1])
        np.bitwise_and(hashes[:, :used], low, out=batches[:, :used])
        return batches.view(np.int64).reshape(-1, self.size)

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
