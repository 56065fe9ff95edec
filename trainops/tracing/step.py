"""Tracing one step of a spec, for one size of batch."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from trainops.base.dtypes import INT64
from trainops.checkpoint import Checkpoint
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.sites import Site
from trainops.compiler.graph.state import State
from trainops.data.loaded import Data
from trainops.errors import InputError
from trainops.ops.values import Outputs, Texts, Value, bare, to_tensor
from trainops.spec.model import Entry, Spec
from trainops.spec.parser import BUILT_IN
from trainops.spec.syntax import names_in
from trainops.tracing.feeds import feed_tensor
from trainops.tracing.frames import Frame, Trace
from trainops.tracing.restoring import mismatch_error
from trainops.tracing.variables import Shapeless, Variables


@dataclass
class Request:
    """What to trace: the `needed` names, and with `everything` all else that the data allows.

    A feed in `supplied` is what that function adds to the graph, and needs no data.
    """

    spec: Spec
    data: Data
    checkpoint: Checkpoint | None
    needed: Collection[str]
    outputs: Mapping[str, Entry]
    training: bool = True
    everything: bool = False
    trace_nan: bool = False
    supplied: Mapping[str, Callable[[], Value]] = field(default_factory=dict)


def any_rows(size: int) -> Tensor:
    """Row numbers that stay unknown, for a graph that is only to be inspected or partitioned."""
    return current().input("_trainops/rows", INT64, (size,))


class TracedStep:
    """The graph of a step whose batch has `size` rows. `number_rows` says which rows of the data."""

    def __init__(self, request: Request, size: int | None, number_rows: Callable[[int], Tensor]) -> None:
        spec, checkpoint = request.spec, request.checkpoint
        stored = checkpoint.entries if checkpoint else {}
        self.request = request
        self.graph = graph = Graph(
            spec.dtype,
            spec.seed,
            training=request.training,
            as_tensorflow=spec.semantics == "tensorflow",
            stored_dtype=lambda key: stored[key].dtype if key in stored else None,
        )
        trace = Trace(graph, Variables(checkpoint), request.trace_nan)
        trace.schema = {name: x for name, x in request.data.schema.items() if name in spec.feeds}
        self.texts: dict[str, tuple[str, ...]] = {}
        self._evaluator, self.values, self.layers = Frame(trace), trace.names, trace.layers
        with graph.building():
            self.rows = None if size is None else graph.alias(number_rows(size), identity="rows")
            self._add_feeds()
            self._add_variables()
            for name, entry in spec.ops.items():
                if name in request.needed or (request.everything and self._can_check(entry)):
                    self.values[name] = self._evaluator.entry(entry)
            found = {name: self._output(name, entry) for name, entry in request.outputs.items()}
        self.outputs = {name: x for name, x in found.items() if x is not None}

    def _can_check(self, entry: Entry) -> bool:
        """Whether an entry that nothing needs can be traced all the same, to find its mistakes."""
        uses = {name.partition(".")[0] for name in entry.uses}
        return not entry.stateful and all(name in self.values or name in BUILT_IN for name in uses)

    def _add_feeds(self) -> None:
        data, evaluator = self.request.data, self._evaluator
        for name, loaded in data.feeds.items():
            if name in self.request.supplied:
                continue
            with self.graph.at(Site(loaded.feed.place, name)):
                rows = self.rows if name in data.batched else None
                try:
                    value = feed_tensor(loaded, rows, changes=name in data.changing)
                except InputError as error:
                    origin = f" ({loaded.feed.file})" if loaded.feed.file else ""
                    raise InputError(f"{loaded.feed.place}: feed '{name}'{origin}: {error}") from None
                if name in self.request.needed:
                    # An infinity that the user wrote out is a mask, not an accident.
                    written = [value] if loaded.feed.plain and isinstance(value, Tensor) else []
                    evaluator.watch(value, "this feed", written)
                self.values[name] = value
        for name, supply in self.request.supplied.items():
            with self.graph.at(Site(self.request.spec.feeds[name].place, name)):
                self.values[name] = supply()

    def _add_variables(self) -> None:
        request, graph = self.request, self.graph
        checkpoint, shapeless = request.checkpoint, dict[str, str]()
        for name, variable in request.spec.variables.items():
            if name not in request.needed:
                continue
            try:
                self.values[name] = self._evaluator.variable(variable, graph.float_dtype)
            except InputError as error:
                # They are all listed at once, with those that would be copies of them.
                if not (isinstance(error, Shapeless) or names_in(*variable.expressions) & shapeless.keys()):
                    raise
                shapeless[name] = variable.key
        if checkpoint and shapeless:
            raise mismatch_error(checkpoint, graph.states.values(), list(shapeless.values()))

    def _output(self, name: str, entry: Entry) -> Tensor | None:
        """None for an op that gives no value. Of texts it is the codes, and `texts` gets the vocabulary."""
        value = self._evaluator.entry(entry)
        if isinstance(value, Outputs) and not value.values:
            return None
        if isinstance(texts := bare(value), Texts):
            value, self.texts[name] = texts
        try:
            return to_tensor(value)
        except InputError as error:
            raise InputError(f"{entry.place}: the output '{entry.name}': {error}") from None

    @property
    def variables(self) -> dict[str, State]:
        return {name: value for name, value in self.values.items() if isinstance(value, State)}
