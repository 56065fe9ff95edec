"""The ops that mostly imported graphs use, against TensorFlow's answers."""

import math

import numpy as np
import pytest

import trainops
from tests.interop.tensorflow.op_cases import CASES
from tests.interop.tensorflow.recordings import RECORDED
from tests.ops.probe import Probe
from tests.ops.support import FOR_IMPORTED_GRAPHS, module_of, results_of, through_raw_ops
from tests.reference.case import F32, F64, Case
from trainops import raw_ops
from trainops.spec.catalogue import OPS

ANSWERS = dict(np.load(RECORDED / "ops.npz"))
COMPILED = {case.op: case for case in CASES}.values()


def test_every_op_has_a_case():
    ours = {name for name in OPS if module_of(name) in FOR_IMPORTED_GRAPHS}
    assert ours <= {case.op for case in CASES}


@pytest.mark.parametrize(
    ("case", "route"),
    [*((case, "raw_ops") for case in CASES), *((case, "native") for case in COMPILED)],
    ids=lambda each: getattr(each, "op", each),
)
def test_gives_what_tensorflow_gives(case, route):
    (results,) = results_of([case], route)
    assert f"{case.key}/{len(results)}" not in ANSWERS
    # What a reserve space holds is private to each implementation.
    for i, ours in enumerate(results[:3] if case.op.startswith("FusedBatchNorm") else results):
        theirs = ANSWERS[f"{case.key}/{i}"]
        assert ours.shape == theirs.shape
        assert ours.dtype == theirs.dtype or not case.arrays
        rounding = 8 * np.finfo(theirs.dtype).eps if theirs.dtype.kind == "f" else 0
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=rounding * np.abs(theirs).max(initial=0))


def widened(x):
    if isinstance(x, list):
        return list(map(widened, x))
    return x.astype(F64) if isinstance(x, np.ndarray) and x.dtype == F32 else x


def is_of_floats(case):
    return {F32, F64} & {x.dtype for x in case.arrays} and case.op != "Bucketize"


def is_differentiable(case):
    # ResizeBilinear always gives float32, which is too coarse for differences.
    return (
        is_of_floats(case) and case.smooth and not OPS[case.op].stateful and "ResizeBilinear" not in case.op
    )


@pytest.mark.parametrize("case", list(filter(is_differentiable, CASES)), ids=lambda case: case.op)
def test_gradient(case):
    case, probe = Case(case.op, **{name: widened(x) for name, x in case.arguments.items()}), Probe()
    results = zip(probe.call(case), through_raw_ops(case), strict=True)
    y = probe.mixed({expression: x.shape for expression, x in results if x.dtype.kind == "f"})
    probe.verify([probe.differentiate(y, list(probe.directions), case)[1]], "numpy")


def test_every_op_of_floats_has_its_gradient_checked():
    of_floats = {case.op for case in filter(is_of_floats, CASES)}
    unchecked = of_floats - {case.op for case in filter(is_differentiable, CASES)}
    assert {name for name in unchecked if not OPS[name].stateful} == {"ResizeBilinear", "ResizeBilinearGrad"}


def test_lgamma_at_its_zeros_and_poles():
    x = np.array([1, 2, 0, -3, np.inf, -np.inf, -1e-20, 1e-20, -4 + 2.0**-40, 1e300])
    expected = [0, 0, *[np.inf] * 4, *map(math.lgamma, x[6:])]
    np.testing.assert_allclose(raw_ops.Lgamma(x), expected, rtol=8 * np.finfo(float).eps)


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


def test_gradients_by_hand():
    # 1 + b + bc, a + ac, ab
    assert value_of("Gradient(Cumprod(x), x)", x=[2, 3, 4]) == [16, 10, 6]
    assert value_of("Gradient(DynamicStitch([[1, 0, 1]], [x]) * [2, 3], x)", x=[5, 6, 7]) == [0, 2, 3]
    assert value_of("Gradient(DynamicPartition(x, [1, 0, 1], 2)[1] * 2, x)", x=[5, 6, 7]) == [2, 0, 2]
    assert value_of("Gradient(SegmentMax(x, [0, 0, 0]), x)", x=[3, 1, 3]) == [0.5, 0, 0.5]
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
        ("MatrixDiagPartV3([x], [0, 1], 0)", "one diagonal, not the band"),
        ("MatrixDiagPartV3([x], 2, 0)", "has no diagonal 2"),
        ("MatrixSetDiag([x], x)", "'diagonal' has shape"),
        ("Bucketize(x, [2, 1])", "in ascending order"),
        ("Bincount([-1], 2, [])", "value -1 is not in"),
        ("UnsortedSegmentMax(x, [0, 2], 2)", r"segment id 2 is not in \[0, 2\)"),
        ("ReverseSequence([x], [3], 1)", "length 3 is not in"),
        ("TensorScatterUpdate(x, [[2]], [0])", r"2 is not in \[0, 2\)"),
        ("MaxPoolGradWithArgmax([[[x]]], [[[x]]], [[[[0, 2]]]], 1, 1, VALID)", "2 is not in"),
        ("UniformCandidateSampler([[1]], 1, 5, true, 4)", "cannot draw 5 distinct classes from 4"),
    ],
)
def test_mistakes_are_explained(expression, message):
    with pytest.raises(trainops.TrainopsError, match=message):
        value_of(expression, x=[1, 2])
