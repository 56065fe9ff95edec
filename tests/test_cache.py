import os
import resource
import signal
import subprocess
import sys

import pytest

from trainops.base import cache

LARGE = os.urandom(1 << 16) * 40
KEY, OTHER = cache.key_of("a"), cache.key_of("b")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINOPS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def written(key, data):
    with cache.Writer("k", key) as writer:
        for start in range(0, len(data), 300_000):
            writer.write(data[start : start + 300_000])
        return writer.finish()


@pytest.mark.parametrize("data", [b"", b"abc", LARGE], ids=len)
def test_what_is_stored_is_fetched_and_scratch_is_not_kept(folder, data):
    assert written(None, data) == data and not files(folder)
    assert written(KEY, data) == data
    assert cache.fetch("k", KEY) == data and cache.fetch("k", OTHER) is None


@pytest.mark.parametrize(
    "damage", [lambda x: x[:-1], lambda x: b"", lambda x: x[:9] + bytes(200) + x[209:], lambda x: x + b"0"]
)
def test_a_damaged_entry_is_a_miss(folder, damage):
    cache.store("k", KEY, LARGE)
    (path,) = files(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert cache.fetch("k", KEY) is None


def test_the_entry_used_longest_ago_goes_first_and_stays_readable(folder, monkeypatch):
    monkeypatch.setenv("TRAINOPS_CACHE_GB", str(2.5 * len(LARGE) / 1e9))
    cache.store("k", KEY, LARGE)
    held = written(OTHER, LARGE)
    for path in files(folder):
        os.utime(path, (1, 1))
    cache.fetch("k", KEY)
    cache.store("k", cache.key_of("c"), LARGE)
    assert cache.fetch("k", KEY) and cache.fetch("k", OTHER) is None and held == LARGE
    assert written(OTHER, LARGE * 3) == LARGE * 3
    assert cache.usage()["k"].entries == len(files(folder)) == 2


def test_an_unusable_folder_costs_nothing_but_the_entry(folder):
    folder.write_text("a file")
    assert written(KEY, LARGE) == LARGE and written(OTHER, b"abc") == b"abc"
    assert cache.fetch("k", KEY) is None and cache.usage() == {}


def test_a_disk_that_fills_midway_loses_nothing(folder):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, before[1]))
    try:
        data = written(KEY, LARGE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert data == LARGE and not files(folder)


def test_clearing_spares_live_writers_and_other_files_but_not_what_a_kill_left(folder):
    killed = (
        f"import os; from trainops.base.cache import *; w = Writer('k', '{OTHER}'); w.write(bytes(2**21))"
    )
    done = subprocess.run([sys.executable, "-c", f"{killed}; os.kill(os.getpid(), 9)"])
    assert done.returncode == -signal.SIGKILL and len(files(folder)) == 1
    assert cache.fetch("k", OTHER) is None
    (mine := folder / "k" / "notes.trainops").write_text("mine")
    with cache.Writer("k", KEY) as writer:
        writer.write(LARGE)
        cache.clear()
        writer.finish()
    assert cache.fetch("k", KEY) == LARGE
    cache.clear()
    assert files(folder) == [mine]
