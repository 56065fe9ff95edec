"""Validating, scoring and exporting the moving averages. Values are worked by hand."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import trainops
from tests.spec.support import load, refusal, values

# Descent takes w through 1, 2, 3, and its average through 1, 1.5, 2.25. `frozen` has none.
SPEC = """
dtype: %s
variables: {w: 0.0, frozen: {init: 10.0, trainable: false}}
feeds: {x: [1.0, 1.0, 1.0]}
batch: {feeds: [x], size: 2}
ops:
  y: w * x + frozen
  train: {op: Minimize, loss: -w, optimizer: GradientDescent, lr: 1, ema: 0.5}
outputs: [w]
validate: {every: 1, outputs: {y: Max(y)}, ema: true}
"""


@pytest.mark.parametrize(("engine", "dtype"), [("numpy", "bfloat16"), ("native", "float32")])
def test_validation_sees_the_averages_and_training_does_not(engine, dtype):
    found = values(SPEC % dtype, 3, engine=engine)
    assert [(x["w"], x["val_y"]) for x in found] == [(1, 11), (2, 11.5), (3, 12.25)]


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_infer_a_predictor_and_an_exported_model_use_them_on_request(dtype):
    trainops.train(load(SPEC % dtype), n=3, save="m.h5", out="run.csv", engine="numpy")
    for ema, expected in ((False, 13), (True, 12.25)):
        options = {"fetch": ["y"], "ema": ema}
        y = trainops.evaluate("m.h5", engine="numpy", **options).values["y"]
        assert (y.tolist(), y.dtype) == ([expected] * 3, dtype)
        assert trainops.Predictor("m.h5", engine="numpy", **options)({"x": 1.0}) == {"y": expected}
    trainops.export_model("m.h5", save="m.onnx", **options)
    assert ReferenceEvaluator("m.onnx").run(None, {"x": np.ones(1, dtype)})[0] == [12.25]


def test_having_none_is_an_error():
    without = (SPEC % "float32").replace(", ema: 0.5", "")
    assert refusal(without).startswith("s.yaml:9: there are no moving averages to validate")
    spec = load(without, settings={"validate.ema": False})
    with pytest.raises(trainops.InputError, match="name one with --restore"):
        trainops.evaluate(spec, ema=True)
    trainops.train(spec, save="plain.h5", out="run.csv", engine="numpy")
    trainops.train(load(SPEC % "float32"), n=2, save="averaged.h5", out="other.csv", engine="numpy")
    for files, cause in (["plain.h5"], "holds no moving"), (["averaged.h5", "plain.h5"], "a later --restore"):
        with pytest.raises(trainops.InputError, match=cause):
            trainops.evaluate(spec, restore=files, ema=True)
