import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.checkpoint.support import damage, listed, saved
from trainops.checkpoint import CheckpointDirectory, directory, open_checkpoint
from trainops.errors import InputError


def state(step):
    return {"w": np.full(4, step + 0.123)}


def name(step):
    return f"step-{step:09}.h5"


def fill(folder, steps, damaged=()):
    for step in steps:
        path = saved(folder / name(step), state(step), step)
        if step in damaged:
            damage(path, state(step)["w"])


def test_a_new_directory_is_made_and_keeps_the_newest(tmp_path):
    folder = tmp_path / "runs" / "one"
    with CheckpointDirectory(folder, keep=2) as run:
        assert run.newest() is None
        (folder / "step-7.h5").write_text("someone else's")
        for step in (1000, 999_999_999, 1_000_000_000, 1_000_000_000):
            assert run.save(state(step), step=step) == folder / name(step)
    assert set(os.listdir(folder)) == {"step-7.h5", "step-999999999.h5", "step-1000000000.h5"}
    with open_checkpoint(folder) as newest:
        assert newest.step == 1_000_000_000


def test_the_restored_checkpoint_is_carried_even_after_it_is_pruned(tmp_path):
    saved(tmp_path / name(1), {"w": 1, "foreign": 9}, 1)
    with CheckpointDirectory(tmp_path, keep=1) as run, run.newest() as restored:
        for step in (2, 3):
            run.save({"w": np.array(step)}, step=step, carry=restored)
    assert (os.listdir(tmp_path), listed(tmp_path)) == ([name(3)], {"w": 3, "foreign": 9})


def test_damaged_checkpoints_are_reported_passed_over_and_neither_counted_nor_pruned(tmp_path, caplog):
    fill(tmp_path, [10, 20, 30, 40, 50], damaged=[20, 40, 50])
    with CheckpointDirectory(tmp_path, keep=2) as run, run.newest() as newest:
        assert newest.step == 30
        run.save(state(45), step=45)
    assert sorted(os.listdir(tmp_path)) == list(map(name, [20, 30, 40, 45, 50]))
    assert [caplog.text.count(name(step)) for step in (20, 40, 50)] == [1, 1, 1]


def test_a_damaged_checkpoint_is_set_aside_when_its_step_comes_again(tmp_path):
    for _ in range(2):
        fill(tmp_path, [5], damaged=[5])
        with CheckpointDirectory(tmp_path, keep=1) as run:
            run.save(state(5), step=5)
    assert sorted(os.listdir(tmp_path)) == [name(5), f"{name(5)}.damaged", f"{name(5)}.damaged-2"]
    assert listed(tmp_path) == {"w": [5.123] * 4}


def test_nothing_sound_is_an_error_and_not_a_fresh_start(tmp_path):
    with pytest.raises(InputError, match="holds no checkpoint"):
        open_checkpoint(tmp_path)
    (tmp_path / name(1)).touch()
    with CheckpointDirectory(tmp_path, None) as run, pytest.raises(InputError, match="every checkpoint in"):
        run.newest()


def test_a_file_is_not_a_directory(tmp_path):
    with pytest.raises(InputError, match="not a directory"):
        CheckpointDirectory(saved(tmp_path / "model.h5", {}), None)


def test_a_reader_follows_a_live_job_that_prunes_under_it(tmp_path, monkeypatch, caplog):
    open_file = directory.open_file
    with CheckpointDirectory(tmp_path, keep=1) as run:
        run.save(state(1), step=1)

        def open_too_late(path):
            if path.name == name(1):
                run.save(state(2), step=2)
            return open_file(path)

        monkeypatch.setattr(directory, "open_file", open_too_late)
        assert listed(tmp_path) == {"w": [2.123] * 4}
    assert caplog.text == ""


@pytest.mark.parametrize(("stage", "survivor"), [("fsync", 1), ("replace", 1), ("unlink", 2)])
def test_a_kill_at_any_stage_of_a_save_loses_nothing_and_blocks_nothing(tmp_path, stage, survivor):
    fill(tmp_path, [1])
    script = f"""
import os, sys, numpy
from trainops.checkpoint import CheckpointDirectory
run = CheckpointDirectory(sys.argv[1], keep=1)
os.{stage} = lambda *arguments: os.kill(os.getpid(), 9)
run.save({{"w": numpy.full(4, 2.123)}}, step=2)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -signal.SIGKILL
    with CheckpointDirectory(tmp_path, keep=1) as run, run.newest() as newest:
        assert (newest.step, newest.read("w")[0]) == (survivor, survivor + 0.123)
        run.save(state(3), step=3)
    assert os.listdir(tmp_path) == [name(3)]
