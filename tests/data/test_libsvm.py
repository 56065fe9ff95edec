import gzip

import numpy as np
import pytest

from trainops.errors import InputError

TEXT = "# a comment\n+1 1:0.5 13:-2 \r\n\n-1\n2.5\tqid:7 4:1e3 0:.25 # why\n"


@pytest.mark.parametrize("content", [TEXT, gzip.compress(TEXT.encode())], ids=["plain", "gzip"])
def test_rows_are_read_as_written(read, content):
    matrix = read(content, "t.svm")
    assert len(matrix) == 3
    assert matrix.indptr.tolist() == [0, 2, 2, 4]
    assert matrix.columns.tolist() == [1, 13, 4, 0]
    assert matrix.values.tolist() == [0.5, -2, 1000, 0.25]
    assert (matrix.indptr.dtype, matrix.columns.dtype, matrix.values.dtype) == (
        np.int64,
        np.int64,
        np.float64,
    )
    assert read(content, "t.svm", key="labels").tolist() == [1, -1, 2.5]


def test_rows_may_all_be_empty(read):
    matrix = read("1\n0\n", "t.svm")
    assert matrix.indptr.tolist() == [0, 0, 0] and len(matrix.columns) == len(matrix.values) == 0


def test_large_whole_labels_stay_exact(read):
    assert read(f"{2**53 + 1} 1:1\n", "t.svm", key="labels").tolist() == [2**53 + 1]
    with pytest.raises(InputError, match=r":2: .*float64 would round"):
        read(f"0.5\n{2**53 + 1}\n", "t.svm", key="labels")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("yes 3:1", "labels must be numbers"),
        ("1 3:", "'3:' is not INDEX:VALUE"),
        ("1 -3:1", "'-3:1' is not INDEX:VALUE"),
        ("1 3:0,5", "'3:0,5' is not INDEX:VALUE"),
        (f"1 {10**15}:1", "1 to 15 digits"),
        ("1 2:3:1", "set `format: libffm`"),
        ("1 3:1e999", "too large"),
    ],
)
def test_a_bad_row_is_named(read, row, message):
    with pytest.raises(InputError, match=f"t.svm:3: .*{message}"):
        read(f"1 3:1\n\n{row}\n", "t.svm")


def test_a_wrong_key_gets_a_suggestion(read):
    with pytest.raises(InputError, match="did you mean 'labels'"):
        read(TEXT, "t.svm", key="label")
