"""Two one-thread MPI ranks against one, on the 784-256-10 MLP with a batch of 1,024.

Also measures what the ranks exchange in a step, and how long a collective takes, and from those
estimates the speed-up on more ranks. With --shards, one rank and two must reach the same loss exactly.
"""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import click
import numpy as np

import trainops
from benchmarks.harness import format_seconds
from trainops.session.distributed.link import Link

_ROWS = 16_384
_STEPS = 100
_REPEATS = 5

# For the estimate: bytes a second, and the seconds of a small sum between two nodes.
_NETWORKS = {"100 Gb/s, 20 µs": (12.5e9, 20e-6), "10 Gb/s, 100 µs": (1.25e9, 100e-6)}


def _spec(folder: Path, shards: int | None) -> trainops.Spec:
    return trainops.load_spec(
        {
            "variables": {
                "w1": {"shape": [784, 256], "init": "he_normal"},
                "b1": {"shape": [256]},
                "w2": {"shape": [256, 10], "init": "glorot_uniform"},
                "b2": {"shape": [10]},
            },
            "feeds": {name: {"file": str(folder / f"{name}.npy")} for name in "xy"},
            "batch": {"feeds": ["x", "y"], "size": 1024, "shuffle": True}
            | ({"shards": shards} if shards else {}),
            "ops": {
                "loss": "Mean(SparseSoftmaxCrossEntropyWithLogits(Relu(x @ w1 + b1) @ w2 + b2, y))",
                "train": {"op": "Minimize", "loss": "loss", "optimizer": "Adam", "lr": 1e-3},
            },
            "outputs": ["loss"],
        }
    )


def _exchange_seconds(link: Link, count: int) -> float:
    (terms, sums), seconds = np.zeros((2, count), np.float32), []
    for _ in range(500):
        start = time.perf_counter()
        link.add(link.size, terms[None], sums)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def _work(folder: Path, shards: int | None) -> None:
    """What each rank runs. Rank 0 prints its measurements as JSON."""
    link, out, spec = Link(), folder / "records.jsonl", _spec(folder, shards)
    options = {"threads": 1, "distributed": link.size > 1, "out": out}
    seconds = [trainops.train(spec, n=_STEPS, **options).seconds / _STEPS for _ in range(_REPEATS)]
    found = {"seconds": seconds}
    if link.rank == 0:
        found["loss"] = json.loads(out.read_text().splitlines()[-1])["loss"]
    if link.size == 1:
        found["update"] = trainops.train(spec, n=_STEPS, profile=True, **options).profile["train"] / _STEPS
    else:
        with mock.patch.object(Link, "add", autospec=True, side_effect=Link.add) as add:
            trainops.train(_spec(folder, None), n=1, **options)
        sent = [sum(x.nbytes for x in call.args[2:]) // 2 for call in add.call_args_list]
        latency, whole = (_exchange_seconds(link, count) for count in (1, sum(sent) // 4))
        found |= {"sent": sent, "latency": latency, "exchange": whole}
    if link.rank == 0:
        click.echo(json.dumps(found))


def _launch(ranks: int, folder: str, shards: int | None) -> dict:
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if mpiexec is None:
        raise SystemExit("this needs mpiexec; 'pip install mpich' gives one")
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", "benchmarks.ranks", "--worker", folder]
    command += ["--shards", str(shards)] if shards else []
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=Path(__file__).parent.parent)
    return json.loads(done.stdout)


@click.command(help=__doc__)
@click.option("--rounds", default=3, show_default=True, help="Fresh launches of each, in turn.")
@click.option("--shards", type=int, help="Cut each batch into this many shards.")
@click.option("--worker", type=Path, hidden=True)
def main(rounds: int, shards: int | None, worker: Path | None) -> None:
    if worker:
        _work(worker, shards)
        return
    with tempfile.TemporaryDirectory() as folder:
        x = np.random.default_rng(0).standard_normal((_ROWS, 784), np.float32)
        np.save(f"{folder}/x.npy", x)
        np.save(f"{folder}/y.npy", x[:, :10].argmax(1))
        one, two = zip(*([_launch(n, folder, shards) for n in (1, 2)] for _ in range(rounds)), strict=True)
    if not math.isclose(one[0]["loss"], two[0]["loss"], rel_tol=0 if shards else 1e-3):
        raise SystemExit(f"one rank reached a loss of {one[0]['loss']}, but two {two[0]['loss']}")
    alone, shared = (statistics.median(s for each in runs for s in each["seconds"]) for runs in (one, two))
    latency, whole = (statistics.median(each[key] for each in two) for key in ("latency", "exchange"))
    update, sent = statistics.median(each["update"] for each in one), two[0]["sent"]
    rows = {
        "a step on one rank": format_seconds(alone),
        "a step on two ranks": format_seconds(shared),
        "speed-up": f"{alone / shared:.2f}",
        "the update, which every rank repeats": format_seconds(update),
    }
    exchange = {
        "summed in a step": f"{sum(sent):,} bytes in {len(sent)} exchange",
        "a sum of those bytes": format_seconds(whole),
        "a sum of one number": format_seconds(latency),
    }
    click.echo("| measured | median |\n|---|--:|")
    for name, value in (rows if shards else rows | exchange).items():
        click.echo(f"| {name} | {value} |")
    if not shards:
        _estimate(alone, 2 * (shared - update - whole), update, sum(sent))


def _estimate(alone: float, divisible: float, update: float, size: int) -> None:
    click.echo(f"\n| ranks | {' | '.join(f'estimate at {name}' for name in _NETWORKS)} |\n|--:|--:|--:|")
    for ranks in (4, 8, 16, 32, 64):
        steps = (
            divisible / ranks + update + 2 * size * (1 - 1 / ranks) / bandwidth + latency * math.log2(ranks)
            for bandwidth, latency in _NETWORKS.values()
        )
        click.echo(f"| {ranks} | {' | '.join(f'{alone / step:.1f}' for step in steps)} |")


if __name__ == "__main__":
    main()
