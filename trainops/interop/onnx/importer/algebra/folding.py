"""Computing with constants while importing, by the very ops that a run would use."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trainops.base.dtypes import Array
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.elementwise import literal
from trainops.ops.values import convert_arguments
from trainops.spec.catalogue import OPS


def evaluate(name: str, arguments: Sequence[Any], settings: Mapping[str, Any]) -> Array | None:
    """The result of an op on arrays, numbers, texts and tuples of those, unless only a step can tell it."""
    graph, op = Graph(), OPS[name]

    def lifted(argument: Any) -> Any:
        if isinstance(argument, np.ndarray):
            return graph.constant(argument)
        if isinstance(argument, tuple):
            return [lifted(each) for each in argument]
        if isinstance(argument, np.dtype):
            return argument.name
        return literal(argument) if isinstance(argument, int | float) else argument

    with graph.building():
        given = {parameter: lifted(x) for parameter, x in op.match(arguments, settings).items()}
        value: Array | None = op.function(**convert_arguments(op, given)).value
        return value
