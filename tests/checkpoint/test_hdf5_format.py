"""Format 1 as plain h5py sees it."""

import tracemalloc

import h5py
import numpy as np
import pytest
import xxhash

from tests.checkpoint.support import damage, listed, saved
from trainops.base import dtypes
from trainops.checkpoint import DamagedCheckpoint, open_checkpoint
from trainops.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.h5"


def test_the_layout_is_as_documented(path):
    half = np.array([1.5, -2], dtypes.named("bfloat16"))
    saved(path, {"w": [1.0, 2.0], "w/Adam": [3.0, 4.0], "dense/half": half}, 5, notes={"spec": "é: 1"})
    with h5py.File(path) as file:
        assert dict(file.attrs) == {"trainops_format": 1, "step": 5}
        assert file["w/_value"][:].tolist() == [1, 2]
        assert file["w/Adam"].attrs["trainops_xxh3"].decode() == xxhash.xxh3_64_hexdigest(file["w/Adam"][:])
        assert file["dense/half"][:].tolist() == [1.5, -2]
        assert file["dense/half"].id.get_storage_size() == 4
        assert file["_trainops/spec"].asstr()[()] == "é: 1"
        assert {h5py.h5o.get_info(file[name].id).ctime for name in ("/", "w", "w/Adam")} == {0}


def test_anyone_elses_file_is_at_step_0(path):
    with h5py.File(path, "w") as file:
        file["w"] = [1, 2]
        file["names"] = ["a", "b"]
        file.attrs["step"] = 99
    with open_checkpoint(path) as checkpoint:
        assert (checkpoint.step, checkpoint.others, list(checkpoint.checksummed)) == (
            0,
            {"names": "text"},
            [],
        )


def test_a_later_format_is_refused_and_not_taken_for_damage(path):
    with h5py.File(saved(path, {}), "r+") as file:
        file.attrs["trainops_format"] = 2
    with pytest.raises(InputError, match=r"format 2.*Upgrade") as caught:
        open_checkpoint(path)
    assert not isinstance(caught.value, DamagedCheckpoint)


def test_a_hand_edit_is_accepted_once_its_checksum_is_deleted(path):
    with h5py.File(saved(path, {"w": [1, 2]}), "r+") as file:
        file["w"][0] = 7
    with pytest.raises(DamagedCheckpoint, match="'w' does not match its checksum"):
        listed(path)
    with h5py.File(path, "r+") as file:
        del file["w"].attrs["trainops_xxh3"]
    assert listed(path) == {"w": [7, 2]}


@pytest.mark.parametrize("shape", [(4_000_001,), (2, 3, 700_001), (2001, 2000)])
def test_large_tensors_are_verified_in_little_memory_and_read_without_a_copy(path, shape):
    values = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    out = np.empty_like(values)
    with open_checkpoint(saved(path, {"w": values})) as checkpoint:
        tracemalloc.start()
        checkpoint.verify()
        checkpoint.read("w", out)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < values.nbytes / 2
    assert np.array_equal(out, values)
    damage(path, values.reshape(-1)[-2:])
    with open_checkpoint(path) as checkpoint, pytest.raises(DamagedCheckpoint):
        checkpoint.verify()


def test_groups_that_multiply_their_names_are_refused(path):
    with h5py.File(path, "w") as file:
        groups = [file.create_group(f"g{level}") for level in range(40)]
        for level, group in enumerate(groups[1:]):
            group["left"] = group["right"] = groups[level]
    with pytest.raises(InputError, match="repeat over 100,000 names"):
        open_checkpoint(path)
