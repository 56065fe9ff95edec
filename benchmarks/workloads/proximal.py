"""Sparse proximal descent on 4,096 random rows, other ones at each step, of a 1M x 64 table."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Trial, Workload, timed
from benchmarks.workloads import ours

_TABLE = (1 << 20, 64)
_ROWS = 4096
_STEPS = 256
_SETTINGS = {"alpha": 0.1, "l1": 0.01, "l2": 0.01}


def _prepare(folder: Path) -> None:
    random = np.random.default_rng(0)
    np.save(folder / "rows.npy", random.integers(0, _TABLE[0], _STEPS * _ROWS))
    np.save(folder / "g.npy", random.standard_normal((_ROWS, _TABLE[1]), np.float32))


def _trainops(folder: Path) -> Trial:
    import trainops

    update = {
        "op": "ResourceSparseApplyProximalGradientDescent",
        "var": "table",
        "grad": "g",
        "indices": "rows",
    }
    spec = {
        "variables": {"table": {"shape": _TABLE, "init": "ones"}},
        "feeds": {name: {"file": folder / f"{name}.npy"} for name in ("rows", "g")},
        "batch": {"feeds": ["rows"], "size": _ROWS},
        "ops": {"train": update | _SETTINGS},
    }
    run = trainops.Run(trainops.load_spec(spec))
    run.step(_STEPS)
    return Trial(run.read("table")[:1000].sum(0), ours.stepping(spec, folder, _STEPS))


def _tensorflow(folder: Path) -> Trial:
    import tensorflow as tf

    table, g = tf.Variable(tf.ones(_TABLE)), tf.constant(np.load(folder / "g.npy"))
    batches = [tf.constant(rows) for rows in np.load(folder / "rows.npy").reshape(_STEPS, -1)]

    def step(rows: Any) -> None:
        tf.raw_ops.ResourceSparseApplyProximalGradientDescent(
            var=table.handle, grad=g, indices=rows, **_SETTINGS
        )

    compiled = tf.function(step)
    measure = timed(lambda: [compiled(rows) for rows in batches], _STEPS)
    measure()
    return Trial(table[:1000].numpy().sum(0), measure)


WORKLOAD = Workload(
    "sparse proximal, 4,096 of 1M rows", _prepare, {"trainops": _trainops, "TensorFlow": _tensorflow}
)
