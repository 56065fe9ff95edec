"""`Scan`: a function applied along an axis, with values carried from each slice to the next."""

from collections.abc import Sequence
from typing import Any

from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.alerts import require
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.control import holds, unguarded
from trainops.compiler.graph.elementwise import cast, common_type
from trainops.compiler.graph.hoisting import Loop
from trainops.compiler.graph.loops import at, before_and_after, body_between, hole, slice_of
from trainops.compiler.graph.nodes import Node, Tensor, show
from trainops.compiler.graph.rows import as_integers
from trainops.compiler.graph.state import State
from trainops.compiler.scalar.algebra import where
from trainops.errors import InputError
from trainops.ops.registry import Parameter, op
from trainops.ops.values import Outputs, Subroutine, Value, bare, spanning, to_tensor

# A first value such as 0 grows to the type of its result, and may grow again with the other carries.
_MOST_TRACES = 4


@op(
    "output last",
    parameters=[
        Parameter("F", Subroutine),
        Parameter("init", Any),
        Parameter("xs", Tensor),
        Parameter("rest", Any, None, rest=True),
        Parameter("axis", int, 0, named=True),
        Parameter("reverse", bool, False, named=True),
        Parameter("lengths", Tensor, None, named=True),
        Parameter("key", str, None, named=True),
    ],
)
def Scan(
    F: Subroutine,
    init: Value,
    xs: Tensor,
    rest: Value = None,
    axis: int = 0,
    reverse: bool = False,
    lengths: Tensor | None = None,
    key: str | None = None,
) -> Outputs:
    """Calls `F(carry, x, *rest)` for each slice `x` of `xs` along `axis`, and stacks the carries along it.

    `last` is the final carry. If `init` is a list, F takes and returns that many carries, and the outputs
    are lists. With `reverse` it starts from the end. A row's carry stays as it is beyond its `lengths`.
    """
    graph, axis = current(), layout.axis_of(axis, xs.rank)
    init = bare(init)
    several = isinstance(init, list)
    if not (firsts := [to_tensor(each) for each in (init if several else [init])]):
        raise InputError("'init' is an empty list")
    rest = [] if rest is None else rest if isinstance(rest, list) else [rest]
    with graph.under(graph.guard.union(*(x.guard for x in firsts))):
        body = _Body(F, layout.move_axis(xs, axis, 0), rest, key, several)
        firsts = body.trace(firsts)
        if lengths is not None:
            body.hold_beyond(lengths)
        node = body.finish(firsts, reverse)
        scan = node.primitive
        assert isinstance(scan, p.Scan)
        with graph.under(node.guard):
            stacks = [
                layout.move_axis(before_and_after(x, scan)[1], 0, min(axis, x.rank - 1)) for x in node.outputs
            ]
            lasts = [at(x, scan.ends[1]) for x in node.outputs]
    values = {"output": stacks if several else stacks[0], "last": lasts if several else lasts[0]}
    return Outputs("Scan", values, body.variables)


