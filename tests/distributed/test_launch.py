"""The command under a launcher: signals, exit statuses, and tasks that were not told to share."""

import os
import signal
import time

import psutil
import pytest

from tests.distributed.support import launched, needs_mpi
from tests.job.conftest import folder  # noqa: F401
from tests.job.support import COMMAND, Job, run_n, saved_steps, step_of, tensors, wait_for, write_spec

SHARED_COUNTER = """
variables: {total: {init: 0, dtype: int64}}
feeds: {x: [1, 2, 3]}
batch: {feeds: [x], size: 3}
ops: {add: "AssignAddVariableOp(total, Sum(x))"}
"""
ENDLESS = [*COMMAND, "run-n", "shared.yaml", "--engine=numpy", "--until=1000000000", "--checkpoint-dir=run"]


@needs_mpi
def test_signals_to_one_rank_or_to_the_launcher_reach_all():
    write_spec("shared.yaml", SHARED_COUNTER)
    with launched(2, *ENDLESS, "--distributed", "--out=out.csv") as launcher:
        wait_for(lambda: os.path.exists("out.csv"))
        ranks = psutil.Process(launcher.pid).children(recursive=True)
        next(rank for rank in ranks if rank.environ().get("PMI_RANK") == "1").send_signal(signal.SIGUSR1)
        wait_for(lambda: saved_steps("run"))
        launcher.terminate()
        stderr = launcher.communicate(timeout=60)[1]
    assert launcher.returncode == 143, stderr
    step = saved_steps("run")[-1]
    assert stderr.count(f"stopped by SIGTERM after step {step}\n") == 1
    assert tensors(f"run/step-{step:09}.h5")["total"] == 6 * step
    with open("out.csv") as out:
        assert out.read().split() == ["step", *map(str, range(1, step + 1))]


@needs_mpi
def test_ranks_without_distributed_are_kept_off_one_anothers_files():
    write_spec("shared.yaml", SHARED_COUNTER)
    with launched(2, *ENDLESS, "--out=out.csv") as launcher:
        said = ""
        while "error" not in said and (line := launcher.stderr.readline()):
            said += line
        launcher.terminate()
        launcher.communicate(timeout=60)
    assert "to share one job, add --distributed" in said
    assert "run is in use by another run" in said


def test_independent_tasks_keep_their_own_outputs(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    for task in (0, 1, 0):
        run_n(f"counter.yaml -n 2 --checkpoint-dir run-{task} --save {task}.h5")
    assert (step_of("0.h5"), step_of("1.h5")) == (4, 2)


@pytest.mark.parametrize("flags", ["--save a.h5", "--out a.csv", "--checkpoint-dir run"])
def test_a_task_does_not_overwrite_a_sibling_that_has_already_finished(monkeypatch, flags):
    assert Job(f"counter.yaml {flags}").wait() == 0
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    assert "was written by another task" in run_n(f"counter.yaml {flags}", status=2).stderr
    for folder_name, _, names in os.walk("."):
        for name in names:
            os.utime(f"{folder_name}/{name}", (time.time() - 86400,) * 2)
    run_n(f"counter.yaml {flags}")


@needs_mpi
def test_tasks_that_mpi_does_not_see_as_one_job_are_refused():
    arguments = ["run-n", "counter.yaml", "--distributed"]
    with launched(1, "env", "OMPI_COMM_WORLD_SIZE=4", *COMMAND, *arguments) as launcher:
        stderr = launcher.communicate(timeout=60)[1]
    assert launcher.returncode == 2
    assert stderr.startswith("error: 4 tasks were launched, but MPI sees each alone")
