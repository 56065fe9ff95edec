"""Each op of floats at zeros, ties and the ends of domains. record_special_points.py asks TensorFlow."""

import re

import numpy as np

from tests.interop.tensorflow import op_cases
from tests.reference import elementwise, layers, mathematics, networks, tensors, updates
from tests.reference.case import F32, F64, Case, EachStep, Var

ORDINARY = [
    case
    for module in (updates, elementwise, tensors, layers, mathematics, networks, op_cases)
    for case in module.CASES
]

WITHOUT_A_GRADIENT = {"Assert", "KeyMatches", "Unique"}

POINTS = np.array([0, 1, -1, 0.5, 6, -2])
_ZEROS_TIES_AND_A_MIX = ([0], [1], [0, 1, 1, -1, 0, 6, 0.5])

# These meet every combination of POINTS, each in an element of its own.
_ELEMENTWISE = {case.op for case in elementwise.CASES} - {"AddN", "Select", "SelectV2"} | {
    *["Acosh", "Asinh", "Atanh", "Digamma", "Erfc", "Erfinv", "Lgamma", "Silu", "Xdivy", "Xlog1py"],
    *["EluGrad", "InvGrad", "LeakyReluGrad", "ReciprocalGrad", "Relu6Grad", "ReluGrad", "RsqrtGrad"],
    *["SeluGrad", "SigmoidGrad", "SoftplusGrad", "SoftsignGrad", "SqrtGrad", "TanhGrad"],
}
# These have no result, or many, at a singular matrix, so theirs is shifted along its diagonal.
_OF_REGULAR_MATRICES = {"Cholesky", "MatrixInverse", "MatrixSolve", "MatrixTriangularSolve", "Qr", "Svd"}


def _is_float(x):
    return isinstance(x, np.ndarray) and x.dtype in (F32, F64) and x.size > 0


def _at_special_points(case):
    names = [name for name, x in case.arguments.items() if _is_float(x)]
    if case.op in _ELEMENTWISE:
        grid = np.meshgrid(*[POINTS] * len(names))
        changed = {name: EachStep(x.reshape(1, -1)) for name, x in zip(names, grid, strict=True)}
        return Case(case.op, **case.arguments | changed)

    def moved(x, shift):
        if isinstance(x, list):
            return [moved(each, shift + i) for i, each in enumerate(x)]
        if not _is_float(x):
            return x
        points = np.array([np.resize(np.roll(each, shift), x.shape) for each in _ZEROS_TIES_AND_A_MIX])
        if case.op in _OF_REGULAR_MATRICES and not shift:
            points = points + np.eye(*x.shape[-2:]) * 20 * np.arange(1, x.shape[-1] + 1)
        # A mix would not be the result of pooling the other input.
        return EachStep(points[: 2 if "orig_output" in names else 3].astype(x.dtype))

    return Case(case.op, **{name: moved(x, i) for i, (name, x) in enumerate(case.arguments.items())})


def differentiated(case, results):
    """The results that count: not statistics, the gradient that comes with a loss, or singular vectors."""
    if case.op == "Switch":
        return [results[int(case.arguments["pred"])]]
    return results[:1] if re.fullmatch(r"FusedBatchNorm(V.)?|CTCLoss|Svd|.*Entropy.*", case.op) else results


def incoming(case, result):
    weights = np.resize([1.5] if case.op in _ELEMENTWISE else [1.5, -2, 0, 0.25, 1], result.shape)
    return weights * (1 - 0.5j) if result.dtype.kind == "c" else weights


def _plainest_cases():
    found = {}
    for case in sorted(ORDINARY, key=lambda case: (not case.smooth, case.arguments.get("DstT", F64) != F64)):
        if any(map(_is_float, case.arrays)) and not any(isinstance(x, Var) for x in case.arguments.values()):
            found.setdefault(case.op, case)
    return [case for case in found.values() if case.op not in WITHOUT_A_GRADIENT]


CASES = [_at_special_points(case) for case in _plainest_cases()]
