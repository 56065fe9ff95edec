import json
import tracemalloc

import h5py
import numpy as np
import pytest

from tests.records.samples import FORMATS, names_in
from trainops.errors import InputError
from trainops.records import write_inference

VALUES = {"p": np.array([[0.25, 0.75], [1, 0]], "f4"), "loss": np.array(0.5), "b": np.array([8, 9])}


def test_json(capfd):
    write_inference(None, VALUES, step=7, row_wise=["p"])
    assert (
        capfd.readouterr().out == '{"step": 7, "p": [[0.25, 0.75], [1.0, 0.0]], "loss": 0.5, "b": [8, 9]}\n'
    )


@pytest.mark.parametrize(
    ("row_wise", "text"),
    [
        (["p"], "p_0,p_1,loss,b_0,b_1\n0.25,0.75,0.5,8,9\n1.0,0.0,0.5,8,9\n"),
        (["p", "b"], "p_0,p_1,loss,b\n0.25,0.75,0.5,8\n1.0,0.0,0.5,9\n"),
        ([], "p_0_0,p_0_1,p_1_0,p_1_1,loss,b_0,b_1\n0.25,0.75,1.0,0.0,0.5,8,9\n"),
    ],
)
def test_csv(tmp_path, row_wise, text):
    write_inference(tmp_path / "out.csv", VALUES, step=7, row_wise=row_wise)
    assert (tmp_path / "out.csv").read_text() == text


def test_hdf5(tmp_path):
    values = VALUES | {"t": VALUES["p"].T, "none": np.zeros((0, 3))}
    (tmp_path / "out.h5.journal").touch()
    write_inference(tmp_path / "out.h5", values, step=7, row_wise=["p"])
    with h5py.File(tmp_path / "out.h5") as file:
        assert set(file) == set(values)
        for name, value in values.items():
            np.testing.assert_array_equal(file[name][()], value, strict=True)
    assert names_in(tmp_path) == ["out.h5"]


@pytest.mark.parametrize("shape", [(23,), (7, 2), (2, 3, 11)])
def test_values_written_in_pieces(tmp_path, monkeypatch, shape):
    for module in "json_lines", "rows":
        monkeypatch.setattr(f"trainops.records.{module}.PIECE", 5)
    value = np.arange(np.prod(shape)).reshape(shape)
    for name in "out.json", "out.csv":
        write_inference(tmp_path / name, {"x": value}, step=0, row_wise=["x"])
    assert (tmp_path / "out.json").read_text() == json.dumps({"step": 0, "x": value.tolist()}) + "\n"
    rows = np.loadtxt(tmp_path / "out.csv", int, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(rows.reshape(shape), value)


@pytest.mark.parametrize("extension", FORMATS)
def test_little_extra_memory(tmp_path, extension):
    out, value = tmp_path / f"out.{extension}", np.ones((10_000, 200))
    write_inference(out, VALUES, step=0, row_wise=[])  # Loads the modules.
    tracemalloc.start()
    write_inference(out, {"x": value}, step=0, row_wise=["x"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < value.nbytes / 4


@pytest.mark.parametrize("name", ["out.csv", "out.h5"])
def test_bad_names_keep_the_old_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    values = {"a": np.zeros(1), "a_0": np.zeros(()), "a/b": np.zeros(())}
    with pytest.raises(InputError, match="rename"):
        write_inference(tmp_path / name, values, step=0, row_wise=[])
    assert (tmp_path / name).read_text() == "old"
