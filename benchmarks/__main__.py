"""Run each workload on trainops and on its peers, check that they agree, and print medians and ratios."""

import math
import tempfile
from pathlib import Path

import click

from benchmarks.harness import Measurement, format_seconds, measure_apart, measure_here, median_seconds
from benchmarks.workloads import WORKLOADS


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(WORKLOADS)))
@click.option("--rounds", default=3, show_default=True, help="Fresh processes for each contender, in turn.")
@click.option("--peer", "peers", multiple=True, help="Compare with this peer only. Repeatable.")
@click.option("--worker", hidden=True)
@click.option("--folder", type=Path, hidden=True)
def main(
    names: tuple[str, ...], rounds: int, peers: tuple[str, ...], worker: str | None, folder: Path
) -> None:
    if worker:
        measure_here(WORKLOADS[names[0]].contenders[worker], folder)
        return
    click.echo(
        "| workload | contender | median | its time ÷ trainops' | peak memory |\n|---|---|--:|--:|--:|"
    )
    for name in names or WORKLOADS:
        _compare(name, rounds, peers)


def _compare(name: str, rounds: int, peers: tuple[str, ...]) -> None:
    workload = WORKLOADS[name]
    found: dict[str, list[Measurement]] = {
        x: [] for x in workload.contenders if not peers or x in ("trainops", *peers)
    }
    with tempfile.TemporaryDirectory() as folder:
        workload.prepare(Path(folder))
        for _ in range(rounds):
            for contender, measurements in found.items():
                measurements.append(measure_apart(name, contender, Path(folder)))
    ours, title = found["trainops"], workload.title
    for contender, measurements in found.items():
        result = measurements[0].result
        pairs = zip(result, ours[0].result, strict=bool(result))
        if not all(math.isclose(a, b, rel_tol=workload.tolerance) for a, b in pairs):
            raise SystemExit(f"{name}: {contender} computed {result}, but trainops {ours[0].result}")
        seconds, peak = median_seconds(measurements), max(each.peak_bytes for each in measurements)
        ratio = seconds / median_seconds(ours)
        click.echo(f"| {title} | {contender} | {format_seconds(seconds)} | {ratio:.2f} | {peak >> 20} MiB |")
        title = ""


main()
