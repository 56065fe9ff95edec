"""`infer` and `validate` give what one batch of all the rows would, whatever the batch size."""

import csv
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import trainops as api
from tests.engines import ENGINES
from tests.job.support import records, run_n, tensors, trainops, write_spec

RNG = np.random.default_rng(0)
X, IDS, W = RNG.normal(size=(11, 4)), RNG.integers(4, size=11), RNG.normal(size=(4, 3))
CENTRED = X - X.mean(0)
STANDARD = CENTRED / X.std(0)

EXPECTED = {
    "x @ w": X @ W,
    "Mean(x)": X.mean(),
    "Sum(x, 0)": X.sum(0),
    "Max(x, 0) - Min(x)": X.max(0) - X.min(),
    "Prod(x, 0)": X.prod(0),
    "Any(x > 1.2, 0)": (X > 1.2).any(0),
    "Mean(ArgMax(x, 1) == id)": (X.argmax(1) == IDS).mean(),
    "ArgMax(x, 0)": X.argmax(0),
    "Sqrt(Mean(x * x))": np.sqrt((X * X).mean()),
    "Sum(x) / Size(id) + Sum(w)": X.sum() / 11 + W.sum(),
    "x - Mean(x, 0)": CENTRED,
    "Max((x - Mean(x, 0)) / Sqrt(Mean((x - Mean(x, 0)) ** 2, 0)))": STANDARD.max(),
    "Transpose(x) @ x": X.T @ X,
    "x @ Transpose(x)": X @ X.T,
    "Transpose(x)": X.T,
    "Reshape(x, [-1])": X.ravel(),
    "Reshape(x, [2, -1])": X.reshape(2, -1),
    "Softmax(Transpose(x))": np.exp(X.T) / np.exp(X.T).sum(1, keepdims=True),
    "x[0] + x[-1]": X[0] + X[-1],
    "x[1:] - x[:-1]": np.diff(X, axis=0),
    "x[::-1, 1]": X[::-1, 1],
    "x[id]": X[IDS],
    "w[id]": W[IDS],
    "Cumsum(x)": X.cumsum(0),
    "x[:, 0] * Range(0,11)": X[:, 0] * np.arange(11),
    "ConcatV2([x, x @ w], 1)": np.hstack([X, X @ W]),
    "ConcatV2([x, x], 0)": np.vstack([X, X]),
    "UnsortedSegmentSum(x, id, 4)": np.eye(4)[IDS].T @ X,
    "Gradient(Mean(x @ w), w)": np.repeat(X.mean(0)[:, None] / 3, 3, 1),
    "Gradient(Sum(w[id]), w)": np.repeat(np.bincount(IDS, minlength=4)[:, None], 3, 1),
    "Unique(id)": list(dict.fromkeys(IDS)),
    "Dropout(x, 0.5)": X,
}


def spec_of(outputs, size, **ops):
    return {
        "dtype": "float64",
        "variables": {"w": W.tolist()},
        "feeds": {"x": X.tolist(), "id": IDS.tolist()},
        "batch": {"feeds": ["x", "id"], "size": size, "shuffle": True, "drop_remainder": size < 11},
        "ops": ops,
        "outputs": outputs,
    }


@pytest.mark.parametrize(("engine", "size"), [("numpy", 1), ("numpy", 5), ("numpy", 11), ("native", 4)])
def test_results_are_those_of_one_batch(engine, size):
    spec = api.load_spec(spec_of({f"o{i}": text for i, text in enumerate(EXPECTED)}, size))
    values = api.evaluate(spec, engine=engine).values
    for value, (text, expected) in zip(values.values(), EXPECTED.items(), strict=True):
        assert value.shape == np.shape(expected), text
        np.testing.assert_allclose(value, expected, rtol=1e-12, atol=1e-14, err_msg=text)


def test_a_condition_is_on_all_the_rows():
    always = {"value": "Sum(x, 0)", "when": f"Sum(id) == {IDS.sum()}"}
    never = {"value": "x + 1", "when": f"Sum(id) < {IDS.sum()}"}
    spec = api.load_spec(spec_of(["always", "never"], 4, always=always, never=never))
    values = api.evaluate(spec, engine="numpy").values
    assert list(values) == ["always"]
    np.testing.assert_allclose(values["always"], X.sum(0), rtol=1e-12)


def test_random_draws_do_not_depend_on_the_batch_size():
    outputs = {"noisy": "x + RandomUniform(Shape(x))"}
    small, whole = (api.evaluate(api.load_spec(spec_of(outputs, size)), engine="numpy") for size in (4, 11))
    np.testing.assert_array_equal(small.values["noisy"], whole.values["noisy"])
    assert len(np.unique(whole.values["noisy"] - X)) == X.size


