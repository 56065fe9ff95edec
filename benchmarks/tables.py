"""One pass of FTRL over a table of 13 numbers and 26 hashed texts, against Vowpal Wabbit.

Each is a whole process that starts from its text, and then another that starts from its cache. Memory is
the most that a process holds beside mapped files. The rows are synthetic, and shaped like click logs.
"""

import compileall
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import psutil

import trainops
import trainops_cli

_NUMBERS, _TEXTS, _BITS, _ALPHA = 13, 26, 22, 0.05
_BLOCK = 50_000
_SPEC = f"""
variables:
  w: {{shape: [{1 << _BITS}]}}
  v: {{shape: [{_NUMBERS}]}}
feeds:
  numbers: {{columns: ["n*"], missing: 0}}
  texts: {{columns: ["t*"], buckets: {1 << _BITS}}}
  y: {{column: clicked}}
batch: {{file: rows.csv, feeds: [numbers, texts, y], size: 256}}
ops:
  losses: SigmoidCrossEntropyWithLogits(y, numbers @ v + Sum(w[texts], 1))
  train: {{op: Minimize, loss: Sum(losses), optimizer: Ftrl, lr: {_ALPHA}, l1: 0.1,
           initial_accumulator_value: 1}}
outputs:
  loss: {{mean: Mean(losses)}}
"""
_OURS = ["-m", "trainops_cli", "run-n", "spec.yaml", "--epochs", "1", "--every", str(10**9), "-q"]
_VW = f"-b {_BITS} --noconstant --loss_function logistic --ftrl --ftrl_alpha {_ALPHA} --ftrl_beta 1 --l1 0.1"
_VW_CACHED = "-d rows.vw --cache_file vw.cache"


class Result(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    loss: float


def write_rows(folder: Path, rows: int) -> None:
    """A tenth of the numbers are missing. The texts of a column have from ten to a million values."""
    random = np.random.default_rng(0)
    slopes, weights = random.normal(0, 0.3, _NUMBERS), random.normal(0, 0.3, 1 << 20)
    names = [*(f"n{i}" for i in range(_NUMBERS)), *(f"t{i}" for i in range(_TEXTS))]
    (folder / "spec.yaml").write_text(_SPEC)
    with open(folder / "rows.csv", "w") as csv, open(folder / "rows.vw", "w") as vw:
        print("clicked", *names, sep=",", file=csv)
        for start in range(0, rows, _BLOCK):
            count = min(_BLOCK, rows - start)
            numbers = random.normal(size=(count, _NUMBERS)).round(1) * (
                random.random((count, _NUMBERS)) > 0.1
            )
            values = (np.logspace(1, 6, _TEXTS) ** random.random((count, _TEXTS))).astype(np.int64)
            ids = (values * _TEXTS + np.arange(_TEXTS)) * 2654435761 % (1 << 32)
            labels = random.logistic(size=count) < numbers @ slopes + weights[ids >> 12].sum(1)
            for label, figures, row in zip(labels.tolist(), numbers.tolist(), ids.tolist(), strict=True):
                texts = "%08x," * _TEXTS % tuple(row)
                csv.write(f"{label:d},{','.join([str(x or '') for x in figures])},{texts[:-1]}\n")
                pairs = " ".join([f"{name}:{x}" for name, x in zip(names, figures, strict=False) if x])
                vw.write(f"{2 * label - 1} |n {pairs} |t {texts.replace(',', ' ')}\n")


def _measure(folder: Path, arguments: list[str], *, watch_memory: bool = False) -> Result:
    """Watching the memory takes time from the process, so it has runs of its own."""
    environment = {**os.environ, "TRAINOPS_CACHE": str(folder / "cache"), "TRAINOPS_CACHE_GB": "100"}
    with tempfile.TemporaryFile("w+") as output:
        before, start, peak = os.times(), time.perf_counter(), 0
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        while watch_memory and process.poll() is None:
            with suppress(psutil.Error):
                memory = psutil.Process(process.pid).memory_info()
                peak = max(peak, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.005)
        status = process.wait()
        seconds, after = time.perf_counter() - start, os.times()
        output.seek(0)
        text = output.read()
    if status:
        raise SystemExit(text[-3000:])
    found = re.search(r"average loss = (\S+)", text)
    loss = float(found[1]) if found else json.loads(text.splitlines()[-1])["loss"]
    return Result(seconds, sum(after[2:4]) - sum(before[2:4]), peak, loss)


def _vowpal_wabbit(options: str) -> list[str]:
    return ["-c", f"import vowpalwabbit; vowpalwabbit.Workspace('{_VW} {options}').finish()"]


def _cold(folder: Path, *, watch_memory: bool = False) -> Result:
    shutil.rmtree(folder / "cache", ignore_errors=True)
    return _measure(folder, _OURS, watch_memory=watch_memory)


def _repeat_rows(folder: Path, times: int) -> None:
    with open(folder / "rows.csv", "rb") as rows, open(folder / "more.csv", "wb") as more:
        more.write(rows.readline())
        start = rows.tell()
        for _ in range(times):
            rows.seek(start)
            shutil.copyfileobj(rows, more)
    (folder / "more.csv").replace(folder / "rows.csv")


@click.command(help=__doc__)
@click.option("--rows", default=1_000_000, show_default=True)
@click.option("--rounds", default=5, show_default=True, help="Runs of each contender, in turn.")
@click.option("--times", default=10, show_default=True, help="Also run on so many times the rows; 0 for not.")
def main(rows: int, rounds: int, times: int) -> None:
    # Installing compiles a package's bytecode; an editable install may have none.
    for package in (trainops, trainops_cli):
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as name:
        write_rows(folder := Path(name), rows)
        _measure(folder, _vowpal_wabbit(_VW_CACHED))
        jobs = {
            "trainops, from CSV": lambda: _cold(folder),
            "Vowpal Wabbit, from its text": lambda: _measure(folder, _vowpal_wabbit("-d rows.vw")),
            "trainops, from its cache": lambda: _measure(folder, _OURS),
            "Vowpal Wabbit, from its cache": lambda: _measure(folder, _vowpal_wabbit(_VW_CACHED)),
        }
        results: dict[str, list[Result]] = {job: [] for job in jobs}
        for _ in range(rounds):
            for job, run in jobs.items():
                results[job].append(run())
        peaks = {"trainops, from CSV": _cold(folder, watch_memory=True).peak_bytes}
        if times:
            _repeat_rows(folder, times)
            results[job := f"trainops, from CSV, {times} times the rows"] = [_cold(folder)]
            peaks[job] = _cold(folder, watch_memory=True).peak_bytes
    click.echo("| job | median | CPU time | memory | log loss |\n|---|--:|--:|--:|--:|")
    for job, found in results.items():
        seconds, cpu_seconds, _, loss = map(statistics.median, zip(*found, strict=True))
        memory = f"{peaks[job] >> 20} MiB" if job in peaks else ""
        click.echo(f"| {job} | {seconds:.2f} s | {cpu_seconds:.2f} s | {memory} | {loss:.4f} |")


if __name__ == "__main__":
    main()
