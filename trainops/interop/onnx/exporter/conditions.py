"""Whether an output has a value for all data, as that of a `Merge` of both sides of a `Switch` has."""

import functools

import numpy as np

from trainops.base.dtypes import Array
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.nodes import Guard, Tensor
from trainops.compiler.scalar.reference import OPERATIONS

_CONNECTIVES = ("and", "or", "not")
_MOST_TESTS = 20


def always_holds(guard: Guard) -> bool:
    """By a truth table, with an axis for each test of the data. Any beyond the limit count as undecided."""
    tests: list[Tensor] = []

    @functools.cache
    def table(x: Tensor) -> Array:
        if x.value is not None:
            return x.value
        match x.node.primitive:
            case p.Alias():
                return table(x.node.inputs[0])
            case p.Map(op) if op in _CONNECTIVES:
                return OPERATIONS[op](*map(table, x.node.inputs))
        tests.append(x)
        return np.array([False, True]).reshape(2, *[1] * min(len(tests), _MOST_TESTS))

    return all(table(x).all() for x in guard) and len(tests) <= _MOST_TESTS
