"""Copying the short transcendental functions into a loop's formula. The others stay calls."""

import functools

from trainops.base.dtypes import FLOAT32, is_float
from trainops.compiler.scalar.formula import Formula, Scalar, Tracer
from trainops.compiler.scalar.functions import SHORT


@functools.lru_cache(1024)
def expanded(formula: Formula) -> Formula:
    tracer = Tracer()
    values: list[Scalar] = []
    for term in formula.terms:
        args = [values[i] for i in term.args]
        if term.op in SHORT and is_float(term.dtype) and term.dtype.itemsize <= 4:
            values.append(SHORT[term.op](args[0].cast(FLOAT32)).cast(term.dtype))
        else:
            values.append(tracer.term(term.op, term.dtype, args, term.value))
    return tracer.finish([values[i] for i in formula.results])
