"""Sparse logistic regression with FTRL: 2**22 weights, 39 features a row, 256 rows a step.

The synthetic rows are shaped like click logs: each of 39 fields has between ten and a million
values, drawn with a heavy tail and hashed. Vowpal Wabbit updates after every row and trainops after
every batch, so they are compared by their log loss over one pass.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Trial, Workload
from benchmarks.workloads import ours

_BITS = 22
_FIELDS = 39
_BATCH = 256
_STEPS = 512
_PASSES = 4
_ALPHA = 0.05


def _prepare(folder: Path) -> None:
    random, rows = np.random.default_rng(0), _STEPS * _BATCH
    values = (np.logspace(1, 6, _FIELDS) ** random.random((rows, _FIELDS))).astype(np.int64)
    columns = random.permutation(1 << _BITS)[(values * _FIELDS + np.arange(_FIELDS)) % (1 << _BITS)]
    labels = random.logistic(size=rows) < random.normal(0, 0.3, 1 << _BITS)[columns].sum(1)
    with open(folder / "rows.svm", "w") as svm, open(folder / "rows.vw", "w") as vw:
        for label, row in zip(labels.tolist(), columns.tolist(), strict=True):
            print(int(label), *(f"{column}:1" for column in sorted(set(row))), file=svm)
            print(1 if label else -1, "|", *set(row), file=vw)


def spec_of(folder: Path) -> dict[str, Any]:
    optimizer = {"optimizer": "Ftrl", "lr": _ALPHA, "l1": 0.1, "initial_accumulator_value": 1}
    return {
        "variables": {"w": {"shape": [1 << _BITS]}},
        "feeds": {"x": {"key": "features"}, "y": {"key": "labels"}},
        "batch": {"file": folder / "rows.svm", "feeds": ["x", "y"], "size": _BATCH},
        "ops": {
            "loss": "Sum(SigmoidCrossEntropyWithLogits(y, x @ w))",
            "train": {"op": "Minimize", "loss": "loss", **optimizer},
        },
        "outputs": ["loss"],
    }


def _trainops(folder: Path) -> Trial:
    import trainops

    records = trainops.Run(trainops.load_spec(spec_of(folder))).step(_STEPS)
    loss = sum(float(record["loss"]) for record in records) / (_STEPS * _BATCH)
    return Trial([loss], ours.stepping(spec_of(folder), folder, _STEPS * _PASSES))


def _vowpal_wabbit(folder: Path) -> Trial:
    import vowpalwabbit

    def train(passes: int) -> tuple[float, float]:
        start = time.perf_counter()
        workspace = vowpalwabbit.Workspace(
            f"-d {folder}/rows.vw --cache_file {folder}/vw.cache --passes {passes} --holdout_off "
            f"-b {_BITS} --quiet --noconstant --loss_function logistic "
            f"--ftrl --ftrl_alpha {_ALPHA} --ftrl_beta 1 --l1 0.1"
        )
        seconds, loss = (
            time.perf_counter() - start,
            workspace.get_sum_loss() / workspace.get_weighted_examples(),
        )
        workspace.finish()
        return seconds, loss

    # The first call writes the cache. Taking a one-pass run away leaves out its start-up.
    return Trial([train(1)[1]], lambda: (train(1 + _PASSES)[0] - train(1)[0]) / (_STEPS * _PASSES))


WORKLOAD = Workload(
    "sparse FTRL, 256 rows of 39", _prepare, {"trainops": _trainops, "Vowpal Wabbit": _vowpal_wabbit}, 0.02
)
