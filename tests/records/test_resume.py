import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.records.samples import FIELDS, FORMATS, block, field, names_in, write
from trainops.base import dtypes
from trainops.errors import InputError
from trainops.records import Block, Column, open_records, read_scalars


@pytest.fixture(params=FORMATS)
def out(request, tmp_path):
    (tmp_path / "run").mkdir()
    return tmp_path / "run" / f"out.{request.param}"


@pytest.fixture
def whole(out, tmp_path):
    """The file of an undisturbed run of 8 steps."""
    write(tmp_path / out.name, range(1, 9))
    return tmp_path / out.name


def leave_as_killed(out, *blocks):
    """Leave the files of a run that is killed after writing these blocks; returns the one it appended to."""
    appended = out.with_name("out.h5.journal") if out.suffix == ".h5" else out
    with open_records(out, FIELDS) as writer:
        for steps in blocks:
            writer.write(block(steps))
        content = appended.read_bytes()
    out.unlink()
    appended.write_bytes(content)
    return appended


def test_bytes_do_not_depend_on_blocks(out, whole, monkeypatch):
    monkeypatch.setattr("trainops.records.hdf5_tables._BUFFER_BYTES", 1)
    assert write(out, *([step] for step in range(1, 9))) == whole.read_bytes()
    assert write(out, [1, 2], [], range(3, 9)) == whole.read_bytes()


@pytest.mark.parametrize("step", [0, 2, 3, 8])
def test_resume_drops_later_records(out, whole, step):
    write(out, range(1, 13))
    assert write(out, resume_after=step) == write(out.with_stem("short"), range(1, step + 1))
    assert write(out, range(step + 1, 9), resume_after=step) == whole.read_bytes()


def test_a_kill_at_any_file_operation(out, whole):
    command = [sys.executable, "-m", "tests.records.killed_job", out, whole]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert int(done.stdout) >= 8


def test_torn_and_zero_filled_tails(out, whole):
    synced = leave_as_killed(out, range(1, 5)).stat().st_size
    appended = leave_as_killed(out, range(1, 5), [50], [60])
    content = appended.read_bytes()
    for end in range(synced, len(content), 43 if out.suffix == ".h5" else 5):
        for garbage in b"", b"\0" * 200 + b"1,2\n":
            appended.write_bytes(content[:end] + garbage)
            assert write(out, range(5, 9), resume_after=4) == whole.read_bytes()


@pytest.mark.parametrize(("name", "torn"), [("out.csv", "step,lo"), ("out.jsonl", '{"st'), ("out.csv", "")])
def test_a_file_torn_in_its_first_line(tmp_path, name, torn):
    (out := tmp_path / name).write_text(torn)
    assert write(out, [1], resume_after=0) == write(out.with_stem("whole"), [1])
    assert len(names_in(tmp_path)) == 2


def test_a_complete_file_is_not_touched(out):
    write(out, range(1, 9))
    before = out.stat()
    write(out, resume_after=8)
    assert (out.stat().st_ino, out.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    assert names_in(out.parent) == [out.name]


def test_an_old_file_stays_until_records_arrive(out, whole):
    out.write_text("precious")
    assert write(out) == b"precious"
    assert write(out, range(1, 9)) == whole.read_bytes()


def test_a_checkpoint_before_the_first_record_clears_an_older_run(out):
    write(out, [1, 2])
    with open_records(out, FIELDS) as writer:
        writer.sync()
        assert read_scalars(out) == {}


def test_a_failing_run_keeps_its_records(out, whole):
    with pytest.raises(KeyboardInterrupt), open_records(out, FIELDS) as writer:
        writer.write(block(range(1, 9)))
        raise KeyboardInterrupt
    writer.close()
    assert out.read_bytes() == whole.read_bytes()


@pytest.mark.parametrize("killed", [False, True])
def test_other_outputs_lose_nothing(out, killed, caplog):
    old = write(out, range(1, 5))
    if killed:
        leave_as_killed(out, range(1, 5))
    assert write(out, resume_after=4, fields=FIELDS[:1]) == old
    new = write(out, [5], resume_after=4, fields=FIELDS[:1])
    if out.suffix == ".jsonl":
        assert new == old + b'{"step": 5, "loss": 1.25}\n'
    else:
        assert out.with_stem("out.1").read_bytes() == old
        assert read_scalars(out)["loss"][0].tolist() == [5]
        assert f"kept as out.1{out.suffix}" in caplog.text


def test_a_file_that_is_not_records_is_set_aside(out):
    for text in "first\n", "second\n":
        out.write_text(text)
        write(out, [5], resume_after=4)
    assert [out.with_stem(stem).read_text() for stem in ("out.1", "out.2")] == ["first\n", "second\n"]


@pytest.mark.parametrize("name", ["bfloat16", "float16", "bool", "complex64"])
def test_hdf5_resumes_with_any_dtype(tmp_path, name):
    fields = [field("a/b", dtypes.named(name), (None, 2), (3, 2))]
    for step in 1, 2:
        with open_records(tmp_path / "out.h5", fields, resume_after=step - 1) as writer:
            steps = np.array([step])
            writer.write(Block(steps, {"a/b": Column(steps, [np.eye(step, 2).astype(fields[0].dtype)])}))
    with h5py.File(tmp_path / "out.h5") as file:
        assert file["a/b"][()].tolist() == [[1, 0], [1, 0], [0, 1]]
        assert file["_rows/a/b"][()].tolist() == [1, 2]


def test_a_live_run_is_refused_under_any_name(out):
    alias = out.with_stem("alias")
    alias.symlink_to(out)
    with open_records(out, FIELDS) as writer:
        writer.write(block([1]))
        for path in out, alias:
            with pytest.raises(InputError, match="another run is writing"):
                open_records(path, FIELDS, resume_after=0)
    write(alias, [2], resume_after=1)
    assert read_scalars(out)["loss"][0].tolist() == [1, 2]
