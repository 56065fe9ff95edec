"""What the planner does only for large tensors, against NumPy on whole numbers."""

import numpy as np
import pytest

from tests.compiler.engine.support import assert_same_bits, compute, plan_of
from tests.engines import ENGINES
from trainops.compiler.plan.instructions import Loop, Product

X = np.random.default_rng(0).integers(-9, 9, (67, 35, 33)).astype(np.float32)


@pytest.mark.parametrize("engine", ENGINES)
def test_reductions_by_blocks(engine):
    expected = {
        "Sum(x)": X.sum(),
        "Sum(x, 0)": X.sum(0),
        "Sum(x, [0, 1])": X.sum((0, 1)),
        "Sum(x, [0, 2])": X.sum((0, 2)),
        "Max(Reshape(x, [1, -1, 3]) + Range(0, 3), 1)": (X.reshape(1, -1, 3) + np.arange(3)).max(1),
        "Sum(Gather(x, Range(0, 134) % 67), [0, 1])": 2 * X.sum((0, 1)),
        "Transpose(Reshape(x, [-1, 33])) @ Reshape(x, [-1, 33])[:, 0]": X.reshape(-1, 33).T
        @ X.reshape(-1, 33)[:, 0],
    }
    got = compute(list(expected), engine, x=X)
    for text, value in expected.items():
        np.testing.assert_array_equal(got[text], value, text)


def test_the_order_of_a_large_sum_is_that_of_its_shape_alone():
    x = np.random.default_rng(0).standard_normal(X.shape)
    sums = ["Sum({})", "Sum({}, [0, 1])", "Sum({}, [0, 2])"]
    forms = ["x", "Transpose(t)", "Pad(x, [[1, 0], [0, 2], [1, 1]])[1:, :-2, 1:-1]"]
    outputs = [total.format(form) for total in sums for form in forms]
    one, two = (compute(outputs, threads=threads, x=x, t=x.T.copy()) for threads in (1, 2))
    for total in sums:
        for form in forms:
            assert_same_bits(two[total.format(form)], one[total.format("x")])


@pytest.mark.parametrize("engine", ENGINES)
def test_products_of_transposed_and_reshaped_operands(engine):
    x, w = X[:6, :20, :12], X[0, :24, :10]
    expected = {
        "Reshape(Transpose(x, [1, 0, 2]), [-1, 24]) @ w": x.transpose(1, 0, 2).reshape(-1, 24) @ w,
        "w @ Reshape(Transpose(x, [1, 2, 0]), [10, -1])": w @ x.transpose(1, 2, 0).reshape(10, -1),
        # No runs of strides lead through this one, so it is copied.
        "Reshape(Transpose(x, [0, 2, 1]), [-1, 24]) @ w": x.transpose(0, 2, 1).reshape(-1, 24) @ w,
    }
    got = compute(list(expected), engine, x=x.copy(), w=w.copy())
    for text, value in expected.items():
        np.testing.assert_array_equal(got[text], value, text)


def test_a_convolution_copies_neither_its_windows_nor_its_padded_input():
    variables = {"x": {"shape": [8, 32, 32, 16]}, "k": {"shape": [3, 3, 16, 16]}}
    ops = {"h": "Exp(x)", "y": "Sum(Conv(h, k, 1, 'same') * h)"}
    plan = plan_of({"variables": variables, "ops": ops, "outputs": ["y"]})
    assert sum(isinstance(each.work, Product) for each in plan.instructions) == 1
    assert plan.arena_bytes < 2.2 * 4 * 8 * 32 * 32 * 16


def test_a_cheap_value_is_computed_again_and_a_dying_one_is_overwritten():
    variables = {"x": {"shape": [256, 256]}, "b": {"shape": [256]}}
    ops = {"centred": "x - b", "y": "Sum(Exp(centred)) + Max(centred)", "z": "Sum(Tanh(x @ x) @ x[0])"}
    spec = {"variables": variables, "ops": ops}
    assert plan_of({**spec, "outputs": ["y"]}).arena_bytes < 1024
    plan = plan_of({**spec, "outputs": ["z"]})
    assert any(isinstance(each.work, Loop) and each.work.shape == (65536,) for each in plan.instructions)
    assert plan.arena_bytes < 1.1 * 4 * 256 * 256
