"""Steps that fail, NaNs, and memory."""

import os
import tracemalloc

import numpy as np
import pytest

from tests.engines import ENGINES
from tests.job.support import records, run_n, saved_steps, tensors, trainops, write_spec

LOOKUP = """
variables: {table: [10, 20, 30], total: 0, calls: 0}
feeds: {id: [0, 1, 2, 7, 0]}
batch: {feeds: [id], size: 1}
ops:
  first: {value: "AssignAddVariableOp(calls, 1)", when: false}
  picked: Sum(table[id])
  add: AssignAddVariableOp(total, picked)
outputs: [total]
"""

# x is 2, 1, 0, -1, ..., so the logarithm is infinite at step 3 and NaN from step 4 on.
LOGARITHM = """
variables: {w: 0}
ops:
  x: Cast(3 - step, float32)
  logarithm: Log(x)
  add: AssignAddVariableOp(w, logarithm)
outputs: [x, logarithm]
"""


@pytest.fixture(autouse=True)
def specs(folder):
    write_spec("lookup.yaml", LOOKUP)
    write_spec("log.yaml", LOGARITHM)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_failed_step_is_named_and_the_steps_before_it_are_kept(engine):
    result = run_n(f"lookup.yaml -n 5 --checkpoint-dir run --save a.h5 --out out.h5 --engine {engine}", 1)
    assert "error: step 4: lookup.yaml:7: 'picked'" in result.stderr
    assert "index 7 is not in [0, 3)" in result.stderr
    assert tensors("out.h5")["total"].tolist() == [10, 30, 60]
    assert saved_steps("run") == [3]
    assert tensors("run/step-000000003.h5")["total"] == 60
    assert not os.path.exists("a.h5")


def test_a_failure_says_that_save_was_not_written():
    assert "a failed run is not saved to a.h5" in run_n("lookup.yaml -n 5 --save a.h5", status=1).stderr
    assert not os.path.exists("a.h5")


@pytest.mark.parametrize("engine", ENGINES)
def test_half_a_step_is_never_saved(engine):
    flags = f"--set ops.first.when=true --checkpoint-dir run --save-every 2 --engine {engine}"
    assert len(records(run_n(f"lookup.yaml -n 5 {flags}", status=1).stdout)) == 3
    assert saved_steps("run") == [2]


def test_a_failed_validation_is_not_skipped_by_a_rerun():
    write_spec("checked.yaml", LOOKUP + "validate: {every: 2, outputs: [picked]}")
    for _ in range(2):
        result = run_n("checked.yaml --until 3 --checkpoint-dir run", status=1)
        assert "while validating: step 2" in result.stderr


def test_ops_that_never_ran_are_listed_up_to_a_point():
    ops = {f"op{i}": {"value": "AssignAddVariableOp(w, 1)", "when": "step > 5"} for i in range(23)}
    lines = run_n(write_spec("idle.yaml", {"variables": {"w": 0}, "ops": ops})).stderr.splitlines()
    assert ["never ran" in line for line in lines] == [True] * 20 + [False]
    assert lines[-1] == "warning: and 3 more like these"


def test_stop_ends_at_the_first_recorded_nan_and_saves_nothing_after_it():
    result = run_n("log.yaml -n 50 --save a.h5 --checkpoint-dir run", status=3)
    assert [record["logarithm"] for record in records(result.stdout)][1:] == [0, "-Infinity", "NaN"]
    assert "step 4: NaN in the output 'logarithm'" in result.stderr
    assert "--nan trace" in result.stderr
    assert (saved_steps("run"), os.path.exists("a.h5")) == ([], False)


@pytest.mark.parametrize("period", [1, 2])
def test_stop_checks_the_state_before_each_save(period):
    result = run_n(f"log.yaml -n 50 --fetch x --checkpoint-dir run --save-every {period} --keep 1", status=3)
    assert f"step {2 + period}: NaN or infinity in 'w'" in result.stderr
    assert saved_steps("run") == [2]


def test_an_infinity_that_a_variable_starts_with_is_no_fault():
    variables = {"best": np.inf, "worst": {"init": "best"}}
    write_spec(
        "best.yaml", {"variables": variables, "ops": {"keep": "AssignVariableOp(best, Minimum(best, step))"}}
    )
    for flags in ("", "--restore a.h5", "--restore a.h5 --nan trace"):
        run_n(f"best.yaml --save a.h5 {flags}")
    assert (tensors("a.h5")["best"], tensors("a.h5")["worst"]) == (1, np.inf)


def test_allow_goes_on_and_saves():
    assert len(records(run_n("log.yaml -n 6 --nan allow --save a.h5").stdout)) == 6
    assert np.isnan(tensors("a.h5")["w"])


@pytest.mark.parametrize("engine", ENGINES)
def test_trace_names_the_first_step_and_op(engine):
    result = run_n(f"log.yaml -n 50 --every 50 --nan trace --checkpoint-dir run --engine {engine}", status=3)
    assert "step 3: log.yaml:5: 'logarithm' (Log): the first infinity is in its result" in result.stderr
    assert saved_steps("run") == []


def test_trace_blames_adam_for_an_epsilon_that_float16_rounds_away():
    train = {"op": "Minimize", "loss": "Sum(w * 0)", "optimizer": "Adam", "epsilon": 1e-8}
    write_spec("half.yaml", {"dtype": "float16", "variables": {"w": [1.0]}, "ops": {"train": train}})
    error = run_n("half.yaml --nan trace", status=3).stderr.splitlines()[-1]
    assert error.startswith("error: step 1: half.yaml:")
    assert error.endswith("'train' (Minimize): the first NaN is in 'w'")


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_trace_blames_a_feed_at_the_step_that_reads_the_value(value, word):
    data = dict(np.load("data.npz"))
    data["x"][12, 1] = value
    np.savez("data.npz", **data)
    error = run_n("model.yaml -n 9 --set batch.shuffle=false --nan trace", status=3).stderr.splitlines()[-1]
    assert error == f"error: step 3: model.yaml:5: 'x': the first {word} is in this feed"


def test_trace_lets_a_written_mask_pass():
    ops = {"masked": "Softmax(w + mask) + Softmax(Select([true, false], w, -inf))"}
    ops["train"] = {"op": "Minimize", "loss": "masked[0]", "optimizer": "Adam"}
    spec = {
        "variables": {"w": [1.0, 2.0]},
        "feeds": {"mask": [0, -np.inf]},
        "ops": ops,
        "outputs": ["masked"],
    }
    assert records(run_n(write_spec("mask.yaml", spec) + " --nan trace").stdout)[0]["masked"] == [2, 0]


@pytest.mark.parametrize("command", ["run-n", "check", "infer"])
@pytest.mark.parametrize(
    "spec",
    [
        "variables: {w: {shape: [4000000, 4000000]}}\noutputs: {n: Sum(w)}",
        "variables: {w: {shape: [4000000, 1]}}\noutputs: {n: Sum(w @ Transpose(w))}",
    ],
)
def test_what_memory_cannot_hold_is_refused(command, spec):
    assert "needs 58.21 TiB of memory" in trainops(f"{command} {write_spec('huge.yaml', spec)}", 2).stderr


@pytest.mark.parametrize("out", ["out.jsonl", "out.h5"])
def test_memory_does_not_grow_with_the_number_of_steps(out):
    def peak(steps):
        tracemalloc.start()
        run_n(f"counter.yaml -n {steps} --engine native --out {out}")
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    short, long = (10_000, 50_000) if out == "out.jsonl" else (1_000_000, 3_000_000)
    assert peak(long) - peak(short) < 4 * (long - short)
