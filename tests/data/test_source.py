from pathlib import Path

import pytest

from trainops.data import read_feeds
from trainops.errors import InputError
from trainops.spec.source import FORMATS, Source


@pytest.mark.parametrize(
    ("format", "names"),
    [
        ("hdf5", "a.h5 a.HDF5 a.nc"),
        ("npz", "a.npz"),
        ("npy", "a.csv.npy"),
        ("idx", "a.idx train-images-idx3-ubyte.gz t10k-labels.idx1-ubyte"),
        ("csv", "a.CSV a.tsv.gz adult.data a.txt"),
        ("libsvm", "a.svm a.libsvm.gz"),
    ],
)
def test_the_name_tells_the_format(format, names):
    assert {Source(Path(name)).checked_format() for name in names.split()} == {format}


def test_a_table_setting_tells_the_format_where_the_name_does_not():
    assert Source(Path("ratings"), column="0").checked_format() == "csv"


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("heart_scale", {}, "set `format` to one of hdf5, "),
        ("a", {"format": "libsmv"}, "did you mean 'libsvm'"),
        ("a.npy", {"key": "k"}, "`key` does not apply to npy files"),
        ("a.h5", {"header": False}, "`header` does not apply to hdf5 files, which take key"),
        ("a.csv", {"column": "a", "exclude": ("b",)}, "`column` or `exclude`, not both"),
        ("a.csv", {"vocabulary": ("a",), "buckets": 2}, "`vocabulary` or `buckets`, not both"),
    ],
)
def test_bad_settings_name_the_feed(name, settings, message):
    with pytest.raises(InputError, match=f"feed 'x': .*{message}"):
        read_feeds({"x": Source(Path(name), **settings)})


@pytest.mark.parametrize("format", FORMATS)
def test_a_missing_file_or_a_folder_is_named(tmp_path, format):
    for path in tmp_path / "missing", tmp_path:
        with pytest.raises(InputError, match=path.name):
            read_feeds({"x": Source(path, format)})


def test_a_guessed_format_is_owned_up_to(read):
    with pytest.raises(InputError, match="set `format` to bytes or libsvm"):
        read("1 1:0.5\n0 2:0.5\n", "a.txt")


@pytest.mark.parametrize(
    ("old", "settings", "new", "key", "expected"),
    [
        ("a.csv", {"column": "y", "skip": 1}, "b.tsv", None, {"format": "csv", "column": "y", "skip": 1}),
        ("a.csv", {"column": "y"}, "b.npy", None, {"format": "npy"}),
        ("a.csv", {"column": "y"}, "b.h5", "k", {"format": "hdf5", "key": "k"}),
        ("a.h5", {"key": "k"}, "b.csv", "y", {"format": "csv", "column": "y"}),
        ("a.csv", {"exclude": ("y",)}, "b.csv", "0", {"format": "csv", "column": "0"}),
        ("a.h5", {"key": "k"}, "b.npz", None, {"format": "npz", "key": "k"}),
        ("a.h5", {"key": "k"}, "b.txt", None, {"format": "csv"}),
        ("adult.data", {}, "adult.test", None, {"format": "csv"}),
        ("a.svm", {"key": "labels"}, "b.txt", None, {"format": "libsvm", "key": "labels"}),
        ("a.txt", {"format": "bytes"}, "b.txt", None, {"format": "bytes"}),
        ("a", {"format": "libsvm"}, "b.csv", None, {"format": "csv"}),
        ("a", {"key": "k"}, "b", None, {"key": "k"}),
    ],
)
def test_with_file_keeps_what_still_applies(old, settings, new, key, expected):
    assert Source(Path(old), **settings).with_file(Path(new), key) == Source(Path(new), **expected)
