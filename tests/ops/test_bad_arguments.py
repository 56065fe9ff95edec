"""Whatever an op is given, it works or raises InputError."""

import contextlib
from random import Random

import numpy as np
import pytest

from tests.ops.support import CASES, arguments_at, evaluate, module_of, start, variables_of
from tests.reference.case import Case
from trainops import InputError, RunError, raw_ops
from trainops.base.dtypes import DType
from trainops.compiler.graph.nodes import Tensor
from trainops.ops.registry import REQUIRED
from trainops.ops.values import Dims, Ints
from trainops.spec.catalogue import OPS

TRIES = 12

ODD = [
    *(np.zeros(0), np.ones((2, 1, 1, 1, 3)), np.array([True, False]), np.array(1j), np.ones(4, "uint8")),
    *(-7, 0, 2**62, np.nan, "x", None, [-1, -1], np.dtype(bool)),
]
WITHOUT_A_RECORDING = [
    Case("RandomUniform", shape=[2]),
    Case("RandomUniformInt", shape=[2], minval=0, maxval=3),
    Case("RandomShuffle", value=np.ones(3)),
    Case("Multinomial", logits=np.ones((2, 3)), num_samples=2),
    Case("Dropout", x=np.ones(3), rate=0.5),
    Case("ConditionalAccumulator"),
    Case("SparseConditionalAccumulator"),
]
# Ops that a loop registers share their code, so a few stand for the rest.
_BY_CODE = {(OPS[name].function.__code__, *OPS[name].parameters): cases[0] for name, cases in CASES.items()}
_SWEPT = [case for case in _BY_CODE.values() if "Apply" not in case.op or case.op.endswith(("Ftrl", "DA"))]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", _SWEPT + WITHOUT_A_RECORDING, ids=lambda case: case.op)
def test_each_argument(case):
    for name in OPS[case.op].parameters:
        for odd in ODD:
            odd = odd.copy() if isinstance(odd, np.ndarray) else odd
            with contextlib.suppress(InputError):
                getattr(raw_ops, case.op)(**arguments_at(case, 0, variables_of(case)) | {name: odd})


def plausible(kind, name, random):
    """A value of the right kind for an argument, with little regard for the other arguments."""
    rank = random.choice([0, 1, 1, 2, 4, 4, 5])
    array = np.ones(random.choices([2, 2, 2, 1, 0], k=rank), random.choice(["float32", "float32", "int32"]))
    by_kind = {
        list[Tensor]: [[array], [array, array], [array, np.ones(2)]],
        Ints: [[1] * rank, [2] * rank, [-1], [[1, 1], [0, 2]]],
        Dims: [[2] * rank, [1] * rank, [-1]],
        int: [-1, 0, 1, 2],
        float: [-1.0, 0.0, 0.5],
        bool: [False, True],
        str: ["SAME", "VALID", "EXPLICIT"] if name == "padding" else ["REFLECT", "NCHW", "x"],
        DType: ["int32", "float32", "bool"],
    }
    return random.choice(by_kind.get(kind, [array]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "name", [x for x in raw_ops.__all__ if x not in CASES and module_of(x) != "randomness"]
)
def test_ops_that_have_no_case(name):
    random = Random(name)
    for _ in range(TRIES):
        chosen = [x for x in OPS[name].parameters.values() if x.default is REQUIRED or random.random() < 0.2]
        with contextlib.suppress(InputError):
            getattr(raw_ops, name)(**{x.name: plausible(x.kind, x.name, random) for x in chosen})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "complex64"])
def test_every_op_in_an_unusual_dtype(dtype):
    for name, (case, *_) in CASES.items():
        given = arguments_at(case, 0, variables_of(case))
        floats = {key: x for key, x in given.items() if isinstance(x, np.ndarray) and x.dtype.kind == "f"}
        with contextlib.suppress(InputError):
            getattr(raw_ops, name)(**given | {key: np.ones(x.shape, dtype) for key, x in floats.items()})


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        ("Minimize", {"loss": "w[[1]]", "optimizer": "Adam", "accumulate": 2}),
        ("ApplyGradients", {"grads": {"w": "w"}, "optimizer": "Ftrl", "lr": 1}),
        ("Gradient", {"y": "w * w", "x": "w"}),
        ("AccumulatorApplyGradient", {"handle": "dense", "local_step": 0, "gradient": "w"}),
        ("AccumulatorTakeGradient", {"handle": "dense", "num_required": 1}),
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
