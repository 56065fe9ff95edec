"""Training steps of ResNet-20, an LSTM and a transformer. The peers start from trainops's initial weights."""

import functools
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import h5py
import numpy as np

from benchmarks.harness import Trial, Workload, timed
from benchmarks.workloads import deep_jax, deep_tensorflow, deep_torch
from benchmarks.workloads.peer_networks import LR, Arrays, Trainer, make_trainer

if TYPE_CHECKING:
    from trainops import Spec

_HERE = Path(__file__).parent
_STEPS = 4
_PEERS = {
    "PyTorch": functools.partial(deep_torch.trainer, compiled=False),
    "torch.compile": functools.partial(deep_torch.trainer, compiled=True),
    "JAX": deep_jax.trainer,
    "TensorFlow": deep_tensorflow.trainer,
}


class Model(NamedTuple):
    """`x` and `y` are the shapes of a batch. With `tokens`, `x` holds classes as `y` does."""

    name: str
    title: str
    spec: Path
    x: tuple[int, ...]
    y: tuple[int, ...]
    classes: int
    operations: int
    tokens: bool = False
    settings: Mapping[str, object] = {}


def _resnet_operations() -> int:
    """The stem needs no gradient of its input. Each halving of the side doubles the filters."""
    stem, usual = 32 * 32 * 27 * 16, 32 * 32 * 9 * 16 * 16
    halving = usual // 2 + usual // 18
    return 2 * 64 * (2 * stem + 3 * (16 * usual + 2 * halving + 64 * 10))


RESNET = Model(
    "resnet",
    "ResNet-20, batch 64 of 32x32",
    _HERE.parents[1] / "configs" / "resnet20.yaml",
    (64, 32, 32, 3),
    (64,),
    10,
    _resnet_operations(),
    settings={
        "feeds.x": {"key": "x"},
        "feeds.y": {"key": "y"},
        "feeds.side": 32,
        "feeds.white": 1,
        "feeds.lr": LR,
        "batch.shuffle": False,
        "validate": None,
    },
)
LSTM = Model(
    "lstm",
    "LSTM, 256 times, 64 into 128, batch 32",
    _HERE / "lstm.yaml",
    (32, 256, 64),
    (32, 256),
    10,
    2 * 32 * 256 * (2 * 64 * 512 + 3 * 128 * (512 + 10)),
)
# Causal attention needs half of its two products.
TRANSFORMER = Model(
    "transformer",
    "transformer, 4 blocks of 256, 4 x 256 tokens",
    _HERE / "transformer.yaml",
    (4, 256),
    (4, 256),
    256,
    2 * 3 * 4 * 256 * 256 * 256 * (4 * (12 + 1) + 1),
    tokens=True,
)


def spec_of(model: Model, folder: Path) -> "Spec":
    import trainops

    return trainops.load_spec(model.spec, settings=model.settings, data=folder / "data.h5")


def prepare(model: Model, folder: Path) -> None:
    import trainops

    random = np.random.default_rng(0)
    x, y = ((_STEPS * rows, *row) for rows, *row in (model.x, model.y))
    with h5py.File(folder / "data.h5", "w") as file:
        file["x"] = random.integers(model.classes, size=x) if model.tokens else random.random(x, np.float32)
        file["y"] = random.integers(model.classes, size=y)
    trainops.train(spec_of(model, folder), n=0, save=folder / "start.h5")


def _trainops(model: Model, folder: Path) -> Trial:
    import trainops

    run = trainops.Run(spec_of(model, folder), restore=folder / "start.h5")
    records, first_step = run.step(), time.time()
    losses = [record["loss"] for record in records + run.step(_STEPS - 1)]
    return Trial(losses, timed(lambda: run.step(_STEPS), _STEPS), first_step)


def _peer(make: Callable[[str, Arrays, Arrays], Trainer], model: Model, folder: Path) -> Trial:
    trainer = make_trainer(functools.partial(make, model.name), folder)
    epoch = functools.partial(trainer.run, np.arange(_STEPS * model.x[0]).reshape(_STEPS, -1))
    return Trial(list(epoch()), timed(epoch, _STEPS))


def workload(model: Model) -> Workload:
    contenders: dict[str, Callable[[Path], Trial]] = {"trainops": functools.partial(_trainops, model)}
    contenders |= {name: functools.partial(_peer, make, model) for name, make in _PEERS.items()}
    title = f"step, {model.title}"
    return Workload(title, functools.partial(prepare, model), contenders, 2e-3, model.operations)
