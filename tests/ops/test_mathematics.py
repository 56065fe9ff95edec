"""Linear algebra, spectra, bits and CTC, against TensorFlow and central differences."""

from collections import defaultdict

import numpy as np
import pytest

from tests.ops.probe import Probe
from tests.ops.support import assert_close, evaluate, results_of
from tests.reference import mathematics
from tests.reference.case import F32, F64, Draws, recorded
from trainops import InputError, RunError

CASES = defaultdict(list)
for _case in mathematics.CASES:
    CASES[_case.op].append(_case)

draw = Draws(14)


def without_signs(case, results):
    """Each singular vector may point either way."""
    if case.op != "Svd":
        return results
    s, u, v = results
    if not case.arguments.get("compute_uv", True):
        return [s]
    count = s.shape[-1]
    return [s, abs(u), abs(v), u[..., :count] @ v[..., :count].swapaxes(-1, -2)]


@pytest.mark.parametrize("route", ["numpy", "native"])
@pytest.mark.parametrize("name", CASES)
def test_results_are_tensorflows(name, route):
    cases = CASES[name] if route == "numpy" or "Shift" in name else CASES[name][-1:]
    for case, results in zip(cases, results_of(cases, route), strict=True):
        expected = recorded("mathematics")[case.key]
        for ours, theirs in zip(without_signs(case, results), without_signs(case, expected), strict=True):
            assert ours.dtype == theirs.dtype, case
            if (
                name == "CTCLoss"
            ):  # TensorFlow sums the paths in float32; test_networks.py has a float64 case.
                theirs = theirs.astype(F32)
            assert_close(ours, theirs, 32, case, of_largest=name != "ComplexAbs")


@pytest.mark.parametrize(
    "name", ["MatrixInverse", "MatrixSolve", "MatrixTriangularSolve", "Qr", "Svd", "CTCLoss"]
)
def test_derivatives(name):
    probe, checks = Probe(), []
    for case in CASES[name]:
        if case.smooth and case.arrays[0].dtype == F64:
            earlier = set(probe.directions)
            results = list(zip(probe.call(case), recorded("mathematics")[case.key], strict=True))
            only_first = name == "CTCLoss" or not case.arguments.get("compute_uv", True)
            y = probe.mixed({expression: x.shape for expression, x in results[: 1 if only_first else None]})
            inputs = [x for x in probe.directions if x not in earlier]
            if name == "CTCLoss":
                checks.append(probe.differentiate(y, inputs, case)[1])
            else:
                checks += probe.two_orders(y, inputs, case)
    assert checks
    probe.verify(checks, "numpy")


@pytest.mark.parametrize(
    "expression",
    [
        "Cholesky(Einsum([{x}, {x}], 'bij,bkj->bik'))",
        "MatrixSolve({x}[0, :, :3] + Diag([7., 7., 7.]), {x})",  # Differences fail near a singular matrix.
        "ComplexAbs(RFFT({x}, 5)[:, 1:]) + Real(RFFT({x}, 4))[:, :1] * Imag(RFFT({x}, 4))[:, :2]",
        "IRFFT(RFFT({x}, 8)[..., :3], 8) + IRFFT(RFFT({x}, 9), 9)[..., 1:]",
    ],
)
def test_derivatives_of_compositions(expression):
    probe = Probe()
    x = probe.tensor(draw(2, 3, 6))
    y = probe.define(f"Sum(Sin({expression.format(x=x)}))")
    probe.verify(probe.two_orders(y, [x], expression), "numpy")


def test_a_short_signal_is_padded_with_zeros():
    np.testing.assert_allclose(evaluate("RFFT(x, 4)", x=np.array([1.0, 2])), [3, 1 - 2j, -1])


def test_ctc_takes_dense_labels_as_its_help_says():
    # Of the four equally likely paths over two times, three spell the one label, and one spells nothing.
    call = "CTCLoss(Zeros([2, 2, 2]), Where(y >= 0), GatherNd(y, Where(y >= 0)), [2, 2])"
    np.testing.assert_allclose(evaluate(call, y=np.array([[0], [-1]])), -np.log([0.75, 0.25]), 1e-6)


@pytest.mark.parametrize("call", ["Cholesky(x)", "MatrixInverse(x)", "Svd(x).u", "Svd(x, false)", "Qr(x).r"])
def test_a_nan_stays_in_its_own_matrix(call):
    tainted, clean = evaluate(call, x=np.array([[[np.nan, 1], [1, 2]], [[2, 1], [1, 2]]]))
    assert np.isnan(tainted).any() and np.isfinite(clean).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("MatrixInverse(x)", RunError, "singular"),
        ("MatrixInverse(x / 10)", RunError, "singular"),
        ("MatrixSolve([x + x * x, 0 * x], x)", RunError, "singular"),
        ("MatrixInverse([[1, 2], [2, 4]])", InputError, "singular"),
        ("MatrixTriangularSolve(x - 5, x)", RunError, "its diagonal holds a 0"),
        ("Cholesky(x)", RunError, "not positive definite"),
        ("Cholesky(x[:2])", InputError, "square matrices"),
        ("MatrixSolve(x, x[:2])", InputError, "'rhs' has shape"),
        ("Gradient(Qr(x[:, :2], true), x)", InputError, "no gradient with 'full_matrices'"),
        ("Gradient(Svd(x[:, :1], true, true).u, x)", InputError, "differ by more than 1"),
        ("BitwiseAnd(x, 1)", InputError, "expected integers"),
        ("RFFT(x, 0)", InputError, "cannot transform"),
        ("CTCLoss(x[:, None], [[0, 0]], [2], [3])", InputError, r"label 2 is not in \[0, 2\)"),
        ("CTCLoss(x[:, None], [[0, 0], [0, 1]], [0, 1], [1])", RunError, "more labels than times"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        evaluate(call, x=np.arange(1.0, 10).reshape(3, 3))
