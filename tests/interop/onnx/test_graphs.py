"""Small graphs in ONNX's text form, for what neither its node cases nor the recorded models reach."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import trainops
from tests.interop.onnx.support import imported, outputs_of, parsed
from trainops.checkpoint import open_checkpoint

RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def graph_of(nodes, **initializers):
    return parsed(f"g (float[n, 4] x) => (float[n, 4] y) {{ {nodes} }}", **initializers)


def one_step(folder, feeds):
    """The keys of the variables that it changes."""
    train = {"op": "Minimize", "loss": "loss", "optimizer": "GradientDescent", "lr": 0.1}
    ops = {"loss": "Mean((y - 3) ** 2)", "train": train}
    spec = trainops.load_spec({"include": [str(folder / "model.yaml")], "feeds": feeds, "ops": ops})
    with trainops.Run(spec, restore=folder / "model.h5", engine="numpy") as run:
        run.step(1)
        run.save(folder / "tuned.h5")
    with open_checkpoint(folder / "model.h5") as old, open_checkpoint(folder / "tuned.h5") as new:
        return {key for key in old.entries if not np.array_equal(old.read(key), new.read(key))}


def test_only_weights_are_trained_though_no_name_tells(tmp_path):
    nodes = """
        centred = Sub(x, a) scaled = Mul(centred, z)
        h = MatMul(scaled, c) biased = Add(h, d)
        normal = BatchNormalization(biased, e, f, g, i)
        halved = Mul(normal, j) masked = Add(halved, k) capped = Clip(masked, , l) y = Softmax(capped)"""
    vectors = {name: abs(normal(4)) for name in "azdefgi"}
    constants = {"j": np.float32(0.5), "k": np.float32([0, 0, -1e9, 0]), "l": np.float32(0.2)}
    imported(graph_of(nodes, c=normal(4, 4), **vectors, **constants), tmp_path)
    assert one_step(tmp_path, {"x": normal(5, 4)}) == set("cdef")


def test_the_zeros_that_a_recurrence_starts_from_are_not_trained(tmp_path):
    nodes = """
        size = Shape(x) h = Expand(val_1, size) a = MatMul(h, val_2) b = MatMul(val_3, val_2)
        c = MatMul(x, val_2) kept = Mul(c, val_4) added = MatMul(c, val_5) y = Sum(a, b, c, kept, added)"""
    shapes = {"val_1": (), "val_3": (1, 4), "val_4": (1, 4), "val_5": (4, 4)}
    zeros = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    imported(graph_of(nodes, val_2=normal(4, 4), **zeros), tmp_path)
    assert one_step(tmp_path, {"x": normal(5, 4)}) == {"val_2", "val_5"}


@pytest.mark.parametrize(
    "nodes",
    [
        """s = ReduceSum<keepdims = 0>(x) positive = Greater(s, zero)
        y = If(positive) <then_branch = a () => (float[n, 4] p) { p = MatMul(x, w) },
                          else_branch = b () => (float[n, 4] q) { h = MatMul(x, w) q = Tanh(h) }>""",
        """y = Loop(three, yes, x) <body = b (int64 i, bool go, float[n, 4] h) => (bool on, float[n, 4] new) {
            on = Identity(go) m = MatMul(h, w) new = Tanh(m) }>""",
        """last, y = Scan(start, x) <num_scan_inputs = 1,
            body = b (float[4] h, float[4] row) => (float[4] new, float[4] out) {
            m = MatMul(h, w) s = Add(m, row) new = Tanh(s) out = Neg(new) }>""",
        """h = local.Layer(x, w) y = local.Layer(h, w) }
        <domain: "local", opset_import: ["": 18]> Layer (a, b) => (c) { m = MatMul(a, b) c = Tanh(m)""",
    ],
    ids=["If", "Loop", "Scan", "function"],
)
def test_a_weight_within_a_subgraph_is_trained_and_handed_back(nodes, tmp_path):
    constants = """zero = Constant<value_float = 0.0>() three = Constant<value_int = 3>()
        yes = Constant<value = bool {1}>() start = Constant<value_floats = [0.0, 1.0, 0.0, 1.0]>()"""
    imported(graph_of(f"{constants} {nodes}", w=normal(4, 4)), tmp_path)
    x = normal(3, 4)
    assert one_step(tmp_path, {"x": x}) == {"w"}
    trainops.convert_checkpoint(tmp_path / "tuned.h5", tmp_path / "like.onnx", like=tmp_path / "model.onnx")
    trainops.export_model(
        tmp_path / "model.yaml", restore=tmp_path / "tuned.h5", save=tmp_path / "exported.onnx"
    )
    for feeds in {"x": x}, {"x": -x[:2]}, {"x": -x}:
        ours = outputs_of(tmp_path, feeds, restore="tuned.h5")["y"]
        for name in "like.onnx", "exported.onnx":
            (theirs,) = ReferenceEvaluator(onnx.load(tmp_path / name)).run(None, feeds)
            np.testing.assert_allclose(ours, theirs, atol=1e-5, err_msg=name)


def test_a_model_with_external_data_and_awkward_names(tmp_path):
    model = graph_of("y = MatMul(x, w)", w=(w := normal(4, 4)))
    (node,), graph = model.graph.node, model.graph
    graph.input[0].name = node.input[0] = "input.1"
    graph.initializer[0].name = node.input[1] = "a: b\nops: {}"
    graph.output[0].name = node.output[0] = "7"
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    made = imported((tmp_path / "model.onnx").read_bytes(), tmp_path)
    assert list(made.feeds) == ["input_1"]
    (y,) = outputs_of(tmp_path, {"input_1": (x := normal(2, 4))}).values()
    np.testing.assert_allclose(y, x @ w, atol=1e-6)


def test_pytorchs_parameters_of_one_element_are_trained_whatever_their_names(tmp_path):
    nodes = """two = Constant<value_float = 2.0>() h = MatMul(x, w) gated = Mul(h, alpha) s = Add(gated, h)
        scaled = Mul(s, t) squared = Pow(scaled, two) y = Pow(squared, p)"""
    model = graph_of(nodes, w=normal(4, 4), alpha=np.float32(0), t=np.float32([1]), p=np.float32(1.5))
    model.producer_name = "pytorch"
    imported(model, tmp_path)
    assert one_step(tmp_path, {"x": normal(5, 4)}) == {"w", "alpha", "t", "p"}
