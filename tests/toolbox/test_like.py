"""ONNX models as checkpoints, and `convert --like`. Keras's are tested with its importer."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.checkpoint.support import listed, loaded, saved
from trainops.checkpoint import onnx as onnx_checkpoint
from trainops.errors import InputError
from trainops.toolbox import convert_checkpoint

KERNEL = np.array([[1, 2], [3, 4]], np.float32)


def model_file(path, **options):
    weights = [numpy_helper.from_array(KERNEL, "/dense/kernel"), helper.make_tensor("bias", 1, [2], [10, 20])]
    nodes = [helper.make_node("Gemm", ["x", "/dense/kernel", "bias"], ["y"])]
    ends = ([helper.make_tensor_value_info(name, 1, [1, 2])] for name in "xy")
    onnx.save(helper.make_model(helper.make_graph(nodes, "dense", *ends, weights)), path, **options)
    return path


def answer(path):
    onnx.checker.check_model(path)
    return ReferenceEvaluator(onnx.load(path)).run(None, {"x": np.ones((1, 2), np.float32)})[0].tolist()


@pytest.fixture(params=[False, True], ids=["whole", "external"])
def original(request, tmp_path):
    options = {"save_as_external_data": request.param, "location": "weights.bin", "size_threshold": 0}
    return model_file(tmp_path / "model.onnx", **options)


def test_a_model_is_a_checkpoint_of_its_weights(original):
    assert listed(original) == {"bias": [10, 20], "dense/kernel": KERNEL.tolist()}


@pytest.mark.parametrize("limit", [1 << 30, 0], ids=["small", "too large for one file"])
def test_the_copy_has_the_tuned_weights_and_the_original_its_own(original, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(onnx_checkpoint, "MOST_BYTES_IN_ONE_FILE", limit)
    for tuned, expected in [
        ({"dense/kernel": -KERNEL.astype(float)}, [6, 14]),
        ({"bias": [0.0, 1.0]}, [4, 7]),
    ]:
        convert_checkpoint(saved(tmp_path / "tuned.h5", tuned), tmp_path / "tuned.onnx", like=original)
        assert (answer(tmp_path / "tuned.onnx"), answer(original)) == ([expected], [[14, 26]])


def test_a_new_layer_is_reported_as_having_no_place(original, tmp_path, caplog):
    tuned = saved(tmp_path / "tuned.h5", {"bias": [0.0, 1.0], "head/kernel": 1.0})
    assert convert_checkpoint(tuned, tmp_path / "tuned.onnx", like=original).left_out == ["head/kernel"]
    assert "has no place for 'head/kernel'" in caplog.text


@pytest.mark.parametrize(
    ("tensors", "target", "cause"),
    [
        ({"w": 1.0}, "new.onnx", "has none of the weights"),
        ({"bias": [1.0]}, "new.onnx", r"'bias' is float64\[1\], not float32\[2\]"),
        ({"bias": [1, 2]}, "new.onnx", r"'bias' is int64\[2\], not float32\[2\]"),
        ({"bias": [1.0, 2.0]}, "new.h5", "must end in .onnx"),
        ({"bias": [1.0, 2.0]}, "model.onnx", "would overwrite the original"),
        ({"bias": [1.0, 2.0]}, "notes.onnx", "is not replaced"),
    ],
)
def test_a_copy_that_would_be_wrong_or_lose_a_file_is_refused(tmp_path, tensors, target, cause):
    original, tuned = model_file(tmp_path / "model.onnx"), saved(tmp_path / "tuned.h5", tensors)
    (tmp_path / "notes.onnx").write_text("notes")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(InputError, match=cause):
        convert_checkpoint(tuned, tmp_path / target, like=original)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("suffix", [".h5", ".npz", ".safetensors"])
def test_a_plain_checkpoint_can_be_the_original(tmp_path, suffix):
    original = saved(tmp_path / f"base{suffix}", {"w": np.float16(1), "b": np.float16(2)})
    convert_checkpoint(saved(tmp_path / "tuned.h5", {"w": 3.0}), tmp_path / f"new{suffix}", like=original)
    copy = loaded(tmp_path / f"new{suffix}")
    assert copy == {"w": 3, "b": 2} and copy["w"].dtype == np.float16
