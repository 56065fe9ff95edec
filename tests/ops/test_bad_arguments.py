"""Each op's plain call has to work, and so has each odd one that TensorFlow computes, with its result.

Any other call may work or raise InputError, but nothing else.
"""

import contextlib
import copy

import numpy as np
import pytest

from tests.ops.support import arguments_at, evaluate, start, through_raw_ops, variables_of
from tests.reference.case import Case, recorded
from tests.reference.oddities import DTYPES, EXAMPLES, ODD, variations
from trainops import InputError, RunError, raw_ops
from trainops.spec.catalogue import OPS

# TensorFlow computes these, but they have to be refused: it wraps or ignores a value, or they are complex.
REFUSED = {
    "bool": "ResourceScatterNdAdd ResourceScatterNdSub",
    "uint64": "ScatterSub ScatterNdSub ResourceScatterSub ResourceScatterNdSub TensorScatterSub",
    "complex64": """Acosh Asinh Atanh Cholesky ClipByValue EuclideanNorm MatrixTriangularSolve MirrorPadGrad
        Qr Sign SquaredDifference StridedSliceGrad Svd""",
    "imaginary": "Acosh.x Asinh.x Atanh.x Sign.x",
    "negative": "SoftmaxCrossEntropyWithLogits.labels",
    "nan": "SoftmaxCrossEntropyWithLogits.labels",
    "negatives": "StridedSliceAssign.end ResourceStridedSliceAssign.end SparseReorder.input_shape",
    "zero": """DenseBincount.input SoftmaxCrossEntropyWithLogits.labels SparseSegmentSumGrad.output_dim0
        SparseSegmentMeanGrad.output_dim0 SparseSegmentSqrtNGrad.output_dim0
        SparseSegmentSumGradV2.dense_output_dim0 SparseSegmentMeanGradV2.dense_output_dim0
        SparseSegmentSqrtNGradV2.dense_output_dim0""",
    "vast": """Bincount.size DenseBincount.input DenseBincount.size DynamicPartition.partitions OneHot.depth
        MatrixDiagPartV3.k SoftmaxCrossEntropyWithLogits.labels SparseReduceSum.reduction_axes SplitV.axis
        SparseSegmentSumGrad.output_dim0 SparseSegmentMeanGrad.output_dim0
        SparseSegmentSqrtNGrad.output_dim0""",
}
# These have to work, but TensorFlow's result is no guide.
OTHERWISE = {
    # It rounds the norm down.
    **dict.fromkeys(["int8", "uint64"], "EuclideanNorm"),
    # It cuts a Python integer to 32 bits.
    **dict.fromkeys(["negative", "negatives"], "PopulationCount.x"),
    "vast": """Bincount.arr BitwiseAnd.y BitwiseOr.y BitwiseXor.y LeftShift.y RightShift.y Square.x
        MatrixBandPart.num_upper SparseSegmentSumGradV2.dense_output_dim0
        SparseSegmentMeanGradV2.dense_output_dim0 SparseSegmentSqrtNGradV2.dense_output_dim0""",
    # It drops the NaN.
    "nan": "ClipByValue.clip_value_min ClipByValue.clip_value_max ScatterMax.updates ScatterMin.updates",
    # It trusts an `output_image` that was made with another bias.
    "zero": "LRNGrad.bias",
    # It pairs the elements of tensors of equal size, whatever their shapes.
    "five axes": """InvGrad.y InvGrad.dy ReciprocalGrad.y ReciprocalGrad.dy RsqrtGrad.y RsqrtGrad.dy
        SqrtGrad.y SqrtGrad.dy SigmoidGrad.y SigmoidGrad.dy TanhGrad.y TanhGrad.dy""",
}

