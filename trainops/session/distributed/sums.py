"""One vector's sum over the ranks. MPI's own would choose the order of the terms, and is no faster."""

import functools
from typing import Any

import numpy as np

from trainops.base.dtypes import Array
from trainops.compiler.graph import pairwise

# Up to this many bytes from each other rank, a second round of messages costs more than it saves.
_FEW_BYTES = 1 << 13


class Sum:
    """Each rank adds up a slice of the columns and passes it round, or if they are few adds up all."""

    def __init__(self, world: Any, shards: int, terms: Array, total: Array) -> None:
        self._world, self._shards, self._total = world, shards, total
        self._terms, self._rank, size = np.ascontiguousarray(terms), world.Get_rank(), world.Get_size()
        self._is_sliced = total.nbytes * size > _FEW_BYTES
        columns = pairwise.dealt(len(total), size) if self._is_sliced else [range(len(total))] * size
        self._slices = [slice(each.start, each.stop) for each in columns]
        self._others = [rank for rank in range(size) if rank != self._rank]
        self._held: dict[range, Array] = {}
        self._own = total[self._slices[self._rank]]

    def exchange_terms(self) -> list[Any]:
        """Like `exchange_sums`, it gives the requests to wait for."""
        world, requests, spare = self._world, [], [self._own]
        branches = _branches(self._shards, len(self._slices))
        for rank in self._others:
            for branch in branches[rank]:
                self._held[branch] = spare.pop() if spare else np.empty_like(self._own)
                requests.append(world.Irecv(self._held[branch], rank))
        for branch, row in zip(branches[self._rank], self._terms, strict=True):
            self._held[branch] = row[self._slices[self._rank]]
            requests += [world.Isend(row[self._slices[rank]], rank) for rank in self._others]
        return requests

    def exchange_sums(self) -> list[Any]:
        own, world = self._own, self._world

        def add(a: Array, b: Array) -> Array:
            return np.add(a, b, out=own if a is own or b is own else None)

        with np.errstate(all="ignore"):
            if (added := pairwise.combined(self._held, range(self._shards), add)) is not own:
                own[...] = added
        others = self._others if self._is_sliced else []
        return [
            *(world.Irecv(self._total[self._slices[rank]], rank) for rank in others),
            *(world.Isend(own, rank) for rank in others),
        ]


@functools.cache
def _branches(shards: int, ranks: int) -> list[list[range]]:
    return [pairwise.branches(held, range(shards)) for held in pairwise.dealt(shards, ranks)]
