"""A step over all the rows, as the work of one batch in each pass over them."""

from collections.abc import Sequence

from trainops.compiler.graph import layout
from trainops.compiler.graph.control import update
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.nodes import Node, Tensor, bounds
from trainops.compiler.graph.partition import Part, Partition, Share
from trainops.compiler.graph.primitives import Stored
from trainops.compiler.graph.state import State
from trainops.compiler.plan.fusion import prune
from trainops.compiler.scalar.reference import identity
from trainops.tracing.step import TracedStep


class NeedsOneBatch(Exception):
    """Parts whose lengths depend on the data cannot be gathered across batches."""


class Passes:
    """The graph of one batch of `size` rows: the updates of each pass, and then the outputs.

    The outputs that are `direct` are gathered states as they stand.
    """

    def __init__(self, whole: TracedStep, total: int, size: int) -> None:
        assert whole.rows is not None
        self.graph = graph = Graph(whole.graph.float_dtype)
        self.effects: list[list[Node]] = []
        self.size, self._total = size, total
        self._of_rows: set[State] = set()
        wanted = list(whole.outputs.values())
        needed = [
            x.node for output in wanted for x in (output, *output.guard, *output.counts()) if x.value is None
        ]
        with graph.building():
            first = graph.tick("first")
            share = Share(total, size, first, layout.iota(size) + first, self._combine, wide=True)
            results = Partition(prune(needed), whole.rows, share).finish(wanted)
        self.outputs = dict(zip(whole.outputs, results, strict=True))
        self.direct = {
            name: source.state
            for name, x in self.outputs.items()
            if not x.guard
            and isinstance(source := x.unaliased().node.primitive, Stored)
            and source.state in graph.states.values()
        }

    @property
    def is_row_by_row(self) -> bool:
        """Whether each output has a row for each of the data, which comes from that row alone."""
        states = [self.direct.get(name) for name in self.outputs]
        return len(self.effects) == 1 and all(
            state and state in self._of_rows and state.shape[0] == self._total for state in states
        )

    def _combine(self, parts: Sequence[Part]) -> list[Tensor]:
        graph, wholes = self.graph, []
        for kind, x, shape, _ in parts:
            if any(not isinstance(dim, int) for dim in shape):
                raise NeedsOneBatch
            start = 0 if kind == "rows" else identity(kind, x.dtype)
            key = f"_trainops/gathered/{len(graph.states)}"
            state = graph.declare(State(key, x.dtype, bounds(shape), start, transient=True))
            wholes.append(graph.read(state))
            if kind == "rows":
                self._of_rows.add(state)
                places = layout.iota(x.shape[0]) + graph.tick("first") * (state.shape[0] // self._total)
                update([state], lambda _, new: [new], [x], indices=places, distinct=True)
            else:
                update([state], lambda old, new, kind=kind: [old.apply(kind, old, new)], [x])
        self.effects.append(graph.effects)
        graph.effects = []
        return wholes
