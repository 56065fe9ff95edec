"""SIGKILL at any moment, and then the same command again, ends with the files of an undisturbed run."""

import itertools
import os
import random
import shutil
import signal
import time

import pytest

from tests.job.support import Job, run_n, same_bytes, saved_steps, signal_at_call, step_of, tensors, wait_for

OUTPUTS = ["out.jsonl", "out.csv", "out.h5"]
KILLS = int(os.environ.get("TRAINOPS_TEST_KILLS", "3"))
STAGES = ["os.fsync", "os.replace", "os.unlink", "trainops.records.sinks.write_all"]


def assert_same_files(folder, expected):
    visible = [sorted(name for name in os.listdir(each) if name[0] != ".") for each in (folder, expected)]
    assert visible[0] == visible[1]
    assert [name for name in visible[0] if not same_bytes(f"{folder}/{name}", f"{expected}/{name}")] == []
    assert sorted(os.listdir(folder)) == visible[0]


@pytest.mark.parametrize("out", OUTPUTS)
def test_kills_in_a_row_at_random_moments(out):
    command = (
        "model.yaml --engine native --checkpoint-dir {0} --out {0}/{1} --save-every 70 --keep 2 --every 3"
    )
    timed = Job(command.format("timed", out))
    started = time.monotonic()
    assert timed.wait() == 0
    start_up, rng = time.monotonic() - started, random.Random(out)
    for kill in range(KILLS):
        before = saved_steps("run")
        with Job(command.format("run", out) + " --until 1000000000") as job:
            while_stepping = kill % 3 != 1
            if while_stepping:
                wait_for(lambda before=before: saved_steps("run") != before)
            time.sleep(rng.uniform(0, 0.1 if while_stepping else start_up))
            job.send(signal.SIGKILL)
            assert job.wait() == -signal.SIGKILL
            assert "warning" not in job.stderr
    until = max(saved_steps("run"), default=0) + 100
    print(f"{KILLS} kills in {until} steps")
    for folder in ("run", "calm"):
        run_n(command.format(folder, out) + f" --until {until}")
    assert_same_files("run", "calm")


@pytest.mark.parametrize("out", OUTPUTS)
def test_a_kill_at_each_stage_of_saving(out):
    command = (
        "counter.yaml --checkpoint-dir {0} --out {0}/{1} --save {0}/end.h5 --save-every 2 --keep 1 --until 4"
    )
    run_n(command.format("calm", out))
    for moment in itertools.count():
        shutil.rmtree("run", ignore_errors=True)
        status = Job(command.format("run", out), signal_at_call, signal.SIGKILL, moment, *STAGES).wait()
        if status == 0:
            break
        assert status == -signal.SIGKILL
        assert "warning" not in run_n(command.format("run", out)).stderr
        assert_same_files("run", "calm")
    assert moment > 15


def test_a_file_saved_over_itself_is_always_the_old_or_the_new():
    stages = [*STAGES, "trainops.checkpoint.hdf5_writer.checksum_of"]
    seen = set()
    for moment in itertools.count():
        run_n("counter.yaml -n 2 --save a.h5")
        job = Job(
            "counter.yaml -n 2 --restore a.h5 --save a.h5", signal_at_call, signal.SIGKILL, moment, *stages
        )
        if job.wait() == 0:
            break
        seen.add((step_of("a.h5"), int(tensors("a.h5")["total"])))
    assert seen == {(2, 3), (4, 10)}
    assert not [name for name in os.listdir() if name.startswith(".")]
