"""What a run takes from a checkpoint or a directory, what it refuses, and what it says."""

import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.job.support import records, run_n, same_bytes, saved_steps, step_of, tensors, write_spec

DESCENT = """
variables: {w: [1.0, 2.0], best: {init: w}}
feeds: {lr: 0.5}
ops:
  train: {op: ApplyGradients, grads: {w: "[1.0, 1.0]"}, optimizer: Momentum, lr: lr, momentum: 0.5}
outputs: [w, best]
"""


@pytest.fixture(autouse=True)
def descent(folder):
    write_spec("descent.yaml", DESCENT)


def write_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def contents(folder):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path(folder).iterdir()}


def test_every_misfit_is_listed_at_once():
    write_hdf5(
        "other.h5", w=np.zeros((4, 2), "f4"), tabel=np.zeros((9, 3), "f4"), **{"dense/w/m": np.zeros((4, 3))}
    )
    result = run_n("model.yaml --restore other.h5 --save new.h5 --out new.csv", status=2)
    for line in (
        "'w' is float32[4, 2], not float32[4, 3]",
        "'dense/w/m' is float64[4, 3], not float32[4, 3]",
        "'table' is missing; did you mean 'tabel'?",
        *(f"'{key}' is missing" for key in ("dense/w/v", "dense/_count", "sparse/table/accum")),
        "--init-missing",
    ):
        assert line in result.stderr
    assert sorted(os.listdir()) == ["counter.yaml", "data.npz", "descent.yaml", "model.yaml", "other.h5"]


ADAGRAD = "--set ops.train.optimizer=Adagrad --set ops.train.momentum=null"
PLAIN = "--set ops.train.optimizer=GradientDescent --set ops.train.momentum=null"


def test_another_optimizers_slots_are_refused_or_start_afresh():
    run_n(f"descent.yaml {ADAGRAD} --set feeds.lr=0 -n 3 --checkpoint-dir run")
    refusal = run_n("descent.yaml --checkpoint-dir run", status=2).stderr
    assert "'train/w/accum' is Adagrad's, not Momentum's" in refusal
    assert "--init-missing" in refusal
    result = run_n("descent.yaml --checkpoint-dir run --init-missing")
    assert "start afresh: 'train/_count', 'train/w/accum'" in result.stderr
    assert records(result.stdout)[0]["w"] == [0.5, 1.5]
    # The slot is now Momentum's own: 0.5 * 1 + 1.
    assert records(run_n("descent.yaml --checkpoint-dir run --save b.h5").stdout)[0]["w"] == [-0.25, 0.75]
    assert tensors("b.h5")["train/_count"] == 2


def test_another_optimizers_slots_are_kept_where_the_spec_names_them():
    run_n(f"descent.yaml {ADAGRAD} --set ops.train.initial_accumulator_value=3 --set feeds.lr=0 --save a.h5")
    named = "--set ops.train.slots.w.accum=train/w/accum --set ops.train.count=train/_count"
    # The accumulator is 3 + 1, and Momentum makes it 0.5 * 4 + 1.
    assert records(run_n(f"descent.yaml --restore a.h5 {named}").stdout)[0]["w"] == [-0.5, 0.5]


def test_an_optimizer_without_slots_takes_over_but_hands_nothing_back():
    run_n("descent.yaml --save a.h5")
    assert records(run_n(f"descent.yaml {PLAIN} --restore a.h5 --save a.h5").stdout)[0]["w"] == [0, 1]
    refusal = run_n("descent.yaml --restore a.h5", status=2).stderr
    assert "'train/_count' is GradientDescent's, not Momentum's" in refusal


def test_init_missing_says_what_starts_afresh_and_what_is_unused():
    write_hdf5("weights.h5", w=np.array([10, 20], "f4"), spare=[7])
    result = run_n("descent.yaml --restore weights.h5 --init-missing --save new.h5")
    assert records(result.stdout) == [{"step": 1, "w": [9.5, 19.5], "best": [10, 20]}]
    assert "start afresh: 'best', 'train/_count', 'train/w/accum'" in result.stderr
    assert "carry them along: 'spare'" in result.stderr
    assert tensors("new.h5")["spare"] == [7]


def test_init_missing_excuses_no_other_shape():
    write_hdf5("weights.h5", w=np.zeros(3, "f4"))
    assert "float32[3], not float32[2]" in run_n("descent.yaml --restore weights.h5 --init-missing", 2).stderr


