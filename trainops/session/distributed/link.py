"""The collectives, made so that a failure on one rank cannot leave the others waiting.

Each starts with a meeting, at which every rank gives three words. All meetings look alike, so a rank
that has failed can attend the next one without knowing what it is for, and tell the others there.
"""

import json
import math
import os
import time
from typing import Any, NamedTuple

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.signals import Stopped
from trainops.checkpoint.base import bytes_of
from trainops.errors import InputError, NonFiniteError, RunError, TrainopsError, import_extra
from trainops.records import ReaderGone
from trainops.session.distributed.sums import Sum

_ERRORS = {kind.exit_status: kind for kind in (InputError, NonFiniteError, ReaderGone)}

# A rank that waits longer than this starts to sleep, so that it leaves its core to one that works.
_SPIN_SECONDS = 0.002
_LONGEST_NAP_SECONDS = 0.01
# Every meeting has one size, so that a rank which has failed can join whichever comes next.
_WORDS = 5


class Failure(NamedTuple):
    """`rank` failed after `completed` of the steps at hand. With `signal`, it was stopped while loading."""

    completed: int
    rank: int
    status: int
    message: str
    signal: int = 0

    @property
    def error(self) -> TrainopsError:
        place = f" (on rank {self.rank})" if self.rank else ""
        first, newline, rest = self.message.partition("\n")
        return _ERRORS.get(self.status, RunError)(first + place + newline + rest)


class Link:
    """`failure` is the first failure of any rank, once this one has heard of it."""

    def __init__(self) -> None:
        self._mpi = _load_mpi()
        self._world = self._mpi.COMM_WORLD
        self.rank: int = self._world.Get_rank()
        self.size: int = self._world.Get_size()
        self.failure: Failure | None = None
        self._words, self._all_words = np.zeros(_WORDS, np.int64), np.zeros((self.size, _WORDS), np.int64)

    def meet(self, *numbers: int) -> Array:
        """Every rank's numbers, four at most, as rows. Raises if any rank has failed."""
        self._attend(None, *numbers)
        if self.failure:
            raise Stopped(self.failure.signal) if self.failure.signal else self.failure.error
        return self._all_words[:, 1 : 1 + len(numbers)]

    def report(self, error: BaseException | None, completed: int = 0) -> None:
        """Tell the others of this rank's failure, if it has one, and hear of theirs."""
        self._attend(None if error is None else self._describe(error, completed))

    def _describe(self, error: BaseException, completed: int) -> Failure:
        if isinstance(error, Stopped):
            return Failure(completed, self.rank, 128 + error.number, "stopped", error.number)
        if isinstance(error, TrainopsError):
            return Failure(completed, self.rank, error.exit_status, str(error))
        return Failure(
            completed, self.rank, 1, "out of memory" if isinstance(error, MemoryError) else repr(error)
        )

    def _attend(self, own: Failure | None, *numbers: int) -> None:
        if self.failure:
            return
        text = _encoded(own) if own else b""
        self._words[: 1 + len(numbers)] = len(text), *numbers
        _wait(self._world.Iallgather(self._words, self._all_words))
        if (sizes := self._all_words[:, 0]).any():
            self.failure = min(Failure(*json.loads(each)) for each in self._texts(text, sizes) if each)

    def exchange(self, value: Any) -> list[Any]:
        text = _encoded(value)
        return [json.loads(each) for each in self._texts(text, self.meet(len(text))[:, 0])]

    def _texts(self, text: bytes, sizes: Array) -> list[bytes]:
        joined = np.empty(sizes.sum(), np.uint8)
        _wait(self._world.Iallgatherv(text, [joined, sizes.tolist()]))
        return [each.tobytes() for each in np.split(joined, np.cumsum(sizes)[:-1])]

    def join_rows(self, _step: Array, *parts: Array) -> list[Array]:
        """For each of these arrays, every rank's rows in the order of the ranks. All travel at once."""
        parts = tuple(map(np.ascontiguousarray, parts))
        own, lengths = np.array([len(x) for x in parts]), np.empty((self.size, len(parts)), np.int64)
        self.meet()
        _wait(self._world.Iallgather(own, lengths))
        wholes, requests = [], []
        for x, counts in zip(parts, lengths.T.tolist(), strict=True):
            wholes.append(np.empty((sum(counts), *x.shape[1:]), x.dtype))
            row_bytes = math.prod(x.shape[1:]) * x.itemsize
            target = [bytes_of(wholes[-1]), [count * row_bytes for count in counts]]
            requests.append(self._world.Iallgatherv(bytes_of(x), target))
        for request in requests:
            _wait(request)
        return wholes

    def add(self, shards: int, *arrays: Array) -> list[Array]:
        """Add vectors up over the shards, in their fixed order.

        The first half of `arrays` have a row for each branch of this rank, and the rest take the sums.
        """
        half = len(arrays) // 2
        pairs = zip(arrays[:half], arrays[half:], strict=True)
        sums = [Sum(self._world, shards, terms, total) for terms, total in pairs]
        self.meet()
        for stage in (Sum.exchange_terms, Sum.exchange_sums):
            for request in [request for each in sums for request in stage(each)]:
                _wait(request)
        return []


def _load_mpi() -> Any:
    try:
        return import_extra("mpi4py.MPI", "mpi", "--distributed")
    except RuntimeError as error:  # mpi4py finds its library only now.
        cause = str(error).splitlines()[0]
        raise InputError(
            f"--distributed needs an MPI library ({cause}); 'pip install mpich' gives one"
        ) from None


def _encoded(value: Any) -> bytes:
    return json.dumps(value).encode()


def _wait(request: Any) -> None:
    """MPI's own wait would hold a core, and keep Python from hearing signals."""
    started = time.perf_counter()
    while not request.Test():
        if (waited := time.perf_counter() - started) < _SPIN_SECONDS:
            os.sched_yield()
        else:
            time.sleep(min(waited / 50, _LONGEST_NAP_SECONDS))
