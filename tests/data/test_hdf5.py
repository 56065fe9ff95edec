import h5py
import numpy as np
import pytest

from trainops.data import read_feeds
from trainops.errors import InputError
from trainops.spec.source import Source

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


def read_key(path, key=None):
    return read_feeds({"x": Source(path, key=key)})["x"]


@pytest.mark.parametrize("userblock", [0, 512])
@pytest.mark.parametrize(
    ("options", "mapped"),
    [({}, True), ({"dtype": ">f4"}, False), ({"compression": "gzip"}, False), ({"chunks": (1, 3)}, False)],
)
def test_only_data_that_is_usable_as_it_lies_is_mapped(
    tmp_path, mapping_everything, userblock, options, mapped
):
    with h5py.File(tmp_path / "t.h5", "w", userblock_size=userblock) as file:
        file.create_dataset("group/grid", data=GRID, **options)
        file["note"] = "text is no array"
    for key in None, "group/grid", "/group/grid":
        found = read_key(tmp_path / "t.h5", key)
        assert found.dtype == np.float32 and found.tolist() == GRID.tolist()
        assert isinstance(found, np.memmap) == mapped


def test_unaligned_and_unwritten_datasets_are_loaded(tmp_path, mapping_everything):
    with h5py.File(tmp_path / "t.h5", "w", userblock_size=512) as file:
        file["odd"] = np.zeros(3, np.uint8)
        file["grid"] = GRID
        file.create_dataset("unwritten", (2,), "i1", fillvalue=7)
        assert file["grid"].id.get_offset() % 4
    grid = read_key(tmp_path / "t.h5", "grid")
    assert grid.flags.aligned and grid.tolist() == GRID.tolist()
    assert read_key(tmp_path / "t.h5", "unwritten").tolist() == [7, 7]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (None, "set `key` to one of its 2 arrays: 'huge', 'train/images'"),
        ("train/image", r"did you mean 'train/images'\?\nIts keys are"),
        ("train", "no key 'train'"),
        ("dangling", "no key 'dangling'"),
        ("note", "not a numeric tensor"),
        ("huge", "of memory"),
    ],
)
def test_bad_keys(tmp_path, key, message):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file["train/images"] = GRID
        file["note"] = "text"
        file["dangling"] = h5py.SoftLink("/nowhere")
        file.create_dataset("huge", (2**50,), "f4", chunks=(1024,))
    with pytest.raises(InputError, match=message):
        read_key(tmp_path / "t.h5", key)


def test_a_truncated_file_is_never_mapped(tmp_path, mapping_everything):
    path = tmp_path / "t.h5"
    with h5py.File(path, "w") as file:
        file["x"] = np.zeros(10_000)
    path.write_bytes(path.read_bytes()[:-8])
    with pytest.raises(InputError, match="damaged"):
        read_key(path)
