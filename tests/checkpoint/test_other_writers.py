"""Exchanging .npz and .safetensors files with the libraries that define them."""

import numpy as np
import pytest
import safetensors.numpy

from tests.checkpoint.support import bits, loaded, saved
from trainops.base import dtypes
from trainops.checkpoint import open_checkpoint

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpys_archives_are_read_without_unpickling(tmp_path, save):
    path = tmp_path / "model.npz"
    save(
        path, fortran=np.asfortranarray(MATRIX), big=MATRIX.astype(">f4"), text=["a"], pickled=np.array([{}])
    )
    with open_checkpoint(path) as checkpoint:
        assert (checkpoint.step, checkpoint.others) == (0, {"text": "text", "pickled": "Python objects"})
    assert bits(loaded(path)) == bits({"fortran": MATRIX, "big": MATRIX})


def test_numpy_reads_our_archives(tmp_path):
    tensors = {"dense/w": MATRIX, "n": np.array(3)}
    with np.load(saved(tmp_path / "model.npz", tensors)) as archive:
        assert bits(archive) == bits(tensors)


def test_safetensors_files_go_both_ways_with_their_metadata(tmp_path):
    theirs, ours = tmp_path / "theirs.safetensors", tmp_path / "ours.safetensors"
    tensors = {"a": np.array([1], np.int8), "b": MATRIX.astype(dtypes.named("bfloat16")), "c": np.array(0.5)}
    safetensors.numpy.save_file(tensors, theirs, metadata={"format": "pt"})
    assert bits(loaded(theirs)) == bits(tensors)
    with open_checkpoint(theirs) as checkpoint:
        saved(ours, {}, 4, carry=checkpoint)
    assert bits(safetensors.numpy.load_file(ours)) == bits(tensors)
    with safetensors.safe_open(ours, "numpy") as file:
        assert file.metadata()["format"] == "pt"
