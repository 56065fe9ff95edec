"""A plan that applies every scalar operation and cast to awkward values of one dtype."""

import numpy as np

from trainops.base import dtypes
from trainops.base.dtypes import BOOL, is_float
from trainops.compiler.graph.sites import Site
from trainops.compiler.plan.instructions import Access, Buffer, Instruction, Loop, Plan
from trainops.compiler.scalar.formula import trace
from trainops.compiler.scalar.functions import NAMES
from trainops.compiler.scalar.reference import OPERATIONS

REAL_TYPES = [name for name in dtypes.NAMES if not name.startswith("complex")]

_BITWISE = {"not", "and", "or", "xor"}
_ORDER = {"eq", "ne", "lt", "le", "max", "min", "where"}
_ON_INTEGERS = _BITWISE | _ORDER | {"neg", "abs", "add", "sub", "mul", "div", "rem", "pow", "shr"}
_BINARY = _ORDER | {"add", "sub", "mul", "div", "rem", "pow", "atan2", "and", "or", "xor", "shr"}


def _awkward(dtype):
    if dtype == BOOL:
        return np.array([False, True])
    if not is_float(dtype):
        limits = np.iinfo(dtype)
        values = [0, 1, 2, 3, 7, 33, 64, 100, -1, -2, -7, limits.min, limits.max, limits.max // 3]
        return np.array([x for x in values if x >= limits.min], dtype)
    sizes = [0, 0.1, 0.5, 1, 1.5, 2.5, 1 + 2**-8, 1 + 2**-11, 7.3, 255.5, 6e4, 2**31, 2**63, 2**64]
    sizes += [3e-8, 1e-5, 1e-40, 1e-310, 3e38, np.inf]
    with np.errstate(over="ignore"):
        return np.array([*sizes, *np.negative(sizes), np.nan]).astype(dtype)


def every_operation(name):
    """The plan, and its arrays. Each result is in the array named after its operation or target dtype."""
    dtype = dtypes.named(name)
    ops = (OPERATIONS.keys() | NAMES) - _BITWISE - {"shr"} if is_float(dtype) else _ON_INTEGERS
    ops = sorted(_BITWISE | _ORDER if dtype == BOOL else ops)
    targets = [target for target in REAL_TYPES if target != name]

    def results(x, y):
        operands = {op: (x, y) if op in _BINARY else (x,) for op in ops} | {"where": (x < y, x, y)}
        return [*(x.apply(op, *operands[op]) for op in ops), *(x.cast(dtypes.named(t)) for t in targets)]

    formula, values = trace(results, [dtype, dtype]), _awkward(dtype)
    count, source = len(values), Buffer(dtype, len(values), "values")
    outputs = [
        Buffer(formula.terms[result].dtype, count**2, key)
        for key, result in zip([*ops, *targets], formula.results, strict=True)
    ]
    loads = Access(source, 0, (1, 0)), Access(source, 0, (0, 1))
    loop = Loop((count, count), formula, loads, tuple(Access(x, 0, (count, 1)) for x in outputs))
    arrays = {"values": values} | {x.name: np.zeros(x.size, x.dtype) for x in outputs}
    return Plan([Instruction(loop, (), Site())]), arrays
