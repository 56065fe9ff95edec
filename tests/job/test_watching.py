"""Validating by epochs, stopping early, and keeping the best state."""

import os
import random
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import trainops as library
from tests.job.support import (
    Job,
    model_data,
    records,
    run_n,
    same_bytes,
    saved_steps,
    signal_at_call,
    step_of,
    tensors,
    trainops,
    write_spec,
)

# After step k, `cost` is COSTS[k]. It ties at step 6, and step 7 is better than any even one.
COSTS = [9, 9, 5, 9, 3, 9, 3, 1, 4, 9, 3.5, 9, 2, 9, 9, 9, 9, 9, 9]
SCRIPTED = f"""
variables: {{t: 0}}
feeds: {{costs: {COSTS}, scale: 1}}
ops: {{add: "AssignAdd(t, 1)", cost: "scale * costs[t]", gain: -cost}}
outputs: [t]
validate: {{every: 2, outputs: [cost, gain], minimize: cost, patience: 3}}
"""
BY_EPOCH = "model.yaml --set validate.every=epoch"


@pytest.fixture(autouse=True)
def scripted(folder):
    write_spec("s.yaml", SCRIPTED)


def validated(result, name="val_loss"):
    return [record["step"] for record in records(result.stdout) if name in record]


def test_every_epoch_and_the_last_step():
    assert validated(run_n(f"{BY_EPOCH} -n 12 --every 100 --save a.h5")) == [5, 10, 12]
    assert validated(run_n(f"{BY_EPOCH} --until-epoch 4 --restore a.h5 --save a.h5")) == [15, 20]
    assert "nothing to do" in run_n(f"{BY_EPOCH} --until-epoch 4 --restore a.h5").stderr
    assert validated(run_n("model.yaml -n 12")) == [10]


def test_epochs_count_from_the_start_on_new_data():
    run_n("model.yaml -n 7 --save a.h5")
    np.savez("more.npz", **model_data(1, rows=15))
    line = f"{BY_EPOCH} --data more.npz --restore a.h5 --checkpoint-dir run --until-epoch"
    assert [validated(run_n(f"{line} {total}")) for total in (1, 3, 3)] == [[10], [13, 16], []]


@pytest.mark.parametrize("watch", ["", "--set validate.minimize=null --set validate.maximize=val_gain"])
def test_patience_ends_the_run_and_the_best_is_kept(watch):
    line = f"s.yaml {watch} --until 18 --checkpoint-dir run --save-best best.h5"
    result = run_n(line)
    assert validated(result, "val_cost") == [2, 4, 6, 8, 10]
    assert "stopped early at step 10: no improvement in 3 validations since val_" in result.stderr
    assert (saved_steps("run"), step_of("best.h5"), tensors("best.h5")["t"]) == ([10], 4, 4)
    rerun = run_n(line)
    assert (rerun.stdout, saved_steps("run"), step_of("best.h5")) == ("", [10], 4)
    assert "nothing to do: it stopped early at step 10" in rerun.stderr
    run_n(f"{line} --set validate.patience=4")
    assert (saved_steps("run"), step_of("best.h5")) == ([10, 18], 12)


def test_a_last_step_can_be_the_best_but_moves_no_stopping_step():
    for until in (3, 7, 18):
        run_n(f"s.yaml --until {until} --checkpoint-dir run --save-best best.h5")
    assert (saved_steps("run"), step_of("best.h5")) == ([3, 7, 10], 7)


def test_without_a_directory():
    run_n("s.yaml -n 6 --save last.h5 --save-best best.h5")
    line = "s.yaml -n 12 --restore last.h5 --save last.h5 --save-best best.h5"
    assert [validated(run_n(line), "val_cost") for _ in range(2)] == [[8, 10], []]
    assert step_of("best.h5") == 4
    # Training in another way has its patience anew, and the same best to beat.
    assert validated(run_n(f"{line} --feed scale=2"), "val_cost") == [12, 14, 16]
    assert step_of("best.h5") == 4


def test_a_fresh_start_replaces_only_another_jobs_best():
    run_n("s.yaml -n 4 --save-best best.h5")
    assert "from the same job" in run_n("s.yaml -n 2 --save-best best.h5").stderr
    assert step_of("best.h5") == 4
    run_n("s.yaml -n 2 --save-best best.h5 --feed scale=2")
    assert step_of("best.h5") == 2


def test_a_best_that_is_gone_is_said_to_be():
    run_n("s.yaml --until 4 --checkpoint-dir run")
    assert "warning" not in run_n("s.yaml --until 6 --checkpoint-dir run --save-best best.h5").stderr
    assert step_of("best.h5") == 4
    os.remove("best.h5")
    said = run_n("s.yaml --until 10 --checkpoint-dir run --save-best best.h5").stderr
    assert "best.h5 does not hold the best state so far (val_cost 3 at step 4)" in said
    assert step_of("best.h5") == 10


