"""Data that is larger than memory is shuffled in the same order, and read in a few sweeps."""

from pathlib import Path

import numpy as np
import pytest

import trainops
from tests.job.support import run_n, same_bytes, write_spec
from trainops.data.loaded import Data
from trainops.session.piles import Piles

ROWS = 203
SPEC = """
feeds: {x: {file: t.svm}, y: {file: t.svm, key: labels, missing: MISSING}, z: {file: z.npy}}
batch: {feeds: [x, y, z], size: 16, shuffle: true, drop_remainder: DROP}
variables: {w: {shape: [x.size]}}
ops:
  train: {op: Minimize, loss: "Mean((x @ w + Sum(z, 1) - y) ** 2)", optimizer: Adam, lr: 0.1}
outputs: [y]
"""


def write_job(missing="0", drop="false"):
    rows = (f"{i if i % 9 else ''} " + " ".join(f"{j}:{i}" for j in range(1 + i % 4)) for i in range(ROWS))
    Path("t.svm").write_text("\n".join(rows))
    np.save("z.npy", np.arange(ROWS * 3, dtype=np.int16).reshape(-1, 3))
    return write_spec("job.yaml", SPEC.replace("MISSING", missing).replace("DROP", drop))


def shrink_memory(monkeypatch):
    monkeypatch.setattr("trainops.session.piles.available_bytes", lambda: 0)
    monkeypatch.setattr("trainops.session.piles._PILE_BYTES", 4000)
    monkeypatch.setattr("trainops.data.table.stash._BLOCK_CELLS", 50)


@pytest.mark.parametrize(
    ("missing", "drop", "engine"),
    [("0", "true", "numpy"), ("drop", "false", "numpy"), ("drop", "true", "native")],
)
def test_the_bits_are_those_of_data_in_memory(monkeypatch, missing, drop, engine):
    command = f"{write_job(missing, drop)} --engine {engine} --checkpoint-dir {{0}} --out {{0}}.jsonl --until"
    run_n(command.format("small") + " 40")
    shrink_memory(monkeypatch)
    epochs, deal = [], Piles.deal
    monkeypatch.setattr(Piles, "deal", lambda *arguments: epochs.append(1) or deal(*arguments))
    for until in (17, 40):
        run_n(command.format("large") + f" {until}")
    assert len(epochs) == 5
    assert same_bytes("large.jsonl", "small.jsonl")
    assert same_bytes("large/step-000000040.h5", "small/step-000000040.h5")


def test_an_epoch_reads_each_pile_from_top_to_bottom(monkeypatch):
    shrink_memory(monkeypatch)
    piles = Piles(Data(trainops.load_spec(write_job()), ["x", "y", "z"]))
    rows = np.random.default_rng(0).permutation(ROWS)
    list(piles.deal(places := rows.copy()))
    assert piles.arrays["_trainops/feeds/z/values"][places, 0].tolist() == (3 * rows).tolist()
    is_a_seek = [place - 1 not in places[:i] for i, place in enumerate(places)]
    assert 1 < sum(is_a_seek) < 10


def test_without_room_for_a_copy_it_is_only_slow(monkeypatch):
    expected = run_n(f"{write_job()} -n 20").stdout
    shrink_memory(monkeypatch)
    monkeypatch.setenv("TRAINOPS_CACHE", "/dev/null/unwritable")
    result = run_n("job.yaml -n 20")
    assert result.stdout == expected and "shuffling it will be slow" in result.stderr
