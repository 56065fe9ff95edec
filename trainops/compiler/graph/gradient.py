"""Reverse-mode differentiation, which adds its work to the graph as ordinary nodes."""

import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence

from trainops.base.dtypes import is_inexact
from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Rule, current
from trainops.compiler.graph.control import is_for_other_mode, or_zero, unguarded
from trainops.compiler.graph.derivatives import backward
from trainops.compiler.graph.elementwise import full_like
from trainops.compiler.graph.nodes import Guard, Tensor, bound
from trainops.compiler.graph.rows import Rows, join, segment_sum, sparse_rows
from trainops.compiler.graph.state import State
from trainops.errors import InputError


def with_gradient(
    result: Tensor, inputs: Sequence[Tensor], rule: Callable[[Tensor], Sequence[Tensor | None]]
) -> Tensor:
    """`result`, whose gradient reaches `inputs` through `rule` instead of through its own nodes."""
    graph = current()
    marked = graph.alias(result, identity=object())
    graph.rules[marked] = Rule(tuple(inputs), functools.cache(rule))
    return marked


def stop_gradient(x: Tensor) -> Tensor:
    return with_gradient(x, [], lambda g: [])


def gradient(y: Tensor, x: Tensor | State) -> Tensor | None:
    """The gradient of the sum of `y`, or None if `y` does not depend on `x`.

    For a variable it covers every version that `y` read. Calls for one `y` share their work.
    """
    graph = current()
    guard = graph.guard | y.guard
    if (y, guard) not in graph.backward_passes:
        graph.backward_passes[y, guard] = _Tape(y).adjoint
    targets = graph.versions[x] if isinstance(x, State) else [x]
    with graph.under(guard):
        total = _add([g for g in map(graph.backward_passes[y, guard], targets) if g is not None])
        return None if total is None else _widened_to(total, guard)


def _sources(tensor: Tensor) -> Sequence[Tensor]:
    if rule := current().rules.get(tensor):
        return rule.inputs
    return () if isinstance(tensor.node.primitive, p.Update) else tensor.node.inputs


def live_sources(y: Tensor) -> set[Tensor]:
    """What the gradient of `y` reaches, apart from branches that a constant condition rules out."""
    graph, found, pending = current(), {y}, [y]
    dead = {graph.never} - graph.guard - y.guard
    while pending:
        node = (user := pending.pop()).node
        is_shortcut = isinstance(node.primitive, p.Alias) and isinstance(node.primitive.identity, Tensor)
        for source in node.inputs if is_shortcut else _sources(user):
            if is_inexact(source.dtype) and source not in found and not dead & source.guard:
                found.add(source)
                pending.append(source)
    return found


def _widened_to(g: Tensor, guard: Guard) -> Tensor:
    """A gradient for every step where `guard` holds: zero, or with no rows, where it had no value."""
    if g.guard <= guard or not (rows := sparse_rows(g)):
        return or_zero(g, guard)
    graph, length = current(), rows.indices.shape[0]
    count = or_zero(graph.alias(layout.length_tensor(length), guard=g.guard), guard)
    extent = graph.extent(bound(length), count)
    indices, values = (layout.narrow(unguarded(x, guard), 0, 0, extent) for x in rows)
    return segment_sum(Rows(indices, values), g.shape[0], sparse=True)


def _add(parts: list[Tensor]) -> Tensor | None:
    """The sum of gradients, which stays sparse if they all are.

    It keeps the conditions that they share, so that the rest of a branch not taken is skipped too.
    """
    if len(parts) <= 1:
        return parts[0] if parts else None
    shared = frozenset.intersection(*(part.guard for part in parts))
    parts = [_widened_to(part, shared) for part in parts]
    rows = [each for part in parts if (each := sparse_rows(part))]
    if len(rows) == len(parts):
        return segment_sum(join(rows), parts[0].shape[0], sparse=True)
    return functools.reduce(operator.add, parts)


class _Tape:
    """What `y` was computed from, and those of the gradients that have been asked for."""

    def __init__(self, y: Tensor) -> None:
        self._graph, self._y = current(), y
        self.guard = self._graph.guard | y.guard
        self._adjoints: dict[Tensor, Tensor | None] = {y: full_like(y, 1)}
        self._users: dict[Tensor, list[tuple[Tensor, int]]] = defaultdict(list)
        pending = [y]
        while pending:
            user = pending.pop()
            for position, source in enumerate(_sources(user)):
                if is_inexact(source.dtype):
                    if source not in self._users:
                        pending.append(source)
                    self._users[source].append((user, position))

    @functools.cached_property
    def _live(self) -> set[Tensor]:
        return live_sources(self._y)

    def adjoint(self, target: Tensor) -> Tensor | None:
        between, pending = set(), [target]
        while pending:
            tensor = pending.pop()
            if tensor not in between and tensor not in self._adjoints:
                between.add(tensor)
                pending.extend(user for user, _ in self._users.get(tensor, ()))
        for tensor in sorted(between, key=lambda each: -each.node.position):
            parts = (self._contribution(user, position) for user, position in self._users.get(tensor, ()))
            with self._graph.at(tensor.node.site._replace(backward=True)):
                self._adjoints[tensor] = _add([part for part in parts if part is not None])
        return self._adjoints[target]

    def _contribution(self, user: Tensor, position: int) -> Tensor | None:
        graph, node, g = self._graph, user.node, self._adjoints[user]
        source = _sources(user)[position]
        if g is None or is_for_other_mode((guard := g.guard | node.guard | source.guard) - self.guard):
            return None
        with graph.at(node.site._replace(backward=True)), graph.under(guard | self.guard):
            try:
                if "c" in (user.dtype.kind, source.dtype.kind):
                    raise InputError("gradients of complex numbers are not supported")
                rule = graph.rules.get(user)
                part = rule.backward(g)[position] if rule else backward(node, position, g)
            except InputError as error:
                if source not in self._live:
                    return None
                raise InputError(f"{error} (used in '{node.site.entry}', {node.site.place})") from None
            return part if part is None or part.guard >= graph.guard else graph.alias(part)
