import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from trainops.base import claim
from trainops.checkpoint import CheckpointDirectory
from trainops.errors import InputError, RunError


@pytest.fixture
def quick_lease(monkeypatch):
    monkeypatch.setattr(claim, "HEARTBEAT_SECONDS", 0.01)
    monkeypatch.setattr(claim, "LEASE_SECONDS", 0.2)


def run_on(host, folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(claim, "HOST", host)
        return CheckpointDirectory(folder, None)


def test_a_live_jobs_directory_is_refused_until_it_ends(tmp_path):
    with (
        CheckpointDirectory(tmp_path, None),
        pytest.raises(InputError, match=f"in use .*process {os.getpid()}"),
    ):
        CheckpointDirectory(tmp_path, None)
    CheckpointDirectory(tmp_path, None).close()
    assert os.listdir(tmp_path) == []


def test_a_job_on_another_host_is_known_by_its_heartbeat(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "HEARTBEAT_SECONDS", 0.05)
    with run_on("node-7", tmp_path, monkeypatch), pytest.raises(InputError, match="on node-7"):
        CheckpointDirectory(tmp_path, None)


def test_a_silent_job_on_another_host_loses_the_directory_and_cannot_save(tmp_path, monkeypatch, quick_lease):
    monkeypatch.setattr(claim, "HEARTBEAT_SECONDS", 3600)
    with run_on("node-7", tmp_path, monkeypatch) as frozen, CheckpointDirectory(tmp_path, None) as successor:
        with pytest.raises(RunError, match="another run took it"):
            frozen.save({}, step=1)
        successor.save({}, step=2)
    assert os.listdir(tmp_path) == ["step-000000002.h5"]


def test_a_dead_jobs_process_number_may_have_been_reused(tmp_path, quick_lease):
    with CheckpointDirectory(tmp_path, None):
        [name] = os.listdir(tmp_path)
    since = name.split(".")[2]
    (tmp_path / name.replace(since, "0" * len(since))).touch()
    CheckpointDirectory(tmp_path, None).close()
    assert os.listdir(tmp_path) == []


def test_of_jobs_that_start_together_exactly_one_runs(tmp_path, monkeypatch):
    everyone_has_claimed = threading.Barrier(4)
    list_folder = os.listdir

    def list_together(folder):
        everyone_has_claimed.wait()
        names = list_folder(folder)
        everyone_has_claimed.wait()
        return names

    monkeypatch.setattr(os, "listdir", list_together)
    with ThreadPoolExecutor(4) as pool:
        jobs = [pool.submit(claim.Claim, tmp_path) for _ in range(4)]
    [winner] = [job.result() for job in jobs if not isinstance(job.exception(), InputError)]
    winner.release()
