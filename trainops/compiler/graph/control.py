"""Values that exist in some steps only, and updates of state."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import literal, promote
from trainops.compiler.graph.nodes import Guard, Tensor, show
from trainops.compiler.graph.state import State
from trainops.compiler.scalar.algebra import where
from trainops.compiler.scalar.formula import Scalar, trace
from trainops.errors import InputError

_LONGEST_GUARD = 16


def unguarded(x: Tensor, kept: Guard = frozenset()) -> Tensor:
    """`x` even in steps where it has no value. There it is garbage, which the caller must discard."""
    return x if x.guard <= kept else current().alias(x, guard=x.guard & kept)


def holds(guard: Guard) -> Tensor:
    """Whether all of a guard's conditions are true in this step."""
    graph = current()
    if graph.never in guard:
        return graph.never
    conditions = [unguarded(x) for x in sorted(guard, key=lambda x: x.node.position)]
    with graph.under(frozenset()):
        return functools.reduce(operator.and_, conditions) if conditions else literal(True)


def compact(guard: Guard) -> Guard:
    """An equal guard that is short: down a long chain of conditions, each node would list them all."""
    if len(guard) <= _LONGEST_GUARD or current().never in guard:
        return guard
    return frozenset({holds(guard)})


def or_zero(x: Tensor, kept: Guard) -> Tensor:
    """`x` in every step where `kept` holds, and zero in those where it would have no value."""
    if x.guard <= kept:
        return x
    return where(holds(x.guard - kept), unguarded(x, kept), 0)


def first_with_value(candidates: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The first candidate that has a value in this step, and its position."""
    graph = current()
    scope = graph.guard
    possible = [(i, x) for i, x in enumerate(candidates) if graph.never not in x.guard]
    possible = possible or [(0, candidates[0])]
    for _, x in possible:
        if x.shape != possible[0][1].shape:
            shapes = " and ".join(show(x.shape) for _, x in possible)
            raise InputError(f"its inputs must have the same number of axes, not shapes {shapes}")
    values = promote(*(x for _, x in possible))
    shared = frozenset.intersection(*(x.guard for x in values))
    with graph.under(scope | shared):
        present = [holds(x.guard - graph.guard) for x in values]
        any_so_far = list(itertools.accumulate(present, operator.or_))
        # Each has a value only when it is the one chosen, so that only it receives a gradient.
        values[1:] = (
            graph.alias(x, guard=x.guard | graph.guard_where(~earlier))
            for x, earlier in zip(values[1:], any_so_far, strict=False)
        )
        value, position = unguarded(values[-1], graph.guard), literal(possible[-1][0])
        for (i, _), x, has_value in reversed(list(zip(possible, values, present, strict=True))[:-1]):
            value = where(has_value, unguarded(x, graph.guard), value)
            position = where(has_value, i, position)
        guard = graph.guard_where(any_so_far[-1])
    return graph.alias(value, guard=guard), graph.alias(position, guard=guard)


def update(
    states: Sequence[State],
    rule: Callable[..., Sequence[Scalar]],
    operands: Sequence[Tensor] = (),
    *,
    indices: Tensor | None = None,
    indexed_axes: int = 1,
    distinct: bool = False,
) -> Tensor:
    """Set each element of `states` to `rule(*states, *operands)`, at every row or at checked `indices`.

    Returns the first state's new value, which has none in the steps where the update is skipped.
    """
    graph = current()
    if any(graph.never in guard for guard in (graph.guard, *(x.guard for x in operands))):
        return graph.alias(graph.read(states[0]), guard=frozenset({graph.never}))
    if len(set(states)) < len(states):
        raise InputError("one variable is given twice; a variable and its slots must all differ")
    inputs = [*map(graph.read, states), *operands]
    formula = trace(rule, [x.dtype for x in inputs])
    if indices is not None:
        inputs.append(indices)
    primitive = p.Update(formula, tuple(states), 0 if indices is None else indexed_axes, distinct)
    node = graph.add(primitive, inputs, *(Type(state.dtype, state.shape) for state in states))
    graph.effects.append(node)
    for state, version in zip(states, node.outputs, strict=True):
        version.guard = frozenset()  # A skipped update leaves the state as it was.
        graph.versions[state].append(version)
    return graph.alias(node.outputs[0], guard=node.guard)


def assign(state: State, value: Tensor) -> Tensor:
    """Overwrite a state with a value of its dtype, which is a scalar or has its shape."""
    return update([state], lambda _, new: [new], [value])
