"""What a workload is, and how its contenders are measured: each in a process of its own, and in turn."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

# A contender that has had this many turns, and this much time, takes no more.
_LEAST_TURNS = 3
_ENOUGH_SECONDS = 6
# The threads of the one before spin for a while.
_PAUSE_SECONDS = 0.05


class Trial(NamedTuple):
    """`result` shows what was computed. Each call of `measure` gives the seconds of one step.

    `first_step` is the `time.time()` at which the process had taken its first.
    """

    result: Sequence[float]
    measure: Callable[[], float]
    first_step: float | None = None


@dataclass
class Workload:
    """`prepare` writes the inputs into a folder. Results must agree within the relative `tolerance`.

    `operations` counts the multiplications and additions that a step's products and convolutions need.
    """

    title: str
    prepare: Callable[[Path], None]
    contenders: Mapping[str, Callable[[Path], Trial]]
    tolerance: float = 1e-4
    operations: int = 0


def timed(work: Callable[[], object], steps: int = 1) -> Callable[[], float]:
    def measure() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) / steps

    return measure


def serve(contender: Callable[[], Trial]) -> None:
    """The other end of a `Worker`. The first measurement warms up, and is not counted."""
    with open(os.dup(1), "w", buffering=1) as replies:
        os.dup2(2, 1)
        trial = contender()
        trial.measure()
        print(json.dumps([[float(x) for x in trial.result], trial.first_step]), file=replies)
        for _ in sys.stdin:
            print(json.dumps([trial.measure(), _peak_bytes()]), file=replies)


def _peak_bytes() -> int:
    """Linux starts a child's peak at its parent's, so the process that starts the workers must stay small."""
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return peak * (1 if sys.platform == "darwin" else 1024)


class Worker:
    """A contender's process, which sleeps between its turns. `arguments` are Python's."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments, self._spent = arguments, 0.0
        self.seconds: list[float] = []
        self.peak_bytes = 0

    def __enter__(self) -> Self:
        self._errors, started = tempfile.TemporaryFile("w+"), time.time()
        self._process = subprocess.Popen(
            [sys.executable, *self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            cwd=Path(__file__).parent.parent,
        )
        self.result, first_step = self._reply()
        self.seconds_to_first_step = first_step and first_step - started
        return self

    def __exit__(self, *exception: object) -> None:
        with self._errors, suppress(BrokenPipeError):
            self._process.communicate()

    def _reply(self) -> Any:
        if not (line := self._process.stdout.readline()):
            ending = f"{' '.join(self._arguments)} ended with status {self._process.wait()}"
            self._errors.seek(0)
            raise SystemExit(f"{ending}:\n{self._errors.read()[-3000:]}")
        return json.loads(line)

    def take_turn(self) -> None:
        if len(self.seconds) < _LEAST_TURNS or self._spent < _ENOUGH_SECONDS:
            time.sleep(_PAUSE_SECONDS)
            start = time.perf_counter()
            print(file=self._process.stdin, flush=True)
            seconds, self.peak_bytes = self._reply()
            self.seconds.append(seconds)
            self._spent += time.perf_counter() - start

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


def measure_in_turn(commands: Mapping[str, Sequence[str]], rounds: int) -> dict[str, Worker]:
    """Turns are short and alternate, so that a machine whose speed drifts treats all alike."""
    with ExitStack() as running:
        workers = {name: running.enter_context(Worker(arguments)) for name, arguments in commands.items()}
        for _ in range(rounds):
            for worker in workers.values():
                worker.take_turn()
    return workers


def format_seconds(seconds: float) -> str:
    scale, unit = next(((s, u) for s, u in ((1, "s"), (1e3, "ms")) if seconds * s >= 1), (1e6, "µs"))
    return f"{seconds * scale:.3g} {unit}" if seconds * scale < 999 else f"{seconds * scale:.0f} {unit}"
