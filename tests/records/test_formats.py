import csv
import io
import json
import tracemalloc

import h5py
import numpy as np
import pytest

from tests.records.samples import FIELDS, FORMATS, block, field, names_in, write, write_columns
from trainops.base import dtypes
from trainops.errors import InputError
from trainops.records import Block, Column, open_records

JSON_LINES = """\
{"step": 1, "loss": 0.25, "pair": [1, -1], "hits": [7]}
{"step": 2, "loss": 0.5, "pair": [2, -2], "hits": [7, 7]}
{"step": 3, "loss": 0.75, "pair": [3, -3], "hits": [], "val_loss": 1.5}
"""
CSV = """\
step,loss,pair_0,pair_1,hits_0,hits_1,val_loss
1,0.25,1,-1,7,,
2,0.5,2,-2,7,7,
3,0.75,3,-3,,,1.5
"""


def test_text_files(tmp_path):
    assert write(tmp_path / "out.jsonl", [1, 2, 3]).decode() == JSON_LINES
    assert write(tmp_path / "out.CSV", [1, 2, 3]).decode() == CSV
    assert names_in(tmp_path) == ["out.CSV", "out.jsonl"]


def test_stdout_gets_each_block_at_once(capfd):
    with open_records(None, FIELDS) as writer:
        writer.write(block([1, 2, 3]))
        assert capfd.readouterr().out == JSON_LINES


def test_hdf5_layout(tmp_path):
    write(tmp_path / "out.h5", [1, 2], [3])
    with h5py.File(tmp_path / "out.h5") as file:
        assert [file[each.name].dtype for each in FIELDS] == [each.dtype for each in FIELDS]
        assert file["loss"][()].tolist() == [0.25, 0.5, 0.75]
        assert file["pair"][()].tolist() == [[1, -1], [2, -2], [3, -3]]
        assert file["hits"][()].tolist() == [7, 7, 7]
        assert file["val_loss"][()].tolist() == [1.5]
        assert {name: rows[()].tolist() for name, rows in file["_rows"].items()} == {"hits": [1, 2, 0]}
        assert file["_steps/hits"][()].tolist() == [1, 2, 3]
        assert file["_steps/val_loss"][()].tolist() == [3]
    assert names_in(tmp_path) == ["out.h5"]


def test_block_records():
    first, second = block([2, 3]).records()
    assert list(first) == ["step", "loss", "pair", "hits"]
    assert type(second["step"]) is int
    assert isinstance(second["val_loss"], np.ndarray)
    assert (first["hits"].tolist(), second["pair"].tolist(), second["val_loss"]) == ([7, 7], [3, -3], 1.5)


@pytest.mark.parametrize("name", [name for name in dtypes.NAMES if name != "bool"])
def test_any_bits_read_back(tmp_path, name):
    dtype = dtypes.named(name)
    values = np.frombuffer(np.random.default_rng(0).bytes(600 * dtype.itemsize), dtype).reshape(100, 2, 3)
    parts = values.view(values.real.dtype) if dtype.kind == "c" else values
    parse = int if dtypes.is_integer(dtype) else float
    lines = write_columns(tmp_path / "out.jsonl", x=values).read_text().splitlines()
    rows = write_columns(tmp_path / "out.csv", x=values).read_text().splitlines()[1:]
    from_json = [np.array(json.loads(line)["x"], object).flat for line in lines]
    with np.errstate(invalid="ignore"):
        known = parts == parts
    for cells in from_json, (row.split(",")[1:] for row in rows):
        read = np.array([[parse(cell) for cell in row] for row in cells], parts.dtype).reshape(parts.shape)
        assert read[known].tobytes() == parts[known].tobytes()
        assert np.isnan(read[~known]).all()
    with h5py.File(write_columns(tmp_path / "out.h5", x=values)) as file:
        stored = file["x"][()].astype(dtype).view(parts.dtype)
        assert stored[known].tobytes() == parts[known].tobytes()


@pytest.mark.parametrize(
    ("value", "dtype", "in_json", "in_csv"),
    [
        (2.31, "float32", "2.31", "2.31"),
        (-0.0, "float32", "-0.0", "-0.0"),
        (0.1, "float16", "0.099975586", "0.099975586"),
        (0.1, "bfloat16", "0.100097656", "0.100097656"),
        (2**64 - 1, "uint64", "18446744073709551615", "18446744073709551615"),
        ([True, False], "bool", "[true, false]", "true,false"),
        ([np.nan, 1, -np.inf], "float32", '["NaN", 1.0, "-Infinity"]', "NaN,1.0,-Infinity"),
        (complex(1, np.inf), "complex64", '[1.0, "Infinity"]', "1.0,Infinity"),
        ([[1], [2]], "int8", "[[1], [2]]", "1,2"),
    ],
)
def test_spelling(tmp_path, value, dtype, in_json, in_csv):
    values = np.array([value, value], dtypes.named(dtype))
    lines = write_columns(tmp_path / "out.jsonl", x=values).read_text().splitlines()
    assert lines == [f'{{"step": {step}, "x": {in_json}}}' for step in (1, 2)]
    rows = write_columns(tmp_path / "out.csv", x=values).read_text().splitlines()
    assert rows[1:] == [f"1,{in_csv}", f"2,{in_csv}"]


