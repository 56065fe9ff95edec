"""Two to four real ranks against one process."""

import functools
import os
from contextlib import chdir

import numpy as np
import pytest

from tests.distributed.models import MODELS, write_models
from tests.distributed.support import needs_mpi, run_on_ranks
from tests.job.support import COUNTER, records, run_n, same_bytes, saved_steps, step_of, tensors, write_spec

pytestmark = needs_mpi

# Only the last rank has the bad row, in step 3.
LOOKUP = """
variables: {table: [10, 20, 30], total: 0}
feeds: {id: [0, 0, 0, 1, 1, 1, 2, 2, 7], x: [1, 1, 1, 1, 1, 1, 1, 1, -1.0]}
batch: {feeds: [id, x], size: 3}
ops: {add: "AssignAddVariableOp(total, Sum(table[id]))"}
outputs: [total]
"""
HALF = """
dtype: bfloat16
variables: {w: [0, 0]}
feeds: {x: [[1, 2], [3, 4], [5, 6], [7, 8.0]]}
batch: {feeds: [x], size: 4}
ops: {add: "AssignAddVariableOp(w, Sum(x, 0))"}
outputs: {w: w, rows: x * 2}
"""
# The means of `x` are 2, 5 and 7 in the steps of an epoch, and `total` is nearest to 30 after the second.
WATCHED = """
variables: {total: 0.0}
feeds: {x: [1, 2, 3, 4, 5, 6, 7.0]}
batch: {feeds: [x], size: 3}
ops: {add: "AssignAdd(total, Mean(x))", miss: Abs(total - 30)}
outputs: {x: {mean: Mean(x)}}
validate: {every: epoch, outputs: [miss], minimize: miss, patience: 2}
"""
EARLY = "watched.yaml --every 9 --checkpoint-dir early --save-best best.h5 --until-epoch"
HARMLESS = "lookup.yaml -n 5 --set ops.add=AssignAddVariableOp(total,Sum(x))"
MOVING = "moving.yaml --engine native --checkpoint-dir {0} --out {0}.jsonl --until {1}"
SHARDED = ["dense", "sparse", "accumulators", "coupled", "recurrent"]

ON_TWO = {
    **{name: f"{name}.yaml -n 7 --save {name}.h5" for name in MODELS},
    "moved": MOVING.format("moved", 9),
}
COMMANDS = {
    **{name: ON_TWO[name] for name in MODELS},
    **{f"{name} in shards": f"{name}.yaml -n 3 --set batch.shards=7 --save {name}-7.h5" for name in SHARDED},
    "too few shards": "dense.yaml --set batch.shards=2",
    "native": "embedding.yaml -n 7 --engine native --save native.h5",
    "first part": "dense.yaml -n 4 --checkpoint-dir parts --fetch logits",
    "second part": "dense.yaml --until 7 --checkpoint-dir parts --save-every 2 --every 3",
    "from one process": "dense.yaml --until 7 --restore one.h5 --save continued.h5",
    "three epochs": f"{EARLY} 3",
    "early stop": f"{EARLY} 9",
    "after the stop": f"{EARLY} 9",
    "half": "half.yaml",
    "no batch": "counter.yaml -n 2",
    "bad index": "lookup.yaml -n 5 --checkpoint-dir failed --out failed.h5",
    "nan stop": f"{HARMLESS} --fetch Sum(Sqrt(x)) --save nan.h5",
    "nan in a maximum": f"{HARMLESS} --fetch Max(Sqrt(x))",
    # No collective follows this NaN in its step, so the other ranks finish that step and record it.
    "nan trace": f"{HARMLESS} --fetch Size(Sqrt(x)) --nan trace --save nan.h5",
    "spec missing": ["dense.yaml", "absent.yaml"],
    "data missing": ["half.yaml", "dense.yaml --data absent.npz"],
    "bad target": "dense.yaml --save absent/a.h5",
    "another job": ["half.yaml -n 2", "half.yaml -n 3"],
    "cuda": "dense.yaml --engine cuda",
}


@pytest.fixture(scope="module")
def launches(tmp_path_factory):
    """Three ranks run every command, and two ranks the models and the end of a job that four began."""
    found = {}
    for count, commands in ((2, ON_TWO), (3, COMMANDS)):
        with chdir(folder := tmp_path_factory.mktemp("ranks")):
            write_models()
            for name, text in (
                ("lookup", LOOKUP),
                ("half", HALF),
                ("counter", COUNTER),
                ("watched", WATCHED),
            ):
                write_spec(f"{name}.yaml", text)
            run_n("dense.yaml -n 2 --save one.h5")
            if count == 2:
                found[4] = folder, run_on_ranks(4, {"moved": MOVING.format("moved", 3)}, folder)
                run_n(MOVING.format("moved", 5))
        found[count] = folder, run_on_ranks(count, commands, folder)
    return found


@pytest.fixture
def ranks(launches, monkeypatch):
    """Gives what rank 0 wrote for a command, once all are known to have one status, and the rest silent."""

    def lead(name, status=0, count=3):
        folder, results = launches[count]
        monkeypatch.chdir(folder)
        (own_status, stdout, stderr), *others = results[name]
        assert own_status == status, stderr
        assert others == [[status, "", ""]] * (count - 1)
        return records(stdout), stderr

    return lead