_BITS = {"labels": np.array([0, 1, 1])}
_SAMPLED = {"true_classes": np.array([[1]]), "num_true": 1, "num_sampled": 2, "unique": True, "range_max": 5}
WITHOUT_A_RECORDING = [
    *(Case(op, shape=[2]) for op in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal")),
    *(Case(op, **_BITS, scores=np.ones(3)) for op in ("AUC", "AveragePrecision")),
    *(Case(op, **_BITS, predictions=np.ones(3, int)) for op in ("F1", "R2", "ConfusionMatrix")),
    *(Case(f"{kind}UniformCandidateSampler", **_SAMPLED) for kind in ("", "Log")),
    *(Case(f"{kind}ConditionalAccumulator") for kind in ("", "Resource", "Sparse")),
    Case("RandomUniformInt", shape=[2], minval=0, maxval=3),
    Case("RandomShuffle", value=np.ones(3)),
    Case("Multinomial", logits=np.ones((2, 3)), num_samples=2),
    Case("Dropout", x=np.ones(3), rate=0.5),
    Case("Require", input=np.ones(3), condition=True, message="unused"),
    Case("CastLike", x=np.ones(3), like=np.ones(1, "float16")),
]
PLAIN = EXAMPLES | {case.op: case for case in WITHOUT_A_RECORDING}
# Ops that a loop registers share their code, so a few stand for the rest.
_BY_CODE = {(OPS[name].function.__code__, *OPS[name].parameters): name for name in PLAIN}
SWEPT = {name for name in _BY_CODE.values() if "Apply" not in name or name.endswith(("Ftrl", "DA"))}


def test_every_op_has_a_plain_call():
    """Those that take an accumulator have theirs in a spec, below."""
    assert [x for x in raw_ops.__all__ if x not in PLAIN and "handle" not in OPS[x].parameters] == []


def test_every_recorded_call_is_still_made():
    assert recorded("oddities").keys() <= {
        case.key for x in PLAIN.values() for case in variations(x).values()
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PLAIN)
def test_what_has_to_work(name):
    through_raw_ops(PLAIN[name])
    for (oddity, place), case in variations(PLAIN[name]).items():
        if (expected := recorded("oddities").get(case.key)) is None:
            continue
        if place in REFUSED.get(oddity, "").split():
            with pytest.raises(InputError):
                through_raw_ops(case)
            continue
        results = through_raw_ops(case)
        if place not in OTHERWISE.get(oddity, "").split():
            for ours, theirs in zip(results, expected, strict=not name.startswith(("Fused", "Switch"))):
                assert np.shape(ours) == theirs.shape, case
                np.testing.assert_allclose(ours + 0j, theirs + 0j, 1e-4, 1e-6, err_msg=str(case))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", sorted(SWEPT))
def test_what_need_not_work(name):
    plain, odd = PLAIN[name], [*ODD.values(), "x", None, np.dtype(bool)]
    # Of an odd number of values, so each argument gets those that its neighbours do not.
    cases = [Case(name, **plain.arguments | {key: x}) for key in OPS[name].parameters for x in odd][::2]
    cases += [case for (oddity, _), case in variations(plain).items() if oddity in DTYPES]
    for case in cases:
        if case.key not in recorded("oddities"):
            given = arguments_at(case, 0, variables_of(case))
            with contextlib.suppress(InputError):
                getattr(raw_ops, name)(**copy.deepcopy(given))


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("Minimize", {"loss": "w[[1]]", "optimizer": "Adam", "accumulate": 2}),
        ("ApplyGradients", {"grads": {"w": "w"}, "optimizer": "Ftrl", "lr": 1}),
        ("Gradient", {"y": "w * w", "x": "w"}),
        ("AccumulatorApplyGradient", {"handle": "dense", "local_step": 0, "gradient": "w"}),
        ("AccumulatorTakeGradient", {"handle": "dense", "num_required": 1}),
        ("AccumulatorNumAccumulated", {"handle": "dense"}),
        ("AccumulatorSetGlobalStep", {"handle": "rows", "new_global_step": 1}),
        ("SparseAccumulatorTakeGradient", {"handle": "rows", "num_required": 1}),
        (
            "SparseAccumulatorApplyGradient",
            {"handle": "rows", "local_step": 0, "gradient_indices": [0, 1], "gradient_values": "w"},
        ),
    ],
)
def test_each_argument_in_a_spec(op, arguments):
    ops = {"dense": "ConditionalAccumulator()", "rows": "SparseConditionalAccumulator()"}
    ops |= {
        "given": "AccumulatorApplyGradient(dense, step, w)",
        "given_rows": "SparseAccumulatorApplyGradient(rows, step, [0, 1], w)",
    }
    start(variables={"w": [1.0, 2]}, ops=ops | {"it": {"op": op, **arguments}}).step()
    for name in list(OPS[op].parameters)[:12]:
        for odd in ("[[1, 2]]", "[]", "-1", "1j", "true", "'x'", "null", "w", "rows", {"w": "1"}):
            with contextlib.suppress(InputError):
                start(variables={"w": [1.0, 2]}, ops=ops | {"it": {"op": op, **arguments, name: odd}})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Sum(x, [0, -2])", "twice"),
        ("Transpose(x, [0])", "not an order"),
        ("Slice(x, [-1, 0], [-1, 1])", "cannot begin at position -1"),
        ("Slice(x, [1, 0], [2, 1])", "cannot take 2"),
        ("x[2]", r"index 2 is not in \[0, 2\)"),
        ("GatherNd(x, [0, 3])", r"index 3 is not in \[0, 3\)"),
        ("GatherNd(x, [0, 1], 'ignore')", "'ERROR' or 'IGNORE'"),
        ("SegmentSum(x, [1, 0])", "sorted"),
        ("TopKV2(x, 1, index_type=float32)", "integers"),
        ("Einsum([x, x], 'ij,jk->ik')", "axis 'j' has two lengths"),
        ("Einsum([x], 'ii->i')", "two lengths"),
        ("Einsum([x], '...j->j')", "does not fit"),
        ("EuclideanNorm(Cast(x, complex64))", "complex"),
        ("SparseSoftmaxCrossEntropyWithLogits(x, [0, 3])", "label 3"),
        ("SoftmaxCrossEntropyWithLogits(x, [0, 1])", "for class numbers"),
        ("SigmoidCrossEntropyWithLogits(x[:, 0], x[:, :1])", "'labels' has shape"),
        ("Conv2D(x[None, :, :, None], Fill([3, 3, 1, 1], 1), 1, 'VALID')", "does not fit"),
        ("Conv2D(x[None, :, :, None], Fill([1, 1, 2, 1], 1), 1, 'VALID')", "the filter must be"),
        ("MaxPool(x[None, :, :, None], 1, 1, 'SAME', [0, 0, 1, 1, 1, 1, 0, 0])", "needs the padding"),
        ("Cast(x, int32) // 0", "division by zero"),
    ],
)
def test_what_would_be_a_silent_misreading(call, message):
    with pytest.raises(InputError, match=message):
        evaluate(call, x=np.ones((2, 3)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Slice(x, [i], [-1])", "cannot begin at position -1"),
        ("Slice(x, [i], [1])", "index -1"),
        ("x[i]", "index -1"),
        ("x[x[0] / 2]", "0.5 is not a whole number"),
        ("i // (i + 1)", "division by zero"),
        ("i ** i", "negative power"),
        ("CheckNumerics(x / (i + 1), 'ratio')", "ratio: .* NaN or an infinity"),
        ("[Assert(i > 0, [x], 2), 1][1]", r"assertion failed \[1\. 1\.\]"),
    ],
)
def test_what_only_a_step_can_tell(call, message):
    with pytest.raises(RunError, match=message):
        start(
            variables={"x": [1.0] * 3, "i": {"init": -1, "dtype": "int64"}}, ops={"y": call}, outputs=["y"]
        ).step()
