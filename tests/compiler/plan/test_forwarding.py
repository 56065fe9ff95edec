"""Values that are computed where a view of them is read, and transpositions that go by tiles."""

import numpy as np
import pytest

from tests.compiler.engine.support import compute, plan_of
from tests.engines import ENGINES
from tests.ops.support import start, variable

X = np.random.default_rng(0).integers(-9, 9, (24, 40, 48)).astype(np.float32)
ROWS = np.random.default_rng(1).integers(0, 40, 30)


@pytest.mark.parametrize("engine", ENGINES)
def test_views_of_computed_values(engine):
    expected = {
        "Transpose(x + 1, [1, 0, 2]) * 2": (X + 1).transpose(1, 0, 2) * 2,
        "(x + 2)[3:, ::-2, 5:30] * (x + 2)[:-3, ::2, :25]": (X + 2)[3:, ::-2, 5:30] * (X + 2)[:-3, ::2, :25],
        "GatherV2(x, rows, 1) + 3": X[:, ROWS] + 3,
        "(x * Range(0, 48))[:, 7, 1:] + 4": (X * np.arange(48))[:, 7, 1:] + 4,
        # Rows of 60 run across those of 48, along which the second factor is broadcast.
        "Reshape(x * x[:, :, :1], [-1, 60])[:, :50] + 5": (X * X[:, :, :1]).reshape(-1, 60)[:, :50] + 5,
        "(x + 6)[:, rows] + 1": (X + 6)[:, ROWS] + 1,
        "Transpose(x) + 7": X.T + 7,
        "Transpose(x[:, 1:], [0, 2, 1]) + 8": X[:, 1:].transpose(0, 2, 1) + 8,
        "Transpose(Reshape(x, [-1, 45]))": X.reshape(-1, 45).T,
    }
    got = compute(list(expected), engine, x=X, rows=ROWS)
    for text, value in expected.items():
        np.testing.assert_array_equal(got[text], value, text)


def test_a_value_is_of_the_state_as_it_was():
    square = X.reshape(-1)[: 80 * 80].reshape(80, 80)
    ops = {"old": "x + 1", "a": "Assign(x, x * 0)", "b": "Assign(y, Transpose(y * 2))", "z": "old[::-1] * 3"}
    run = start("native", variables={"x": variable(X), "y": variable(square)}, ops=ops, outputs=["z"])
    np.testing.assert_array_equal(run.step()[0]["z"], (X + 1)[::-1] * 3)
    np.testing.assert_array_equal(run.read("y"), square.T * 2)


def test_values_pass_through_a_loops_body():
    define = {"Turn(total, x)": "(total + x)[::-1] * 2"}
    x, total = X.reshape(5, 96, 96), np.zeros((96, 96))
    for each in x + 1:
        total = (total + each)[::-1] * 2
    ops = {"y": "Scan(Turn, Zeros([96, 96]), x + 1).last"}
    run = start("native", define=define, variables={"x": variable(x)}, ops=ops, outputs=["y"])
    np.testing.assert_array_equal(run.step()[0]["y"], total)


def test_only_what_would_be_computed_twice_is_stored():
    def stored(expression):
        variables = {name: {"shape": [64, 64, 32]} for name in "xy"}
        return plan_of({"variables": variables, "ops": {"a": f"Assign(y, {expression})"}}).arena_bytes

    assert stored("Transpose(Exp(x), [1, 0, 2])") < 1000
    assert stored("Transpose(Exp(x), [1, 0, 2]) + Exp(x)[::-1]") >= 4 * 64 * 64 * 32