def test_a_new_rate_takes_effect_keeps_the_slots_and_is_reported():
    run_n("descent.yaml --checkpoint-dir run")
    result = run_n("descent.yaml --checkpoint-dir run --set feeds.lr=0.25")
    assert records(result.stdout)[0]["w"] == [0.5 - 0.25 * 1.5, 1.5 - 0.25 * 1.5]
    assert result.stderr.count("->") == 1
    assert "feeds.lr: 0.5 -> 0.25" in result.stderr
    result = run_n("descent.yaml --checkpoint-dir run --set feeds.lr=0.25 --feed lr=0")
    assert "--feed lr: (not set) -> 0" in result.stderr
    assert "differs" not in run_n("descent.yaml --checkpoint-dir run --set feeds.lr=0.25 --feed lr=0").stderr


def test_the_directory_comes_before_restore_which_comes_before_init():
    write_hdf5("start.h5", total=100)
    command = "counter.yaml -n 2 --restore start.h5 --checkpoint-dir run --every 2"
    assert records(run_n(command).stdout) == [{"step": 2, "total": 103}]
    os.remove("start.h5")
    assert records(run_n(command).stdout) == [{"step": 4, "total": 110}]
    assert records(run_n("counter.yaml --restore run").stdout) == [{"step": 5, "total": 115}]


def test_save_every_and_keep():
    run_n("counter.yaml --until 25 --checkpoint-dir all --save-every 10")
    run_n("counter.yaml --until 41 --checkpoint-dir all --save-every 10")
    assert saved_steps("all") == [10, 20, 25, 30, 40, 41]
    run_n("counter.yaml --until 41 --checkpoint-dir few --save-every 10 --keep 2")
    assert sorted(os.listdir("few")) == ["step-000000040.h5", "step-000000041.h5"]


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv", "out.h5"])
def test_rerunning_a_finished_job_does_nothing_and_says_so(out):
    command = f"model.yaml --until 7 --checkpoint-dir run --out run/{out} --save run/final.h5"
    run_n(command)
    before = contents("run")
    assert "nothing to do: step 7 is already reached" in run_n(command).stderr
    assert contents("run") == before


def test_a_finished_job_still_writes_a_save_that_is_missing_or_stale():
    run_n("counter.yaml --until 3 --checkpoint-dir run")
    run_n("descent.yaml --until 3 --save stale.h5")
    Path("out.csv").write_text("the records of the first three steps")
    for start, target in (("--checkpoint-dir", "new.h5"), ("--restore", "stale.h5")):
        run_n(f"counter.yaml --until 3 {start} run --save {target} --out out.csv")
        assert same_bytes(target, "run/step-000000003.h5")
    assert Path("out.csv").read_text() == "the records of the first three steps"


def test_no_steps_save_the_initial_state():
    assert run_n("descent.yaml -n 0 --save start.h5").stdout == ""
    assert (step_of("start.h5"), tensors("start.h5")["w"].tolist()) == (0, [1, 2])


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv", "out.h5"])
def test_a_damaged_newest_checkpoint_is_reported_kept_and_passed_over(out):
    command = "model.yaml --save-every 4 --checkpoint-dir {0} --out {0}/" + out
    run_n(command.format("calm") + " --until 11")
    run_n(command.format("run") + " --until 9")
    os.truncate("run/step-000000009.h5", 3000)
    result = run_n(command.format("run") + " --until 11")
    assert "step-000000009.h5" in result.stderr
    assert "resuming from run/step-000000008.h5" in result.stderr
    assert os.path.getsize("run/step-000000009.h5") == 3000
    assert same_bytes("run/step-000000011.h5", "calm/step-000000011.h5")
    assert same_bytes(f"run/{out}", f"calm/{out}")


def test_the_committed_format_1_checkpoint_goes_on_exactly():
    """Never write this file again: it stands for the checkpoints that users have."""
    shutil.copytree(Path(__file__).with_name("format_1"), ".", dirs_exist_ok=True)
    result = run_n("spec.yaml --restore step-3.h5")
    assert result.stderr == "restoring step-3.h5 at step 3\n"
    # The first round moved w by (3 + 12) / 2, and the table by [1 + 4, 2 + 8] / 2. Step 3 left 16 + 32 held.
    w = -7.5 - (0.5 * 7.5 + (48 + 64) / 2)
    table = [-2.5 - 64 / 2, -5 - 48 / 2]
    assert records(result.stdout) == [{"step": 4, "x": [64], "w": w, "table": table}]
