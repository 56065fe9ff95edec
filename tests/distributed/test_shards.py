"""Shards in one process: their results, the order of their sums, and the memory that they save."""

import numpy as np
import pytest

import trainops
from tests.distributed.models import MODELS, write_models
from tests.distributed.test_ranks import LOOKUP, assert_close
from tests.job.support import records, run_n, saved_steps, tensors, write_spec
from tests.spec.support import refusal, values
from trainops.session.session import Session


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_models()


@pytest.mark.parametrize("model", MODELS)
def test_results_are_those_of_the_whole_batch(model):
    whole = records(run_n(f"{model}.yaml -n 4 --save whole.h5").stdout)
    cut = records(run_n(f"{model}.yaml -n 4 --set batch.shards=3 --save cut.h5").stdout)
    for found, expected in zip([*cut, tensors("cut.h5")], [*whole, tensors("whole.h5")], strict=True):
        assert_close(found, expected)


def test_neighbours_are_added_in_pairs():
    a, b, c, d, e, f = terms = [1e16, 1.0, 1.0, 1.0, -1e16, 1.0]
    spec = f"dtype: float64\nfeeds: {{x: {terms}}}\nbatch: {{feeds: [x], size: 6, shards: 6}}"
    assert values(spec, fetch=["Sum(x)"]) == [{"Sum(x)": ((a + b) + (c + d)) + (e + f)}]


def test_a_shards_sum_need_not_fit_the_dtype():
    spec = "dtype: float16\nfeeds: {x: [6e4, 6e4, -6e4, -59968]}\nbatch: {feeds: [x], size: 4, shards: 2}"
    assert values(spec, fetch=["Sum(Cast(x, float16))"]) == [{"Sum(Cast(x, float16))": 32}]


@pytest.mark.parametrize("row", [6, 7, 8])
def test_a_bad_index_in_any_shard_changes_nothing(row):
    ids = [7 * (i == row) for i in range(9)]
    write_spec("lookup.yaml", LOOKUP.replace("[0, 0, 0, 1, 1, 1, 2, 2, 7]", str(ids)))
    result = run_n("lookup.yaml -n 5 --set batch.shards=3 --checkpoint-dir failed", status=1)
    assert "index 7 is not in [0, 3)" in result.stderr
    assert saved_steps("failed") == [2] and tensors("failed/step-000000002.h5")["total"] == 60


def scratch_bytes(ops, size, shards):
    np.savez("wide.npz", x=np.zeros((size, 8, 8), "float32"), y=np.zeros(size, int))
    spec = {
        "feeds": {"x": {"key": "x"}, "y": {"key": "y"}},
        "batch": {"file": "wide.npz", "feeds": ["x", "y"], "size": size, "shards": shards},
        "ops": ops | {"train": {"op": "Minimize", "loss": "loss", "optimizer": "Adam", "clip_norm": 1}},
        "outputs": ["loss"],
    }
    return Session(trainops.load_spec(spec), None).stepper.executable.scratch_bytes


HIDDEN = "Sum(Dropout(Tanh(nn.Dense(x, 64)), 0.5), 1)"


@pytest.mark.parametrize(
    "ops",
    [
        {"loss": f"CrossEntropy({HIDDEN}, y)"},
        # The gradient needs the number of labels in all the shards.
        {"loss": f"CrossEntropy({HIDDEN}, y, ignore_index=3)"},
        {"loss": "CrossEntropy(nn.LSTM(x, 16)[:, -1], y)"},
    ],
)
def test_one_shards_activations_are_held_at_a_time(ops):
    assert scratch_bytes(ops, 4096, 4) < 1.1 * scratch_bytes(ops, 1024, 1)


def test_few_of_the_shards_gradients_are_held():
    ops = {"wide": "nn.Dense(x[:, 0], 512)", "loss": "Mean(nn.Dense(wide, 512))"}
    assert scratch_bytes(ops, 16, 16) < 6.5 * 512 * 512 * 4


@pytest.mark.parametrize("shards", ["0", "-1", "2.5", "many", "[2]", "1025"])
def test_a_bad_number_is_refused(shards):
    message = refusal(f"feeds: {{x: [1, 2]}}\nbatch: {{feeds: [x], size: 2, shards: {shards}}}")
    assert ":2: 'shards'" in message