class _Body:
    """F, traced on holes."""

    def __init__(self, F: Subroutine, xs: Tensor, rest: list[Value], key: str | None, several: bool) -> None:
        self._F, self._rest, self._key, self._several = F, rest, key, several
        times = layout.iota(layout.fixed(xs.shape[0]))
        self._x, self._time = slice_of(xs), slice_of(times)
        self._sequences = {self._x: xs, self._time: times}
        self._first_effect = len(current().effects)

    def trace(self, firsts: list[Tensor]) -> list[Tensor]:
        """Returns the first values, in the types that the carries settle on."""
        graph, draws = current(), current().draws.copy()
        for _ in range(_MOST_TRACES):
            del graph.effects[self._first_effect :]
            graph.draws = draws.copy()
            self._carries = [hole(x) for x in firsts]
            with graph.within(graph.scope._replace(passes=(*graph.scope.passes, self._time))):
                results = self._call()
            self._require_steady_shapes(results)
            grown = [_grown(first, result) for first, result in zip(firsts, results, strict=True)]
            if grown == firsts:
                self._results = [_fitted(x, carry) for x, carry in zip(results, self._carries, strict=True)]
                return firsts
            firsts = grown
        raise InputError(
            f"the carry keeps growing, to {firsts[0]}: {self._F.callee.name} must keep its shape"
        )

    def _require_steady_shapes(self, results: list[Tensor]) -> None:
        for x in (x for x in results if x.counts()):
            counts = list(x.counts())
            if not body_between({*self._carries, *self._sequences}, counts).varying.isdisjoint(counts):
                raise InputError(
                    f"{self._F.callee.name} returns {x}, whose length may differ from slice to slice, but a "
                    "carry keeps one shape. Reduce that axis, or fix its length, as x[i] and Slice do"
                )

    def _call(self) -> list[Tensor]:
        callee, count = self._F.callee, len(self._carries)
        takes_each = callee.parameter_at(count + len(self._rest)) is not None
        carries = self._carries if takes_each or not self._several else [list(self._carries)]
        outputs = self._F(callee.match([*carries, self._x, *self._rest], {}), self._key)
        self.variables = {name: x for name, x in outputs.members.items() if isinstance(x, State)}
        if not self._several:
            return [to_tensor(outputs)]
        results = first if isinstance(first := bare(outputs), list) else list(outputs.values.values())
        if len(results) != count:
            raise InputError(f"'init' has {count} carries, but {callee.name} returns {len(results)}")
        return [to_tensor(each) for each in results]

    def hold_beyond(self, lengths: Tensor) -> None:
        steps = self._sequences[self._time].shape[0]
        lengths = as_integers(lengths, "a length")
        message = f"is not between 0 and the {steps} slices"
        wrong = (lengths < 0) | (lengths > layout.length(steps))
        check = require(
            ~wrong, lambda values, flags: f"the length {values[flags].flat[0]} {message}", lengths, wrong
        )
        running = self._time < current().alias(lengths, *check)
        for i, carry in enumerate(self._carries):
            if carry.shape[: lengths.rank] != lengths.shape and not carry.counts():
                raise InputError(
                    f"'lengths' has shape {show(lengths.shape)}, but a carry has {show(carry.shape)}"
                )
            self._results[i] = where(spanning(running, carry.rank), self._results[i], carry)

    def finish(self, firsts: Sequence[Tensor], reverse: bool) -> Node:
        graph, name = current(), self._F.callee.name
        effects = graph.effects[self._first_effect :]
        for node in effects:
            if isinstance(node.primitive, p.Update) and not node.primitive.states[0].transient:
                changed = node.primitive.states[0].name
                raise InputError(f"{name} changes '{changed}', but in a loop only carries can change")
        tokens = [node.outputs[0] for node in effects]
        varying = body_between({*self._carries, *self._sequences}, [*self._results, *tokens]).varying
        checks = [x for x in tokens if x in varying and not isinstance(x.node.primitive, p.Update)]
        conditions = graph.guard.union(*(x.guard for x in self._results))
        guard = conditions - varying
        if guard != conditions:
            message = f"{name} gave no value for a slice; use Merge or SelectV2 after a 'when'"
            checks += require(holds(conditions - guard), lambda: message)
            self._results = [unguarded(x, guard) for x in self._results]
        with graph.under(guard):
            loop = Loop(dict(zip(self._carries, firsts, strict=True)), self._sequences, self._results)
            if graph.training:
                loop.keep_products()
            node = loop.build(reverse=reverse, checks=checks)
        graph.effects[self._first_effect :] = [x.node for x in tokens if x not in varying]
        if checks:
            graph.effects.append(node)
        return node


def _grown(first: Tensor, result: Tensor) -> Tensor:
    """The first value in the dtype and the shape in which it meets the result."""
    try:
        dtype, weak = common_type([first, result])
        shape = layout.broadcast_shape([first.shape, result.shape])
    except InputError:
        raise InputError(f"the carry starts as {first}, and comes back as {result}") from None
    return layout.broadcast(cast(first, dtype, weak=weak), shape)


def _fitted(result: Tensor, carry: Tensor) -> Tensor:
    return layout.broadcast(cast(result, carry.dtype, weak=carry.weak), carry.shape)
