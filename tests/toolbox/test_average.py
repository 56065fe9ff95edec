import h5py
import numpy as np
import pytest

from tests.checkpoint.support import bits, loaded, saved
from trainops.base import dtypes
from trainops.checkpoint import open_checkpoint
from trainops.errors import InputError
from trainops.toolbox import average_checkpoints


@pytest.mark.parametrize(
    ("dtype", "values", "mean"),
    [
        ("float32", [2**30, 3, -(2**30)], 1),  # A float32 sum would lose the 3.
        ("float16", [60000, 60000, 30000], 50000),  # A float16 sum would overflow.
        ("bfloat16", [1024, 3, -1024], 1),
        ("complex64", [3, 3j, 0], 1 + 1j),
    ],
)
def test_floats_are_averaged_in_float64(tmp_path, dtype, values, mean):
    dtype = dtypes.named(dtype)
    sources = [saved(tmp_path / f"{i}.h5", {"w": np.array(value, dtype)}) for i, value in enumerate(values)]
    average_checkpoints(sources, tmp_path / "mean.h5")
    assert bits(loaded(tmp_path / "mean.h5")) == bits({"w": np.array(mean, dtype)})


def test_everything_else_comes_from_the_highest_step(tmp_path):
    def source(step):
        tensors = {"w": float(step), "count": 2**60 + step, "_trainops/sum": np.ones(step)}
        return saved(tmp_path / f"{step}.h5", tensors, step, notes={"position": str(step)})

    sources = [source(1), source(3), source(2)]
    with h5py.File(sources[1], "r+") as file:
        file.attrs["config"] = "kept"
    average_checkpoints(sources, target := sources[0])
    expected = {"w": np.array(2.0), "count": np.array(2**60 + 3), "_trainops/sum": np.ones(3)}
    assert bits(loaded(target)) == bits(expected)
    with open_checkpoint(target) as mean:
        assert (mean.step, mean.notes, mean.file.attrs["config"]) == (3, {"position": "3"}, "kept")


def test_every_mismatch_is_listed(tmp_path):
    a = saved(tmp_path / "a.h5", {"same": 1.0, "shape": [1.0], "type": 1.0, "extra": 1})
    b = saved(tmp_path / "b.npz", {"same": 1.0, "shape": [[1.0]], "type": np.float32(1)})
    with pytest.raises(InputError) as caught:
        average_checkpoints([a, b], tmp_path / "mean.h5")
    assert str(caught.value).splitlines()[1:] == [
        "  extra: int64[] against missing",
        "  shape: float64[1] against float64[1, 1]",
        "  type: float64[] against float32[]",
    ]
