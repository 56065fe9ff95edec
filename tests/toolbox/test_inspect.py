from dataclasses import astuple

import h5py
import numpy as np
import pytest

from tests.checkpoint.support import damage, saved
from trainops.toolbox import inspect_checkpoint


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.0, np.nan, 4.0, -np.inf], (1, 2.5, 4, 2)),
        ([np.nan], (None, None, None, 1)),
        (np.zeros((0, 2)), (None, None, None, 0)),
        ([2**62 + 1, 2**62 + 3], (2**62 + 1, 2.0**62, 2**62 + 3, 0)),
        ([True, False, False, False], (0, 0.25, 1, 0)),
        ([3 + 4j, 1j], (1, 3, 5, 0)),
        (np.full(3, 60000, np.float16), (60000, 60000, 60000, 0)),
        ([1.5e308, 1.5e308], (1.5e308, 1.5e308, 1.5e308, 0)),
        (np.arange(1_200_001, dtype=np.float32), (0, 600_000, 1_200_000, 0)),
    ],
)
def test_min_mean_max_and_non_finite_count(tmp_path, values, expected):
    [tensor] = inspect_checkpoint(saved(tmp_path / "model.h5", {"w": values})).tensors
    assert astuple(tensor)[-4:] == expected


def test_each_problem_is_listed_and_the_rest_is_still_read(tmp_path):
    path = saved(tmp_path / "model.h5", {"bad": [1.234], "good": [2.0]}, 3, notes={"spec": "some text"})
    with h5py.File(path, "r+") as file:
        file.update(plain=5, words=["a"])
        file.create_dataset("vast", (1 << 40,), "f4")
    damage(path, 1.234)
    damage(path, b"some text")
    found = inspect_checkpoint(path)
    assert [(tensor.key, tensor.checksum, tensor.max) for tensor in found.tensors] == [
        ("bad", "damaged", None),
        ("good", "ok", 2),
        ("plain", "none", 5),
        ("vast", "unread", None),
    ]
    assert (found.step, found.others) == (3, {"words": "text"})
    assert [problem.split("'")[1] for problem in found.problems] == ["bad", "vast", "_trainops/spec"]
