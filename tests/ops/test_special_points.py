"""Gradients at zeros, ties and the ends of domains, against those recorded from TensorFlow."""

import numpy as np
import pytest

from tests.ops.support import Writer, module_of, start, variable
from tests.reference import special_points
from tests.reference.case import F32, recorded
from tests.reference.special_points import ORDINARY, WITHOUT_A_GRADIENT, differentiated
from trainops.spec.catalogue import OPS

CASES = {case.op: case for case in special_points.CASES}
DIFFERENTIABLE = [name for name, case in CASES.items() if recorded("special_points")[case.key]]

# Where TensorFlow's gradient is NaN or infinite, these may have 0: their result is flat or masked there.
TAMED = {"Atan2", "Pow", "SparseDenseCwiseDiv", "SqrtGrad", "Xdivy", "Xlog1py", "Xlogy"}
# TensorFlow gives each of a window's ties the whole gradient, in three dimensions only.
FIRST_OF_TIES = {"MaxPool3D", "MaxPool3DGrad"}
# The engines run the same graph, so only the ops whose rules make choices are compiled.
COMPILED = ["Atan2", "Cumprod", "EuclideanNorm", "Max", "MulNoNan", "Pow", "Prod", "Sqrt", "Xlogy"]
# What one recorded call cannot show, at x = [0, 0, 0, 0].
BY_HAND = {
    "Require": ("Require(x, true, 'unused')", [1, 1, 1, 1]),
    "CastLike": ("CastLike(x, Cast(0, float16))", [1, 1, 1, 1]),
    "ComplexAbs": ("ComplexAbs(RFFT(x, 4))", [0, 0, 0, 0]),
    "Real": ("Real(RFFT(x, 4))", [3, 0, 1, 0]),
    "Imag": ("Imag(RFFT(x, 4))", [0, -1, 0, 1]),
    "IRFFT": ("IRFFT(RFFT(x, 4), 4) * [1, 0, 2, 0]", [1, 0, 2, 0]),
    "Dropout": ("Dropout(x, 0.5) * 0 + Dropout(x, 0)", [1, 1, 1, 1]),
    "RandomShuffle": ("RandomShuffle(x)", [1, 1, 1, 1]),
    "Gradient": ("Gradient(x ** 3 + x ** 2 + Abs(x), x)", [2, 2, 2, 2]),
    "MaxPool3D": (
        "MaxPool3D(Reshape(x, [1, 2, 2, 1, 1]), [1, 2, 2, 1, 1], [1, 1, 1, 1, 1], VALID)",
        [1, 0, 0, 0],
    ),
    "Scan": ("Scan(Add, 0, x)", [4, 3, 2, 1]),
    "ReadVariableOp": ("Relu(ReadVariableOp(x))", [0, 0, 0, 0]),
    "ResourceGather": ("ResourceGather(x, [1, 1, 3]) * [1, 2, 0]", [0, 3, 0, 0]),
}
# Modules whose other ops give draws, scores or handles.
NOT_FUNCTIONS = {"accumulators", "metrics", "randomness", "sampling"}


class Differentiator(Writer):
    def __init__(self):
        super().__init__()
        self.inputs = []

    def each_step(self, array):
        self.inputs.append(self.define(super().each_step(array)))
        return self.inputs[-1]

    def weighted(self, result, weights):
        if weights.dtype.kind == "c":
            real, imaginary = (
                self.weighted(f"Real({result})", weights.real),
                self.weighted(f"Imag({result})", weights.imag),
            )
            return f"{real} - {imaginary}"
        return f"Sum(Cast({result}, float64) * {self.hold(weights)})"


def gradients(case, engine):
    """For each input: its gradient in each step, TensorFlow's, and ours where zeros come in."""
    writer, stored = Differentiator(), recorded("special_points")[case.key]
    terms = map(writer.weighted, differentiated(case, writer.call(case)), stored)
    y = writer.define(f"({' + '.join(terms)}) * (step <= {case.steps})")
    names = [writer.fetch(f"Gradient({y}, {x})") for x in writer.inputs]
    records = writer.run(engine, 2 * case.steps)
    for name, theirs in zip(names, stored[-len(names) :], strict=True):
        ours, silenced = np.split(np.array([record[name] for record in records]), 2)
        yield ours, theirs, silenced


@pytest.mark.parametrize(
    ("name", "engine"),
    [*((name, "numpy") for name in DIFFERENTIABLE), *((name, "native") for name in COMPILED)],
)
def test_gradient(name, engine):
    case = CASES[name]
    rounding = 1e-5 if F32 in [x.dtype for x in case.arrays] or name.startswith(("Fused", "CTC")) else 1e-12
    for ours, theirs, silenced in gradients(case, engine):
        assert not silenced.any()
        if name not in FIRST_OF_TIES:
            finite = np.isfinite(theirs)
            largest = np.abs(theirs[finite]).max(initial=1)
            np.testing.assert_allclose(ours[finite], theirs[finite], rounding, rounding * largest)
            assert (~np.isfinite(ours) | ((ours == 0) & (name in TAMED)))[~finite].all()


@pytest.mark.parametrize("name", BY_HAND)
def test_gradient_by_hand(name):
    y, expected = BY_HAND[name]
    spec = {"variables": {"x": variable(np.zeros(4))}, "outputs": {"g": f"Gradient({y}, x)"}}
    assert start(**spec).step()[0]["g"].tolist() == expected


def test_no_differentiable_op_is_left_out():
    with_floats = {case.op for case in ORDINARY if any(x.dtype.kind in "fc" for x in case.arrays)}
    without_floats = {case.op for case in ORDINARY} - with_floats
    pure = {name for name, op in OPS.items() if not op.stateful and module_of(name) not in NOT_FUNCTIONS}
    assert pure - without_floats - WITHOUT_A_GRADIENT - CASES.keys() - BY_HAND.keys() == set()
