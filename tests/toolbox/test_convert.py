import os
import tracemalloc

import h5py
import numpy as np
import pytest

from tests.checkpoint.support import SUFFIXES, bits, listed, loaded, saved
from trainops.checkpoint import open_checkpoint
from trainops.errors import InputError
from trainops.toolbox import average_checkpoints, convert_checkpoint, diff_checkpoints, inspect_checkpoint

STATE = {"dense/w": [1 / 3, 1e6], "b": [0.5], "b/Adam": [0.25], "train/b/m": [2.0], "train/_count": 70001}


@pytest.fixture
def source(tmp_path):
    return saved(tmp_path / "source.h5", STATE, 9, notes={"spec": "text"})


@pytest.fixture(params=SUFFIXES)
def target(tmp_path, request):
    return tmp_path / f"target{request.param}"


def test_there_and_back_gives_the_same_file(source, target):
    before = source.read_bytes()
    convert_checkpoint(source, target)
    convert_checkpoint(target, source)
    assert source.read_bytes() == before


def test_renaming_choosing_and_rounding_together(source, target, caplog):
    done = convert_checkpoint(
        source, target, rename={"b": "c"}, only=["dense/*", "train/*", "b"], dtype="float16"
    )
    floats = {"dense/w": [0.333251953125, np.inf], "c": [0.5], "train/c/m": [2]}
    expected = {key: np.array(value, np.float16) for key, value in floats.items()}
    assert bits(loaded(target)) == bits(expected | {"train/_count": np.array(70001)})
    assert done.left_out == ["b/Adam"]
    assert "'dense/w': 1 of its values overflow float16" in caplog.text
    with open_checkpoint(target) as checkpoint:
        assert (checkpoint.step, checkpoint.notes) == (9, {})


def test_a_swap_in_place(source):
    convert_checkpoint(source, source, rename={"b": "dense/w", "dense/w": "b"})
    expected = {"b": [1 / 3, 1e6], "dense/w": [0.5], "dense/w/Adam": [0.25], "train/dense/w/m": [2]}
    assert listed(source) == expected | {"train/_count": 70001}


def test_attributes_and_links_follow_a_rename(source):
    with h5py.File(source, "r+") as file:
        file["dense"].attrs["units"] = 2
        file["dense/w"].attrs["unit"] = "m"
        file["dense/label"] = "text"
        file["alias"] = h5py.SoftLink("/dense/w")
    convert_checkpoint(source, source, rename={"dense": "net/head", "b/Adam": "slot"}, dtype="float32")
    with h5py.File(source) as file:
        assert set(file) == {"_trainops", "alias", "b", "net", "slot", "train"}
        assert (file["net/head"].attrs["units"], file["alias"].attrs["unit"]) == (2, "m")
        assert (file["net/head/label"][()], file["b"][0]) == (b"text", 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rename": {"dense/w": "b"}}, "'b' and 'dense/w' would both be 'b'"),
        ({"rename": {"dense/w": "_trainops/spec"}}, "would both be '_trainops/spec'"),
        ({"rename": {"b": ""}}, "cannot rename 'b' to nothing"),
        ({"rename": {"b": "a//b"}}, "cannot be a checkpoint key"),
        ({"only": ["dence/*"]}, "no key matches 'dence/"),
        ({"dtype": "int8"}, "cannot convert floats to int8"),
    ],
)
def test_mistakes_are_refused_and_nothing_is_written(source, options, message):
    with pytest.raises(InputError, match=message):
        convert_checkpoint(source, source.with_name("target.h5"), **options)
    assert os.listdir(source.parent) == [source.name]


def test_every_command_works_a_tensor_at_a_time(tmp_path, target):
    tensor = np.ones(50_000)
    source = saved(tmp_path / "source.h5", {f"w{index}": tensor for index in range(40)})
    inspect_checkpoint(saved(target, {"w": 0}))  # Imports the format's library, which is not to be counted.
    tracemalloc.start()
    convert_checkpoint(source, target)
    average_checkpoints([source, target], target)
    inspect_checkpoint(target)
    assert diff_checkpoints(source, target).same
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * tensor.nbytes
