"""The model of a spec's outputs: its graph for the axes that can be free, and what it says about itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from trainops.base.dtypes import INT64, Array, DType
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import TICK
from trainops.compiler.graph.nodes import Tensor, bound
from trainops.errors import InputError, log
from trainops.interop.onnx.exporter.conditions import always_holds
from trainops.interop.onnx.exporter.inputs import Input, Probe
from trainops.interop.onnx.exporter.lengths import Samples
from trainops.interop.onnx.exporter.metadata import table_metadata
from trainops.interop.onnx.exporter.probing import ATTEMPTS, Group, Prober, Stuck
from trainops.interop.onnx.exporter.translation import Translation
from trainops.interop.onnx.exporter.twins import Twins, Varies
from trainops.interop.onnx.exporter.writer import Writer, declared, names_read
from trainops.session.store import Store
from trainops.tracing.step import Request, TracedStep

PRODUCER = "trainops"
OPSET = 20
_IR_VERSION = 9


@dataclass
class Model:
    """`proto` lacks its initializers, which are `arrays`."""

    proto: onnx.ModelProto
    arrays: dict[str, Array]


def build_model(request: Request, inputs: Sequence[Input], store: Store) -> Model:
    """An axis that cannot be free is given the length that it is known to have."""
    while True:
        prober = Prober(request, inputs)
        store.adopt(prober.first.graph.states.values(), 0)
        # One trace is enough to tell what cannot be exported at any length.
        _translated([prober.first], store)
        try:
            return _Assembly(prober, inputs, store).model()
        except Stuck as stuck:
            _report(stuck, inputs)
            inputs = [each.fixing(stuck.axes) for each in inputs]


def _report(stuck: Stuck, inputs: Sequence[Input]) -> None:
    seen = {axis: each.shape[axis.position] for each in inputs for axis in each.axes}
    what = f"{' and '.join(map(str, stuck.axes))} cannot have any length in an ONNX model"
    if not all(seen[axis] for axis in stuck.axes):
        raise InputError(
            f"{what}: {stuck.cause}\nState the length in 'shape', or give an example with --feed."
        )
    log.warning("%s, and is fixed at %s: %s", what, seen[stuck.axes[0]], stuck.cause)


def _inputs_of(step: TracedStep) -> dict[str, Tensor]:
    leaves = ((node.primitive, node.outputs[0]) for node in step.graph.nodes if node.outputs)
    return {
        leaf.name: x for leaf, x in leaves if isinstance(leaf, p.Input) and not leaf.name.startswith(TICK)
    }


class _Names:
    """Inputs, outputs and states keep their names. Where two share one, the later kind gives way."""

    def __init__(self, step: TracedStep, store: Store) -> None:
        self._inputs, self._step = _inputs_of(step), store.step
        self.writer = writer = Writer(self._inputs)
        leaves = {name: Twins.of([x]).node.primitive for name, x in step.outputs.items()}
        self.outputs = {
            name: name if leaf == p.Input(name) else writer.fresh(name) for name, leaf in leaves.items()
        }
        self._states = {
            key: self.outputs[key] if leaves.get(key) == p.Stored(state) else writer.fresh(key)
            for key, state in step.graph.states.items()
        }
        writer.arrays |= {name: store.arrays[key] for key, name in self._states.items()}

    def of_leaf(self, leaf: p.Input | p.Stored) -> str:
        if isinstance(leaf, p.Stored):
            return self._states[leaf.state.key]
        return leaf.name if leaf.name in self._inputs else self.writer.constant(self._step, INT64)


class _Output(NamedTuple):
    value: str
    dtype: DType
    tensors: Twins


def _translated(steps: Sequence[TracedStep], store: Store) -> tuple[Writer, dict[str, _Output]]:
    first, names = steps[0], _Names(steps[0], store)
    translation = Translation(names.writer, names.of_leaf)
    # Lengths are best read from the inputs, so these come first.
    for tensors in zip(*(_inputs_of(step).values() for step in steps), strict=True):
        translation.value(Twins(tensors))
    outputs = {}
    for name, entry in first.request.outputs.items():
        if (x := first.outputs.get(name)) is None or first.graph.never in x.guard:
            translation.refusals[f"{entry.place}: '{name}' has no value under infer"] = None
        elif not always_holds(x.guard):
            cause = "has a value only for some data; use Merge or SelectV2"
            translation.refusals[f"{entry.place}: '{name}' {cause}"] = None
        else:
            twins = Twins.of(step.outputs[name] for step in steps)
            value, dtype = translation.value(twins), twins.dtype
            if texts := first.texts.get(name):
                vocabulary = names.writer.add("Constant", value_strings=texts)
                value, dtype = names.writer.add("Gather", vocabulary, value), np.dtype(object)
            outputs[names.outputs[name]] = _Output(value, dtype, twins)
    if translation.refusals:
        raise InputError("\n  ".join(["these cannot be exported:", *translation.refusals]))
    return names.writer, outputs


class _Assembly:
    def __init__(self, prober: Prober, inputs: Sequence[Input], store: Store) -> None:
        self._prober, self._inputs, self._store = prober, inputs, store

    def model(self) -> Model:
        groups = self._prober.groups()
        try:
            return self._with_free(groups)
        except Varies as error:
            for group in groups[:-1]:
                try:
                    self._with_free([group])
                except Varies as own:
                    raise Stuck(group, own) from None
            raise Stuck(groups[-1], error) from None

    def _with_free(self, groups: Sequence[Group], attempt: int = 0) -> Model:
        probes = self._prober.probes(groups, attempt)
        try:
            self._prober.check_decisions(groups, probes)
            writer, outputs = _translated([self._prober.trace(probe) for probe in probes], self._store)
        except Varies:
            if attempt + 1 == ATTEMPTS:
                raise
            return self._with_free(groups, attempt + 1)
        symbols = {tuple(probe[group[0]] for probe in probes): _symbol(group, groups) for group in groups}
        model = _model(writer, self._declared_inputs(probes, symbols), outputs, symbols)
        helper.set_model_props(model.proto, table_metadata(self._inputs))
        return model

    def _declared_inputs(
        self, probes: Sequence[Probe], symbols: Mapping[Samples, str]
    ) -> list[onnx.ValueInfoProto]:
        return [
            declared(
                name,
                dtype,
                [symbols.get(sizes, sizes[0]) for sizes in zip(*map(each.shape_at, probes), strict=True)],
            )
            for each in self._inputs
            for name, dtype in each.parts.items()
        ]


def _symbol(group: Group, groups: Sequence[Group]) -> str:
    axis = group[0]
    return "batch" if group == groups[0] and not axis.position else f"{axis.feed}_{axis.position}"


def _model(
    writer: Writer,
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Mapping[str, _Output],
    symbols: Mapping[Samples, str],
) -> Model:
    def shape(x: Twins) -> list[int | str | None]:
        axes = enumerate(zip(*(each.shape for each in x.tensors), strict=True))
        return [bound(dims[0]) if x.is_fixed(axis) else symbols.get(dims) for axis, dims in axes]

    results = [(value, declared(name, dtype, shape(x))) for name, (value, dtype, x) in outputs.items()]
    graph = writer.graph(PRODUCER, inputs, results)
    proto = helper.make_model(
        graph,
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name=PRODUCER,
    )
    used = names_read(graph.node) | outputs.keys()
    return Model(proto, {name: array for name, array in writer.arrays.items() if name in used})
