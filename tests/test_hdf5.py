import errno
import fcntl
import io

import h5py
import numpy as np
import pytest

from trainops.base.hdf5 import create_hdf5, dataset_dtype, open_hdf5, read_dataset
from trainops.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.h5"


def test_only_numeric_tensors_have_a_dtype_and_it_is_native(path):
    with h5py.File(path, "w") as file:
        file["big"] = np.array([1.5, -2], ">f4")
        file["flags"] = [True, False]
        file.create_dataset("colour", data=[1, 0], dtype=h5py.enum_dtype({"red": 0, "blue": 1}, "i2"))
        file["text"] = "words"
        file["records"] = np.zeros(2, "i4,f4")
        file["nothing"] = h5py.Empty("f4")
    with open_hdf5(path) as file:
        found = {name: read_dataset(file[name]) for name in file if dataset_dtype(file[name]) is not None}
        with pytest.raises(InputError, match="'text' is not a numeric tensor"):
            read_dataset(file["text"])
    assert {name: (value.dtype, value.tolist()) for name, value in found.items()} == {
        "big": (np.float32, [1.5, -2]),
        "flags": (bool, [True, False]),
        "colour": (np.int16, [1, 0]),
    }


def test_a_file_that_the_caller_has_open_can_still_be_read(path):
    with h5py.File(path, "w") as own:
        own["x"] = 7
        with open_hdf5(path) as file:
            assert read_dataset(file["x"]) == 7
        assert own["x"][()] == 7


def test_reading_ignores_locks(path):
    h5py.File(path, "w").close()
    with path.open() as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        with open_hdf5(path) as file:
            assert list(file) == []


def add_link(file, other):
    file["group/x"] = h5py.ExternalLink(other, "x")


def add_virtual(file, other):
    layout = h5py.VirtualLayout((4,), "u1")
    layout[:] = h5py.VirtualSource(other, "x", (4,))
    file.create_virtual_dataset("group/x", layout)


def add_storage(file, other):
    file.create_dataset("group/x", (4,), "u1", external=[(other, 0, 4)])


@pytest.mark.parametrize("add", [add_link, add_virtual, add_storage])
def test_a_file_that_points_at_another_is_refused(path, add):
    with h5py.File(path, "w") as file:
        add(file, str(path.with_name("other.h5")))
    with pytest.raises(InputError, match=r"data.h5: 'group/x' is .* another file"), open_hdf5(path):
        pass


@pytest.mark.parametrize(("length", "message"), [(0, "not an HDF5 file"), (1000, "damaged.*truncated")])
def test_a_short_file_gets_one_line(path, length, message):
    with h5py.File(path, "w") as file:
        file["x"] = np.arange(1000)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=f"^{path}: {message}.*$"), open_hdf5(path):
        pass


def test_damage_met_in_the_body_is_reported_too(path):
    with h5py.File(path, "w") as file:
        chunk = file.create_dataset("x", data=np.arange(1000), compression="gzip").id.get_chunk_info(0)
    with path.open("r+b") as raw:
        raw.seek(chunk.byte_offset)
        raw.write(bytes(20))
    with pytest.raises(InputError, match=r"data\.h5: damaged"), open_hdf5(path) as file:
        read_dataset(file["x"])


def test_a_small_file_that_declares_terabytes_is_refused(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", (1 << 20, 1 << 20), "f4", chunks=True)
    with pytest.raises(InputError, match="'x' needs 4 TiB"), open_hdf5(path) as file:
        read_dataset(file["x"])


@pytest.mark.parametrize("room", [0, 100, 5_000, 50_000, 160_000])
def test_a_full_disk_is_raised_once_the_file_is_closed(room):
    class SmallDisk(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > room:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    with pytest.raises(OSError, match="No space") as caught, create_hdf5(SmallDisk()) as file:
        for index in range(20):
            file[f"group/{index}"] = np.ones(1000)
    assert caught.value.errno == errno.ENOSPC
    assert not file
