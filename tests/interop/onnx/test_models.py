"""Tiny models from both of PyTorch's exporters, against what record.py saw PyTorch do."""

import lzma
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import trainops
from tests.interop.onnx.support import imported, outputs_of

RECORDED = Path(__file__).with_name("recorded")
MODELS = sorted(path.name.removesuffix(".onnx.xz") for path in RECORDED.glob("*.onnx.xz"))


def start(name, folder):
    made = imported(lzma.decompress((RECORDED / f"{name}.onnx.xz").read_bytes()), folder)
    recorded = dict(np.load(RECORDED / f"{name.partition('-')[0]}.npz"))
    return {feed: recorded[feed] for feed in made.feeds}, recorded


def tune(folder, feeds, target):
    ops = {
        "loss": "Mean((out - target) ** 2)",
        "train": {"op": "Minimize", "loss": "loss", "optimizer": "GradientDescent", "lr": 0.05},
    }
    given = {"include": [str(folder / "model.yaml")], "feeds": {**feeds, "target": target}, "ops": ops}
    spec = trainops.load_spec(given | {"outputs": ["loss", "out"]})
    with trainops.Run(spec, restore=folder / "model.h5", engine="numpy") as run:
        records = run.step(4)
        run.save(folder / "tuned.h5")
    return records


@pytest.mark.parametrize("name", MODELS)
def test_outputs_and_losses_are_pytorchs_at_other_lengths_than_the_exported_ones(name, tmp_path):
    feeds, recorded = start(name, tmp_path)
    records = tune(tmp_path, feeds, recorded["target"])
    np.testing.assert_allclose(records[0]["out"], recorded["out"], atol=2e-5)
    np.testing.assert_allclose([record["loss"] for record in records], recorded["losses"], rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "once", "never"),
    [
        ("bert-script", ["Attention(", "Gelu("], ["Erf(", "Softmax(", "Sqrt("]),
        ("llama-dynamo", ["Attention(", "Silu(", "RMSNorm(x, epsilon):"], ["Softmax(", "Reciprocal("]),
        ("vit-dynamo", ["Attention(", "Gelu("], ["result_0"]),
        ("unet-script", ["[0, 2, 3, 1]", "[0, 3, 1, 2]"], []),
    ],
)
def test_the_spec_says_each_thing_once(name, once, never, tmp_path):
    start(name, tmp_path)
    text = (tmp_path / "model.yaml").read_text()
    assert {word: text.count(word) for word in once + never} == dict.fromkeys(once, 1) | dict.fromkeys(
        never, 0
    )


def test_tuned_weights_go_back_into_the_model_with_a_tied_head(tmp_path):
    feeds, recorded = start("decoder-script", tmp_path)
    tune(tmp_path, feeds, recorded["target"])
    trainops.convert_checkpoint(tmp_path / "tuned.h5", tmp_path / "tuned.onnx", like=tmp_path / "model.onnx")
    (theirs,) = ReferenceEvaluator(onnx.load(tmp_path / "tuned.onnx")).run(None, feeds)
    ours = outputs_of(tmp_path, feeds, restore="tuned.h5")["out"]
    assert abs(ours - recorded["out"]).max() > 0.1
    np.testing.assert_allclose(ours, theirs, atol=2e-5)
