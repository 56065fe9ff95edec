"""The metrics against scikit-learn's answers, however their rows are cut into batches."""

import json

import numpy as np
import pytest

import trainops
from tests.metrics.cases import ANSWERS, CASES, DATA, ROWS
from trainops import TrainopsError, raw_ops

EXPECTED = json.loads(ANSWERS.read_text())
NAMES = {f"m{i}": text for i, text in enumerate(CASES)}


def spec_of(outputs, size, **sections):
    batch = {"feeds": list(DATA), "size": size}
    return trainops.load_spec(
        {"dtype": "float64", "feeds": DATA, "batch": batch, "outputs": outputs, **sections}
    )


def assert_scikit_learns(values, prefix=""):
    for name, text in NAMES.items():
        np.testing.assert_allclose(
            values[prefix + name], EXPECTED[text], 1e-10, 1e-13, err_msg=text, strict=True
        )


@pytest.mark.parametrize(("size", "engine"), [(ROWS, "numpy"), (50, "native")])
def test_infer_measures_all_the_rows(size, engine):
    assert_scikit_learns(trainops.evaluate(spec_of(NAMES, size), engine=engine).values)


def test_validation_measures_all_the_rows():
    spec = spec_of({"n": "Size(y)"}, 64, validate={"every": 1, "outputs": NAMES})
    assert_scikit_learns(trainops.Run(spec, engine="numpy").step()[0], "val_")


def test_a_training_step_measures_its_batch():
    assert_scikit_learns(trainops.Run(spec_of(NAMES, ROWS), engine="numpy").step()[0])


def test_by_hand():
    # Of the four pairs of a 1 and a 0, two are in order and one is tied.
    assert raw_ops.AUC([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.3]) == 2.5 / 4
    assert raw_ops.AUC([[0], [1], [1]], [-np.inf, np.inf, -np.inf]) == 0.75
    assert raw_ops.AUC([0, 1], [[0.0], [-0.0]]) == 0.5
    assert raw_ops.F1([1, -1, 1], [True, True, False]) == 0.5
    assert raw_ops.R2([0.1] * 3, [0.1, 0.1, 0.2]) == 0
    assert raw_ops.ConfusionMatrix([0, 1, 1], [1, 1, 1], 2).tolist() == [[0, 1], [0, 2]]


def test_labels_all_alike_give_no_auc_in_a_step_and_nan_under_infer(caplog):
    feeds = {"y": np.array([0, 1, 1, 1] * 20), "s": np.array([1.0, 2, 3, 4] * 20)}
    document = {"feeds": feeds, "batch": {"feeds": ["y", "s"], "size": 2}, "outputs": {"auc": "AUC(y, s)"}}
    assert trainops.Run(trainops.load_spec(document), engine="numpy").step(2) == [
        {"step": 1, "auc": 1},
        {"step": 2},
    ]
    alike = trainops.load_spec(document, feeds={"y": np.ones(80)})
    assert np.isnan(trainops.evaluate(alike, engine="numpy").values["auc"])
    assert "the labels are all alike" in caplog.text


def test_r2_has_a_gradient():
    document = {"variables": {"p": [1.0, 2, 4]}, "outputs": {"g": "Gradient(R2([1, 2, 3], p), p)"}}
    assert trainops.evaluate(trainops.load_spec(document), engine="numpy").values["g"].tolist() == [0, 0, -1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("AUC(kind, score)", "a label must be 1, or else 0 or -1, not 2"),
        ("AUC(score, y)", "a label must be 1, or else 0 or -1, not"),
        ("AUC(y, Log(score))", "a score is NaN"),
        ("AUC(y, score, -weight)", "a weight must be finite and 0 or more"),
        ("AUC(y, score[1:])", "'scores' has shape"),
        ("AUC(kind_guess, chances)", r"label 3 is not in \[0, 3\)"),
        ("F1(y, flat)", "a prediction must be a class, not 0.1; make classes of scores with"),
        ("F1(y, chances)", "ArgMax"),
        ("F1(kind, y)", "not 2; for more classes, set average='macro'"),
        ("F1(y, y, average='marco')", "did you mean 'macro'"),
        ("R2(amount, amounts)", "'predictions' has shape"),
        ("ConfusionMatrix(kind, kind_guess, 3)", r"prediction 3 is not in \[0, 3\)"),
        ("ConfusionMatrix(100 * kind, kind)", "without 'num_classes', label"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(TrainopsError, match=message):
        trainops.evaluate(spec_of({"m": call}, 64), engine="numpy")
