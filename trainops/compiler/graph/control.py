"""Values that exist in some steps only, and updates of state."""

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

from trainops.base.dtypes import FLOAT32, FLOAT64, is_inexact
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Rule, Type, current
from trainops.compiler.graph.elementwise import full_like, literal, promote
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
    passed_over = [x for x in candidates if all(x is not each for _, each in possible)]
    values = _in_one_dtype([x for _, x in possible], passed_over)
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
        value = _still_depending(value, passed_over)
        guard = graph.guard_where(any_so_far[-1])
    return graph.alias(value, guard=guard), graph.alias(position, guard=guard)


def _in_one_dtype(possible: list[Tensor], passed_over: list[Tensor]) -> list[Tensor]:
    """Candidates that never have a value share in deciding the dtype, but cannot make it an error."""
    try:
        return promote(*possible, *passed_over)[: len(possible)]
    except InputError:
        return promote(*possible)


def _still_depending(value: Tensor, passed_over: list[Tensor]) -> Tensor:
    """`value`, with the gradients that it would have if only a step could tell that these have no value."""
    graph = current()
    others = tuple(x for x in passed_over if not is_for_other_mode(x.guard))
    if not others or not is_inexact(value.dtype):
        return value
    stand_in = graph.alias(full_like(value, 0), identity=object())
    graph.rules[stand_in] = Rule(others, lambda g: [full_like(x, 0) for x in others])
    return where(graph.never, stand_in, value)


def is_for_other_mode(guard: Guard) -> bool:
    """Whether a guard fails because of `training`."""
    return any(x.value is not None and not x.value and current().is_mode(x) for x in guard)


def flushed(slot: Scalar) -> Scalar:
    """A decaying slot would otherwise stick at a subnormal value, where arithmetic is slow."""
    return slot.apply("flush", slot) if slot.dtype in (FLOAT32, FLOAT64) else slot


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

    def stored(*scalars: Scalar) -> list[Scalar]:
        results = zip(states, rule(*scalars), strict=True)
        return [flushed(new) if state.flushed else new for state, new in results]

    formula = trace(stored, [x.dtype for x in inputs])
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
