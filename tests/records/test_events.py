import sys

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from tests.records.samples import FIELDS, block, names_in
from trainops.errors import InputError
from trainops.records import open_tensorboard


def log(directory, steps, resume_after=None):
    with open_tensorboard(directory, FIELDS, resume_after=resume_after) as writer:
        writer.write(block(steps))
        writer.sync()


def as_tensorboard_reads(directory):
    events = EventAccumulator(str(directory)).Reload()
    return {
        tag: [(event.step, *event.tensor_proto.float_val) for event in events.Tensors(tag)]
        for tag in events.Tags()["tensors"]
    }


def test_scalars(tmp_path):
    log(tmp_path / "new" / "run", [1, 2, 3])
    expected = {"loss": [(1, 0.25), (2, 0.5), (3, 0.75)], "val_loss": [(3, 1.5)]}
    assert as_tensorboard_reads(tmp_path / "new" / "run") == expected


def test_a_resumed_run_shows_each_step_once(tmp_path):
    log(tmp_path, range(1, 10))
    [torn] = tmp_path.iterdir()
    torn.write_bytes(torn.read_bytes()[:-5])
    log(tmp_path, [5, 6], resume_after=4)
    expected = {"loss": [(step, step / 4) for step in range(1, 7)], "val_loss": [(3, 1.5), (6, 3.0)]}
    assert as_tensorboard_reads(tmp_path) == expected


def test_no_records_no_file(tmp_path):
    log(tmp_path, [], resume_after=4)
    assert names_in(tmp_path) == []


def test_refusals(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot make the folder"):
        open_tensorboard(tmp_path / "file", FIELDS)
    monkeypatch.setitem(sys.modules, "google_crc32c", None)
    with pytest.raises(InputError, match=r"pip install.*\[tensorboard\]"):
        open_tensorboard(tmp_path, FIELDS)