@functools.cache
def alone(model):
    result = run_n(f"{model}.yaml -n 7 --save alone.h5")
    return records(result.stdout), result.stderr, tensors("alone.h5")


def messages(stderr):
    """Without the progress of reading, which only a busy machine shows."""
    return [line for line in stderr.splitlines() if not line.startswith("reading ")]


def assert_close(found, expected):
    assert found.keys() == expected.keys()
    notes = {"_trainops/optimizers", "_trainops/rows", "_trainops/tables"}
    assert all(found.get(key) == expected.get(key) for key in notes)
    for key in expected.keys() - {"_trainops/spec", "_trainops/position", *notes}:
        assert np.shape(found[key]) == np.shape(expected[key])
        np.testing.assert_allclose(found[key], expected[key], rtol=1e-10, atol=1e-13, err_msg=key)


@pytest.mark.parametrize(
    ("count", "command", "model"),
    [*((count, name, name) for count in (2, 3) for name in MODELS), (3, "native", "embedding")],
)
def test_records_and_checkpoints_are_those_of_one_process(ranks, count, command, model):
    found, stderr = ranks(command, count=count)
    expected_records, expected_stderr, expected_tensors = alone(model)
    for record, expected in zip(found, expected_records, strict=True):
        assert_close(record, expected)
    assert_close(tensors(f"{command}.h5"), expected_tensors)
    assert messages(stderr) == messages(expected_stderr.replace("alone.h5", f"{command}.h5"))


def test_splitting_and_watching_change_no_bits(ranks):
    ranks("second part")
    assert saved_steps("parts") == [4, 6, 7]
    assert same_bytes("parts/step-000000007.h5", "dense.h5")


def test_a_checkpoint_resumes_on_another_number_of_ranks(ranks):
    ranks("from one process")
    run_n("dense.yaml --until 7 --restore parts/step-000000004.h5 --save back.h5")
    for path in ("continued.h5", "back.h5"):
        assert_close(tensors(path), alone("dense")[2])


def test_with_shards_a_job_that_moves_from_four_ranks_to_one_to_two_keeps_its_bits(ranks):
    ranks("moved", count=4)
    assert "at step 5" in ranks("moved", count=2)[1]
    run_n(MOVING.format("stayed", 9))
    assert saved_steps("moved") == [3, 5, 9]
    assert same_bytes("moved/step-000000009.h5", "stayed/step-000000009.h5")
    assert same_bytes("moved.jsonl", "stayed.jsonl")


@pytest.mark.parametrize("model", SHARDED)
def test_ranks_with_unequal_numbers_of_shards_give_the_bits_of_one_process(ranks, model):
    found, _ = ranks(command := f"{model} in shards")
    assert found == records(run_n(COMMANDS[command].replace(f"{model}-7", "alone")).stdout)
    assert same_bytes(f"{model}-7.h5", "alone.h5")


def test_a_half_type(ranks):
    assert ranks("half")[0] == [{"step": 1, "w": [16, 20], "rows": [[2, 4], [6, 8], [10, 12], [14, 16]]}]


def test_without_a_batch_there_is_nothing_to_share(ranks):
    found, stderr = ranks("no batch")
    assert found[-1] == {"step": 2, "total": 3}
    assert "nothing to share" in stderr


def test_a_failure_on_one_rank_keeps_the_steps_before_it(ranks):
    stderr = ranks("bad index", status=1)[1]
    assert "error: step 3: lookup.yaml:5: 'add'" in stderr
    assert stderr.endswith("index 7 is not in [0, 3) (on rank 2)\n")
    assert tensors("failed.h5")["total"].tolist() == [30, 90]
    assert saved_steps("failed") == [2]


@pytest.mark.parametrize(("command", "kept"), [("nan stop", 3), ("nan in a maximum", 3), ("nan trace", 2)])
def test_a_nan_on_one_rank_stops_all(ranks, command, kept):
    found, stderr = ranks(command, status=3)
    assert stderr.startswith("error: step 3: ")
    assert len(found) == kept
    assert not os.path.exists("nan.h5")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("spec missing", "(on rank 1)"),
        ("data missing", "feed 'x': absent.npz: no such file"),
        ("bad target", "absent does not exist\n"),
        ("another job", "rank 1 has another spec, command"),
        ("too few shards", "3 ranks are too many for 'shards: 2'"),
        ("cuda", "not on cuda\n"),
    ],
)
def test_a_failure_before_step_1_ends_all(ranks, command, message):
    found, stderr = ranks(command, status=2)
    assert message in stderr
    assert found == []


def test_all_stop_when_patience_ends(ranks):
    found = [record for name in ("three epochs", "early stop", "after the stop") for record in ranks(name)[0]]
    assert [(x["step"], x["val_miss"]) for x in found] == [(3, 16), (6, 2), (9, 12), (12, 26)]
    assert [x["x"] for x in found] == pytest.approx([14 / 3] * 4)
    assert (saved_steps("early"), step_of("best.h5")) == ([9, 12], 6)
