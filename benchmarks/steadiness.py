"""What must stay true beside raw speed: no slow-down, flat memory, fair sharing, a quick --help."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import trainops
from benchmarks.harness import format_seconds, timed
from benchmarks.workloads import networks

_COMMAND = (sys.executable, "-m", "trainops_cli")


def _peak_mebibytes(folder: Path, spec: object, steps: int) -> float:
    (folder / "spec.yaml").write_text(json.dumps(spec))
    process = subprocess.Popen(
        [*_COMMAND, "run-n", "spec.yaml", "-n", str(steps), "--out", "out.jsonl"], cwd=folder
    )
    return os.wait4(process.pid, 0)[2].ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def _small(folder: Path) -> dict[str, object]:
    """The small MLP with half of its hidden units dying in the first steps."""
    networks.prepare(networks.SMALL_MLP, folder)
    spec = networks.spec_of(networks.SMALL_MLP, folder, shuffle=True)
    shapes = {"w0": [64, 32], "b0": [32], "w1": [32, 10], "b1": [10]}
    spec["variables"] = {name: {"shape": shape, "init": {"normal": 0.1}} for name, shape in shapes.items()}
    spec["ops"]["h0"] = "Relu(x @ w0 + b0 - 100 * (Range(0, 32) % 2) * (step > 10))"
    return spec


def _dead_units(folder: Path) -> Iterator[str]:
    run = trainops.Run(trainops.load_spec(_small(folder)))
    run.step(10)
    seconds = [timed(lambda: run.step(500, every=500), 500)() for _ in range(400)]
    early, late = statistics.median(seconds[:10]), statistics.median(seconds[-10:])
    dead = int(np.sum(run.read("train/b0/m") == 0))
    times = f"{format_seconds(early)}, {format_seconds(late)}"
    yield f"step at first, and after 200,000 with {dead} dead units | {times}"


def _memory(folder: Path) -> Iterator[str]:
    peaks = [_peak_mebibytes(folder, _small(folder), steps) for steps in (10_000, 1_000_000)]
    yield f"peak memory of 10,000 and of 1,000,000 recorded steps | {peaks[0]:.0f} MiB, {peaks[1]:.0f} MiB"
    ops = {"train": "ResourceApplyAdam(w, m, v, 0.5, 0.5, 1e-3, 0.9, 0.999, 1e-8, g)"}
    idle, full = (
        _peak_mebibytes(
            folder, {"variables": {x: {"shape": [size], "init": 1} for x in "wmvg"}, "ops": ops}, 3
        )
        for size in (1, 32 << 20)
    )
    yield f"peak memory of Adam on 512 MiB of tensors, and on none | {full:.0f} MiB, {idle:.0f} MiB"


def _sharing(folder: Path) -> Iterator[str]:
    networks.prepare(networks.LARGE_MLP, folder)
    (folder / "spec.yaml").write_text(json.dumps(networks.spec_of(networks.LARGE_MLP, folder, shuffle=True)))
    command = [*_COMMAND, "run-n", "spec.yaml", "-n", "6000", "--restore", "start.h5", "--quiet"]

    def slowest_of(jobs: int) -> float:
        start = time.perf_counter()
        for process in [
            subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) for _ in range(jobs)
        ]:
            process.wait()
        return time.perf_counter() - start

    yield f"speed of each of two jobs at once, against one alone | {slowest_of(1) / slowest_of(2):.2f}"


def _help(_folder: Path) -> Iterator[str]:
    measure = timed(lambda: subprocess.run([*_COMMAND, "--help"], stdout=subprocess.DEVNULL, check=True))
    yield f"`trainops --help` | {statistics.median(measure() for _ in range(11)):.3f} s"


if __name__ == "__main__":
    print("| check | result |\n|---|--:|")
    # Memory comes first: a child's peak starts from its parent's.
    for check in (_memory, _dead_units, _sharing, _help):
        with tempfile.TemporaryDirectory() as scratch:
            for line in check(Path(scratch)):
                print(f"| {line} |", flush=True)
