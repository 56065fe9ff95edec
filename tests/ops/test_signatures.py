import json

import pytest

from tests.reference.case import recorded
from trainops.base.dtypes import DType
from trainops.ops.registry import REQUIRED
from trainops.spec.catalogue import OPS

TENSORFLOW = json.loads(recorded("signatures")["json"][0].tobytes())
del TENSORFLOW["Conv"]  # Ours has the arguments of Keras's.
BUILT_IN = {
    "Gradient",
    "Minimize",
    "ApplyGradients",
    "Dropout",
    "LayerNorm",
    "Gelu",
    "CastLike",
    "KeyMatches",
    "Require",
    "Scan",
    *["AUC", "AveragePrecision", "ConfusionMatrix", "F1", "R2"],
    *[
        "Zeros",
        "Ones",
        "Silu",
        "LogSumExp",
        "Sort",
        "ArgSort",
        "Attention",
        "CrossEntropy",
        "Conv",
        "ConvTranspose",
    ],
    *["MaxPooling", "AveragePooling", "Resize"],
    "SigmoidCrossEntropyWithLogits",
}


def test_only_the_built_in_ops_have_names_of_their_own():
    assert OPS.keys() - TENSORFLOW.keys() == BUILT_IN


def test_every_apply_and_accumulator_op_is_there():
    applies = {
        name
        for name in TENSORFLOW
        if name.removeprefix("Resource").removeprefix("Sparse").startswith("Apply")
    }
    assert len(applies) == 57
    assert (
        applies | {name for name in TENSORFLOW if "Accumulator" in name and "TPU" not in name} <= OPS.keys()
    )


@pytest.mark.parametrize("name", sorted(OPS.keys() - BUILT_IN))
def test_signature_is_that_of_tf_raw_ops(name):
    op, theirs = OPS[name], TENSORFLOW[name]
    assert list(op.parameters) == theirs["arguments"]
    assert list(op.outputs) == theirs["outputs"]
    for argument, default in theirs["defaults"].items():
        ours = op.parameters[argument]
        assert ours.default is not REQUIRED, argument
        if ours.default is None and (ours.kind is DType or argument == "is_training"):
            continue  # Inferred; the forward cases check the dtype that results.
        assert (list(ours.default) if isinstance(ours.default, tuple) else ours.default) == default, argument
