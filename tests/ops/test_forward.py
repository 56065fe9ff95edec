"""Every op's results against those recorded from TensorFlow."""

from pathlib import Path

import numpy as np
import pytest

from tests.ops.support import (
    CASES,
    ENGINES,
    FOR_IMPORTED_GRAPHS,
    Writer,
    assert_close,
    module_of,
    results_of,
    through_spec,
)
from tests.reference import mathematics, networks
from tests.reference.case import F32, recorded
from trainops import InputError
from trainops.spec.catalogue import OPS

# Ops that one recorded call cannot judge, by module or name, and the tests that do.
ELSEWHERE = {
    "reflection": "functions/test_calls.py",
    "accumulators": "ops/test_accumulators.py",
    "loops": "functions/test_scan.py",
    "gradients": "functions/test_gradients.py",
    "optimizers": "ops/test_optimizers.py",
    "randomness": "ops/test_randomness.py",
    "metrics": "metrics/test_metrics.py",
    "Require": "functions/test_mistakes.py",
    "Dropout": "ops/test_randomness.py",
    **{case.op: "ops/test_networks.py" for case in networks.CASES},
    **{case.op: "ops/test_mathematics.py" for case in mathematics.CASES},
    "sampling": "interop/tensorflow/test_sampling.py",
    **dict.fromkeys(FOR_IMPORTED_GRAPHS, "interop/tensorflow/test_ops.py"),
}
NAMES = [name for name in CASES if module_of(name) != "apply"]

# These add terms of both signs, in an order of their own.
SUMS = {"linear", "convolution", "layers", "reductions", "segments"}
# These only pick or move values, or round once.
EXACT = {"shapes", "indexing", "assignment", "flow"}
ROUNDED_ONCE = (
    "Neg Abs Square Add AddV2 Sub Mul Maximum Minimum Cast Select SelectV2 Relu Relu6 Max Min MaxPool"
)


def test_every_op_has_a_case():
    assert [
        name for name in OPS if name not in CASES and not {name, module_of(name)} & ELSEWHERE.keys()
    ] == []
    assert all((Path(__file__).parents[1] / file).exists() for file in ELSEWHERE.values())


def check(case, results):
    expected = recorded("ops")[case.key]
    if case.op == "FusedBatchNormV3":  # TensorFlow has no float64 kernel, and its own reserve spaces.
        results = [x.astype(F32) if x.dtype == float else x for x in results[:3]]
    assert len(results) == len(expected), case
    module = module_of(case.op)
    for ours, theirs in zip(results, expected, strict=True):
        assert ours.dtype == theirs.dtype or not case.arrays, case
        exact = (module in EXACT or case.op in ROUNDED_ONCE.split()) and theirs.dtype.kind != "c"
        ulps = 0 if exact else 2 if theirs.dtype.itemsize == 2 else 8
        cancels = (module in SUMS and case.smooth) or case.op == "Gelu"
        assert_close(ours, theirs, ulps, case, of_largest=cancels)


@pytest.mark.parametrize("route", [*ENGINES, "raw_ops"])
@pytest.mark.parametrize("name", NAMES)
def test_results_are_tensorflows(name, route):
    for case, results in zip(CASES[name], results_of(CASES[name], route), strict=True):
        check(case, results)


# One elementwise op of each kind stands for the others.
ALIKE = {name for name in NAMES if module_of(name) == "arithmetic"} - {"Exp", "Div", "AddN", "Select", "Cast"}


# The engines run the same plan, so only a sample is compiled.
COMPILED = {tuple(OPS[name].parameters)[:1]: name for name in NAMES if name not in ALIKE}.values()


class Ragged(Writer):
    """Gives each tensor but a filter a first axis whose length only the step knows, with spare rows."""

    def __init__(self):
        super().__init__()
        self._lengths = {}

    def call(self, case):
        self._fixed = case.arguments.get("filter")
        return super().call(case)

    def tensor(self, array):
        if not array.ndim or len(array) < 2 or array is self._fixed:
            return self.hold(array)
        spare = np.full_like(array[:2], 99 if array.dtype.kind in "biu" else np.nan)
        length = self._lengths.setdefault(len(array), self.hold(np.array(len(array))))
        return f"{self.hold(np.concatenate([array, spare]))}[:{length}]"


def needs_a_fixed_length(case):
    """The first axis is one of a diagonal, or counts coordinates."""
    if case.op == "Einsum":
        return case.arguments["equation"].startswith(("ii", "iji"))
    return case.op == "GatherNd" and case.arguments["indices"].ndim == 1


@pytest.mark.parametrize("name", [name for name in NAMES if CASES[name][0].arrays and name not in ALIKE])
def test_lengths_that_depend_on_the_data(name):
    for case in CASES[name]:
        if needs_a_fixed_length(case):
            with pytest.raises(InputError, match="an axis whose length depends on the data"):
                through_spec([case], "numpy", Ragged)
        else:
            check(case, *through_spec([case], "numpy", Ragged))
    if name in COMPILED:
        check(CASES[name][0], *through_spec(CASES[name][:1], "native", Ragged))
