import numpy as np
import pytest

from tests.records.samples import FIELDS, FORMATS, block, write, write_columns
from trainops.base import dtypes
from trainops.errors import InputError
from trainops.records import open_records, read_scalars, write_inference


def as_lists(path):
    return {name: (steps.tolist(), values.tolist()) for name, (steps, values) in read_scalars(path).items()}


@pytest.mark.parametrize("extension", FORMATS)
def test_a_running_and_a_finished_job(tmp_path, extension):
    out = tmp_path / f"out.{extension}"
    write(out, [9])
    with open_records(out, FIELDS) as writer:
        writer.write(block([2, 3]))
        running = as_lists(out)
    assert running == as_lists(out)
    assert (running.pop("loss"), running.pop("val_loss")) == (([2, 3], [0.5, 0.75]), ([3], [1.5]))
    assert set(running) == ({"pair_0", "pair_1", "hits_0", "hits_1"} if extension == "csv" else set())


@pytest.mark.parametrize("extension", FORMATS)
def test_every_kind_of_scalar(tmp_path, extension):
    columns = {
        "=odd/name": np.array([np.nan, -np.inf], dtypes.named("bfloat16")),
        "flag": np.array([True, False]),
        "count": np.array([-3, 4], np.int8),
    }
    curves = read_scalars(write_columns(tmp_path / f"out.{extension}", **columns))
    assert set(curves) == set(columns)
    for name, values in columns.items():
        np.testing.assert_array_equal(curves[name][1], values.astype(float), strict=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [("out.csv", "step,x\n1,2.5\n2,1"), ("out.jsonl", '{"step": 1, "x": 2.5}\n{"step": 2, "x')],
)
def test_a_torn_last_line_is_skipped(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert as_lists(tmp_path / name) == {"x": ([1], [2.5])}


def test_a_damaged_journal_is_read_up_to_the_damage(tmp_path, caplog):
    journal = tmp_path / "out.h5.journal"
    with open_records(tmp_path / "out.h5", FIELDS[:1]) as writer:
        writer.write(block([1]))
        writer.write(block([2]))
        journal.write_bytes(journal.read_bytes()[:-1] + b"\1")
        assert as_lists(journal) == {"loss": ([1], [0.25])}
    assert "is damaged" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("out.jsonl", b'{"step": 1}\n{"step": \n', "out.jsonl:2: not a record"),
        ("out.jsonl", b"[1]\n", "out.jsonl:1: .*step is missing"),
        ("out.jsonl", b'{"step": 1.5}\n', "not a count"),
        ("out.csv", b"a,b\n1,2\n", "out.csv:1: .*first column"),
        ("out.csv", b"step,b\n1,2\n2\n", "out.csv:3: .*1 cells"),
        ("out.csv", b"step,b\n1,cat\n", "out.csv:2: .*'cat'"),
        ("out.csv", b"step,b\n1,\xff\n", "out.csv:2: "),
        ("out.h5", b"", "not an HDF5 file"),
        ("out.h5.journal", b"text", "not a journal"),
    ],
)
def test_bad_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_scalars(tmp_path / name)


def test_hdf5_that_is_missing_or_not_records(tmp_path):
    with pytest.raises(InputError, match=r"out\.h5: no such file"):
        read_scalars(tmp_path / "out.h5")
    write_inference(tmp_path / "out.h5", {"w": np.ones(2)}, step=0, row_wise=[])
    with pytest.raises(InputError, match="not a file of records"):
        read_scalars(tmp_path / "out.h5")
