"""The one owner of threads: helpers that take chunks of a kernel's outer loop.

The caller takes chunks too, and waits only for those that a helper has begun. A helper that is
asleep or has lost its core therefore delays nothing, and results never depend on who ran what.
"""

import ctypes
import os
import threading
import time
from enum import IntEnum

from trainops.base.dtypes import INT64, Array
from trainops.base.memory import aligned_empty
from trainops.compiler.engine.native.assembly import Cell, Function, Word
from trainops.compiler.engine.native.jit import Source, compile_all, target

KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)

_SPINS_PER_YIELD = 128
# Long enough to bridge the Python between two calls of the driver.
_IDLE_NANOSECONDS = 2_000_000
_FRONT = 1 << 32


class _Word(IntEnum):
    """The words that a pool's threads share. Those written often have a cache line each."""

    KERNEL = 0
    ARGS = 1
    LENGTH = 2
    CHUNK = 3
    UNCLAIMED = 4  # The first unclaimed chunk times `_FRONT`, plus the last one's number + 1.
    UNFINISHED = 8
    SLEEPERS = 16
    OWNED = 24
    MUTEX = 32  # Room for a pthread mutex, and then for a condition variable, on any system.
    WAKE = 48
    COUNT = 64


_pools: dict[int, Array] = {}


def pool(threads: int) -> int:
    """The address of a pool with `threads` - 1 helpers, which lasts as long as the process."""
    if threads not in _pools:
        words = aligned_empty((_Word.COUNT,), INT64)
        words[:] = 0
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(words))  # Helpers read it even as the interpreter exits.
        libc = ctypes.CDLL(None)
        libc.pthread_mutex_init(words[_Word.MUTEX :].ctypes, None)
        libc.pthread_cond_init(words[_Word.WAKE :].ctypes, None)
        serve = KERNEL(compile_all([HELPER])[HELPER])
        for number in range(1, threads):
            threading.Thread(
                target=serve, args=(words.ctypes.data, 0, 0, number), name="trainops", daemon=True
            ).start()
        _pools[threads] = words
    return int(_pools[threads].ctypes.data)


def _abandon_pools() -> None:
    """A forked child has none of the helpers, so programs that it inherits find their pool taken."""
    for words in _pools.values():
        words[_Word.OWNED] = 1
    _pools.clear()


os.register_at_fork(after_in_child=_abandon_pools)


def now(f: Function) -> Word:
    """Nanoseconds on the monotonic clock."""
    moment = f.reserve("[2 x i64]")
    f.call("i32", "clock_gettime", ("i32", time.CLOCK_MONOTONIC), ("ptr", moment))
    return f.add(f.mul(f.word(moment), 10**9), f.word(moment, 1))


def _peek(f: Function, shared: str, word: _Word) -> str:
    return f.value(f"load atomic i64, ptr {f.at(shared, 'i64', word.value)} acquire, align 8")


def _change(f: Function, shared: str, word: _Word, op: str, value: Word) -> str:
    return f.value(f"atomicrmw {op} ptr {f.at(shared, 'i64', word.value)}, i64 {value} acq_rel")


def _take_chunks(f: Function, shared: str, thread: Word) -> None:
    """The caller is thread 0. It works from the front and helpers from the back, to keep their data."""
    from_front = thread == 0
    with f.forever() as none_left:
        unclaimed = _peek(f, shared, _Word.UNCLAIMED)
        front, back = f.binary("lshr", unclaimed, 32), f.binary("and", unclaimed, _FRONT - 1)
        f.jump(none_left, f.compare("uge", front, back))
        wanted, place = f.add(unclaimed, _FRONT if from_front else -1), f.at(shared, "i64", _Word.UNCLAIMED)
        swap = f.value(f"cmpxchg ptr {place}, i64 {unclaimed}, i64 {wanted} acq_rel monotonic")
        with f.when(f.value(f"extractvalue {{i64, i1}} {swap}, 1")):
            size = f.word(shared, _Word.CHUNK)
            begin = f.mul(front if from_front else f.sub(back, 1), size)
            end = f.least(f.add(begin, size), f.word(shared, _Word.LENGTH))
            f.invoke(f.pointer(shared, _Word.KERNEL), [f.pointer(shared, _Word.ARGS)], [begin, end, thread])
            _change(f, shared, _Word.UNFINISHED, "sub", 1)


def _spin(f: Function, spins: Cell) -> None:
    """Wait a moment, and now and then offer the core to another job."""
    f.call("void", target().pause)
    spins.set(f.add(spins.get(), 1))
    with f.when(f.compare("eq", f.binary("and", spins.get(), _SPINS_PER_YIELD - 1), 0)):
        f.call("i32", "sched_yield")


def _pthread(f: Function, shared: str, call: str, *words: _Word) -> None:
    f.call("i32", f"pthread_{call}", *(("ptr", f.at(shared, "i64", word.value)) for word in words))


def share(f: Function, shared: str, kernel: str, args: str, length: Word, chunk: Word) -> None:
    """Run a kernel over 0..length, in chunks on the pool if it is free and there are several."""
    done = f.label()
    with (
        f.when(f.compare("sgt", length, chunk)),
        f.when(f.compare("eq", _change(f, shared, _Word.OWNED, "xchg", 1), 0)),
    ):
        chunks = f.binary("udiv", f.add(length, f.sub(chunk, 1)), chunk)
        f.put(kernel, shared, _Word.KERNEL, "ptr")
        f.put(args, shared, _Word.ARGS, "ptr")
        for word, value in ((_Word.LENGTH, length), (_Word.CHUNK, chunk), (_Word.UNFINISHED, chunks)):
            f.put(value, shared, word)
        _change(f, shared, _Word.UNCLAIMED, "xchg", chunks)
        with f.when(f.compare("sgt", _peek(f, shared, _Word.SLEEPERS), 0)):
            # No lock is taken: a helper that misses this call hears the next.
            _pthread(f, shared, "cond_broadcast", _Word.WAKE)
        _take_chunks(f, shared, 0)
        spins = Cell(f, "i64", 0)
        with f.forever() as finished:
            f.jump(finished, f.compare("eq", _peek(f, shared, _Word.UNFINISHED), 0))
            _spin(f, spins)
        _change(f, shared, _Word.OWNED, "xchg", 0)
        f.jump(done)
    f.invoke(kernel, [args], [0, length, 0])
    f.start(done)


def _write_helper() -> Function:
    f = Function()
    spins = Cell(f, "i64", 0)
    with f.forever():
        _take_chunks(f, "%args", "%thread")
        deadline = f.add(now(f), _IDLE_NANOSECONDS)
        with f.forever() as called:
            unclaimed = _peek(f, "%args", _Word.UNCLAIMED)
            waiting = f.compare(
                "ult", f.binary("lshr", unclaimed, 32), f.binary("and", unclaimed, _FRONT - 1)
            )
            f.jump(called, waiting)
            _spin(f, spins)
            with f.when(f.compare("sgt", now(f), deadline)):
                _pthread(f, "%args", "mutex_lock", _Word.MUTEX)
                _change(f, "%args", _Word.SLEEPERS, "add", 1)
                _pthread(f, "%args", "cond_wait", _Word.WAKE, _Word.MUTEX)
                _change(f, "%args", _Word.SLEEPERS, "sub", 1)
                _pthread(f, "%args", "mutex_unlock", _Word.MUTEX)
                f.jump(called)
    return f


HELPER = Source(_write_helper)
