"""The cache of parsed tables saves time, and changes nothing else."""

import itertools
import logging
import os
import pkgutil
import shutil
import signal
from pathlib import Path

import pytest

from tests.data.table.support import results, spec_of, write
from tests.job.support import Job, run_n, same_bytes, signal_at_call, trainops, wait_for, write_spec
from trainops.data.table.file import TableFile

pytestmark = pytest.mark.usefixtures("folder")
FEEDS = {
    "x": {"columns": ["a"], "missing": "median", "scale": "standard"},
    "t": {"column": "t", "vocabulary": "learn", "unknown": True},
    "h": {"column": "t", "buckets": 5},
}
TRAINING = {
    "variables": {"w": {"shape": [9]}},
    "ops": {
        "train": {
            "op": "Minimize",
            "loss": "Sum((w[t] + w[h] - x[:, 0]) ** 2)",
            "optimizer": "Adam",
            "lr": 0.1,
        }
    },
    "outputs": {"total": "Sum(w)"},
    "validate": {"every": "epoch", "holdout": 0.2},
}


def settled(text):
    """A file that was only just written is not cached, as another write might leave the same time."""
    write("t.csv", text)
    wait_for(lambda: TableFile(Path("t.csv"), {}).stamp)


def write_job():
    settled(" / ".join(["a,t", *(f"{i * i % 11 or ''},t{i % 6}" for i in range(40))]))
    write_spec("job.yaml", spec_of(FEEDS, **TRAINING))
    return "job.yaml --until 12 --save {}.h5"


def patch(name, value):
    module, attribute = name.rsplit(".", 1)
    setattr(pkgutil.resolve_name(module), attribute, value)


def in_a_job(cache, moment):
    os.environ["TRAINOPS_CACHE"] = cache
    patch("trainops.data.table.parse.text.BLOCK_BYTES", 100)
    # Importing Arrow would take most of each job's time.
    patch("trainops.data.table.parse.tidying.Tidier.as_it_is", lambda *_: None)
    patch("trainops.base.cache._SMALL_BYTES", 16)
    signal_at_call(signal.SIGKILL, moment, "trainops.base.cache._write_all", "os.replace")


def test_a_second_job_parses_nothing_and_warns_alike(monkeypatch, caplog):
    settled("a,t / 1,x / ,X / 3,y")
    first, warned = results(spec_of(FEEDS)), list(caplog.messages)
    monkeypatch.delattr("trainops.data.table.parse.text.TextTable.blocks")
    assert results(spec_of(FEEDS)) == first
    assert warned and caplog.messages == warned * 2


def test_an_edit_that_keeps_the_size_and_the_time_is_seen():
    settled("a,b / 1,2")
    before = os.stat("t.csv")
    assert results(spec_of({"x": {}})) == {"x": [[1, 2]]}
    settled("a,b / 3,4")
    os.utime("t.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    wait_for(lambda: TableFile(Path("t.csv"), {}).stamp)
    assert results(spec_of({"x": {}})) == {"x": [[3, 4]]}


def test_no_setting_gets_the_entry_of_another(monkeypatch):
    settled("a;b / 1,500;-1 / 2;'7' / ;-1 / 2;3")
    numbers = [{"missing": 0}, {"missing": "mean"}, {"missing": "drop"}, {"missing": 0, "scale": "minmax"}]
    numbers += [{"missing": 0, "missing_marks": [2]}, {"missing": 0, "decimal": "."}]
    texts = [{"buckets": 7}, {"buckets": 8}, {"buckets": 7, "quote": "'"}, {"vocabulary": "learn"}]
    texts += [{"vocabulary": "learn", "min_count": 2}, {"vocabulary": ["3"], "unknown": True}]
    feeds = [{"column": "a", "decimal": ",", **x} for x in numbers] + [{"column": "b", **x} for x in texts]
    feeds += [{"columns": ["b"], "buckets": 7}, {"column": 1, "buckets": 7, "header": False}]
    cached = [results(spec_of({"x": feed})) for feed in feeds]
    monkeypatch.setenv("TRAINOPS_CACHE", "/dev/null/unwritable")
    assert [results(spec_of({"x": feed})) for feed in feeds] == cached


def test_a_kill_while_parsing_changes_no_bit(folder):
    command = write_job()
    run_n(command.format("calm"))
    for moment in itertools.count(1, 11):
        shutil.rmtree("cache")
        if (status := Job(command.format("run"), in_a_job, str(folder / "cache"), moment).wait()) == 0:
            break
        assert status == -signal.SIGKILL
        run_n(command.format("run"))
        assert same_bytes("run.h5", "calm.h5")
    assert moment > 20


def test_jobs_that_start_together_share_one_cache(folder):
    command = write_job()
    jobs = [Job(command.format(number), in_a_job, str(folder / "cache"), -1) for number in range(3)]
    assert [job.wait() for job in jobs] == [0, 0, 0]
    run_n(command.format("cached"))
    assert all(same_bytes(f"{number}.h5", "cached.h5") for number in range(3))


def test_the_command_shows_and_clears_it(folder):
    run_n(write_job().format("run"))
    assert str(folder / "cache") in (shown := trainops("cache").stdout) and "tables" in shown
    trainops("cache --clear")
    assert not list(folder.glob("cache/*/*"))


def test_a_long_parse_shows_progress(monkeypatch, caplog):
    write("t.csv", "a,b / 1,2")
    monkeypatch.setattr("trainops.data.table.parse.collecting._QUIET_SECONDS", 0)
    with caplog.at_level(logging.INFO, "trainops"):
        results(spec_of({"x": {}}))
    assert "reading t.csv: 100%" in caplog.text
