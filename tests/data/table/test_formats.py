"""Tables in other encodings, packings and formats, and in several files."""

import bz2
import gzip
import io
import lzma
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from tests.data.table.support import results, spec_of, trained, write
from trainops.errors import InputError

pytestmark = pytest.mark.usefixtures("folder")


def zipped(data, names=("t.csv",)):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zip": zipped}
PACKERS["zst"] = lambda data: pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize("name", ["t.csv", "t"])
@pytest.mark.parametrize("packing", PACKERS)
def test_packed_files_open_unless_cut_short(read, packing, name):
    packed = PACKERS[packing](b"a,b\n" + b"".join(b"%d,2\n" % i for i in range(99)))
    assert read(packed, f"{name}.{packing}", column="a").tolist() == list(range(99))
    with pytest.raises(InputError, match="damaged or cut short"):
        read(packed[:-9], f"{name}.{packing}", column="a")


def test_a_zip_of_several_files_is_refused(read):
    with pytest.raises(InputError, match="must hold one file"):
        read(zipped(b"1\n", ["a.csv", "b.csv"]), "t.csv.zip")


@pytest.mark.parametrize("encoding", ["latin-1", "cp1252", "utf-16"])
def test_an_encoding_is_stated_and_never_guessed(either_parser, read, encoding):
    content, settings = "größe,t\n1,é\n2,ü\n".encode(encoding), {"column": "t", "vocabulary": ("ü", "é")}
    assert read(content, encoding=encoding, **settings).tolist() == [1, 0]
    with pytest.raises(InputError, match=r"t.csv:1: .*`encoding"):
        read(content, **settings)


@pytest.mark.parametrize(
    ("content", "settings", "expected"),
    [
        ("a,b\nTrue,1\nFALSE,0\ntrue,false\n", {}, [[1, 1], [0, 0], [1, 0]]),
        ("True,1\nFalse,2\n", {}, [[1, 1], [0, 2]]),
        ("1::20::5\n2::30::4\n", {}, [[1, 20, 5], [2, 30, 4]]),
        ("a<|>b\n1<|>2\n", {"separator": "<|>"}, [[1, 2]]),
        ('"a","b"\n"Mazda",1,2\n"Fiat",3,4\n', {}, [[1, 2], [3, 4]]),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', {"columns": ("b",)}, [[6], [8]]),
        ("t,a\n'x, y',1\n'it''s',2\n", {"quote": "'", "column": "a"}, [1, 2]),
        ("y,s_2,s_1,t\n1,2,3,4\n", {"columns": ("t", "s_*")}, [[4, 2, 3]]),
        ("y,s_2,s_1,t\n1,2,3,4\n", {"exclude": ("s_?",)}, [[1, 4]]),
        ("w[kg],wk\n1,2\n", {"columns": ("w[kg]",)}, [[1]]),
    ],
)
def test_forms_of_text(either_parser, read, content, settings, expected):
    assert read(content, **settings).tolist() == expected


@pytest.mark.parametrize("header", ["a,b,c\n", ""])
def test_a_last_column_that_is_long_empty_is_a_column(either_parser, read, header):
    found = read(header + "1,2,\n" * 450 + "3,4,5\n", missing=-1.0)
    assert found.tolist() == [[1, 2, -1]] * 450 + [[3, 4, 5]]


def test_stray_quotes_do_not_swallow_rows(either_parser, read):
    reviews = '"great\t1\nbad\t0\nfine"\t1\ndull\t0\n'
    assert read(reviews, "t.tsv", column="1", quote="none").tolist() == [1, 0, 1, 0]
    with pytest.raises(InputError, match="`quote: none`"):
        read(reviews, "t.tsv", column="1")


@pytest.mark.parametrize("file", [["p1.csv", "p2.csv.gz", "p3.parquet"], "p[0-9].*"])
def test_files_are_read_in_turn_and_matched_by_name(file):
    write("p1.csv", "a,t,b / 1,y,2")
    Path("p2.csv.gz").write_bytes(gzip.compress(b"b;more;a;t\n4,5;0;3;x\n"))
    parquet.write_table(pa.table({"t": ["z"], "b": [6], "a": [5]}), "p3.parquet")
    spec = spec_of({"x": {"exclude": "t"}, "t": {"column": "t", "vocabulary": "learn"}}, file)
    assert results(spec) == {"x": [[1, 2], [3, 4.5], [5, 6]], "t": [1, 0, 2]}


def test_a_fault_names_its_own_file_and_line():
    files = [write("a.csv", "a,b / 1,2"), write("b.csv", "b,a / 1,2 / 3,")]
    with pytest.raises(InputError, match=r"b\.csv:3: column 'a'"):
        results(spec_of({"x": {}}, files))


@pytest.mark.parametrize(
    ("name", "save"), [("t.parquet", parquet.write_table), ("t.arrow", feather.write_feather)]
)
def test_typed_columns_read_as_their_text_would(name, save):
    write("t.csv", "n,f,ok,t,id / 1,0.5,true,b,7 / ,1.5,false,,8 / 3,,,a,")
    columns = {"n": [1, None, 3], "f": pa.array([0.5, 1.5, np.nan], pa.float32()), "ok": [True, False, None]}
    texts = {"t": pa.array(["b", None, "a"]).dictionary_encode(), "id": [7.0, 8.0, None]}
    save(pa.table({**texts, **columns, "unused": [[1], [], [2]]}), name)
    feeds = {
        "x": {"columns": list(columns), "missing": "mean"},
        "t": {"columns": list(texts), "vocabulary": "learn"},
        "h": {"columns": list(texts), "buckets": 1000},
    }
    from_text = results(trained(spec_of(feeds)))
    assert from_text["x"] == [[1, 0.5, 1], [2, 1.5, 0], [3, 1, 0.5]]
    assert results(spec_of(feeds, name)) == results("m.h5", data=name) == from_text


def test_libffm_has_fields(read):
    content = "1 0:3:1.5 2:7:1\n0 1:4:2\n"
    features, fields = (read(content, "t.ffm", key=key) for key in ("features", "fields"))
    assert [features.columns.tolist(), features.values.tolist()] == [[3, 7, 4], [1.5, 1, 2]]
    assert fields.values.tolist() == [0, 2, 1]
    assert read(content, "t.ffm", key="labels").tolist() == [1, 0]


def test_libsvm_rows_with_no_label_or_several():
    feeds = {"x": {"key": "features"}, "y": {"key": "labels"}}
    spec = spec_of(
        feeds, write("t.svm", "0,2 1:1 1:2 /  0:5 / 1 1:1"), outputs={"y": "y", "p": "x @ [1, 10.0]"}
    )
    assert results(spec) == {"y": [[1, 0, 1], [0, 0, 0], [0, 1, 0]], "p": [30, 5, 10]}
    assert results(trained(spec), data=write("new.svm", "1:2 / 0:1"), fetch=["p"]) == {"p": [20, 1]}


def test_a_small_table_is_read_without_importing_arrow(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert read("1,a\n2,b\n3,a", column="1", buckets=1).tolist() == [0, 0, 0]
