"""Any file gives a result or an InputError, and a sound one gives its own values."""

import csv
import gzip
import io
import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.data.samples import idx_bytes, npy_bytes, npz_bytes
from trainops.base import dtypes
from trainops.errors import InputError

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "100")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
pytestmark = pytest.mark.filterwarnings("error")

NUMERALS = ["0", "1", "-2", "1.5", "1,5", "1.234", "1e999", "nan", "inf", "9007199254740993", "9" * 30]
MARKS = [*',,;\t |"\n\n\n\r#:.', "\ufeff", "\u00a0", "\x1f", "\u2028", "\u0663", "\u0131nf"]
texts = st.lists(
    st.sampled_from([*NUMERALS, *MARKS, "a", "b", "Total", "NA", "sep=;", "qid:1", " 3:"]), max_size=30
)
table_settings = st.builds(
    lambda *parts: {name: value for part in parts for name, value in part.items()},
    st.sampled_from([{}, {"column": "0"}, {"column": "a"}, {"columns": ("-1", "0")}, {"exclude": ("1",)}]),
    st.sampled_from([{}, {"buckets": 7}, {"vocabulary": ("a", "1")}]),
    st.sampled_from([{}, {"header": True}, {"header": False}, {"skip": 1}]),
    st.sampled_from([{}, {"decimal": ","}, {"decimal": "."}, {"separator": "space"}, {"separator": "."}]),
)


@st.composite
def damaged(draw, content):
    data = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        patch = draw(
            st.binary(min_size=1, max_size=1) | st.sampled_from([b"", b"(", b"-", b"9" * 20, b"'", b"O"])
        )
        data[start : start + draw(st.sampled_from([1, 1, 1, 0, 1000]))] = patch
    return bytes(data)


def read_or_refuse(read, content, name, **source):
    try:
        return read(content, name, **source)
    except InputError as error:
        assert name in str(error)
        assert str(error).replace("\n", "").isprintable()
        return None


def check_array(found):
    if found is not None:
        assert found.dtype.name in dtypes.NAMES and found.dtype.isnative
        assert found.flags.c_contiguous and found.flags.aligned


@fuzz
@given(texts, table_settings)
def test_any_table(read, pieces, source):
    check_array(read_or_refuse(read, "".join(pieces), "t.csv", **source))


@fuzz
@given(damaged(b'Title\n\na,b,c\n1.5,"2",3\n4,5,6\n7,8,9\n'), table_settings)
def test_a_damaged_table(read, content, source):
    check_array(read_or_refuse(read, content, "t.csv", **source))


@fuzz
@given(
    st.lists(
        st.tuples(
            st.floats(allow_nan=False), st.sampled_from(["a", "b c", 'd"', "e,f;g"]), st.integers(-9, 9)
        ),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_a_sound_table_is_never_misread(read, rows, separator, mark, quoting, header):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerows([("x", "word", "n")] * header)
    writer.writerows((repr(x).replace(".", mark), word, n) for x, word, n in rows)
    try:
        found = read(text.getvalue(), columns=("0", "2"))
    except InputError as error:
        assert "could be" in str(error)
    else:
        assert found.tolist() == [[x, n] for x, _, n in rows]


@fuzz
@given(texts.map("".join) | damaged(b"+1 1:0.5 13:-2\n-1 qid:3 4:1e3 # c\n"))
def test_any_libsvm(read, content):
    check_array(read_or_refuse(read, content, "t.svm", key="labels"))
    if (matrix := read_or_refuse(read, content, "t.svm")) is not None:
        assert matrix.indptr[0] == 0 and (np.diff(matrix.indptr) >= 0).all() and (matrix.columns >= 0).all()
        assert matrix.indptr[-1] == len(matrix.columns) == len(matrix.values)


IDX = idx_bytes(0x0B, (2, 3), bytes(12))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.idx", IDX),
        ("t.idx.gz", gzip.compress(IDX, mtime=0)),
        ("t.npy", npy_bytes(np.ones((2, 3)))),
        ("t.npz", npz_bytes(a=np.ones(3))),
    ],
    ids=["idx", "idx.gz", "npy", "npz"],
)
@fuzz
@given(data=st.data())
def test_a_damaged_array(read, mapping_everything, name, content, data):
    check_array(read_or_refuse(read, data.draw(damaged(content)), name))
