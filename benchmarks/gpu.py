"""The `cuda` engine beside PyTorch on one GPU: a large Adam update, and the 784-256-10 step."""

import functools
import math
import statistics
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click
import numpy as np

import trainops
from benchmarks.harness import Trial, format_seconds, timed
from benchmarks.workloads import networks
from benchmarks.workloads.peer_networks import LR, read_arrays

_REPEATS = 5
_ADAM_STEPS = 200
_CHECKED_STEPS = 10
# Adam reads the weight, two slots and the gradient, and writes the first three. A copy reads and writes.
_ADAM_BYTES, _COPY_BYTES = 7 * 4, 2 * 4
_NET = networks.LARGE_MLP


def _finished(work: Callable[[], object], repeats: int = 1, steps: int = 1) -> Callable[[], float]:
    """PyTorch returns before the GPU is done; trainops does not."""
    import torch

    def run() -> None:
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()

    return timed(run, repeats * steps)


def _our_adam(size: int) -> Trial:
    spec = {
        "variables": {name: {"shape": [size], "init": float(name == "g")} for name in "wmvg"},
        "ops": {"train": "ResourceApplyAdam(w, m, v, 0.9 ** step, 0.999 ** step, 1e-3, 0.9, 0.999, 1e-8, g)"},
        "outputs": {"last": "w[-1]"},
    }
    run = trainops.Run(trainops.load_spec(spec), engine="cuda")
    values = [record["last"] for record in run.step(_CHECKED_STEPS)]
    return Trial(values, timed(lambda: run.step(_ADAM_STEPS, every=_ADAM_STEPS), _ADAM_STEPS))


def _torch_adam(size: int) -> Trial:
    import torch

    w = torch.zeros(size, device="cuda", requires_grad=True)
    w.grad = torch.ones_like(w)
    adam, values = torch.optim.Adam([w], 1e-3, fused=True), []
    for _ in range(_CHECKED_STEPS):
        adam.step()
        values.append(w[-1].item())
    return Trial(values, _finished(adam.step, _ADAM_STEPS))


def _copy_seconds(size: int) -> float:
    import torch

    source, target = (torch.ones(size, device="cuda") for _ in range(2))
    return _median(_finished(lambda: target.copy_(source), _ADAM_STEPS))


def _our_network(folder: Path) -> Trial:
    def started(*, shuffle: bool) -> trainops.Run:
        spec = trainops.load_spec(networks.spec_of(_NET, folder, shuffle=shuffle))
        return trainops.Run(spec, restore=folder / "start.h5", engine="cuda")

    losses = [record["loss"] for record in started(shuffle=False).step(_CHECKED_STEPS)]
    return Trial(losses, timed(functools.partial(started(shuffle=True).step, _NET.steps), _NET.steps))


def _torch_network(folder: Path) -> Trial:
    """Eager, with fused Adam and its data on the GPU. It fetches its losses only at the end."""
    import torch

    arrays = read_arrays(folder / "start.h5") | read_arrays(folder / "data.h5")
    x, y, *params = (torch.tensor(arrays[name], device="cuda") for name in ("x", "y", *_NET.names))
    w0, b0, w1, b1 = (tensor.requires_grad_() for tensor in params)
    adam = torch.optim.Adam(params, LR, fused=True)

    def train(order: Any) -> list[float]:
        losses = []
        for rows in torch.tensor(order.reshape(-1, _NET.batch), device="cuda"):
            logits = torch.addmm(b1, torch.addmm(b0, x[rows], w0).relu(), w1)
            loss = torch.nn.functional.cross_entropy(logits, y[rows])
            adam.zero_grad()
            loss.backward()
            adam.step()
            losses.append(loss.detach())
        return list(torch.stack(losses).tolist())

    random, epochs = np.random.default_rng(1), np.tile(np.arange(_NET.rows), (_NET.epochs, 1))
    return Trial(
        train(np.arange(_CHECKED_STEPS * _NET.batch)),
        _finished(lambda: train(random.permuted(epochs, axis=1)), steps=_NET.steps),
    )


def _median(measure: Callable[[], float]) -> float:
    _warm_up, *seconds = (measure() for _ in range(1 + _REPEATS))
    return statistics.median(seconds)


def _compare(title: str, trials: Mapping[str, Trial]) -> float:
    """Print a row for each contender. Returns the seconds that trainops takes."""
    seconds = {name: _median(trial.measure) for name, trial in trials.items()}
    for name, trial in trials.items():
        pairs = zip(trial.result, trials["trainops"].result, strict=True)
        # The two place Adam's epsilon differently, which shows in the fourth digit.
        if not all(math.isclose(a, b, rel_tol=2e-3) for a, b in pairs):
            raise SystemExit(f"{title}: {name} computed {trial.result}, unlike trainops")
        ratio = seconds[name] / seconds["trainops"]
        click.echo(f"| {title} | {name} | {format_seconds(seconds[name])} | {ratio:.2f} |")
    return seconds["trainops"]


@click.command(help=__doc__)
@click.option("--size", default=256 << 20, show_default=True, help="Values in the Adam update.")
def main(size: int) -> None:
    import torch

    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a GPU, and a PyTorch built for CUDA")
    click.echo(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    click.echo("| workload | contender | median | its time ÷ trainops' |\n|---|---|--:|--:|")
    adam = _compare(f"Adam on {size:,} values", {"trainops": _our_adam(size), "PyTorch": _torch_adam(size)})
    with tempfile.TemporaryDirectory() as name:
        networks.prepare(_NET, folder := Path(name))
        theirs = _torch_network(folder)  # First, because a run keeps its checkpoint open.
        _compare(f"step, {_NET.title}", {"trainops": _our_network(folder), "PyTorch": theirs})
    ours, copy = size * _ADAM_BYTES / adam, size * _COPY_BYTES / _copy_seconds(size)
    click.echo(f"\nAdam moves {ours / 1e9:.0f} GB/s: {ours / copy:.0%} of a copy's {copy / 1e9:.0f} GB/s.")


if __name__ == "__main__":
    main()
