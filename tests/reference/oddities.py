"""Each op with odd arguments, and in unusual dtypes. record_oddities.py asks which TensorFlow computes."""

import numpy as np

from tests.reference.case import Case, EachStep, Var
from tests.reference.special_points import ORDINARY

DTYPES = ["bool", "int8", "uint64", "complex64"]
ODD = {
    "empty": np.zeros(0),
    "five axes": np.ones((2, 1, 1, 1, 3)),
    "flags": np.array([True, False]),
    "imaginary": np.array(1j),
    "bytes": np.ones(4, "uint8"),
    "negative": -7,
    "zero": 0,
    "vast": 2**62,
    "nan": np.nan,
    "negatives": [-1, -1],
}


def _changed(case, change):
    def visit(x):
        if isinstance(x, list):
            return list(map(visit, x))
        return Var(visit(x.array)) if isinstance(x, Var) else change(x)

    return Case(case.op, **{name: visit(x) for name, x in case.arguments.items()})


def _first_step(x):
    return x.array[0, ...] if isinstance(x, EachStep) else x


EXAMPLES = {case.op: _changed(case, _first_step) for case in reversed(ORDINARY)}


def _in_dtype(case, dtype):
    def ones(x):
        return np.ones(x.shape, dtype) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x

    return _changed(case, ones)


def variations(case):
    """The case with ones of each dtype for its floats, and with each odd value for each plain argument.

    Each is under the name of that dtype or value, and the op's name with that of the argument.
    """
    found = {}
    if any(x.dtype.kind == "f" for x in case.arrays):
        found = {(dtype, case.op): _in_dtype(case, dtype) for dtype in DTYPES}
    for name, x in case.arguments.items():
        if "Apply" not in case.op and not isinstance(x, Var | str | np.dtype):
            for label, odd in ODD.items():
                found[label, f"{case.op}.{name}"] = Case(case.op, **case.arguments | {name: odd})
    return found