@pytest.mark.parametrize("engine", ENGINES)
def test_a_sparse_feed(engine):
    dense = np.where(X > 0, X, 0)
    dense[4:8] = 0
    with open("rows.svm", "w") as file:
        for label, row in zip(IDS, dense.tolist(), strict=True):
            print(label, *(f"{column}:{value}" for column, value in enumerate(row) if value), file=file)
    spec = spec_of({"scores": "x @ w", "mean": "Mean(x @ w)", "g": "Gradient(Sum(x @ w), w)"}, 4)
    spec["feeds"] = {"x": {"key": "features"}, "id": {"key": "labels"}}
    spec["batch"] |= {"file": "rows.svm", "format": "libsvm"}
    for fetch in (["scores", "mean"], ["scores", "mean", "g"]):
        values = api.evaluate(api.load_spec(spec, fetch=fetch), engine=engine).values
        np.testing.assert_allclose(values["scores"], dense @ W, rtol=1e-12)
        np.testing.assert_allclose(values["mean"], (dense @ W).mean(), rtol=1e-12)
    np.testing.assert_allclose(values["g"][:, 0], dense.sum(0), rtol=1e-12)


@pytest.mark.parametrize("command", ["check", "run-n", "infer"])
def test_a_column_beyond_the_weights_is_refused_with_its_line(command):
    Path("rows.svm").write_text("# three rows\n1 1:1\n\n0\n1 2:1 4:1\n")
    spec = spec_of({"scores": "x @ w"}, 1)
    spec["feeds"] = {"x": {"key": "features"}, "id": {"key": "labels"}}
    spec["batch"] |= {"file": "rows.svm", "format": "libsvm"}
    write_spec("spec.yaml", spec)
    refusal = trainops(f"{command} spec.yaml", status=2).stderr
    assert "rows.svm:5 has column 4, so the weights need 5 rows, not 4" in refusal


def test_an_output_without_a_value_is_named():
    write_spec("spec.yaml", "ops: {noise: {value: '1', when: training}}\noutputs: [noise]")
    assert "no value under infer, and are left out: 'noise'" in trainops("infer spec.yaml").stderr


def test_the_three_formats():
    write_spec("spec.yaml", spec_of({"id": "id", "pair": "x[:, :2]", "most": "Max(id)"}, 4))
    command = "infer spec.yaml --engine numpy"
    expected = {"id": IDS.tolist(), "pair": X[:, :2].tolist(), "most": IDS.max()}
    assert records(trainops(command).stdout) == [{"step": 0, **expected}]
    assert trainops(f"{command} --out out.h5").stdout == trainops(f"{command} --out out.csv").stdout == ""
    assert {name: value.tolist() for name, value in tensors("out.h5").items()} == expected
    with open("out.csv") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "pair_0", "pair_1", "most"]
    np.testing.assert_array_equal(np.array(rows, float), np.column_stack([IDS, X[:, :2], [IDS.max()] * 11]))


def test_a_wide_layer_is_never_held_for_all_the_rows():
    rows, width = 50_000, 1000
    np.save("x.npy", x := RNG.random((rows, 1), np.float32))
    spec = {
        "variables": {"w": {"shape": [1, width], "init": "ones"}},
        "feeds": {"x": {"file": "x.npy"}},
        "batch": {"feeds": ["x"], "size": 96},
        "ops": {"hidden": "x @ w", "centred": "hidden - Mean(hidden, 0)"},
        "outputs": {"variance": "Mean(centred * centred)", "each": "Max(centred, 1)"},
    }
    tracemalloc.start()
    try:
        values = api.evaluate(api.load_spec(spec)).values
        assert tracemalloc.get_traced_memory()[1] < rows * width * 4 / 10
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(values["variance"], x.var(dtype="f8"), rtol=1e-6)
    np.testing.assert_allclose(values["each"], x[:, 0] - x.mean(dtype="f8"), atol=1e-7)


@pytest.mark.parametrize("engine", ENGINES)
def test_validation_is_the_loss_on_all_the_held_out_rows_and_changes_no_state(engine):
    held = {"x": X, "id": IDS, "y": IDS % 3}
    np.savez("held.npz", **held)
    command = f"model.yaml --engine {engine} -n 20 --every 15"
    kept = records(run_n(f"{command} --set validate.file=held.npz --save a.h5").stdout)
    assert [(record["step"], "val_loss" in record) for record in kept] == [
        (10, True),
        (15, False),
        (20, True),
    ]
    state = tensors("a.h5")
    logits = X @ state["w"] + state["table"][IDS]
    loss = np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(11), held["y"]])
    assert kept[-1]["val_loss"] == pytest.approx(loss, rel=1e-6)
    inferred = trainops(f"infer model.yaml --engine {engine} --restore a.h5 --data held.npz --fetch loss")
    assert records(inferred.stdout) == [{"step": 20, "loss": kept[-1]["val_loss"]}]
    run_n(f"{command} --set validate.every=1000 --save b.h5")
    trainops("diff a.h5 b.h5")


def test_unlabelled_data_serves_where_no_label_is_needed():
    run_n("model.yaml -n 3 --save a.h5")
    np.savez("new.npz", x=X, id=IDS)
    state = tensors("a.h5")
    result = trainops("infer model.yaml --engine numpy --restore a.h5 --data new.npz --fetch predicted")
    assert records(result.stdout)[0]["predicted"] == (X @ state["w"] + state["table"][IDS]).argmax(1).tolist()
