"""A constant has the bits of the same value computed in a step."""

import numpy as np
import pytest

import trainops
from tests.compiler.engine.support import assert_same_bits, compute
from tests.numerics.test_functions import FUNCTIONS
from trainops import raw_ops
from trainops.base import dtypes
from trainops.session import store
from trainops.session.session import Session

ELEMENTWISE = [*FUNCTIONS, "Sigmoid(x)", "Softplus(x)", "Gelu(x)", "Rsqrt(x)", "x % y", "x * y + x / y"]
ZEROS = ["Maximum(x * 0, y * 0)", "Minimum(x * 0, y * 0)", "Max(x * 0, 1)", "Min(x * 0, 0)", "Max(y * 0)"]
SUMS = ["Sum(x)", "Sum(x, 0)", "Sum(x, 1)", "Prod(x)", "Prod(x, 1)", "Mean(x, 1)", "Softmax(x)", "Cumsum(x)"]
SUMS += [f"Sum(Reshape(x, [3, 2, 19]), {axes})" for axes in ([0, 2], [1], [1, 2])] + ["Sum(Transpose(x), 1)"]


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_folding_gives_the_bits_of_either_engine(name):
    texts = [*ELEMENTWISE, *ZEROS, *SUMS]
    x, y = np.random.default_rng(0).normal(0, 1.5, (2, 6, 19)).astype(dtypes.named(name))
    ops = {key: f"Cast({value.astype(float).tolist()}, {name})" for key, value in (("x", x), ("y", y))}
    spec = trainops.load_spec({"ops": ops, "outputs": texts})
    outputs = Session(spec, None).stepper.steps[0].outputs
    for engine in ("native", "numpy"):
        computed = compute(texts, engine, x=x, y=y)
        for text in texts:
            assert outputs[text].value is not None, text
            assert_same_bits(outputs[text].value, computed[text], f"{text} on {engine}")


def test_long_sums_are_the_same_on_both_engines():
    x = np.random.default_rng(1).normal(size=(3, 40_005))
    texts = ["Sum(x)", "Sum(x, 1)", "Sum(Transpose(x), 0)", "Sum(x[:, :n], 1)", "Sum(Transpose(x)[:n])"]
    native, numpy = (compute(texts, engine, x=x, n=39_999) for engine in ("native", "numpy"))
    for text in texts:
        assert_same_bits(native[text], numpy[text], text)


def test_an_op_gives_an_element_the_same_bits_in_an_array_of_any_length():
    x = np.random.default_rng(2).normal(size=1 << 20).astype(np.float32)
    whole = raw_ops.Exp(x=x)
    for length in (64, 65):
        assert_same_bits(raw_ops.Exp(x=x[:length]), whole[:length])


def test_a_variable_starts_the_same_whichever_engine_draws_it(monkeypatch):
    def start(worth_compiling):
        monkeypatch.setattr(store, "_WORTH_COMPILING", worth_compiling)
        spec = {"variables": {"w": {"shape": [70, 71], "init": "he_normal"}}, "outputs": ["w"]}
        return trainops.Run(trainops.load_spec(spec), engine="numpy").step()[0]["w"]

    assert_same_bits(start(0), start(np.inf))
