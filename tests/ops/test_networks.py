"""The ops of networks that tf.raw_ops lacks, against PyTorch, Keras and central differences."""

import math
from collections import defaultdict

import numpy as np
import pytest

from tests.ops.probe import Probe
from tests.ops.support import assert_close, evaluate, results_of, start, variable
from tests.reference import networks
from tests.reference.case import F64, Draws, recorded
from trainops import InputError, RunError

CASES = defaultdict(list)
for _case in networks.CASES:
    CASES[_case.op].append(_case)

draw = Draws(12)


@pytest.mark.parametrize("route", ["numpy", "native"])
@pytest.mark.parametrize("name", CASES)
def test_results_are_the_peers(name, route):
    cases = CASES[name][:: 1 if route == "numpy" else 7]
    for case, results in zip(cases, results_of(cases, route), strict=True):
        for ours, theirs in zip(results, recorded("networks")[case.key], strict=True):
            assert ours.dtype == theirs.dtype, case
            cancels = name not in ("Silu", "Erfinv")
            assert_close(ours, theirs, 2 if theirs.itemsize == 2 else 8, case, of_largest=cancels)


@pytest.mark.parametrize("name", sorted(CASES.keys() - {"Zeros", "Ones", "ArgSort", "CTCLoss"}))
def test_two_orders_of_derivatives(name):
    cases = [case for case in CASES[name] if case.smooth and case.arrays[0].dtype == F64]
    probe, checks = Probe(), []
    for case in cases[:: 1 + len(cases) // 12]:
        earlier = set(probe.directions)
        results = zip(probe.call(case), recorded("networks")[case.key], strict=True)
        y = probe.mixed({expression: x.shape for expression, x in results})
        checks += probe.two_orders(y, [x for x in probe.directions if x not in earlier], case)
    assert checks
    probe.verify(checks, "numpy")


@pytest.mark.parametrize(
    "y",
    [
        "Attention(x, x, x, mask=[false, false])",
        "Attention(x, x, x, bias=Log(Zeros([2], float64)))",
        "CrossEntropy(x, [-100, -100], label_smoothing=0.1)",
        "CrossEntropy(x, [0, 1], weights=[[0], [0]])",
        "Exp(LogSumExp(x + Log(0.0)))",
    ],
)
def test_where_nothing_counts_the_result_and_its_gradient_are_zero(y):
    assert evaluate(f"Sum(Abs({y})) + Sum(Abs(Gradient({y}, x)))", x=draw(2, 3)) == 0


def test_attention_drops_weights_and_scales_the_rest():
    # Equal scores give each of the 50 keys the weight 0.02, which an identity of values shows.
    kept = evaluate("Attention(0 * x, x, x, dropout=0.5)", x=np.eye(50))
    assert set(kept.round(12).flat) == {0, 0.04}
    assert 0.45 < (kept == 0).mean() < 0.55


def test_weights_from_the_batch_stay_with_the_rows_when_there_are_as_many_as_classes(tmp_path):
    np.savez(tmp_path / "rows.npz", x=np.log([[0.5, 0.5], [0.75, 0.25]]), y=[0, 0], w=[1.0, 3])
    (record,) = start(
        feeds={name: {"key": name} for name in "xyw"},
        batch={"file": str(tmp_path / "rows.npz"), "feeds": list("xyw"), "size": 2},
        variables={"v": variable([1.0, 3])},
        outputs={"rows": "CrossEntropy(x, y, weights=w)", "classes": "CrossEntropy(x, y, weights=v)"},
    ).step()
    assert record["rows"] == pytest.approx(-(math.log(0.5) + 3 * math.log(0.75)) / 4)
    assert record["classes"] == pytest.approx(-(math.log(0.5) + math.log(0.75)) / 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("Attention(x, x, x, mask=[1, 1, 1])", InputError, "'mask' has shape .* does not broadcast"),
        ("Attention(x, x, x, mask=-x[:, :2])", RunError, "add to the scores with 'bias'"),
        ("Attention(x, Transpose(x), x)", InputError, r"expected \[..., queries, depth\]"),
        ("CrossEntropy(x, [0, -1])", InputError, r"label -1 is not in \[0, 3\)"),
        ("CrossEntropy(x, [0, 1, 2])", InputError, "'labels' has shape"),
        ("CrossEntropy(x, [0, 1], weights=[1, 1, 1, 1])", InputError, "one a row, unless"),
        ("CrossEntropy(x, [0, 1], label_smoothing=2)", InputError, "between 0 and 1"),
        ("Sort(x, direction='down')", InputError, "'ASCENDING' or 'DESCENDING'"),
        ("Conv(x, x)", InputError, "1 to 3 spatial axes"),
        ("Conv(x[None], Ones([1, 2, 4], float64))", InputError, "3 / groups"),
        ("Conv(x[None], Ones([3, 3, 1], float64))", InputError, "does not fit"),
        ("Conv(x[None], x[:, :, None], [1, 1])", InputError, "one for each of the 1 spatial axes"),
        ("Conv(x[None], x[:, :, None], 1, 'same', paddings=[1, 1])", InputError, "not both"),
        ("ConvTranspose(x[None], x[:, :, None])", InputError, r"\[\*size, filters, 3\]"),
        ("ConvTranspose(x[None], x[None], padding='causal')", InputError, "'valid' or 'same'"),
        ("ConvTranspose(x[None], x[None], paddings=[1, 1])", InputError, "leaves nothing"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        evaluate(call, x=np.ones((2, 3)))
