"""Outputs that cannot be written are refused before step 1, and a failed write loses nothing old."""

import fcntl
import os
import signal
from pathlib import Path

import pytest

from tests.job.support import (
    Job,
    limit_file_size,
    records,
    run_n,
    same_bytes,
    saved_steps,
    step_of,
    trainops,
    wait_for,
    write_spec,
)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--save missing/a.h5", "missing does not exist"),
        ("--out missing/out.csv", "missing does not exist"),
        ("--save folder", "it is a directory"),
        ("--save read-only.h5", "it is read-only"),
        ("--out read-only.h5", "it is read-only"),
        ("--checkpoint-dir data.npz", "it is not a directory"),
        ("--checkpoint-dir data.npz/run", "cannot keep checkpoints in data.npz/run"),
        ("--tensorboard data.npz", "data.npz"),
        ("--out out.txt", "ends in .jsonl, .csv or .h5"),
        (f"--save {'a' * 300}.h5", "file name too long"),
        (f"--out {'a' * 300}.csv", "file name too long"),
        ("--save model.yaml", "would overwrite the spec"),
        ("--save data.npz", "would overwrite the data of feed 'x'"),
        ("--save link.npz", "would overwrite the data of feed 'x'"),
        ("--save twin.npz", "would overwrite the data of feed 'x'"),
        ("--set validate.file=held.npz --save held.npz", "would overwrite the data of feed 'x'"),
        ("--save new.h5 --out folder/../new.h5", "would overwrite the file of --save"),
        ("--restore read-only.h5 --out read-only.h5", "would overwrite the checkpoint to restore"),
        ("--checkpoint-dir folder --out folder/step-000000001.h5", "has the name of a checkpoint"),
        *((f"{flag}=", f"{flag} is empty") for flag in ("--save", "--checkpoint-dir", "--restore", "--out")),
    ],
)
def test_a_bad_target_is_refused_and_nothing_changes(flags, message):
    os.mkdir("folder")
    os.symlink("data.npz", "link.npz")
    os.link("data.npz", "twin.npz")
    Path("read-only.h5").touch(0o444)
    before = files()
    result = run_n(f"model.yaml {flags}", status=2)
    assert message in result.stderr
    assert (result.stdout, files()) == ("", before)


def test_infer_may_not_overwrite_its_checkpoint():
    run_n("counter.yaml --save a.h5")
    assert "would overwrite" in trainops("infer counter.yaml --restore a.h5 --out a.h5", status=2).stderr


@pytest.mark.parametrize("command", ["run-n", "infer"])
def test_records_replace_older_records_but_never_a_checkpoint(command):
    run_n("counter.yaml --save a.h5 --out out.h5")
    before = Path("a.h5").read_bytes()
    refusal = trainops(f"{command} counter.yaml --out a.h5", status=2).stderr
    assert "--out a.h5 would overwrite a checkpoint" in refusal
    assert Path("a.h5").read_bytes() == before
    trainops(f"{command} counter.yaml --out out.h5")


def test_a_checkpoint_too_large_to_write_leaves_the_old_one():
    write_spec("big.yaml", "variables: {w: {shape: [50000]}}\nops: {add: 'AssignAddVariableOp(w, w + 1)'}")
    run_n("big.yaml --save a.h5 --checkpoint-dir run")
    before = files()
    for flags, target in (
        ("--restore a.h5 --save a.h5", "a.h5"),
        ("--checkpoint-dir run --keep 1", "run/step"),
    ):
        job = Job(f"big.yaml {flags}", limit_file_size, 100_000)
        assert job.wait() == 1
        assert f"error: cannot write {target}" in job.stderr
        assert job.stderr.endswith("file too large\n")
    assert {path: data for path, data in files().items() if path.suffix != ".txt"} == before


@pytest.mark.parametrize("out", ["out.jsonl", "out.csv", "out.h5"])
def test_once_there_is_room_again_the_records_have_no_gap(out):
    command = (
        "counter.yaml --fetch Range(0,99)+total --until 99 --save-every 9 --checkpoint-dir {0} --out {0}/"
    )
    job = Job(command.format("run") + out, limit_file_size, 20_000)
    assert job.wait() == 1
    assert "file too large" in job.stderr
    assert 0 < saved_steps("run")[-1] < 99
    for folder in ("run", "calm"):
        run_n(command.format(folder) + out)
    assert same_bytes(f"run/{out}", f"calm/{out}")


def test_a_live_job_keeps_others_off_its_outputs_but_can_be_read():
    flags = "--checkpoint-dir run --save a.h5 --out out.csv"
    with Job(f"counter.yaml --until 1000000000 --every 1000 --save-every 0.05s --keep 1 {flags}") as job:
        wait_for(lambda: saved_steps("run"))
        assert "run is in use by another run" in run_n("counter.yaml --checkpoint-dir run", 2).stderr
        assert "a.h5: another run is writing" in run_n("counter.yaml --save a.h5", 2).stderr
        assert "out.csv: another run is writing" in run_n("counter.yaml --out out.csv", 2).stderr
        (record,) = records(run_n("counter.yaml --restore run").stdout)
        assert record["total"] == record["step"] * (record["step"] + 1) // 2
        job.send(signal.SIGTERM)
        assert job.wait() == 143
    assert saved_steps("run") == [step_of("a.h5")]


def test_of_two_jobs_started_together_one_is_refused():
    command = "counter.yaml --until 1000000000 --every 1000000000 --checkpoint-dir run"
    with Job(command) as first, Job(command) as second:
        refused = wait_for(lambda: [job for job in (first, second) if "in use" in job.stderr])[0]
        running = second if refused is first else first
        assert refused.wait() == 2
        running.send(signal.SIGTERM)
        assert running.wait() == 143


def test_no_file_locks_are_needed():
    """HDF5 would fail to lock a file that is locked already, as it does where there are no locks."""
    run_n("counter.yaml --checkpoint-dir run --out out.h5")
    with open("run/step-000000001.h5") as checkpoint, open("out.h5") as out:
        for file in (checkpoint, out):
            fcntl.flock(file, fcntl.LOCK_EX)
        run_n("counter.yaml --checkpoint-dir run --out out.h5")
    assert saved_steps("run") == [1, 2]