def test_scores_on_other_rows_are_not_compared():
    line = f"{BY_EPOCH} --set validate.minimize=loss --set validate.file=test.npz --epochs 1"
    np.savez("test.npz", **model_data(1))
    run_n(f"{line} --checkpoint-dir run --save-best best.h5")
    np.savez("test.npz", **model_data(1) | {"x": 100 * model_data(1)["x"]})
    assert "other rows" in run_n(f"{line} --checkpoint-dir run --save-best best.h5").stderr
    assert step_of("best.h5") == 10


def test_a_validation_that_a_signal_cut_short_is_done_again():
    line = "s.yaml --until 18 --save last.h5 --save-best best.h5"
    after_the_step = (signal_at_call, signal.SIGTERM, 0, "trainops.session.session.until_first_nan")
    run_n("s.yaml -n 2 --save last.h5")
    assert Job(f"{line} --restore last.h5", *after_the_step).wait() == 128 + signal.SIGTERM
    assert (step_of("last.h5"), step_of("best.h5")) == (4, 2)
    assert validated(run_n(f"{line} --restore last.h5"), "val_cost") == [4, 6, 8, 10]
    assert step_of("best.h5") == 4


def test_from_python():
    spec = library.load_spec("s.yaml")
    outcome = library.train(spec, n=18, out="out.csv", engine="numpy")
    assert (outcome.step, outcome.stopped_early, outcome.exit_status) == (10, True, 0)
    with library.Run(spec, engine="numpy") as run:
        assert ["val_cost" in run.step()[0] for _ in range(3)] == [False, True, False]
        assert (len(run.step(15)), run.stopped_early, run.step()) == (7, True, [])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("s.yaml --set validate.minimize=cots", "did you mean 'cost'?"),
        ("s.yaml --set validate.maximize=gain", "not both"),
        ("s.yaml --set validate.minimize=null", "'patience' needs 'minimize' or 'maximize'"),
        ("s.yaml --set validate.patience=0", "at least 1"),
        ("s.yaml --set ops.cost=costs", "must be one real number, not float64[19]"),
        ("s.yaml --set validate.every=epoch", "needs a 'batch'"),
        ("model.yaml --set validate.every=epochs", "a whole number of steps, or 'epoch'"),
    ],
)
def test_mistakes_in_the_spec_are_found_by_check(line, message):
    assert message in trainops(f"check {line}", 2).stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.yaml --save-best b.h5", "--save-best needs 'minimize' or 'maximize'"),
        ("s.yaml --save-best b.h5 --save b.h5", "would overwrite the file of --save"),
        ("s.yaml --save-best s.yaml", "would overwrite the spec"),
        ("s.yaml --save-best gone/b.h5", "does not exist"),
        ("s.yaml --save-best run/step-000000002.h5 --checkpoint-dir run", "has the name of a checkpoint"),
        ("s.yaml --until-epoch 2", "--until-epoch needs a 'batch'"),
        ("model.yaml --until-epoch 2 --until 5", "give only one"),
    ],
)
def test_mistakes_in_the_command(line, message):
    assert message in run_n(line, 2).stderr


KILLED = (
    f"{BY_EPOCH} --set validate.file=test.npz --set validate.minimize=loss --set validate.patience=4 "
    "--feed rate=0.3 --until-epoch 30 --every 4 --save-every 7 --keep 1 "
    "--checkpoint-dir {0} --out {0}/out.csv --save-best {0}/best.h5"
)


def test_a_run_killed_at_random_ends_with_the_same_bits_best_and_stopping_step():
    rows = model_data()
    np.savez("test.npz", **rows | {"y": np.where(np.arange(23) % 3, rows["y"], 0)})
    write_spec("model.yaml", Path("model.yaml").read_text().replace("[loss, predicted]", "[{mean: loss}]"))
    assert "stopped early" in run_n(KILLED.format("calm")).stderr
    (stopped,) = saved_steps("calm")
    assert 10 < step_of("calm/best.h5") == stopped - 20
    rng, stages = (
        random.Random(0),
        ["os.fsync", "os.replace", "os.unlink", "trainops.records.sinks.write_all"],
    )
    for _ in range(int(os.environ.get("TRAINOPS_TEST_KILLS", "3")) // 3):
        shutil.rmtree("run", ignore_errors=True)
        bests = []
        while status := Job(
            KILLED.format("run"), signal_at_call, signal.SIGKILL, rng.randrange(30), *stages
        ).wait():
            assert status == -signal.SIGKILL
            bests += [step_of("run/best.h5")] if Path("run/best.h5").exists() else []
        assert len(bests) > 3 and bests == sorted(bests)
        assert sorted(os.listdir("run")) == sorted(os.listdir("calm"))
        assert all(same_bytes(f"run/{name}", f"calm/{name}") for name in os.listdir("calm"))
