"""Telling the variables that count from those that merely start at a whole number.

`t: 0` may be either. As a float32, a counter would stall at 2**24; as an int64, a weight could not move.
"""

from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import replace

import numpy as np

from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.state import State
from trainops.ops.values import Selection, Targets
from trainops.spec.model import Entry, Function, Variable
from trainops.spec.syntax import (
    Call,
    Chain,
    Expression,
    Literal,
    MappingOf,
    Name,
    callees_in,
    calls_in,
    names_in,
    walk,
)

_WHOLE_OPERATORS = ("AddV2", "Sub", "FloorDiv", "FloorMod")
# The kinds of argument that take a variable itself, and not just its value.
_WRITTEN = (State, Selection, dict[State, Tensor])
_DIFFERENTIATED = (Targets,)


def mark_counters(
    variables: Mapping[str, Variable], entries: Iterable[Entry], *, local: bool = False
) -> dict[str, Variable]:
    """A counter starts whole, some op changes it, and each that does so keeps it whole.

    `local` variables are a function's, which the functions that it calls cannot name.
    """
    counts: dict[str, bool] = {}
    for call, visible in _calls(entries, variables.keys(), None if local else set()):
        for key, argument in call.arguments.items():
            if call.op.parameters[key].kind in (_WRITTEN if call.op.stateful else _DIFFERENTIATED):
                for name in _variables_in(argument) & visible:
                    counts[name] = counts.get(name, True) and _counts(call, name)
    return {
        name: replace(variable, counter=counts.get(name, False) and _starts_whole(variable))
        for name, variable in variables.items()
    }


def _calls(
    entries: Iterable[Entry], visible: Set[str], seen: set[Function] | None
) -> Iterator[tuple[Call, Set[str]]]:
    """Each call in the entries and in their functions, with the variables that it can name."""
    parts = [part for entry in entries for part in (entry.value, entry.when)]
    yield from ((call, visible) for call in calls_in(*parts))
    for callee in callees_in(*parts):
        if seen is not None and isinstance(callee, Function) and callee.uses and callee not in seen:
            seen.add(callee)
            yield from _calls([*callee.ops.values(), *callee.returns.values()], callee.uses, seen)


def _variables_in(argument: Expression) -> frozenset[str]:
    keys = [key for each in walk(argument) if isinstance(each, MappingOf) for key, _ in each.pairs]
    return names_in(*keys or [argument])


def _starts_whole(variable: Variable) -> bool:
    return isinstance(variable.init, np.ndarray) and variable.init.dtype.kind == "i"


def _counts(call: Call, variable: str) -> bool:
    def is_whole(each: Expression) -> bool:
        match each:
            case Literal(number):
                return type(number) is int
            case Name(name):
                return name in ("step", variable)
            case Chain(_, rest):
                return all(op.name in _WHOLE_OPERATORS for op, _ in rest)
        return not isinstance(each, Call)

    value = call.arguments.get("value") or call.arguments.get("updates")
    return value is not None and not call.op.name.endswith("Div") and all(map(is_whole, walk(value)))
