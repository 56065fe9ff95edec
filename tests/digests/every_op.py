"""One spec with every op of floats, and its gradient."""

import zlib
from collections import defaultdict

import numpy as np

from tests.ops.support import Writer
from tests.reference.case import BF16, F16, F32, F64, Case, Draws, EachStep, Var
from tests.reference.special_points import ORDINARY
from trainops.base.dtypes import is_float
from trainops.spec.catalogue import OPS

FLOATS = [F32, F64, F16, BF16]
# `check` names these.
BY_LAPACK = {"Cholesky", "MatrixInverse", "MatrixSolve", "MatrixTriangularSolve", "Qr", "Svd"}
NO_GRADIENT = {"Assert", "KeyMatches", "Unique"}
_OF_A_FIXED_TYPE = {"ResizeBilinearGrad": "grads", "Cast": "DstT"}

_DRAWS = "[70], {type}"
_SAMPLES = "[[3], [40]], 1, 30, true, 1000"
# Ops without a recorded case, on {x} of shape [9, 5] and of the float type {type}.
BY_HAND = {
    "AUC": "AUC({x}[:, 0] > 0, {x}[:, 1], Abs({x}[:, 2]))",
    "AveragePrecision": "AveragePrecision({x}[:, 0] > 0, {x}[:, 1], Abs({x}[:, 2]))",
    "ConfusionMatrix": "ConfusionMatrix({x}[:, 0] > 0, {x}[:, 1] > 0, 2, Abs({x}[:, 2]))",
    "F1": "F1({x}[:, 0] > 0, {x}[:, 1] > 0, Abs({x}[:, 2]))",
    "R2": "R2({x}[:, 0], {x}[:, 1], Abs({x}[:, 2]))",
    "CastLike": "CastLike(1.1, {x})",
    "Dropout": "Gradient(Square(Dropout({x}, 0.3)), {x})",
    "Scan": "Gradient(Square(Scan(Mul, {x}[0], {x})), {x})",
    "Multinomial": "Multinomial({x}, 7)",
    "RandomShuffle": "RandomShuffle({x})",
    **{op: f"{op}({_DRAWS})" for op in ("RandomUniform", "RandomStandardNormal", "TruncatedNormal")},
    **{
        op: f"{op}({_SAMPLES}).sampled_expected_count"
        for op in ("UniformCandidateSampler", "LogUniformCandidateSampler")
    },
    "RFFT": "RFFT({x}, 5)",
    "Real": "Gradient(Square(Real(RFFT({x}, 70))), {x})",
    "Imag": "Gradient(Square(Imag(RFFT({x}, 5))), {x})",
    "ComplexAbs": "Gradient(Square(ComplexAbs(RFFT({x}, 5))), {x})",
    "IRFFT": "Gradient(Square(IRFFT(RFFT({x}, 5), 8)), {x})",
}


def _plainest_cases():
    found = {}
    for case in sorted(ORDINARY, key=lambda case: not case.smooth):
        kinds = [x.dtype for x in case.arrays if x.size]
        if any(map(is_float, kinds)) and not any(dtype.kind == "c" for dtype in kinds):
            found.setdefault(case.op, case)
    return {op: case for op, case in sorted(found.items()) if op not in BY_LAPACK | BY_HAND.keys()}


CASES = _plainest_cases()


def _retyped(x, dtype):
    if isinstance(x, list):
        return [_retyped(each, dtype) for each in x]
    if isinstance(x, Var | EachStep):
        return type(x)(_retyped(x.array, dtype))
    if isinstance(x, np.dtype) and is_float(x):
        return dtype
    return x.astype(dtype) if isinstance(x, np.ndarray) and is_float(x.dtype) else x


class EveryOp(Writer):
    """In the four turns, each op meets the four float types. `names` are each op's outputs and variables."""

    def __init__(self, turn, ops=(*CASES, *BY_HAND)):
        super().__init__()
        self.names = defaultdict(list)
        for op in ops:
            dtype = FLOATS[(zlib.crc32(op.encode()) + turn) % len(FLOATS)]
            self._inputs = []
            expressions = self._by_hand(op, dtype) if op in BY_HAND else self._recorded(CASES[op], dtype)
            self.names[f"{op} {dtype.name}"] = list(map(self.fetch, expressions))

    def tensor(self, array):
        name = self.hold(array)
        self._inputs += [name] * is_float(array.dtype)
        return name

    def _by_hand(self, op, dtype):
        # Random draws follow from the entry's name.
        self.ops[f"of{op}"] = BY_HAND[op].format(x=self.hold(Draws(0)(9, 5, dtype=dtype)), type=dtype.name)
        return [f"of{op}"]

    def _recorded(self, case, dtype):
        kept = _OF_A_FIXED_TYPE.get(case.op)
        arguments = {key: x if key == kept else _retyped(x, dtype) for key, x in case.arguments.items()}
        results = self.call(Case(case.op, **arguments))
        if OPS[case.op].stateful or case.op in NO_GRADIENT:
            return results
        y = self.define(f"Square(Cast({results[0]}, {dtype.name}))")
        return [*results, *(f"Gradient({y}, {x})" for x in self._inputs)]

    @property
    def spec(self):
        return {"variables": self.variables, "ops": self.ops, "outputs": self.outputs}
