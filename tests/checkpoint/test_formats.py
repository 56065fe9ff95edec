"""What holds for every format that can be written."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.checkpoint.support import SUFFIXES, bits, damage, listed, loaded, saved
from trainops.base import dtypes
from trainops.base.keys import check_key
from trainops.checkpoint import DamagedCheckpoint, TensorType, open_checkpoint, probe_checkpoint
from trainops.errors import InputError

LACKED = {".npz": "bfloat16", ".safetensors": "complex128"}
W = np.array([1.25, -3.5, 7.75], np.float32)


@pytest.fixture(params=SUFFIXES)
def path(tmp_path, request):
    return tmp_path / f"model{request.param}"


def test_every_dtype_shape_and_key_keeps_its_bits(path):
    noise = np.random.default_rng(0).bytes(4096)  # Holds NaNs with payloads, and subnormals.
    names = set(dtypes.NAMES) - {"bool", LACKED.get(path.suffix)}
    tensors = {f"typed/{name}": np.frombuffer(noise, dtypes.named(name)).reshape(4, -1) for name in names}
    tensors |= {
        "flags": np.array([True, False]),
        "w": np.array(2.5),
        "w/Adam": np.zeros((0, 3), np.float32),
        "dense/kernel:0": np.arange(6).reshape(2, 3).T,
        "重み/../a b.npy": np.arange(10.0)[::3],
    }
    notes = {"spec": "naïve: \udcff\n\0", "empty": "", "sixteen": "x" * 15}
    with open_checkpoint(saved(path, tensors, step=2**40, notes=notes)) as checkpoint:
        assert (checkpoint.step, checkpoint.notes, checkpoint.others) == (2**40, notes, {})
    assert bits(loaded(path)) == bits(tensors)


def test_big_endian_arrays_keep_their_values(path):
    assert bits(loaded(saved(path, {"w": W.astype(">f4")}))) == bits({"w": W})


def test_reading_into_an_array(path):
    with open_checkpoint(saved(path, {"w": W})) as checkpoint:
        arena = np.zeros(9, np.float32)
        assert checkpoint.read("w", arena[:3]).base is arena
        checkpoint.read("w", arena[4::2])
        assert arena.tolist() == [1.25, -3.5, 7.75, 0, 1.25, 0, -3.5, 0, 7.75]
        with pytest.raises(InputError, match=r"'w' is float32\[3\], not float32\[2\]"):
            checkpoint.read("w", arena[:2])
        with pytest.raises(InputError, match="no tensor 'W'; did you mean 'w'"):
            checkpoint.read("W")


def test_an_open_checkpoint_outlives_its_file_and_can_be_saved_over_it(path):
    with open_checkpoint(saved(path, {"w": W, "kept": 5}, notes={"spec": "a", "position": "b"})) as old:
        for step in (1, 2):
            saved(path, {"w": W * step}, step, notes={"position": "c"}, carry=old)
        assert old.read("w").tolist() == W.tolist()
    assert listed(path) == {"w": [2.5, -7, 15.5], "kept": 5}
    with open_checkpoint(path) as new:
        assert (new.step, new.notes) == (2, {"spec": "a", "position": "c"})


def test_the_same_state_gives_the_same_bytes_however_it_was_reached(path):
    state = {"b": W, "a/x": W, "a": W + 1}
    direct = saved(path, state, 3, notes={"spec": "s"}).read_bytes()
    with open_checkpoint(saved(path, {"a": W}, 1, notes={"spec": "old"})) as earlier:
        saved(path, dict(reversed(state.items())), 3, notes={"spec": "s"}, carry=earlier)
    assert path.read_bytes() == direct


def test_no_bit_flip_gives_a_wrong_value_step_or_note(path):
    tensors = {"w": W, "w/m": W * 2, "count": np.array(-9)}
    sound = saved(path, tensors, 12, notes={"position": "row 40"}).read_bytes()
    random = np.random.default_rng(0)
    noticed = 0
    for bit in random.choice(len(sound) * 8, 400, replace=False):
        flipped = bytearray(sound)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        try:
            with open_checkpoint(path) as checkpoint:
                found = {key: checkpoint.read(key) for key in tensors}
                assert (checkpoint.step, checkpoint.notes) == (12, {"position": "row 40"})
                assert bits(found) == bits(tensors)
        except InputError as error:
            assert str(path) in str(error)
            noticed += 1
    assert noticed > 100


@pytest.mark.parametrize("fraction", [0, 0.5, 0.99])
def test_a_truncated_file_is_damaged(path, fraction):
    data = saved(path, {"w": W}).read_bytes()
    path.write_bytes(data[: int(len(data) * fraction)])
    with pytest.raises(DamagedCheckpoint, match=path.name):
        loaded(path)


def test_a_damaged_tensor_is_not_carried_under_a_new_checksum(path):
    unused = np.arange(5000.0)
    damage(saved(path, {"w": W, "unused": unused}), unused[-2:])
    with open_checkpoint(path) as old:
        assert old.read("w").tolist() == W.tolist()
        with pytest.raises(DamagedCheckpoint, match="unused"):
            old.verify()
        with pytest.raises(DamagedCheckpoint, match="unused"):
            saved(path.with_name("new.h5"), {"w": W}, carry=old)
    assert os.listdir(path.parent) == [path.name]


def test_a_file_size_limit_gives_a_clear_error_and_keeps_the_old_files(tmp_path):
    paths = [saved(tmp_path / f"model{suffix}", {"w": W}) for suffix in SUFFIXES]
    script = """
import resource, sys, numpy
from trainops.checkpoint import save_checkpoint
from trainops.errors import RunError
for limit in (10, 3_000, 100_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for path in sys.argv[1:]:
        try:
            save_checkpoint(path, {f"w{i}": numpy.ones(1000) for i in range(20)}, step=1)
        except RunError as error:
            print(error)
"""
    run = subprocess.run([sys.executable, "-Bc", script, *paths], capture_output=True, text=True, check=True)
    assert run.stdout.splitlines() == [f"cannot write {path}: file too large" for path in paths] * 3
    assert run.stderr == ""
    assert sorted(tmp_path.iterdir()) == paths
    assert all(listed(path) == {"w": W.tolist()} for path in paths)


@pytest.mark.parametrize(("suffix", "name"), LACKED.items())
def test_a_dtype_that_the_format_lacks_is_refused_beforehand(tmp_path, suffix, name):
    with pytest.raises(InputError, match=f"'w' is {name}, which {suffix} lacks"):
        probe_checkpoint(tmp_path / f"model{suffix}", {"w": TensorType((2,), dtypes.named(name))})


@pytest.mark.parametrize("key", ["", "/w", "w/", "a//b", ".", "a/./b", "w/_value", "a\0b", "\udcff"])
def test_keys_that_hdf5_would_change_are_refused(key):
    with pytest.raises(InputError, match="cannot be a checkpoint key"):
        check_key(key)
