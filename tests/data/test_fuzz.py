"""Any file gives a result or an InputError, and a sound one gives its own values.

The files are drawn from a fixed seed. They are short enough to need no shrinking.
"""

import csv
import gzip
import io
import os
import random
import struct

import numpy as np
import pytest

from tests.data.samples import idx_bytes, npy_bytes, npz_bytes
from trainops.base import dtypes
from trainops.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

EXAMPLES = range(int(os.environ.get("FUZZ_EXAMPLES", "200")))
NUMERALS = ["0", "1", "-2", "1.5", "1,5", "1.234", "1e999", "nan", "inf", "9007199254740993", "9" * 30]
MARKS = [*',,;\t |"\n\n\n\r#:.', "\ufeff", "\u00a0", "\x1f", "\u2028", "\u0663", "\u0131nf"]
PIECES = [*NUMERALS, *MARKS, "a", "b", "Total", "NA", "sep=;", "qid:1", " 3:"]
SETTINGS = [
    [{}, {"column": "0"}, {"column": "a"}, {"columns": ("-1", "0")}, {"exclude": ("1",)}],
    [{}, {}, {"buckets": 7}, {"vocabulary": ("a", "1")}, {"vocabulary": "learn"}, {"missing": "mean"}],
    [{}, {}, {"header": True}, {"header": False}, {"skip": 1}],
    [{}, {}, {"decimal": ","}, {"decimal": "."}, {"separator": "space"}, {"separator": "."}],
]
ODD_FLOATS = [0.0, -0.0, 1.0, 1.234, 2020.0, 5e-324, 2.0**53, 1e16, 1.7976931348623157e308, np.inf, -np.inf]


@pytest.fixture
def draw(monkeypatch):
    """Files that count as just written are not cached, which would take longer than reading them."""
    monkeypatch.setattr("trainops.data.table.file._is_settled", lambda status: False)
    return random.Random(0)


def any_text(draw):
    return "".join(draw.choices(PIECES, k=draw.randrange(draw.choice([8, 30]))))


def any_settings(draw):
    return {name: value for choices in SETTINGS for name, value in draw.choice(choices).items()}


def any_float(draw):
    [raw] = struct.unpack("d", draw.randbytes(8))
    usual = round(draw.uniform(-2000, 2000), draw.randrange(5))
    return draw.choice([draw.choice(ODD_FLOATS), usual, raw if raw == raw else usual])


def damaged(draw, content):
    data = bytearray(content)
    for _ in range(draw.randint(1, 3)):
        start = draw.randint(0, len(data))
        patch = draw.choice([draw.randbytes(1), draw.choice([b"", b"(", b"-", b"9" * 20, b"'", b"O"])])
        data[start : start + draw.choice([1, 1, 1, 0, 1000])] = patch
    return bytes(data)


def read_or_refuse(read, content, name, **source):
    print(repr(content), source)  # The last line of a failure's output is the file that caused it.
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


def test_any_table(read, draw):
    for _ in EXAMPLES:
        check_array(read_or_refuse(read, any_text(draw), "t.csv", **any_settings(draw)))


def test_a_damaged_table(read, draw):
    for _ in EXAMPLES:
        content = damaged(draw, b'Title\n\na,b,c\n1.5,"2",3\n4,5,6\n7,8,9\n')
        check_array(read_or_refuse(read, content, "t.csv", **any_settings(draw)))


def test_a_sound_table_is_never_misread(read, draw):
    for _ in EXAMPLES:
        words = draw.choices(["a", "b c", 'd"', "e,f;g"], k=draw.randint(1, 6))
        rows = [(any_float(draw), word, draw.randint(-9, 9)) for word in words]
        text, mark = io.StringIO(), draw.choice(".,")
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(text, delimiter=draw.choice(",;\t|"), quoting=quoting)
        writer.writerows([("x", "word", "n")] * draw.randrange(2))
        writer.writerows((repr(x).replace(".", mark), word, n) for x, word, n in rows)
        try:
            found = read(text.getvalue(), columns=("0", "2"))
        except InputError as error:
            assert "could be" in str(error), text.getvalue()
        else:
            assert found.tolist() == [[x, n] for x, _, n in rows], text.getvalue()


def test_any_libsvm(read, draw):
    for _ in EXAMPLES:
        content = draw.choice([any_text(draw), damaged(draw, b"+1 1:0.5 13:-2\n-1 qid:3 4:1e3 # c\n")])
        check_array(read_or_refuse(read, content, "t.svm", key="labels"))
        if (matrix := read_or_refuse(read, content, "t.svm")) is not None:
            assert matrix.indptr[0] == 0 and (np.diff(matrix.indptr) >= 0).all()
            assert matrix.indptr[-1] == len(matrix.columns) == len(matrix.values)
            assert (matrix.columns >= 0).all()


IDX = idx_bytes(0x0B, (2, 3), bytes(12))
ARRAYS = {
    "t.idx": IDX,
    "t.idx.gz": gzip.compress(IDX, mtime=0),
    "t.npy": npy_bytes(np.ones((2, 3))),
    "t.npz": npz_bytes(a=np.ones(3)),
}


@pytest.mark.parametrize("name", ARRAYS)
def test_a_damaged_array(read, draw, mapping_everything, name):
    for _ in EXAMPLES:
        check_array(read_or_refuse(read, damaged(draw, ARRAYS[name]), name))
