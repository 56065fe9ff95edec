"""What one rank reads and sends, seen through a link that stands for a world of identical ranks."""

import numpy as np
import pytest

import trainops
from tests.distributed.models import write_models
from trainops.session.distributed.sharing import own_effects
from trainops.session.session import Session
from trainops.session.team import Team


class Echo(Team):
    size = 2

    def __init__(self, rank):
        self.rank, self.sent = rank, []

    def own_part(self, step, number_rows):
        return own_effects(step, number_rows, self)

    def add(self, _shards, *arrays):
        terms, sums = arrays[: len(arrays) // 2], arrays[len(arrays) // 2 :]
        self.sent.append(("sum", np.concatenate(terms, 1)))
        for x, total in zip(terms, sums, strict=True):
            total[...] = 2 * x[0]

    def join_rows(self, _step, *parts):
        self.sent += [("rows", rows.copy()) for rows in parts]
        return [np.concatenate([rows, rows]) for rows in parts]


def sent_in_a_step(spec, rank=0, **changes):
    session = Session(trainops.load_spec(spec, **changes), None, team=(team := Echo(rank)))
    session.start("numpy", 1)
    session.advance(2, every=2, pause_at=1)
    assert session.error is None
    return team.sent


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_models()


def test_dense_gradients_and_the_loss_go_in_one_exchange_and_unrecorded_rows_stay_home():
    sent = sent_in_a_step("dense.yaml", fetch=["loss", "predicted"])
    assert [(kind, x.size) for kind, x in sent] == [("sum", 4 * 6 + 6 + 6 * 3 + 1)]


def test_a_sparse_gradient_travels_as_its_rows():
    spec = {
        "variables": {"table": {"shape": [100_000, 2], "init": "ones"}},
        "feeds": {"id": [5, 70_000, 9, 11]},
        "batch": {"feeds": ["id"], "size": 4},
        "ops": {
            "train": {
                "op": "Minimize",
                "loss": "Sum(Sum(table[id], 1) * id)",
                "optimizer": "Adagrad",
                "lr": 1,
            }
        },
    }
    assert sorted((x.tolist() for _, x in sent_in_a_step(spec, rank=1)), key=str) == [
        [9, 11],
        [[9, 9], [11, 11]],
    ]


@pytest.mark.parametrize(("rank", "own"), [(0, slice(0, 50)), (1, slice(50, 99))])
def test_a_rank_reads_only_its_rows(rank, own):
    x = np.full(99, -1)
    x[own] = 1
    np.save("x.npy", x)
    spec = {
        "variables": {"table": [0, 1], "total": 0},
        "feeds": {"x": {"file": "x.npy"}},
        "batch": {"feeds": ["x"], "size": 99},
        "ops": {"add": "AssignAddVariableOp(total, Sum(table[x]))"},
    }
    assert [x.item() for _, x in sent_in_a_step(spec, rank)] == [own.stop - own.start]
