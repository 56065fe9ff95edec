"""Signals as requests: a handler only takes note, except where nothing could be lost by stopping."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

_PATIENCE_SECONDS = 0.5


class Stopped(BaseException):
    """A stop signal broke into work that can be abandoned."""


class Signals:
    """While entered in the main thread, notes SIGTERM and SIGINT in `stop`, and SIGUSR1 in `save`."""

    def __init__(self) -> None:
        self.stop: int | None = None
        self.save = False
        self._patience: float | None = None
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1):
                self._previous[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        if signal.SIGALRM in self._previous:
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        if number == signal.SIGUSR1:
            self.save = True
        else:
            self.stop = self.stop or number
            self._break_in()

    def _break_in(self) -> None:
        if self._patience == 0:
            self._give_up()
        elif self._patience:
            self._previous.setdefault(signal.SIGALRM, signal.signal(signal.SIGALRM, self._give_up))
            signal.setitimer(signal.ITIMER_REAL, self._patience)

    def _give_up(self, *_: object) -> None:
        if self._patience is not None:
            self._patience = None
            raise Stopped

    @contextmanager
    def abandonable(self, *, patient: bool = False) -> Iterator[None]:
        """Work that a stop signal ends with `Stopped`: at once, or if `patient`, should it take long."""
        self._patience = _PATIENCE_SECONDS if patient else 0
        try:
            if self.stop:
                self._break_in()
            yield
        finally:
            self._patience = None
