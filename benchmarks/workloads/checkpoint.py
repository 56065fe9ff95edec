"""Restoring and saving 512 MB, with checksums, a check for NaN and a sync, against a raw read and write."""

import os
from pathlib import Path

import numpy as np

from benchmarks.harness import Trial, Workload, timed

_TENSORS = 4
_SIZE = 32 << 20


def _trainops(folder: Path) -> Trial:
    import trainops

    spec = trainops.load_spec(
        {"variables": {f"w{i}": {"shape": [_SIZE], "init": i + 1} for i in range(_TENSORS)}}
    )
    trainops.train(spec, n=0, save=folder / "a.h5")
    return Trial([], timed(lambda: trainops.train(spec, n=0, restore=folder / "a.h5", save=folder / "b.h5")))


def _raw(folder: Path) -> Trial:
    def copy() -> None:
        values = np.fromfile(folder / "a.raw", np.float32)
        with open(folder / "b.raw", "wb") as file:
            file.write(values.data)
            file.flush()
            os.fsync(file.fileno())

    np.ones(_TENSORS * _SIZE, np.float32).tofile(folder / "a.raw")
    os.sync()
    return Trial([], timed(copy))


WORKLOAD = Workload("restore and save 512 MB", lambda folder: None, {"trainops": _trainops, "raw file": _raw})
