import io
import os
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.records.samples import FIELDS, FORMATS, block, names_in, write
from trainops.errors import InputError, RunError
from trainops.records import ReaderGone, open_records, read_scalars, write_inference


@contextmanager
def file_size_limit(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("extension", FORMATS)
def test_a_failed_write_keeps_whole_records_and_stops_checkpoints(tmp_path, extension):
    out = tmp_path / f"out.{extension}"
    with open_records(out, FIELDS) as writer:
        writer.write(block([1, 2]))
        with pytest.raises(RunError, match=rf"{out.name}.*: file too large"), file_size_limit(1000):
            writer.write(block(range(3, 200)))
        with pytest.raises(RunError, match="too large"):
            writer.sync()
    last = read_scalars(out)["loss"][0][-1]
    assert last >= 2
    assert out.read_bytes() == write(out.with_stem("expected"), range(1, last + 1))


def test_hdf5_that_cannot_be_built_keeps_its_journal(tmp_path):
    out = tmp_path / "out.h5"
    with pytest.raises(RunError, match=r"records so far are in .*out\.h5\.journal"), file_size_limit(1000):
        write(out, [1, 2])
    assert names_in(tmp_path) == ["out.h5.journal"]
    assert write(out, resume_after=2) == write(out.with_stem("expected"), [1, 2])


@pytest.mark.parametrize("extension", FORMATS)
def test_a_failed_inference_keeps_the_old_file(tmp_path, extension):
    out = tmp_path / f"out.{extension}"
    out.write_text("old")
    with pytest.raises(RunError, match="too large"), file_size_limit(1000):
        write_inference(out, {"p": np.ones(5000)}, step=0, row_wise=["p"])
    assert (names_in(tmp_path), out.read_text()) == ([out.name], "old")


@pytest.mark.parametrize("extension", FORMATS)
def test_unwritable_targets(tmp_path, extension):
    (folder := tmp_path / f"folder.{extension}").mkdir()
    (frozen := tmp_path / f"frozen.{extension}").touch(0o444)
    for path, cause in (folder, "directory"), (frozen, "read-only"):
        with pytest.raises(InputError, match=cause):
            open_records(path, FIELDS)


def test_a_named_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.csv")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with open_records(pipe, FIELDS[:1], resume_after=1) as writer:
        writer.write(block([2]))
        writer.write(block([3]))
        writer.sync()
        assert os.read(reader, 100) == b"step,loss\n2,0.5\n3,0.75\n"
        os.close(reader)
        with pytest.raises(ReaderGone):
            writer.write(block([4]))


def test_an_unbuffered_stdout_that_takes_part_of_a_write(monkeypatch):
    class Interrupted(io.BytesIO):
        def write(self, data):
            return super().write(data[:5])

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(Interrupted()))
    open_records(None, FIELDS[:1]).write(block([1]))
    assert sys.stdout.buffer.getvalue() == b'{"step": 1, "loss": 0.25}\n'


WRITE_TO_STDOUT = """
from tests.records.samples import FIELDS, block
from trainops.records import ReaderGone, open_records
try:
    with open_records(None, FIELDS) as writer:
        writer.write(block([1]))
except ReaderGone as error:
    raise SystemExit(error.exit_status)
"""


def test_a_reader_that_has_gone_makes_no_noise():
    reader, pipe = os.pipe()
    os.close(reader)
    command, root = [sys.executable, "-E", "-c", WRITE_TO_STDOUT], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, stdout=pipe, stderr=subprocess.PIPE)
    os.close(pipe)
    assert (done.returncode, done.stderr) == (141, b"")