def test_the_float32_that_would_round_twice(tmp_path):
    values = np.array([0x15AE43FD, 0x95AE43FD], np.uint32).view(np.float32)
    lines = write_columns(tmp_path / "out.jsonl", x=values).read_text().splitlines()
    assert np.array([json.loads(line)["x"] for line in lines], np.float32).tobytes() == values.tobytes()


def test_empty_and_strided_values(tmp_path):
    columns = {"none": np.zeros((1, 2, 0)), "t": np.arange(4).reshape(1, 2, 2).transpose(0, 2, 1)}
    line = '{"step": 1, "none": [[], []], "t": [[0, 2], [1, 3]]}\n'
    assert write_columns(tmp_path / "out.jsonl", **columns).read_text() == line
    rows = "step,t_0_0,t_0_1,t_1_0,t_1_1\n1,0,2,1,3\n"
    assert write_columns(tmp_path / "out.csv", **columns).read_text() == rows
    with h5py.File(write_columns(tmp_path / "out.h5", **columns)) as file:
        assert (file["none"].shape, file["t"][()].tolist()) == ((1, 2, 0), [[[0, 2], [1, 3]]])


def test_a_later_axis_that_varies(tmp_path):
    fields, steps = [field("m", "int32", (2, None), (2, 2))], np.array([1, 2])
    with open_records(tmp_path / "out.csv", fields) as writer:
        writer.write(Block(steps, {"m": Column(steps, [np.array([[5], [6]]), np.zeros((2, 0), int)])}))
    assert (tmp_path / "out.csv").read_text() == "step,m_0_0,m_0_1,m_1_0,m_1_1\n1,5,,6,\n2,,,,\n"
    with pytest.raises(InputError, match="'m' can vary in an axis after its first"):
        open_records(tmp_path / "out.h5", fields)


def test_names_stay_text(tmp_path):
    names = ["=1+1", "@x", 'a,"b"\nc', "cr\r", "%s é\x1b"]
    columns = {name: np.array([1]) for name in names}
    with write_columns(tmp_path / "out.csv", **columns).open(newline="", encoding="utf-8") as file:
        assert next(csv.reader(file)) == ["step", "'=1+1", "'@x", *names[2:]]
    line = write_columns(tmp_path / "out.jsonl", **columns).read_text()
    assert line[:-1].isprintable()
    assert list(json.loads(line)) == ["step", *names]
    with h5py.File(write_columns(tmp_path / "out.h5", **columns)) as file:
        assert set(file["_steps"]) == set(names)


@pytest.mark.parametrize(
    ("name", "fields", "message"),
    [
        ("out.txt", [], r"ends in \.jsonl, \.csv or \.h5"),
        ("missing/out.csv", [], "does not exist"),
        ("out.jsonl", [field("step")], "cannot be named 'step'"),
        ("out.csv", [field("w", shape=(2,)), field("w_1")], "'w' and 'w_1' would share the CSV column"),
        ("out.csv", [field("=a"), field("'=a")], "would share"),
        ("out.csv", [field("w", shape=(10**6, 10**6))], "most of them for 'w'"),
        ("out.h5", [field("a/b"), field("a")], "both a dataset and a group"),
        ("out.h5", [field("_steps/a")], "reserved"),
        ("out.h5", [field("a//b")], "cannot be empty"),
        ("out.h5", [field(".")], "cannot be empty"),
        ("out.h5", [field("a\0")], "does not allow"),
        ("x" * 250 + ".h5", [], "too long"),
    ],
)
def test_refusals_leave_nothing(tmp_path, name, fields, message):
    with pytest.raises(InputError, match=message):
        open_records(tmp_path / name, fields)
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("extension", FORMATS)
def test_memory_does_not_grow_with_the_steps(tmp_path, monkeypatch, extension):
    monkeypatch.setattr("trainops.records.hdf5_tables._BUFFER_BYTES", 20_000)
    path, fields, values = tmp_path / f"out.{extension}", [field("x", shape=(50,))], np.ones((50, 50), "f4")

    def peak(blocks, resume_after):
        tracemalloc.start()
        with open_records(path, fields, resume_after=resume_after) as writer:
            for steps in np.arange(1, 50 * blocks + 1).reshape(-1, 50):
                writer.write(Block(steps + (resume_after or 0), {"x": Column(steps, values)}))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1, None)
    most = 375_000 + 3 * io.DEFAULT_BUFFER_SIZE  # The values alone are 2,000,000 bytes.
    assert peak(200, None) < most
    assert peak(1, 9000) < most
