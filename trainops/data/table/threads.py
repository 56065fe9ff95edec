"""Working on the blocks of a table on all the cores."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeVar

from trainops.base.machine import usable_cores
from trainops.errors import InputError

T = TypeVar("T")

# Each has a block or two in memory, and more than this would only wait for the disk.
_MOST_THREADS = 8


def in_order(tasks: Iterable[Callable[[], T]]) -> Generator[T, None, None]:
    """The results of the tasks, which run only a few ahead of the one that is awaited.

    The first runs here, so a small table starts no thread.
    """
    remaining = iter(tasks)
    if first := next(remaining, None):
        yield first()
    if second := next(remaining, None):
        yield from _in_threads(second, remaining)


def _in_threads(first: Callable[[], T], remaining: Iterator[Callable[[], T]]) -> Iterator[T]:
    from concurrent.futures import ThreadPoolExecutor

    threads = min(usable_cores(), _MOST_THREADS)
    pool = ThreadPoolExecutor(threads)
    try:
        pending = deque([pool.submit(first)])
        while pending:
            try:
                while len(pending) <= threads and (task := next(remaining, None)):
                    pending.append(pool.submit(task))
            except InputError:
                # A fault in an earlier row comes first, however many cores there are.
                yield from (future.result() for future in pending)
                raise
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
