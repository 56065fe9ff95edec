"""Gradients where they meet conditions, checks and sparse rows."""

import numpy as np
import pytest

import trainops
from tests.compiler.engine.support import plan_of
from tests.engines import ENGINES

pytestmark = pytest.mark.parametrize("engine", ENGINES)
DESCENT = {"op": "Minimize", "loss": "loss", "optimizer": "GradientDescent", "lr": 1}


def run(engine, w, ops, outputs, n=1, every=1):
    spec = trainops.load_spec({"variables": {"w": w}, "ops": ops, "outputs": outputs})
    records = trainops.Run(spec, engine=engine, nan="allow").step(n, every=every)
    return [{name: np.asarray(x).tolist() for name, x in each.items() if name != "step"} for each in records]


def test_a_gather_in_a_branch_touches_its_rows_only_when_the_branch_is_taken(engine):
    ops = {
        "odd": {"value": "Sum(w[[0, 0]])", "when": "step % 2 == 1"},
        "third": {"value": "3 * Sum(w[Unique([step % 4, 3])])", "when": "step % 3 == 0"},
        "loss": "Merge([third, odd, 0])",
        "g": "Gradient(loss, w)",
    }
    got = run(engine, [1.0] * 4, ops, {"rows": "g.indices", "values": "g.values"}, 6)
    none, first = {"rows": [], "values": []}, {"rows": [0], "values": [2]}
    assert got == [first, none, {"rows": [3], "values": [3]}, none, first, {"rows": [2, 3], "values": [3, 3]}]
    spec = {"variables": {"w": {"shape": [1 << 20]}}, "ops": {**ops, "train": DESCENT}}
    assert plan_of(spec).arena_bytes < 4096


def test_the_input_that_merge_passes_over_adds_no_nan(engine):
    ops = {"a": {"value": "Sum(w * 3)", "when": "step == 1"}, "loss": "Merge([a, Sum(Sqrt(w))])"}
    assert run(engine, [0.0, 4.0], ops, {"g": "Gradient(loss, w)"}, 2) == [
        {"g": [3, 3]},
        {"g": [np.inf, 0.25]},
    ]


@pytest.mark.parametrize("table", ["w + 1", "w * 1", "1 - -w"])
def test_only_a_table_gathered_as_it_stands_has_a_sparse_gradient(table, engine):
    outputs = {"rows": f"Gradient(Sum(({table})[[1]]), w).indices"}
    assert run(engine, [1.0] * 3, {}, outputs) == [{"rows": [0, 1, 2]}]


@pytest.mark.parametrize("outputs", [[], ["loss"]])
@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("Sum(w[:step] + w[:3])", "length of 1, not 3"),
        ("CheckNumerics(Sum(w / (step - 1)))", "NaN or an infinity"),
    ],
)
def test_a_check_on_the_loss_runs_whatever_is_recorded(loss, message, outputs, engine):
    with pytest.raises(trainops.RunError, match=f"step 1: .*{message}"):
        run(engine, [1.0] * 4, {"loss": loss, "train": DESCENT}, outputs, 3, every=3)


def test_a_check_on_a_sparse_gradient_guards_its_update(engine):
    train = {"op": "ApplyGradients", "grads": {"w": "g"}, "optimizer": "GradientDescent", "lr": 1}
    ops = {"g": "CheckNumerics(Gradient(Sum(Sqrt(w[[0, 1]])), w), 'bad')", "train": train}
    with pytest.raises(trainops.RunError, match="bad: the tensor holds"):
        run(engine, [0.0, 2.0, 3.0], ops, [])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_frequent_row_of_a_half_type_gets_its_whole_gradient(dtype, engine):
    outputs = {"g": "Cast(Gradient(Sum(w[Fill([4096], 0)]), w), float32)"}
    assert run(engine, {"shape": [2], "dtype": dtype}, {}, outputs) == [{"g": [4096, 0]}]


def test_indices_may_vary_in_length_along_a_later_axis(engine):
    outputs = {"g": "Gradient(Sum(w[[[0, 1, 2], [2, 2, 2]][:, :step]] * [[1], [10]]), w)"}
    assert run(engine, [1.0] * 3, {}, outputs, 2) == [{"g": [1, 0, 10]}, {"g": [1, 1, 20]}]
