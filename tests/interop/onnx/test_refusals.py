"""Damaged, hostile and unsupported models: each gets an error that says why, and leaves no file."""

import os
import random

import numpy as np
import pytest
from onnx import helper

from tests.interop.onnx.support import imported, parsed
from trainops.errors import InputError


def dense():
    text = "g (float[n, 2] x) => (float[n, 2] y) { h = MatMul(x, w) y = Softmax<axis = 1>(h) }"
    return parsed(text, w=np.eye(2, dtype=np.float32))


def refusal(model, folder, **options):
    with pytest.raises(InputError) as caught:
        imported(model, folder, **options)
    assert not {"model.yaml", "model.h5"} & set(os.listdir(folder))
    return str(caught.value)


def with_external_data(**entries):
    model = dense()
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return model


@pytest.mark.parametrize("location", ["../other.bin", "{parent}/other.bin", "link.bin", "up/other.bin", ""])
def test_external_data_must_lie_in_the_models_folder(location, tmp_path):
    (tmp_path / "other.bin").write_bytes(bytes(16))
    (folder := tmp_path / "model").mkdir()
    (folder / "link.bin").symlink_to("../other.bin")
    (folder / "up").symlink_to("..")
    model = with_external_data(location=location.format(parent=tmp_path))
    assert "outside the model's folder" in refusal(model, folder)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "is missing"),
        ({"location": "pipe"}, "is not a file"),
        ({"location": "w.bin", "offset": 4}, "ends before"),
        ({"location": "w.bin", "offset": -4}, "the offset '-4'"),
        ({"location": "w.bin", "length": 2**60}, "the length"),
    ],
)
def test_external_data_must_be_whole(entries, message, tmp_path):
    (tmp_path / "w.bin").write_bytes(bytes(16))
    os.mkfifo(tmp_path / "pipe")
    assert message in refusal(with_external_data(**entries), tmp_path)


@pytest.mark.parametrize("dims", [[2**40, 2**20], [2, 3], [-2, -2]])
def test_a_shape_must_be_that_of_the_data(dims, tmp_path):
    model = dense()
    model.graph.initializer[0].dims[:] = dims
    assert "is damaged" in refusal(model, tmp_path)


def functions(count, calls):
    head = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    text = "".join(f"{head} f{i} (x) => (y) {{ {calls(i)} }}\n" for i in range(count))
    return f"y = local.f0(x) }}\n{text}{head} f{count} (x) => (y) {{ y = Tanh(x)"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (functions(1, lambda _: "y = local.f0(x)"), "too large"),
        (functions(20, lambda i: f"h = local.f{i + 1}(x) y = local.f{i + 1}(h)"), "too large"),
        ("h = Tanh(y) y = Tanh(h)", "nothing before it gives"),
        ("y = Tanh(x) y = Relu(x)", "2 tensors have the name 'y'"),
        ("y = Add(x)", "Add ('y')"),
        ("y = Transpose<perm = [0, 0]>(x)", "not an order"),
        ("y = Relu<slope = 1.0>(x)", "slope"),
        ('y = Einsum<equation = "ab); Exit(">(x)', "is not an equation"),
        ("n = Constant<value_ints = [3, 3]>() y = Reshape(x, n)", "cannot reshape [2, 2] to [3, 3]"),
    ],
    ids=range(9),
)
def test_a_graph_that_makes_no_sense(body, message, tmp_path):
    assert message in refusal(parsed(f"g (float[2, 2] x) => (float[2, 2] y) {{ {body} }}"), tmp_path)


def test_all_that_is_unsupported_is_listed_at_once_and_can_be_left_out(tmp_path):
    nodes = "a = Tanh(x) b = local.Mine(a) c = local.Mine(b) d = MatMulInteger(c, c) y = Neg(d)"
    model = parsed(f"g (float[2] x) => (float[2] y) {{ {nodes} }}")
    model.graph.value_info.append(helper.make_tensor_value_info("d", 1, [2]))
    message = refusal(model, tmp_path)
    assert "local.Mine ('b' and 1 more)" in message and "MatMulInteger ('d')" in message
    assert "no such tensor" in refusal(model, tmp_path, fetch=["z"])
    assert list(imported(model, tmp_path, fetch=["a"]).outputs) == ["a"]
    (rest := tmp_path / "rest").mkdir()
    assert list(imported(model, rest, cut=["d"]).feeds) == ["d"]


def test_an_opset_from_the_future(tmp_path):
    assert "opset 999" in refusal(parsed("g (float x) => (float y) { y = Neg(x) }", 999), tmp_path)


def test_a_file_that_is_cut_short(tmp_path):
    data = dense().SerializeToString()
    for size in 0, 1, 20, len(data) // 2, len(data) - 1:
        assert "model.onnx" in refusal(data[:size], tmp_path)


def test_a_changed_byte_causes_no_other_kind_of_error(tmp_path):
    data, choice, refused = dense().SerializeToString(), random.Random(0), 0
    for trial in range(80):
        changed = bytearray(data)
        changed[choice.randrange(len(data))] = choice.randrange(256)
        (folder := tmp_path / str(trial)).mkdir()
        try:
            imported(bytes(changed), folder)
        except InputError:
            refused += 1
    assert refused > 40
