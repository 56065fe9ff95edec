"""Text stays text in every format, as the format's usual reader finds it."""

import csv
import json

import h5py
import numpy as np
import pytest
from pyarrow import parquet

from tests.records.samples import FORMATS
from trainops.base import dtypes
from trainops.errors import InputError
from trainops.records import TEXT, Block, Column, Field, open_records, read_scalars, write_inference
from trainops.records.formats import STDOUT

PLAIN = [
    "007",
    "",
    " a b ",
    "9223372036854775809",
    "-5",
    "+1.5e3",
    "-2,5",
    "nan",
    "a;=1",
    'x,"y"\r\n5,z',
    "é☃😀",
]
FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", "-", "\uff1d1+1"]
TEXTS = np.array(PLAIN + FORMULAS, TEXT)
IN_CSV = PLAIN + [f"'{text}" for text in FORMULAS]
SCORES = np.arange(len(TEXTS), dtype="f4") / 4


def write(path, **options):
    values = {"p": SCORES, "loss": np.array(0.5)}
    write_inference(path, values, step=3, row_wise=["p"], copied={"=id": TEXTS}, **options)
    return path


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_csv(tmp_path):
    rows = [[text, str(score), "0.5"] for text, score in zip(IN_CSV, SCORES, strict=True)]
    assert read_csv(write(tmp_path / "out.csv")) == [["'=id", "p", "loss"], *rows]
    assert '\n"a;=1",' in (tmp_path / "out.csv").read_text()


def test_a_lone_empty_text_keeps_its_row(tmp_path):
    write_inference(tmp_path / "out.csv", {"t": TEXTS[:3]}, step=0, row_wise=["t"])
    assert (tmp_path / "out.csv").read_text() == 't\n007\n""\n a b \n'


def test_json_as_a_record_and_as_rows(tmp_path, capfd):
    record = {"step": 3, "=id": list(TEXTS), "p": SCORES.tolist(), "loss": 0.5}
    assert json.loads(write(tmp_path / "out.jsonl").read_text()) == record
    write(STDOUT)
    printed = capfd.readouterr().out
    rows = [{"=id": text, "p": score, "loss": 0.5} for text, score in zip(TEXTS, SCORES, strict=True)]
    assert list(map(json.loads, printed.splitlines())) == rows
    assert write(tmp_path / "out.txt", format="jsonl").read_text() == printed


def test_typed_formats(tmp_path, monkeypatch):
    monkeypatch.setattr("trainops.records.rows.PIECE", 7)
    expected = {"=id": list(TEXTS), "p": SCORES.tolist(), "loss": [0.5] * len(TEXTS)}
    table = parquet.read_table(write(tmp_path / "out.parquet"))
    assert (table.to_pydict(), table.schema.types) == (expected, ["string", "float", "double"])
    array = np.load(write(tmp_path / "out.npy"))
    assert {name: array[name].tolist() for name in array.dtype.names} == expected
    with h5py.File(write(tmp_path / "out.h5")) as file:
        assert list(file["=id"].asstr()) == list(TEXTS)


@pytest.mark.parametrize(
    ("value", "rows"),
    [
        (np.arange(12, dtype="u8").reshape(2, 3, 2), None),
        (np.array([1.5, -2], dtypes.named("bfloat16")), None),
        (np.array([True, False]), None),
        (np.zeros((2, 0)), None),
        (TEXTS[:4].reshape(2, 2), None),
        (np.array([1 + 2j, 3j]), [[1, 2], [0, 3]]),
    ],
)
def test_a_lone_value(tmp_path, value, rows):
    for name in ("out.npy", "out.parquet"):
        write_inference(tmp_path / name, {"x": value}, step=0, row_wise=["x"])
    assert np.load(tmp_path / "out.npy").tolist() == value.tolist()
    assert parquet.read_table(tmp_path / "out.parquet")["x"].to_pylist() == (rows or value.tolist())


@pytest.mark.parametrize("extension", ["csv", "jsonl", "h5", "npy", "parquet"])
def test_one_text_for_all_the_data(tmp_path, extension):
    write_inference(out := tmp_path / f"out.{extension}", {"t": np.array("é", TEXT)}, step=0, row_wise=[])
    read = {
        "csv": lambda: read_csv(out)[1][0],
        "jsonl": lambda: json.loads(out.read_text())["t"],
        "h5": lambda: h5py.File(out)["t"].asstr()[()],
        "npy": lambda: np.load(out).item(),
        "parquet": lambda: parquet.read_table(out)["t"][0].as_py(),
    }
    assert read[extension]() == "é"


@pytest.mark.parametrize(
    ("name", "format", "message"),
    [
        ("a.parquet", "csv", "does not suit"),
        ("a.txt", None, r"\.npy or \.parquet"),
        ("a", "xml", "csv or jsonl"),
    ],
)
def test_formats_that_are_refused(tmp_path, name, format, message):
    with pytest.raises(InputError, match=message):
        write(tmp_path / name, format=format)


FIELDS = [
    Field("one", TEXT, (), (), tuple(TEXTS)),
    Field("some", TEXT, (None,), (2,), tuple(TEXTS)),
    Field("p", SCORES.dtype, (), ()),
]


def block(start, stop):
    steps, some = np.arange(start, stop) + 1, [TEXTS[i : i + 2][: i % 3] for i in range(start, stop)]
    values = {"one": TEXTS[start:stop], "some": some, "p": SCORES[start:stop]}
    return Block(steps, {name: Column(steps, value) for name, value in values.items()})


@pytest.mark.parametrize("extension", FORMATS)
def test_records_of_texts_resume_and_plot(tmp_path, extension):
    whole, halves, count = tmp_path / f"whole.{extension}", tmp_path / f"halves.{extension}", len(TEXTS)
    for path, after, stop in ((whole, None, count), (halves, None, 12), (halves, 7, count)):
        with open_records(path, FIELDS, resume_after=after) as writer:
            writer.write(block(after or 0, stop))
    assert whole.read_bytes() == halves.read_bytes()
    assert read_scalars(whole)["p"][1].tolist() == SCORES.tolist()
    if extension == "csv":
        rows = read_csv(whole)
        assert [row[1] for row in rows[1:]] == [x.replace("\r", r"\r").replace("\n", r"\n") for x in IN_CSV]
        assert rows[3] == ["3", " a b ", " a b ", "9223372036854775809", "0.5"]
    elif extension == "jsonl":
        assert [json.loads(line)["one"] for line in whole.read_text().splitlines()] == list(TEXTS)
    else:
        with h5py.File(whole) as file:
            assert list(file["one"].asstr()) == list(TEXTS)
    assert list(read_scalars(whole)) == ["p"]
