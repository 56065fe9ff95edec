"""Values and gradients at the ends of the float types and of each op's domain, worked out by hand."""

import math

import numpy as np
import pytest

from tests.compiler.engine.support import compute
from tests.ops.support import evaluate, on_both_engines, start, variable
from trainops import RunError

INF, NAN = math.inf, math.nan


def check(table, engine, rtol, **arrays):
    outputs = {f"y{i}": expression for i, expression in enumerate(table)}
    variables = {name: variable(x) for name, x in arrays.items()}
    (record,) = start(engine, variables=variables, outputs=outputs).step()
    for name, expression in outputs.items():
        np.testing.assert_allclose(record[name].astype(float), table[expression], rtol, err_msg=expression)


@on_both_engines
def test_a_count_or_literal_need_not_fit_the_half_that_it_meets(engine):
    table = {
        "Sum(x) / Size(x)": 0.5,
        "Sum(x) / 70000": 0.5,
        "Sum(x) / Sum(x > 0)": 0.5,
        "Sum(x) / (step * 7e4)": 0.5,
        "Div(Sum(x), Size(x))": 0.5,
        "DivNoNan(Sum(x), Size(x))": 0.5,
        "Xdivy(Sum(x), Size(x))": 0.5,
        "Xlog1py(x[0], Size(x))": math.log(70_001) / 2,
        "Size(x) / Sum(x)": 2,
        "Size(x) // Sum(x[:6000])": 23,
        "Size(x) % Sum(x[:6000])": 1000,
        "Size(x) ** x[0]": math.sqrt(70_000),
        "Sum(x) - 70000": -35_000,
        "Sum(x) * 1e-8": 35e-5,
        "Sum(x) < 70000": 1,
        "Mean(x)": 0.5,
        "LogSoftmax(x)[0]": -math.log(70_000),
        "EuclideanNorm(4 * x)": 2 * math.sqrt(70_000),
        "SegmentMean(x, Zeros([70000], int32))": [0.5],
        "Gradient(Sum(x) / Size(x) * 1024, x)[0]": 1024 / 70_000,
    }
    check(table, engine, 2e-3, x=np.full(70_000, 0.5, "float16"))


def test_a_ratio_of_counts_in_a_spec_of_halves():
    spec = {"variables": {"n": variable([70_000, 140_000])}, "outputs": {"y": "n / Sum(n)"}}
    np.testing.assert_allclose(start(dtype="float16", **spec).step()[0]["y"], [1 / 3, 2 / 3], 1e-3)


@pytest.mark.parametrize("expression", ["SelectV2(x > 0, x, -1e9)", "Const(70000, float16)"])
def test_a_literal_that_must_become_infinite_earns_a_warning(expression, caplog):
    evaluate(expression, x=np.ones(2, "float16"))
    assert "becomes an infinity" in caplog.text


@pytest.mark.parametrize(
    ("lr", "warning"), [("1e5", "cannot hold 100000"), ("1e-8", "1e-08 to 0"), ("1e-8 * step", "1e-08 to 0")]
)
def test_a_setting_that_a_half_cannot_hold_earns_one_warning(lr, warning, caplog):
    train = {"op": "Minimize", "loss": "Sum(a * b)", "optimizer": "GradientDescent", "lr": lr}
    start(variables=dict.fromkeys("ab", variable(np.ones(2, "float16"))), ops={"train": train}).step(3)
    assert caplog.text.count(warning) == len(caplog.records) == 1


@on_both_engines
@pytest.mark.parametrize(("dtype", "size"), [("float32", 1e30), ("float64", 1e300)])
def test_squares_on_the_way_may_overflow(engine, dtype, size):
    root = math.sqrt(1.5)
    table = {
        "LayerNorm(x[:2])": [1, -1],
        "LayerNorm(x[:1])": [0],
        "LayerNorm([1, -1, 1] * (x[0] * 1.7e8))": np.array([1, -2, 1]) / math.sqrt(2),
        "Gradient(LayerNorm(x)[2], x) * x[0]": [-root / 3, -root / 3, 2 * root / 3],
        "FusedBatchNormV3(Reshape(x, [3, 1, 1, 1]), [1], [0])[:, 0, 0, 0]": [root, -root, 0],
        "EuclideanNorm(x)": size * math.sqrt(2),
        "Mean([1, 1, 1] * (x[0] * 1e8))": size * 1e8,
        "Gradient(Atan2(x[0], x[1]), x) * x[0]": [-0.5, -0.5, 0],
        "LRN(Reshape(x[0], [1, 1, 1, 1]))[0, 0, 0]": [NAN],
    }
    check(table, engine, 1e-6, x=np.array([size, -size, 0], dtype))


