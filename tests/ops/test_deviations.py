"""Where trainops goes beyond TensorFlow or departs from it. Python and NumPy give the expected values."""

import itertools

import numpy as np
import pytest

from tests.ops.support import evaluate, on_both_engines, start, variable


@on_both_engines
@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("pixels - 128", np.array([-128, 127], "int32")),
        ("Sum(pixels + pixels)", np.array(510, "int32")),
        ("Mean(pixels)", np.array(127.5)),
        ("pixels / 2", np.array([0, 127.5], "float32")),
        ("Mean(pixels > 0)", np.array(0.5)),
        ("Cast(wild, int8)", np.array([127, -128, 0], "int8")),
        ("ArgMax(wild)", np.array(2)),
        ("TopKV2(wild, 2).indices", np.array([2, 0], "int32")),
        ("Sum(MaxPool(Reshape(wild, [1, 1, 3, 1]), [1, 3], 1, 'VALID'))", np.array(np.nan)),
        ("Erf(wild)", np.array([1, -1, np.nan])),
        ("LeakyRelu(Cast(-1, float64))", np.array(-0.2)),
        ("Sum(halves)", np.array(4096, "float16")),
        ("Mean(halves * 100)", np.array(100, "float16")),
        ("SoftmaxCrossEntropyWithLogits([wild[1], 0], [0, 1])", np.array(0.0)),
        ("2 ** -step", np.array(0.5)),
        ("2 ** (step + 69)", np.array(2.0**70)),
        ("(step + 2 ** 20 - 1) ** 4", np.array(2.0**80)),
        ("4 ** 40", np.array(2.0**80)),
        ("[2 ** 62, step ** 2]", np.array([2**62, 1])),
    ],
)
def test_value(expression, expected, engine):
    arrays = {
        "pixels": np.array([0, 255], "uint8"),
        "wild": [np.inf, -np.inf, np.nan],
        "halves": np.ones(4096, "float16"),
    }
    np.testing.assert_array_equal(evaluate(expression, engine, **arrays), expected, strict=True)


@on_both_engines
@pytest.mark.parametrize("stride", [1, 3, -1, -2, 2**62])
def test_slices_whose_bounds_change_are_pythons(stride, engine):
    x, ends = np.arange(5), np.array(list(itertools.product([-9, -5, -2, 0, 3, 5, 9], repeat=2)))
    ops = {"a": "ends[step - 1, 0]", "b": "ends[step - 1, 1]"}
    outputs = {"both": f"x[a:b:{stride}]", "start": f"x[a::{stride}]", "stop": f"x[:b:{stride}]"}
    run = start(engine, variables={"x": variable(x), "ends": variable(ends)}, ops=ops, outputs=outputs)
    for (a, b), record in zip(ends, run.step(len(ends)), strict=True):
        expected = [x[a:b:stride], x[a::stride], x[:b:stride]]
        assert [record[name].tolist() for name in outputs] == [each.tolist() for each in expected]


@pytest.mark.parametrize(
    "index",
    [
        "-1",
        "1, ::-2",
        "..., None, 0",
        ":, [3, 0]",
        "[[1], [0]], [2, 0]",
        "None, 1:, -3:-1, 1",
        "1, ..., [1, 1]",
    ],
)
def test_indexing(index):
    x = np.arange(24).reshape(2, 4, 3)
    # NumPy would move the axis of a list that stands apart from a number; here each stays in its place.
    expected = x[1][..., [1, 1]] if index == "1, ..., [1, 1]" else eval(f"x[{index}]")
    np.testing.assert_array_equal(evaluate(f"x[{index}]", x=x), expected, strict=True)


@on_both_engines
@pytest.mark.parametrize(
    "shapes", [((3,), (3,)), ((2, 3), (3,)), ((3,), (2, 3, 4)), ((2, 1, 2, 3), (4, 3, 1))]
)
def test_the_product_of_any_ranks_is_numpys(shapes, engine):
    a, b = (np.arange(np.prod(shape), dtype=float).reshape(shape) for shape in shapes)
    np.testing.assert_array_equal(evaluate("a @ b", engine, a=a, b=b), a @ b, strict=True)
