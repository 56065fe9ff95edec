"""Run each workload on trainops and on its peers, check that they agree, and print medians and ratios."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from benchmarks.harness import Worker, Workload, format_seconds, measure_in_turn, serve
from benchmarks.peak import peak_rate
from benchmarks.workloads import WORKLOADS

_HEADER = """\
| workload | contender | median | its time ÷ trainops' | share of peak | peak memory | first step (uncached) |
|---|---|--:|--:|--:|--:|--:|"""
_PEERS = sorted({name for workload in WORKLOADS.values() for name in workload.contenders})


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option(
    "--rounds", default=9, type=click.IntRange(1), show_default=True, help="The most turns of each."
)
@click.option("--peer", "peers", multiple=True, type=click.Choice(_PEERS), help="This peer only. Repeatable.")
@click.option("--worker", hidden=True)
@click.option("--folder", type=Path, hidden=True)
def main(
    names: tuple[str, ...], rounds: int, peers: tuple[str, ...], worker: str | None, folder: Path | None
) -> None:
    if folder and worker:
        serve(lambda: WORKLOADS[names[0]].contenders[worker](folder))
    elif folder:
        WORKLOADS[names[0]].prepare(folder)
    else:
        peak = peak_rate()
        click.echo(f"The cores' peak rate is {peak / 1e9:.0f} GFLOP/s.\n\n{_HEADER}")
        for name in names or WORKLOADS:
            _compare(name, rounds, peers, peak)


def _compare(name: str, rounds: int, peers: tuple[str, ...], peak: float) -> None:
    workload = WORKLOADS[name]
    contenders = [x for x in workload.contenders if not peers or x in ("trainops", *peers)]
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "benchmarks", name, "--folder", folder]
        os.environ["TRAINOPS_CACHE"] = f"{folder}/cache-of-preparing"
        subprocess.run([sys.executable, *command], cwd=Path(__file__).parent.parent, check=True)
        os.environ["TRAINOPS_CACHE"] = f"{folder}/cache"
        commands, uncached = {x: [*command, "--worker", x] for x in contenders}, None
        if workload.operations:
            with Worker(commands["trainops"]) as filling_the_cache:
                uncached = filling_the_cache.seconds_to_first_step
        workers = measure_in_turn(commands, rounds)
    _check(name, workers)
    for contender in workers:
        click.echo(f"| {' | '.join(_row(workload, contender, workers, peak, uncached))} |")


def _check(name: str, workers: Mapping[str, Worker]) -> None:
    ours = workers["trainops"].result
    for contender, worker in workers.items():
        pairs = zip(worker.result, ours, strict=bool(worker.result))
        if not all(math.isclose(a, b, rel_tol=WORKLOADS[name].tolerance) for a, b in pairs):
            raise SystemExit(f"{name}: {contender} computed {worker.result}, but trainops {ours}")


def _row(
    workload: Workload, contender: str, workers: Mapping[str, Worker], peak: float, uncached: float | None
) -> list[str]:
    worker, operations = workers[contender], workload.operations
    title, memory, first_step = "", f"{worker.peak_bytes >> 20} MiB", ""
    if contender == "trainops":
        title = workload.title + f"; {operations / 1e9:.3g} GFLOP" * bool(operations)
        if "PyTorch" in workers:
            memory += f", {worker.peak_bytes / workers['PyTorch'].peak_bytes:.2f} of PyTorch's"
        if uncached:
            first_step = f"{worker.seconds_to_first_step:.2f} s ({uncached:.2f} s)"
    ratio = f"{worker.median / workers['trainops'].median:.2f}"
    share = f"{operations / worker.median / peak:.0%}" if operations else ""
    return [title, contender, format_seconds(worker.median), ratio, share, memory, first_step]


main()
