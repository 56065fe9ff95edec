import errno
import os
import random
import stat
import subprocess
import sys

import pytest

from trainops.base.files import atomic_write, probe_writable, require_file
from trainops.errors import InputError, RunError


def write(path, data):
    with atomic_write(path) as file:
        file.write(data)


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model.h5"
    path.write_bytes(b"old")
    return path


def test_a_write_that_goes_to_the_disk_in_pieces_arrives_whole(old):
    data = random.Random(0).randbytes((40 << 20) + 3)
    with atomic_write(old) as file:
        file.write(b"head")
        assert file.write(memoryview(data)[:-3].cast("f")) == len(data) - 3
        file.write(data[-3:])
    assert old.read_bytes() == b"head" + data


def test_the_data_is_synced_before_the_rename_and_the_folder_after(old, monkeypatch):
    syncs = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: syncs.append((stat.S_ISDIR(os.fstat(fd).st_mode), old.read_bytes()))
    )
    write(old, b"new")
    assert syncs == [(False, b"old"), (True, b"new")]


def test_permissions_and_symlinks_survive(old):
    old.chmod(0o640)
    link = old.with_name("latest.h5")
    link.symlink_to(old.name)
    write(link, b"new")
    assert link.is_symlink()
    assert (old.read_bytes(), stat.S_IMODE(old.stat().st_mode)) == (b"new", 0o640)


def test_the_longest_name_can_be_written(tmp_path):
    write(tmp_path / ("é" * 127), b"new")
    assert os.listdir(tmp_path) == ["é" * 127]


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), RunError, "model.h5: no space left on device"),
        (KeyboardInterrupt("stop"), KeyboardInterrupt, "stop"),
    ],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(old, failure, raised, message):
    with pytest.raises(raised, match=message), atomic_write(old) as file:
        file.write(b"half")
        raise failure
    assert (os.listdir(old.parent), old.read_bytes()) == ([old.name], b"old")


def test_a_killed_writers_temporary_is_cleared_by_the_next_save(old):
    script = (
        "import os, sys; from trainops.base.files import atomic_write\n"
        "with atomic_write(sys.argv[1]): os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", script, old])
    assert (len(os.listdir(old.parent)), old.read_bytes()) == (2, b"old")
    write(old, b"new")
    assert os.listdir(old.parent) == [old.name]


def test_a_live_writers_temporary_is_left_alone(old):
    with atomic_write(old) as slow:
        slow.write(b"slow")
        write(old, b"quick")
    assert old.read_bytes() == b"slow"


def test_another_hosts_temporary_is_cleared_only_when_old(old):
    recent, ancient = (
        old.with_name(f".model.h5.far-away.{pid}.0123abcd.tmp") for pid in (99999998, 99999999)
    )
    recent.touch()
    ancient.touch()
    os.utime(ancient, (0, 0))
    write(old, b"new")
    assert (recent.exists(), ancient.exists()) == (True, False)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("missing/new.h5", "the folder .*missing does not exist"),
        ("model.h5/new.h5", "not a directory"),
        (".", "it is a directory"),
        ("model.h5", "it is read-only"),
        ("pipe", "it is not a regular file"),
    ],
)
def test_unwritable_targets_are_refused(old, name, message):
    old.chmod(0o444)
    os.mkfifo(old.with_name("pipe"))
    with pytest.raises(InputError, match=message):
        probe_writable(old.parent / name)
    with pytest.raises(RunError, match="cannot write"):
        write(old.parent / name, b"new")


def test_probing_leaves_no_trace(tmp_path):
    probe_writable(tmp_path / "new.h5")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [("missing", "no such file"), (".", "is a directory"), ("pipe", "not a regular file")],
)
def test_only_regular_files_are_read(tmp_path, name, message):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match=message):
        require_file(tmp_path / name)
