"""Reverse-mode differentiation, which adds its work to the graph as ordinary nodes."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from trainops.base.dtypes import is_inexact
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Rule, current
from trainops.compiler.graph.control import is_for_other_mode
from trainops.compiler.graph.derivatives import backward
from trainops.compiler.graph.elementwise import full_like, literal
from trainops.compiler.graph.hoisting import Later
from trainops.compiler.graph.loop_gradient import through_loop
from trainops.compiler.graph.nodes import Node, Tensor
from trainops.compiler.graph.state import State
from trainops.compiler.graph.sums import sum_of_gradients, widened_to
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
        total = _sum(map(graph.backward_passes[y, guard], targets))
        return None if total is None else widened_to(total, guard)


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


def _sum(parts: Iterable[Tensor | None]) -> Tensor | None:
    present = [part for part in parts if part is not None]
    return sum_of_gradients(present) if present else None


def _pull_back(
    seeds: Sequence[tuple[Tensor, Tensor]], leaves: Collection[Tensor]
) -> Callable[[Tensor], Tensor | None]:
    tape = _Tape(with_gradient(literal(0.0), [x for x, _ in seeds], lambda _: [g for _, g in seeds]), leaves)
    return lambda leaf: None if (g := tape.adjoint(leaf)) is None else widened_to(g, tape.guard)


class _Tape:
    """What `y` was computed from, as far as `leaves`, and those of the gradients that have been asked for."""

    def __init__(self, y: Tensor, leaves: Collection[Tensor] = ()) -> None:
        self._graph, self._y = current(), y
        self.guard = self._graph.guard | y.guard
        self._adjoints: dict[Tensor, Tensor | None] = {y: full_like(y, 1)}
        self._users: dict[Tensor, list[tuple[Tensor, int]]] = defaultdict(list)
        self._loops: dict[Node, tuple[Tensor, Mapping[int, Later | InputError]]] = {}
        pending = [y]
        while pending:
            user = pending.pop()
            for position, source in enumerate(_sources(user)):
                if is_inexact(source.dtype):
                    if source not in self._users and source not in leaves:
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
                self._adjoints[tensor] = _sum(parts)
        return self._adjoints[target]

    def _contribution(self, user: Tensor, position: int) -> Tensor | None:
        graph, node, g = self._graph, user.node, self._adjoints[user]
        source = _sources(user)[position]
        if g is not None and isinstance(node.primitive, p.Scan):
            return self._through_loop(user, position)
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

    def _through_loop(self, user: Tensor, position: int) -> Tensor | None:
        """One loop serves the gradients of all the outputs, so just one of them passes its result on."""
        graph, node = self._graph, user.node
        adjoints = [self._adjoints.get(x) for x in node.outputs]
        shared = frozenset.intersection(*(g.guard for g in adjoints if g is not None))
        if is_for_other_mode((guard := shared | node.guard) - self.guard):
            return None
        with graph.at(node.site._replace(backward=True)), graph.under(guard | self.guard):
            if node not in self._loops:
                adjoints = [g if g is None else widened_to(g, shared) for g in adjoints]
                self._loops[node] = user, through_loop(node, adjoints, _pull_back)
            passer, found = self._loops[node]
            if user is not passer or (part := found.get(position)) is None:
                return None
            if isinstance(part, InputError):
                raise part
            return graph.alias(part())