@on_both_engines
def test_zeros_and_infinities(engine):
    table = {
        "Xlog1py(zero, endless)": 0,
        "Xlogy(zero, endless)": 0,
        "MulNoNan(endless, zero)": 0,
        "SegmentMax([-endless], [0])": [-INF],
        "SegmentMin([endless], [0])": [INF],
        "Pow(-endless, 0.5)": INF,
        "Digamma(zero)": -INF,
        "Gradient(Xlogy(zero, 3), zero)": math.log(3),
        "Gradient(MulNoNan(3, zero), zero)": 3,
        "Gradient(Max(spoilt), spoilt)": [NAN] * 3,
        "Gradient(SegmentMin(spoilt, [0, 0, 1]), spoilt)": [NAN, NAN, 1],
        "Gradient(SelectV2(x > 0, Sqrt(x), 0), x)": [0, 0.25],
        "Gradient(SelectV2(x > 0, Rsqrt(x), 0), x)": [0, -1 / 16],
        "Gradient(SelectV2(x > 0, Reciprocal(x), 0), x)": [0, -1 / 16],
        "Gradient(SelectV2(x > 0, x * Log(x), 0), x)": [0, 1 + math.log(4)],
        "SqrtGrad(Sqrt(x), x / 4)": [0, 0.25],
        "RsqrtGrad(Rsqrt(x), x / 4)": [0, -1 / 16],
        "ReciprocalGrad(1 / x, x / 4)": [0, -1 / 16],
        "Gradient(EuclideanNorm(zero), zero)": 0,
        "Gradient(Atan2(zero, zero), zero)": 0,
        "Gradient(Sum(Cumprod(factors, 0)), factors)": [9, 0, 0],
        "Gradient(Prod(factors), factors)": [6, 0, 0],
        "Gradient(Softsign(x * 1e15), x)": [1e15, 1 / 16e15],
    }
    arrays = {"zero": 0.0, "endless": INF, "x": [0.0, 4], "spoilt": [1, NAN, 2], "factors": [0.0, 2, 3]}
    check(table, engine, 1e-14, **arrays)


@pytest.mark.parametrize(("semantics", "expected"), [("exact", [-1, 1]), ("tensorflow", [-1.5, 0.5])])
def test_the_gradient_of_a_cross_entropy_whose_labels_do_not_sum_to_one(semantics, expected):
    outputs = {"g": "Gradient(SoftmaxCrossEntropyWithLogits(x, [[2, 0]]), x)[0]"}
    (record,) = start(semantics=semantics, variables={"x": [[0.0, 0]]}, outputs=outputs).step()
    assert record["g"].tolist() == expected


@on_both_engines
def test_labels_of_minus_one_earn_one_warning(engine, caplog):
    variables, outputs = {"y": [-1.0, 1]}, {"loss": "SigmoidCrossEntropyWithLogits(y, 3 * y)"}
    loss = start(engine, variables=variables, outputs=outputs).step(3)[-1]["loss"]
    np.testing.assert_allclose(loss, np.log1p(np.exp(-3)) - np.array([3, 0]), 1e-6)
    assert caplog.text.count("'labels > 0'") == len(caplog.records) == 1


@on_both_engines
@pytest.mark.parametrize(("low", "high"), [(-(2**63) + 1, 2**63 - 1), (0, 3 * 2**61)])
def test_random_integers_are_even_over_a_vast_range(engine, low, high):
    draws = evaluate(f"RandomUniformInt([6000], {low}, {high})", engine)
    counts = np.histogram(draws.astype(float), 6, (float(low), float(high)))[0]
    assert (abs(counts - 1000) < 130).all() and 2800 < (draws % 2).sum() < 3200


@pytest.mark.parametrize("row", [[NAN, 1], [-INF, -INF]])
def test_logits_that_favour_no_class_are_refused(row):
    with pytest.raises(RunError, match="a NaN, or nothing but -inf"):
        evaluate("Multinomial(x, 2)", x=[[0, 1], row])


@on_both_engines
def test_lengths_that_the_data_decides(engine):
    table = {
        "Mean(TopKV2(x, Sum(x > 0)))": 1.5,
        "Gradient(Mean(TopKV2(x, Sum(x > 0))), x)": [0.5, 0.5, 0],
        "SegmentMean(x, [0, 0, 1]) + [1, 2]": [2.5, -1],
        "SegmentMean(x, 0 * ids) + [1, 2]": [1, 2],
        "SegmentMean(x, [0, 0, 700000])[-1]": -3,
        "SegmentMean(x, ids)[70000]": -3,
    }
    check(table, engine, 0, x=[1.0, 2, -3], ids=[0, 0, 70_000])


def test_the_limit_on_segment_ids_is_stated():
    with pytest.raises(RunError, match=r"above the limit of .*; use UnsortedSegmentSum"):
        evaluate("SegmentSum(x, ids)", x=[1.0], ids=[10**9])


def test_a_sine_or_cosine_never_passes_one():
    quarters = (np.arange(1, 200_000) * (np.pi / 2)).astype(np.float32)
    x = np.stack([np.nextafter(quarters, 0), quarters, np.nextafter(quarters, np.inf)])
    got = compute({"sin": "Max(Abs(Sin(x)))", "cos": "Max(Abs(Cos(x)))"}, x=x)
    assert (got["sin"], got["cos"]) == (1, 1)
