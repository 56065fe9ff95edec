"""Functions, layers and `Scan` under each way of running a spec. Ranks and CUDA have theirs elsewhere."""

import numpy as np
import pytest

import trainops
from tests.spec.support import load
from trainops.session.inference import Inference

SPEC = """
define:
  Block(h): h + Tanh(nn.Dense(h, 3))
feeds: {x: {key: x}, y: {key: y}}
batch: {file: data.npz, feeds: [x, y], size: 4}
ops:
  seen: nn.LSTM(x, 3, lengths=y + 1)
  normed: nn.BatchNorm(seen.last)
  logits: Block(normed, repeat=2)
  loss: CrossEntropy(logits, y)
  train: {op: Minimize, loss: loss, optimizer: Lion, lr: 0.05}
outputs: [loss]
validate: {every: 2, outputs: [loss]}
"""


@pytest.fixture(autouse=True)
def data():
    random = np.random.default_rng(0)
    np.savez("data.npz", x=random.normal(size=(10, 3, 2)), y=random.integers(3, size=10))


def test_check_counts_the_parameters_of_each_layer():
    found = {layer.key: layer.parameters for layer in trainops.check(load(SPEC)).layers if not layer.depth}
    assert found == {"seen": 4 * 3 * (2 + 3 + 1), "normed": 6, "logits/0": 12, "logits/1": 12}


def test_infer_and_validation_in_batches_give_what_one_batch_does(monkeypatch):
    with trainops.Run(load(SPEC), engine="numpy") as run:
        validated = run.step(2)[-1]["val_loss"]
        run.save("m.h5")
    plans, bind = [], Inference.bind
    monkeypatch.setattr(
        Inference, "bind", lambda self, *how, **more: plans.append(self._batches) or bind(self, *how, **more)
    )
    batched, whole = (
        trainops.evaluate(
            "m.h5", fetch=["loss", "seen"], settings={"batch.size": size}, engine="numpy"
        ).values
        for size in (4, 10)
    )
    assert list(map(len, plans)) == [2, 0]
    assert batched["seen"] == pytest.approx(whole["seen"], abs=1e-6)
    assert [batched["loss"], validated] == pytest.approx([whole["loss"].item()] * 2)


def test_a_profile_names_the_entries_inside_calls():
    profile = trainops.train(load(SPEC), profile=True, out="run.csv", engine="numpy").profile
    assert {name.split("/")[0].split()[0] for name in profile} >= {"seen", "normed", "logits", "train"}
    assert any(name.startswith("seen") and name.endswith("(gradient)") for name in profile)


@pytest.mark.parametrize("engine", ["numpy", "native"])
def test_nan_trace_looks_inside_a_loop(engine):
    spec = load(
        "define:\n  Root(h, x): Sqrt(h - x)\nops:\n  y: Scan(Root, 9.0, [0, 2.0] * step)\noutputs: [y]"
    )
    run = trainops.Run(spec, nan="trace", engine=engine)
    assert run.step(1)[0]["y"].tolist() == [3, 1]
    with pytest.raises(
        trainops.NonFiniteError, match=r"s.yaml:2: 'y/returns' \(Sqrt\).*\n  in Root, called by 'y'"
    ):
        run.step(1)
