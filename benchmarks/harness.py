"""What a workload is, and how each contender is measured in a process of its own."""

import json
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

_REPEATS = 5


class Trial(NamedTuple):
    """`result` shows what was computed. Each call of `measure` gives the seconds of one step."""

    result: Sequence[float]
    measure: Callable[[], float]


@dataclass
class Workload:
    """`prepare` writes the inputs into a folder. Results must agree within the relative `tolerance`."""

    title: str
    prepare: Callable[[Path], None]
    contenders: Mapping[str, Callable[[Path], Trial]]
    tolerance: float = 1e-4


class Measurement(NamedTuple):
    result: list[float]
    seconds: list[float]
    peak_bytes: int


def timed(work: Callable[[], object], steps: int = 1) -> Callable[[], float]:
    def measure() -> float:
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) / steps

    return measure


def measure_here(contender: Callable[[Path], Trial], folder: Path) -> None:
    """Print one measurement as JSON. The first call warms up and compiles, and is not counted."""
    trial = contender(folder)
    _, *seconds = (trial.measure() for _ in range(1 + _REPEATS))
    peak = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    peak *= 1 if sys.platform == "darwin" else 1024
    print(json.dumps(Measurement([float(x) for x in trial.result], seconds, peak)))


def measure_apart(workload: str, contender: str, folder: Path) -> Measurement:
    command = [sys.executable, "-m", "benchmarks", workload, "--worker", contender, "--folder", str(folder)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent.parent)
    if done.returncode:
        raise SystemExit(f"{contender} failed on {workload}:\n{done.stderr[-3000:]}")
    return Measurement(*json.loads(done.stdout.splitlines()[-1]))


def median_seconds(rounds: Sequence[Measurement]) -> float:
    return statistics.median(seconds for each in rounds for seconds in each.seconds)


def format_seconds(seconds: float) -> str:
    scale, unit = next(((s, u) for s, u in ((1, "s"), (1e3, "ms")) if seconds * s >= 0.1), (1e6, "µs"))
    return f"{seconds * scale:.3g} {unit}"
