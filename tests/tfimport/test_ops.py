"""The ops that were added for imported graphs, against TensorFlow's answers."""

import math

import numpy as np
import pytest

import trainops
from tests.tfimport.op_cases import CASES
from tests.tfimport.recordings import RECORDED
from trainops import raw_ops
from trainops.ops import OPS

MODULES = (
    "backprop",
    "batch_norm",
    "bookkeeping",
    "images",
    "special",
    "stitching",
    "coordinate_lists",
    "volumes",
)
ANSWERS = dict(np.load(RECORDED / "ops.npz"))


def test_every_op_has_a_case():
    ours = {name for name, op in OPS.items() if op.function.__module__.rpartition(".")[2] in MODULES}
    assert ours <= {case.op for case in CASES}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_gives_what_tensorflow_gives(case):
    results = getattr(raw_ops, case.op)(**case.arguments)
    results = results if isinstance(results, list | tuple) else [results]
    assert f"{case.key}/{len(results)}" not in ANSWERS
    # What a reserve space holds is private to each implementation.
    for i, ours in enumerate(results[:3] if case.op.startswith("FusedBatchNorm") else results):
        theirs = ANSWERS[f"{case.key}/{i}"]
        assert ours.shape == theirs.shape
        assert ours.dtype == theirs.dtype or not case.arrays
        rounding = 8 * np.finfo(theirs.dtype).eps if theirs.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=rounding * np.abs(theirs).max(initial=0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erfc_keeps_its_digits_far_out(dtype):
    x = np.arange(-3, 9, 0.125).astype(dtype)
    expected = [math.erfc(each) for each in x]
    np.testing.assert_allclose(raw_ops.Erfc(x), expected, rtol=32 * np.finfo(dtype).eps)


def value_of(expression, **variables):
    declared = {
        name: {"init": np.array(value, float), "dtype": "float64"} for name, value in variables.items()
    }
    spec = trainops.load_spec({"variables": declared, "outputs": {"y": expression}})
    return trainops.Run(spec, engine="numpy").step()[0]["y"].tolist()


def test_the_new_ops_have_gradients_of_their_own():
    # 1 + b + bc, a + ac, ab
    assert value_of("Gradient(Cumprod(x), x)", x=[2, 3, 4]) == [16, 10, 6]
    assert value_of("Gradient(DynamicStitch([[1, 0, 1]], [x]) * [2, 3], x)", x=[5, 6, 7]) == [0, 2, 3]
    assert value_of("Gradient(DynamicPartition(x, [1, 0, 1], 2)[1] * 2, x)", x=[5, 6, 7]) == [2, 0, 2]
    assert value_of("Gradient(Erfc(x), x)", x=0) == pytest.approx(-2 / math.sqrt(math.pi))
    assert value_of("Gradient(Xdivy(x, 4), x)", x=[0, 1]) == [0.25, 0.25]
    assert value_of("Gradient(ReluGrad(g * 3, x), g)", g=[1, 1], x=[-1, 1]) == [0, 3]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("BroadcastGradientArgs([2], [3])", "do not broadcast"),
        ("InvertPermutation([0, 2])", "not an order"),
        ("DynamicStitch([[0], [1]], [x])", "2 tensors of indices and 1 of data"),
        ("DynamicStitch([Cast(x, int32) + 5], [x])", "leave some rows out"),
        ("DynamicPartition(x, [0, 2], 2)[0]", r"partition 2 is not in \[0, 2\)"),
        ("SparseToDense([3], [3], 1.0, 0.0)", r"3 is not in \[0, 3\)"),
        ("MirrorPad(x, [[2, 0]], REFLECT)", "cannot mirror 2 values"),
        ("ResizeBilinear(x, [2, 2])", "cannot resize"),
        ("Conv3D(x, x, [1, 1, 1, 1, 1], SAME)", "5 axes"),
        ("AvgPoolGrad([1, 4, 4, 1], x, 2, 2, VALID)", r"gradient has shape \[2\], not \[1, 2, 2, 1\]"),
        ("UniformCandidateSampler([[1]], 1, 5, true, 4)", "cannot draw 5 distinct classes from 4"),
    ],
)
def test_mistakes_are_explained(expression, message):
    with pytest.raises(trainops.TrainopsError, match=message):
        value_of(expression, x=[1, 2])
