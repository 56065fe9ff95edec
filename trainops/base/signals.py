"""Signals as requests: a handler only takes note, except where nothing could be lost by stopping."""

import os
import select
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Self

# Schedulers warn of a time limit with SIGXCPU or SIGUSR2, as well as with SIGTERM.
STOPS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXCPU, signal.SIGUSR2)
REQUESTS = (*STOPS, signal.SIGUSR1)

# How long a request waits for the reader of a full pipe.
_PATIENCE_SECONDS = 0.5


class Stopped(BaseException):
    """The signal `number` broke into work that can be abandoned."""

    def __init__(self, number: int) -> None:
        self.number = number


class Signals:
    """While entered in the main thread, notes any of `STOPS` in `stop`, and SIGUSR1 in `save`.

    A reader that has stalled delays neither for long. After a stop, what one of the `streams` will
    not take is dropped, and the stream is listed in `stalled`. For a save, see `while_writing`.
    """

    def __init__(self) -> None:
        self.stop = 0
        self.save = False
        self.streams = {1, 2}
        self.stalled: set[int] = set()
        self._abandonable = False
        self._save_now: Callable[[], None] | None = None
        self._has_alarm = False
        self._undo = ExitStack()

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in REQUESTS:
                is_under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
                if not is_under_nohup:
                    self._handle(number, self._note)
            # The command holds these back until now, so that an early request is not lost.
            held_back = signal.pthread_sigmask(signal.SIG_BLOCK, ())
            self._undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, held_back)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, REQUESTS)
        return self

    def __exit__(self, *exception: object) -> None:
        self._undo.close()

    def _handle(self, number: int, handler: Callable[[int], None]) -> None:
        previous = signal.signal(number, lambda number, _frame: handler(number))
        self._undo.callback(signal.signal, number, signal.SIG_DFL if previous is None else previous)

    def _note(self, number: int) -> None:
        if number == signal.SIGUSR1:
            self.save = True
        else:
            self.stop = self.stop or number
        if not self._has_alarm:
            self._has_alarm = True
            self._handle(signal.SIGALRM, self._lose_patience)
            self._undo.callback(signal.setitimer, signal.ITIMER_REAL, 0)
        if not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.setitimer(signal.ITIMER_REAL, _PATIENCE_SECONDS, _PATIENCE_SECONDS)
        self._break_in()

    def _break_in(self) -> None:
        if self.stop and self._abandonable:
            self._abandonable = False
            raise Stopped(self.stop)

    def _lose_patience(self, _number: int) -> None:
        if self.stop:
            for stream in self.streams - self.stalled:
                self._divert_if_full(stream)
        elif not self.save:
            signal.setitimer(signal.ITIMER_REAL, 0)
        elif save_now := self._save_now:
            self.save = False
            with self.while_writing(None):  # The alarm rings again during a long save.
                save_now()

    def _divert_if_full(self, stream: int) -> None:
        """Python retries the write that the alarm interrupted, which then goes nowhere."""
        with suppress(OSError, ValueError), open(os.devnull, "wb") as nowhere:
            if not select.select([], [stream], [], 0)[1]:
                self.stalled.add(stream)
                if stream in (1, 2):
                    self._undo.callback(os.close, original := os.dup(stream))
                    self._undo.callback(os.dup2, original, stream)
                os.dup2(nowhere.fileno(), stream)

    @contextmanager
    def abandonable(self) -> Iterator[None]:
        """Work that a stop signal ends at once, with `Stopped`."""
        self._abandonable = True
        try:
            self._break_in()
            yield
        finally:
            self._abandonable = False

    @contextmanager
    def while_writing(self, save_now: Callable[[], None] | None) -> Iterator[None]:
        """A write to a stream. Should it stall, a request to save is met by calling `save_now`."""
        outer, self._save_now = self._save_now, save_now
        try:
            yield
        finally:
            self._save_now = outer


@contextmanager
def interrupt_deferred() -> Iterator[None]:
    """Put off a KeyboardInterrupt until the block has ended."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    interrupts = []
    signal.signal(signal.SIGINT, lambda number, _frame: interrupts.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupts:
        raise KeyboardInterrupt
