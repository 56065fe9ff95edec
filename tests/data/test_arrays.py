"""npy, npz, IDX and bytes, which share their reading, mapping and checks."""

import gzip
import os

import numpy as np
import pytest

from tests.data.samples import idx_bytes, npy_bytes, npy_header, npz_bytes
from trainops.data import read_feeds
from trainops.errors import InputError
from trainops.spec.source import Source

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)
ARRAYS = {
    "plain": GRID,
    "big-endian": GRID.astype(">i2"),
    "big-endian complex": (GRID + 1j).astype(">c8"),
    "Fortran": np.asfortranarray(GRID),
    "bool": GRID > 2,
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 3)),
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_arrays_come_back_native_and_contiguous(read, mapping_everything, kind):
    array = ARRAYS[kind]
    for found in read(npy_bytes(array), "t.npy"), read(npz_bytes(only=array), "t.npz"):
        assert np.array_equal(found, array) and found.dtype == np.dtype(array.dtype.name)
        assert found.flags.c_contiguous and found.flags.aligned


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_idx(read, pack):
    images = read(pack(idx_bytes(0x08, (2, 1, 2), b"\1\2\3\xff")), "t10k-images-idx3-ubyte.gz")
    assert images.dtype == np.uint8 and images.tolist() == [[[1, 2]], [[3, 255]]]
    assert read(pack(idx_bytes(0x0B, (2,), b"\1\0\xff\xfe")), "t.idx").tolist() == [256, -2]
    assert read(pack(idx_bytes(0x0D, (1,), b"\x3f\xc0\0\0")), "t.idx").tolist() == [1.5]


def test_bytes_are_the_file_as_it_is(read):
    packed = gzip.compress(b"abc")
    assert read(packed, "t.csv.gz", format="bytes").tobytes() == packed
    assert read(b"", "t", format="bytes").shape == (0,)


@pytest.mark.parametrize(
    ("format", "prefix"),
    [("npy", npy_header((2 << 20,), "|u1")), ("idx", idx_bytes(8, (2 << 20,), b"")), ("bytes", b"")],
)
def test_large_data_is_mapped_and_needs_no_memory(read, mapping_everything, little_memory, format, prefix):
    found = read(prefix + b"\1\2" * (1 << 20), "t", format=format)
    assert isinstance(found, np.memmap) and not found.flags.writeable
    assert len(found) == 2 << 20 and found[[0, -1]].tolist() == [1, 2]


def test_small_data_is_not_mapped(read):
    assert type(read(npy_bytes(GRID), "t.npy")) is np.ndarray


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.npz", npz_bytes(a=np.zeros(2 << 20, np.uint8))),
        ("t.idx", gzip.compress(idx_bytes(8, (2**31, 2**10), b""))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_not_fit_once_unpacked_is_refused(read, little_memory, name, content):
    with pytest.raises(InputError, match="of memory"):
        read(content, name)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.npy", npy_bytes(GRID)[:-1], "cut short: it declares 24 bytes of data and holds 23"),
        ("t.npy", npy_header((10**12,)), "cut short"),
        ("t.npy", npy_bytes(GRID) * 2, "more than the 24 bytes"),
        ("t.npy", npy_header((-1,)), "impossible shape"),
        ("t.npy", npy_header((0, 2**62, 4)), "impossible shape"),
        ("t.npy", b"", r"not a \.npy array"),
        ("t.npy", npy_bytes(np.array([{}])), "never unpickled"),
        ("t.npy", npy_bytes(np.array(["a"])), "must be an array of numbers"),
        ("t.npz", npz_bytes(a=np.array([{}])), "never unpickled"),
        ("t.npz", npz_bytes(a=GRID)[:-30], r"not a readable \.npz"),
        ("t.npz", npz_bytes(), "holds no arrays"),
        ("t.npz", npz_bytes(a=GRID, b=GRID), "set `key` to one of its 2 arrays: 'a', 'b'"),
        ("t.idx", b"1,2,3\n", "not an IDX file"),
        ("t.idx", idx_bytes(8, (1, 1), b"")[:-1], "cut short within its header"),
        ("t.idx", gzip.compress(idx_bytes(8, (3,), b"ab")), "cut short"),
        ("t.idx", gzip.compress(idx_bytes(8, (1,), b"a"))[:-8] + bytes(8), "CRC"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(read, mapping_everything, name, content, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(content, name)


def test_an_npz_key_selects_and_a_wrong_one_gets_help(read):
    content = npz_bytes(images=GRID, labels=GRID[0])
    assert read(content, "t.npz", key="labels").tolist() == [0, 1, 2]
    with pytest.raises(InputError, match=r"did you mean 'labels'\?\nIts keys are 'images', 'labels'"):
        read(content, "t.npz", key="label")


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="pipes have no path here")
@pytest.mark.parametrize(
    ("format", "content"), [("npy", npy_bytes(GRID)), ("csv", b"0,1,2\n3,4,5\n")], ids=["npy", "csv"]
)
def test_a_pipe_serves_several_feeds_since_it_is_read_once(tmp_path, format, content):
    reader, writer = os.pipe()
    os.write(writer, content)
    os.close(writer)
    source = Source(tmp_path.joinpath(f"/dev/fd/{reader}"), format)
    data = read_feeds({"a": source, "b": source})
    os.close(reader)
    assert data["a"].tolist() == data["b"].tolist() == GRID.tolist()
