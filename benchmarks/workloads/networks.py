"""Training steps of small networks with Adam, on shuffled batches of synthetic images."""

import functools
import itertools
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from benchmarks.harness import Trial, Workload, timed
from benchmarks.workloads import ours
from benchmarks.workloads.peer_networks import LR, PEERS, SMALL_MLP, Network, Trainer, make_trainer

LARGE_MLP = Network("MLP 784-256-10, batch 128", (784,), (), (256, 10), batch=128, rows=8192, epochs=8)
CONV_NET = Network("conv net 16-32, batch 64", (28, 28, 1), (16, 32), (10,), batch=64, rows=2048, epochs=1)

_CHECKED_STEPS = 10


def prepare(net: Network, folder: Path) -> None:
    random = np.random.default_rng(0)
    labels = random.integers(0, 10, net.rows)
    images = random.random((net.rows, *net.image)) + 0.2 * random.random((10, *net.image))[labels]
    with h5py.File(folder / "data.h5", "w") as file:
        file["x"], file["y"] = (images - 0.6).astype(np.float32), labels
    shapes = [(3, 3, *pair) for pair in itertools.pairwise((net.image[-1], *net.filters))]
    flat = (
        math.prod(net.image[:2]) // 4 ** len(net.filters) * net.filters[-1] if net.filters else net.image[0]
    )
    with h5py.File(folder / "start.h5", "w") as file:
        for i, shape in enumerate([*shapes, *itertools.pairwise((flat, *net.widths))]):
            file[f"w{i}"] = random.normal(0, math.prod(shape[:-1]) ** -0.5, shape).astype(np.float32)
            file[f"b{i}"] = np.zeros(shape[-1], np.float32)
            for name, slot in itertools.product((f"w{i}", f"b{i}"), "mv"):
                file[f"train/{name}/{slot}"] = np.zeros_like(file[name])
        file["train/_count"] = 0


def spec_of(net: Network, folder: Path, *, shuffle: bool) -> dict[str, Any]:
    ops, h = dict[str, Any](), "x"
    for i in range(net.layers):
        if i < len(net.filters):
            ops[f"h{i}"] = f"MaxPool(Relu(Conv2D({h}, w{i}, 1, 'SAME') + b{i}), 2, 2, 'VALID')"
        else:
            linear = f"Reshape({h}, [Shape(x)[0], -1]) @ w{i} + b{i}"
            ops[f"h{i}"] = f"Relu({linear})" if i < net.layers - 1 else linear
        h = f"h{i}"
    ops["loss"] = f"Mean(SparseSoftmaxCrossEntropyWithLogits({h}, y))"
    ops["train"] = {"op": "Minimize", "loss": "loss", "optimizer": "Adam", "lr": LR}
    return {
        "variables": {name: {} for name in net.names},
        "feeds": {"x": {"key": "x"}, "y": {"key": "y"}},
        "batch": {
            "file": str(folder / "data.h5"),
            "feeds": ["x", "y"],
            "size": net.batch,
            "shuffle": shuffle,
        },
        "ops": ops,
        "outputs": ["loss"],
    }


def _trainops(net: Network, folder: Path) -> Trial:
    import trainops

    with trainops.Run(
        trainops.load_spec(spec_of(net, folder, shuffle=False)), restore=folder / "start.h5"
    ) as run:
        records, first_step = run.step(), time.time()
        losses = [record["loss"] for record in records + run.step(_CHECKED_STEPS - 1)]
    stepping = ours.stepping(spec_of(net, folder, shuffle=True), folder, net.steps, folder / "start.h5")
    return Trial(losses, stepping, first_step)


def _peer(make: Callable[..., Trainer], net: Network, folder: Path) -> Trial:
    trainer = make_trainer(functools.partial(make, net), folder)
    losses = trainer.run(np.arange(_CHECKED_STEPS * net.batch).reshape(-1, net.batch))
    random, rows = np.random.default_rng(1), np.tile(np.arange(net.rows), (net.epochs, 1))
    return Trial(
        list(losses),
        timed(lambda: trainer.run(random.permuted(rows, axis=1).reshape(-1, net.batch)), net.steps),
    )


def _workload(net: Network) -> Workload:
    contenders: dict[str, Callable[[Path], Trial]] = {"trainops": functools.partial(_trainops, net)}
    contenders |= {name: functools.partial(_peer, make, net) for name, make in PEERS.items()}
    # The peers place Adam's epsilon differently, which shows in the fourth digit.
    return Workload(f"step, {net.title}", functools.partial(prepare, net), contenders, 2e-3, net.operations)


SMALL, LARGE, CONV = map(_workload, (SMALL_MLP, LARGE_MLP, CONV_NET))
