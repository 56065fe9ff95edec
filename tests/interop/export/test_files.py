"""What a model is named, what it holds, and which files it may replace."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import trainops
from tests.interop.export.support import Exported, assert_gives_what_infer_does
from trainops import InputError
from trainops.checkpoint import onnx_file
from trainops_cli.main import main

SPEC = {
    "feeds": {"gain": 2, "x": {"shape": [None, 20]}},
    "ops": {
        "h": "nn.Dense(x * gain, 30)",
        "train": {"op": "Minimize", "loss": "Sum(h)", "optimizer": "Adam", "lr": 1},
    },
    "outputs": {"y": "Dropout(h, 0.5) + step"},
}
FEEDS = {"x": np.linspace(-1, 1, 60, dtype=np.float32).reshape(3, 20)}


@pytest.fixture(autouse=True)
def _trained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trainops.train(trainops.load_spec(SPEC, feeds=FEEDS), n=2, save="m.h5", out="m.csv", engine="numpy")


def export(save="model.onnx", restore="m.h5", **options):
    return Exported(trainops.load_spec(SPEC), save, restore=restore, **options)


def test_variables_are_initializers_under_their_keys():
    model = export()
    assert_gives_what_infer_does(model, SPEC, FEEDS, "m.h5")
    assert_gives_what_infer_does(
        export("again.onnx", "model.onnx", fetch=["h"]), {**SPEC, "outputs": ["h"]}, FEEDS, "m.h5"
    )
    assert [x.name for x in model.proto.graph.initializer if "constant" not in x.name] == [
        "h/kernel",
        "h/bias",
    ]


def test_the_command_takes_a_checkpoint():
    result = CliRunner().invoke(
        main, ["export", "m.h5", "--fetch", "h", "--fetch", "x", "--fetch", "h.bias", "--save", "a.onnx"]
    )
    assert result.output.splitlines() == [
        "Wrote a.onnx",
        "input   x       float32[batch, 20]",
        "output  h       float32[batch, 30]",
        "output  x       float32[batch, 20]",
        "output  h.bias  float32[30]",
    ]
    onnx.checker.check_model("a.onnx", full_check=True)


def test_equal_names_stay_apart():
    spec = {
        "variables": {"w": [1.0, 2.0], "v": {"init": 3.0, "key": "y"}},
        "outputs": {"w": "w", "y": "w * v"},
    }
    found = Exported(trainops.load_spec(spec))({})
    assert {name: x.tolist() for name, x in found.items()} == {"w": [1, 2], "y": [3, 6]}


def test_large_weights_go_beside_the_model(monkeypatch):
    monkeypatch.setattr(onnx_file, "MOST_BYTES_IN_ONE_FILE", 2000)
    data = Path("model.onnx.data")
    data.write_text("notes")
    with pytest.raises(InputError, match=r"model\.onnx\.data is not replaced"):
        export()
    assert data.read_text() == "notes" and not Path("model.onnx").exists()
    data.unlink()
    export()
    model = export()
    assert model.made.files == [Path("model.onnx"), data] and data.stat().st_size == 20 * 30 * 4
    assert_gives_what_infer_does(model, SPEC, FEEDS, "m.h5")


def test_only_an_earlier_export_is_replaced():
    foreign = export().proto
    foreign.producer_name = "pytorch"
    onnx.save(foreign, "theirs.onnx")
    Path("notes.onnx").write_text("notes")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for save, restore, message in [
        ("theirs.onnx", "m.h5", "trainops did not export it"),
        ("notes.onnx", "m.h5", "trainops did not export it"),
        ("model.onnx", "model.onnx", "would overwrite the checkpoint to restore"),
        ("other.h5", "m.h5", r"ends in \.onnx"),
        ("absent/model.onnx", "m.h5", "does not exist"),
    ]:
        with pytest.raises(InputError, match=message):
            export(save, restore)
    export()
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_output_must_have_a_value():
    spec = {**SPEC, "ops": {**SPEC["ops"], "some": {"value": "h", "when": "Sum(x) > 0"}}}
    with pytest.raises(
        InputError, match=r"(?s)'train' has no value under infer.*'some' has a value only for some"
    ):
        trainops.export_model(trainops.load_spec(spec), fetch=["train", "some"], save="model.onnx")
