"""`infer` from a checkpoint in place of a spec."""

import os
from pathlib import Path

import numpy as np
import pytest

import trainops as library
from tests.job.support import model_data, records, run_n, tensors, trainops, write_spec

NEW = model_data(1, rows=3)


def logits(path="a.h5"):
    state = tensors(path)
    return NEW["x"] @ state["w"] + state["table"][NEW["id"]]


def inferred(line, name="logits"):
    return records(trainops(f"infer --engine numpy {line}").stdout)[0][name]


@pytest.fixture
def alone(folder):
    """A checkpoint whose spec and training data are gone."""
    run_n("model.yaml -n 6 --feed rate=0.25 --set ops.predicted=rate*logits --save a.h5 --checkpoint-dir run")
    os.remove("model.yaml")
    os.remove("data.npz")
    np.savez("new.npz", x=NEW["x"], id=NEW["id"])


@pytest.mark.parametrize("source", ["a.h5", "run", "a.npz", "a.safetensors"])
def test_every_kind_of_checkpoint_stands_for_its_spec(alone, source):
    if not os.path.exists(source):
        trainops(f"convert a.h5 {source}")
    np.testing.assert_allclose(inferred(f"{source} --data new.npz --fetch logits"), logits(), 1e-5)


def test_the_overrides_of_training_hold_until_they_are_overridden(alone):
    line = "a.h5 --data new.npz --fetch predicted"
    for more, rate in (("", 0.25), ("--feed rate=2", 2), ("--set feeds.rate=3", 3)):
        np.testing.assert_allclose(inferred(f"{line} {more}", "predicted"), rate * logits(), 1e-5)


def test_rows_go_to_stdout_and_to_typed_files(alone):
    line = "infer a.h5 --data new.npz --fetch logits --engine numpy"
    header, *rows = trainops(f"{line} --out - --format csv").stdout.splitlines()
    assert header == "logits_0,logits_1,logits_2"
    lines = [record["logits"] for record in records(trainops(f"{line} --out - --format jsonl").stdout)]
    trainops(f"{line} --out out.npy")
    for found in (np.loadtxt(rows, delimiter=","), lines, np.load("out.npy")):
        np.testing.assert_allclose(found, logits(), 1e-5)
    assert not Path("-").exists()


def test_records_go_to_stdout_as_csv():
    assert run_n("counter.yaml -n 2 --out - --format csv").stdout == "step,total\n1,1\n2,3\n"


def test_includes_functions_and_text_that_looks_like_null_are_stored():
    Path("t.txt").write_text("null~b\n1~2\n3~4\n")
    write_spec(
        "base.yaml", "define: {Twice(x): 2 * x}\nfeeds: {x: {file: t.txt, column: 'null', separator: '~'}}"
    )
    run_n(f"{write_spec('s.yaml', {'include': ['base.yaml'], 'outputs': {'y': 'Twice(x)'}})} --save a.h5")
    os.remove("base.yaml")
    assert inferred("a.h5", "y") == [2, 6]


def test_a_spec_from_python_is_stored_with_its_small_arrays():
    spec = {
        "variables": {"w": np.ones(5000, np.float32)},
        "feeds": {"x": np.arange(4.0), "shift": np.array([10.0])},
        "batch": {"feeds": ["x"], "size": 2},
        "ops": {"add": "AssignAdd(w, w)", "y": "x * w[0] + shift"},
        "outputs": ["y"],
    }
    library.train(library.load_spec(spec), save="a.h5", out="out.csv", engine="numpy")
    assert library.evaluate("a.h5", feeds={"x": [1, 5]}, engine="numpy").values["y"].tolist() == [12, 20]
    with pytest.raises(library.InputError, match="feed 'x' has no source"):
        library.evaluate("a.h5")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.h5 --fetch logits", "data.npz: no such file"),
        ("a.h5 --data new.npz --fetch logit", "did you mean 'logits'?"),
        ("a.h5 --data new.npz --out a.h5", "would overwrite"),
        ("a.h5 --data new.npz --out out.csv --format jsonl", "does not suit the name"),
        ("new.npz", "stores no spec"),
    ],
)
def test_mistakes(alone, line, message):
    assert message in trainops(f"infer {line}", 2).stderr
