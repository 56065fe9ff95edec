"""Models of tables, exported from a checkpoint whose data is gone."""

import json
from pathlib import Path

import numpy as np
import pytest

import trainops
from tests.interop.export.support import Exported, assert_same

TRAIN = {"op": "Minimize", "loss": "Sum(y ** 2)", "optimizer": "Adam", "lr": 0.1}
TABLE = "age,fare,port,tags\n20,1,S,red big\n,3,Ç,big\n40,8,,\n"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trained(feeds, ops, outputs, file="t.csv", text=TABLE, **sections):
    """The model, and what infer gives for the table."""
    Path(file).write_text(text, "utf-8")
    batch = {"file": file, "feeds": list(feeds), "size": 2}
    spec = {"feeds": feeds, "batch": batch, "ops": {**ops, "train": TRAIN}, **sections}
    trainops.train(trainops.load_spec(spec), n=2, save="m.h5", out="m.jsonl", engine="numpy")
    inferred = trainops.evaluate("m.h5", fetch=outputs, engine="numpy").values
    Path(file).unlink()
    return Exported("m.h5", fetch=outputs), inferred


def tables_of(model):
    (entry,) = model.proto.metadata_props
    return json.loads(entry.value)


def test_numbers_are_filled_and_scaled_in_the_graph():
    feeds = {
        "x": {"columns": ["age", "fare"], "missing": "mean", "scale": "minmax"},
        "age": {"column": "age", "missing": -1},
    }
    model, inferred = trained(feeds, {"y": "nn.Dense(x, 1)[:, 0] + age"}, ["x", "y"])
    assert model.made.inputs == {"x": "float32[batch, 2]", "age": "float32[batch]"}
    assert tables_of(model) == {"x": {"columns": ["age", "fare"]}, "age": {"columns": ["age"]}}
    raw = np.array([[20, 1], [np.nan, 3], [40, 8]], np.float32)
    found = model({"x": raw, "age": raw[:, 0]})
    np.testing.assert_allclose(found["x_2"], [[0, 0], [0.5, 2 / 7], [1, 1]], 1e-6)
    np.testing.assert_allclose(found["y"], inferred["y"], 1e-6)


def test_the_metadata_gives_the_codes():
    feeds = {"words": {"columns": ["port", "tags"], "vocabulary": "learn", "unknown": True}}
    model, inferred = trained(feeds, {"y": "nn.Embedding(words, 8, 2)"}, ["y"])
    words = tables_of(model)["words"]
    assert words == {
        "columns": ["port", "tags"],
        "vocabularies": [{"": 0, "S": 1, "Ç": 2}, {"": 4, "big": 5, "red big": 6}],
        "unknown": [3, 7],
    }
    assert_same(model({"words": np.array([[1, 6], [2, 5], [0, 4]])}), inferred)


@pytest.mark.parametrize(
    ("feed", "file", "text", "values"),
    [
        (
            {"column": "tags", "split": "words", "vocabulary": "learn"},
            "t.csv",
            TABLE,
            [[1, 1], [1, 0], [0, 0]],
        ),
        ({"key": "features"}, "t.svm", "1 0:2 1:3\n0 0:5\n1\n", [[2, 3], [5, 0], [0, 0]]),
    ],
    ids=["words", "libsvm"],
)
def test_a_sparse_feed_is_padded_indices_and_values(feed, file, text, values):
    variables = {"w": {"shape": [2, 3], "init": {"normal": 1}}}
    model, inferred = trained({"x": feed}, {"y": "x @ w"}, ["y"], file, text, variables=variables)
    assert model.made.inputs == {"x/indices": "int64[batch, x_1]", "x/values": "float32[batch, x_1]"}
    assert tables_of(model)["x"]["size"] == 2
    indices = np.array([[0, 1], [0, 0], [0, 0]])
    assert_same(model({"x/indices": indices, "x/values": np.array(values, np.float32)}), inferred)


def test_texts_are_spelt_and_need_no_label():
    feeds = {"x": {"columns": ["fare"]}, "port": {"column": "port", "vocabulary": "learn"}}
    ops = {"y": "nn.Dense(x, port.size) - OneHot(port, 3)", "guess": "port.texts[Cast(x[:, 0], int32) % 3]"}
    model, _ = trained(feeds, ops, ["guess"])
    assert (list(model.made.inputs), model.made.outputs) == (["x"], {"guess": "string[batch]"})
    assert model({"x": np.array([[2], [4]], np.float32)})["guess"].tolist() == ["Ç", "S"]


def test_the_checkpoint_remembers_the_shape_of_an_array():
    np.save("x.npy", x := np.arange(24, dtype=np.uint8).reshape(4, 2, 3))
    sections = {"batch": {"feeds": ["x"], "size": 2}, "ops": {"y": "nn.Dense(x / 9, 1)", "train": TRAIN}}
    spec = trainops.load_spec({"feeds": {"x": {"file": "x.npy"}}, **sections})
    trainops.train(spec, save="m.h5", out="m.jsonl", engine="numpy")
    inferred = trainops.evaluate("m.h5", fetch=["y"], engine="numpy").values
    Path("x.npy").unlink()
    assert_same(Exported("m.h5", fetch=["y"])({"x": x}), inferred)
