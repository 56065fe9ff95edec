"""Scoring with a small model of a mixed table: one row at a time, and a million rows from a CSV file.

The million rows are scored by whole processes, which read the same file and write the same `.npy`.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import Trial, Workload, timed

_NUMBERS = [f"n{i}" for i in range(6)]
_WORDS = [f"w{i}" for i in range(4)]
_CALLS = 20_000

_SPEC = {
    "feeds": {
        "numbers": {"columns": _NUMBERS, "missing": "median", "scale": "standard"},
        "words": {"columns": _WORDS, "vocabulary": "learn", "unknown": True},
        "y": {"column": "y"},
    },
    "batch": {"file": "train.csv", "feeds": ["numbers", "words", "y"], "size": 256},
    "ops": {
        "seen": "nn.Embedding(words, words.size, 8)",
        "hidden": "Relu(nn.Dense(Concat(1, [numbers, Sum(seen, 1)]), 32))",
        "logits": "nn.Dense(hidden, 1)[:, 0]",
        "loss": "Mean(SigmoidCrossEntropyWithLogits(y, logits))",
        "chance": "Sigmoid(logits)",
        "train": {"op": "Minimize", "loss": "loss", "optimizer": "Adam", "lr": 1e-2},
    },
}

_SCORE_A_FILE = """
import numpy, pyarrow.csv, trainops
predict = trainops.Predictor("model.h5", fetch=["chance"])
numpy.save("scores.npy", predict(pyarrow.csv.read_csv("new.csv"))["chance"])
"""


def _write_table(path: Path, rows: int) -> None:
    import pyarrow as pa
    from pyarrow import csv

    random, texts = np.random.default_rng(rows), np.array([f"kind-{i}" for i in range(20)])
    table = {x: pa.array(random.normal(size=rows).round(3), mask=random.random(rows) < 0.1) for x in _NUMBERS}
    table |= {name: pa.array(random.choice(texts, rows)) for name in _WORDS}
    csv.write_csv(pa.table({**table, "y": random.integers(2, size=rows)}), path)


def _prepare(rows: int, folder: Path) -> None:
    import trainops

    _write_table(folder / "train.csv", 5000)
    _write_table(folder / "new.csv", rows)
    (folder / "spec.yaml").write_text(json.dumps(_SPEC))
    spec = trainops.load_spec(folder / "spec.yaml")
    trainops.train(spec, epochs=2, save=folder / "model.h5", out=folder / "run.csv")


def _one_row(folder: Path) -> Trial:
    from pyarrow import csv

    import trainops

    predict = trainops.Predictor(folder / "model.h5", fetch=["chance"])
    rows = csv.read_csv(folder / "new.csv").to_pylist()
    return Trial([], timed(lambda: [predict(row) for row in rows], len(rows)))


def _process(*command: str, cached: bool, folder: Path) -> Trial:
    def run() -> None:
        with tempfile.TemporaryDirectory(dir=folder) as empty:
            environment = {**os.environ, "TRAINOPS_CACHE": str(folder / "cache") if cached else empty}
            subprocess.run([sys.executable, *command], cwd=folder, env=environment, check=True)

    run()
    return Trial(np.load(folder / "scores.npy")[::50_000].tolist(), timed(run))


_INFER = [
    "-m",
    "trainops_cli",
    "infer",
    "model.h5",
    "--data",
    "new.csv",
    "--fetch",
    "chance",
    "--out",
    "scores.npy",
]

ONE_ROW = Workload(
    "Predictor, one row of 10 cells", functools.partial(_prepare, _CALLS), {"trainops": _one_row}
)
MILLION_ROWS = Workload(
    "process: Predictor on 1M rows of CSV",
    functools.partial(_prepare, 1_000_000),
    {
        "trainops": lambda folder: _process("-c", _SCORE_A_FILE, cached=False, folder=folder),
        "infer": lambda folder: _process(*_INFER, cached=False, folder=folder),
        "infer, from its cache": lambda folder: _process(*_INFER, cached=True, folder=folder),
    },
)
