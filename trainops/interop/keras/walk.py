"""Going through a model's graph, and those of the models in it, from the inputs to the outputs."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any

from trainops.base import dtypes
from trainops.errors import InputError
from trainops.interop.keras import layers as _layers  # noqa: F401  (It registers the translators.)
from trainops.interop.keras.layers.operations import operation
from trainops.interop.keras.model import Graph, Layer, Node, flattened, refs_in
from trainops.interop.keras.saved import Ref
from trainops.interop.keras.settings import Unsupported
from trainops.interop.keras.translation import TRANSLATORS, Call, Scope, Translation, Value
from trainops.interop.writer.draft import Feed
from trainops.spec.limits import MAX_NAMES

_CODE = "it holds Python code, which is never run"


class Walk:
    """The output of each layer in `cut` is a feed. `results` are those of each layer's calls."""

    def __init__(self, translation: Translation, cut: Collection[Layer]) -> None:
        self._translation, self._cut = translation, cut
        self._calls = itertools.count(1)
        self.results: dict[Layer, list[Value]] = {}

    def model(self, model: Layer) -> list[Value]:
        assert model.graph
        graph, names = model.graph, self._translation.names
        inputs = [graph.layers[ref.layer] for ref in graph.inputs]
        feeds = [self._input(layer, names.fresh(layer.name) if inputs[1:] else "x") for layer in inputs]
        return self._graph(graph, feeds, Scope(model.trainable))

    def _input(self, layer: Layer, name: str) -> Value:
        config = layer.config
        if not (shape := config.get("batch_shape") or config.get("batch_input_shape")):
            raise ValueError("it does not say what shape its input has. Save it after it has been called")
        dtype = config.get("input_dtype") or config.get("dtype")
        if dtype == "string" or config.get("ragged"):
            self._translation.problems[name] = (
                f"the input '{layer.name}': it is {'ragged' if config.get('ragged') else 'text'}"
            )
        is_exact = dtype in dtypes.NAMES and not dtypes.is_float(dtypes.named(dtype))
        dtype = dtype if is_exact else self._translation.draft.settings.get("dtype", "float32")
        lengths = [None if length is None else int(length) for length in shape[1:]]
        self._translation.draft.feeds[name] = Feed(layer.name or name, dtype, [None, *lengths])
        return Value(name, len(shape))

    def _graph(self, graph: Graph, inputs: list[Value], scope: Scope) -> list[Value]:
        done = {(ref.layer, ref.node): [value] for ref, value in zip(graph.inputs, inputs, strict=True)}

        def filled(item: Any) -> Any:
            if isinstance(item, Ref):
                # A layer that is not supported gives one result, however many it should.
                values = done[item.layer, item.node]
                value = values[0 if values[0].text in self._translation.problems else item.output]
                return replace(value, mask=None) if value.text in self._translation.unmasked else value
            if isinstance(item, dict):
                return {name: filled(each) for name, each in item.items()}
            return list(map(filled, item)) if isinstance(item, list) else item

        refs = [*graph.outputs, *(ref for each in graph.nodes.values() for x in each for ref in refs_in(x))]
        used = {(ref.layer, ref.node): ref.output + 1 for ref in sorted(refs)}
        for name, number in _in_order(graph):
            layer, node = graph.layers[name], graph.nodes[name][number]
            node = Node(filled(node.args), filled(node.kwargs), used[name, number])
            done[name, number] = self._layer(layer, node, scope)
        return list(map(filled, graph.outputs))

    def _layer(self, layer: Layer, node: Node, scope: Scope, name: str | None = None) -> list[Value]:
        translation = self._translation
        if next(self._calls) > MAX_NAMES:  # Models that each call another twice multiply without end.
            raise InputError(f"{translation.saved.weights.path}: it calls layers over {MAX_NAMES:,} times")
        call = Call(
            translation,
            layer,
            node,
            scope,
            name or ("" if layer.graph else translation.names.fresh(layer.key)),
        )
        try:
            values = self._translated(call)
        except InputError:
            raise
        except (Unsupported, LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            cause = (
                str(error)
                if isinstance(error, Unsupported)
                else f"its settings are malformed ({error!r:.100})"
            )
            inputs = [each for each in flattened([node.args, node.kwargs]) if isinstance(each, Value)]
            entry = call.name or translation.names.fresh(layer.key)
            translation.problems[entry] = f"the layer '{layer.key}' ({layer.kind:.60}): {cause}"
            values = [
                Value(
                    translation.put(entry, " ".join(x.text for x in inputs)), inputs[0].rank if inputs else 0
                )
            ]
        if layer in self._cut:
            values = [self._feed(layer, value) for value in values]
        elif layer.config.get("activity_regularizer"):
            translation.activities |= dict.fromkeys((value.text for value in values), layer)
        self.results.setdefault(layer, []).extend(values)
        return values

    def _translated(self, call: Call) -> list[Value]:
        layer = call.layer
        if misfit := self._translation.weights.misfits.get(layer):
            raise Unsupported(misfit)
        if layer.graph:
            return self._graph(layer.graph, list(flattened(call.args[0])), call.scope)
        if layer.kind == "TimeDistributed":
            result: Value | list[Value] = self._each_time(call)
        elif layer.is_operation:
            result = operation(call)
        elif translator := TRANSLATORS.get(re.sub(r"\dD", "", layer.kind)):
            result = translator(call)
        else:
            raise Unsupported(_CODE if layer.kind == "Lambda" else "this kind of layer is unknown")
        call.config.refuse_unread()
        call.kwargs.refuse_unread()
        first, *rest = result if isinstance(result, list) else [result]
        first = first if first.text == call.name else replace(first, text=call.put(call.name, first.text))
        return [first, *(replace(x, text=call.named(str(i), x.text)) for i, x in enumerate(rest, 1))]

    def _each_time(self, call: Call) -> Value:
        inner, x, version = call.layer.parts["layer"], call.x, call.version
        mask = None if version.since(3, 16) else x.mask
        if inner.kind in ("Dense", "Activation", "Dropout"):
            return replace(
                self._layer(inner, Node([x], {}), call.scope, call.name)[0], mask=mask, logits=None
            )
        rows = call.add("rows", f"Reshape({x.text}, Concat(0, [[-1], Shape({x.text})[2:]]))")
        name = None if inner.graph else self._translation.names.fresh(f"{call.name}_each")
        # Keras 3 calls the layer once for each time, which matters to a batch's statistics.
        scope = (
            call.scope._replace(times=(*call.scope.times, f"Shape({x.text})[1]"))
            if version.since(3)
            else call.scope
        )
        y = self._layer(inner, Node([Value(rows, x.rank - 1)], {}), scope, name)[0]
        return Value(
            f"Reshape({y.text}, Concat(0, [Shape({x.text})[:2], Shape({y.text})[1:]]))", y.rank + 1, mask
        )

    def _feed(self, layer: Layer, value: Value) -> Value:
        translation, draft = self._translation, self._translation.draft
        name = value.text if value.text in draft.ops else translation.names.fresh(layer.key)
        for entries in (draft.ops, translation.problems, translation.training_problems, translation.owners):
            entries.pop(name, None)
        draft.feeds[name] = Feed(layer.key, shape=[None] * value.rank)
        return Value(name, value.rank)


def _in_order(graph: Graph) -> list[tuple[str, int]]:
    """The calls that the outputs need, in Keras's order: those furthest from an output first."""
    inputs = {(ref.layer, ref.node) for ref in graph.inputs}
    needs: dict[tuple[str, int], list[tuple[str, int]]] = {}
    pending = [(ref.layer, ref.node) for ref in reversed(graph.outputs)]
    while pending:
        if (call := pending.pop()) not in needs and call not in inputs:
            needs[call] = [(ref.layer, ref.node) for ref in refs_in(graph.nodes[call[0]][call[1]])]
            pending += reversed(needs[call])
    depths: dict[tuple[str, int], int] = defaultdict(int)
    for call in reversed(list(TopologicalSorter(needs).static_order())):
        for earlier in needs.get(call, ()):
            depths[earlier] = max(depths[earlier], depths[call] + 1)
    return sorted(needs, key=lambda call: -depths[call])
