"""A condition that is known before step 1 trains and saves what one known only in the step does."""

import numpy as np
import pytest

from tests.numerics.support import saved
from tests.ops.support import on_both_engines, start

CHOICES = {
    "select": {"y": "SelectV2(on, a, b)"},
    "select rows": {"y": "Select(on, a[[0, 0]], b[[1, 0]])"},
    "nested": {"y": "SelectV2(on, SelectV2(on, a, 2 * a), b)"},
    "when": {"p": {"value": "3 * a", "when": "on"}, "y": "Merge([p, b])"},
    "both whens": {
        "p": {"value": "a", "when": "on"},
        "q": {"value": "b", "when": "not on"},
        "y": "Merge([p, q])",
    },
    "switch": {"y": "Merge([Switch(a, on).output_true, Switch(b, on).output_false])"},
    "rows or all": {"p": {"value": "a * b", "when": "on"}, "y": "Merge([p, b[[1, 1]]])"},
    "rows or rows": {"p": {"value": "a[[0, 1]]", "when": "on"}, "y": "Merge([p, b[[1, 1]]])"},
    "other lengths": {"p": {"value": "a[:1]", "when": "on"}, "y": "Merge([p, b])"},
}
TRAIN = {"op": "Minimize", "loss": "Sum(y ** 2)", "optimizer": "Momentum", "lr": 0.125, "momentum": 0.5}


def spec(ops, use, condition="use > 0"):
    return {
        "variables": {"a": [1.0, 2.0], "b": [3.0, 4.0]},
        "feeds": {"use": use},
        "ops": {"on": condition, **ops, "train": {**TRAIN, "weight_decay": 0.5}},
        "outputs": ["y"],
    }


@on_both_engines
@pytest.mark.parametrize("name", CHOICES)
def test_a_run_that_changes_its_feed_matches_one_that_decides_in_each_step(engine, name, tmp_path):
    whole = start(engine, **spec(CHOICES[name], 0, "step == 3 or step == 4"))
    path = None
    for part, use in enumerate([0, 1, 0]):
        run = start(engine, path, **spec(CHOICES[name], use))
        np.testing.assert_array_equal(run.step(2)[-1]["y"], whole.step(2)[-1]["y"])
        path = tmp_path / f"{part}.h5"
        assert saved(run, path) == saved(whole, tmp_path / "whole.h5")


@on_both_engines
def test_the_side_not_chosen_decays(engine, tmp_path):
    run = start(engine, **spec(CHOICES["select"], 0))
    run.step()
    state = saved(run, tmp_path / "a.h5")
    assert (state["a"], state["train/a/accum"]) == ([0.9375, 1.875], [0, 0])


@on_both_engines
@pytest.mark.parametrize("name", ["select", "when", "both whens", "switch"])
def test_what_only_inference_reads_is_not_trained(engine, name, tmp_path):
    run = start(engine, **spec(CHOICES[name], 0, "training"))
    run.step()
    state = saved(run, tmp_path / "a.h5")
    assert state["b"] == [3, 4] and "train/b/accum" not in state
