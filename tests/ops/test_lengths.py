"""Lengths that only a step knows, through the ops that must move values to change them."""

import numpy as np
import pytest

from tests.ops.support import evaluate, on_both_engines, start, variable
from trainops import TrainopsError

X = np.arange(12.0).reshape(4, 3)


@on_both_engines
@pytest.mark.parametrize("n", [0, 1, 2, 4])
def test_reshaping_padding_and_tiling(engine, n):
    expected = {
        "Reshape(Transpose(x[:n]), [-1])": X[:n].T.ravel(),
        "Reshape(x[:n], [3, -1])": X[:n].reshape(3, n),
        "Reshape(x[:n], [Shape(x[:n])[0] * 3])": X[:n].ravel(),
        "Pad(x[:n], [[1, 2], [0, 1]])": np.pad(X[:n], [[1, 2], [0, 1]]),
        "Tile(x[:n], [2, 2])": np.tile(X[:n], [2, 2]),
        "Roll(x[:n], -1, 0)": np.roll(X[:n], -1, 0),
        "MatrixDiag(x[:n, 1])": np.diag(X[:n, 1]),
        "Gradient(Reshape(Transpose(x[:n]), [-1]) ** 2, x)": 2 * X * (np.arange(4)[:, None] < n),
    }
    outputs = {f"y{i}": expression for i, expression in enumerate(expected)}
    (record,) = start(engine, variables={"x": variable(X), "n": variable(n)}, outputs=outputs).step()
    for name, expression in outputs.items():
        np.testing.assert_array_equal(record[name], expected[expression], expression, strict=True)


@on_both_engines
def test_a_reshape_that_does_not_fit_fails_in_its_step(engine):
    with pytest.raises(TrainopsError, match="cannot reshape 9 values to 8"):
        evaluate("Reshape(x[:n], [-1, 2])", engine, x=X, n=3)


@on_both_engines
def test_merge_has_the_length_of_the_input_that_it_chose(engine):
    ops = {
        "first": {"value": "x[:1]", "when": "step == 1"},
        "second": {"value": "x[1:] * 2", "when": "step <= 2"},
        "y": "Merge([first, second, x[:step - 1] * 3])",
    }
    outputs = {"y": "y", "mean": "Mean(y)", "g": "Gradient(y, x)[:, 0]"}
    records = start(engine, variables={"x": variable(X)}, ops=ops, outputs=outputs).step(3)
    assert [each["y"].tolist() for each in records] == [y.tolist() for y in (X[:1], X[1:] * 2, X[:2] * 3)]
    assert [each["mean"] for each in records] == [1, 14, 7.5]
    assert [each["g"].tolist() for each in records] == [[1, 0, 0, 0], [0, 2, 2, 2], [3, 3, 0, 0]]
