"""From the tensors of several traces to the nodes of one ONNX graph."""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

from onnx import ValueInfoProto

from trainops.base.dtypes import BOOL, FLOAT32
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.composites import Safeguarded, Slice
from trainops.compiler.graph.nodes import Tensor
from trainops.interop.onnx.exporter import composites, scalars, views
from trainops.interop.onnx.exporter.routines import ROUTINES
from trainops.interop.onnx.exporter.shapes import Shapes
from trainops.interop.onnx.exporter.twins import Folding, Twins, sources_first
from trainops.interop.onnx.exporter.writer import Writer, declared

P = TypeVar("P")


class Translation:
    """`leaf` gives the value of an input or a state. What has no ONNX form is noted in `refusals`.

    That of a loop's body leaves the tensors `outside` the loop to the `outer` one.
    """

    def __init__(
        self,
        writer: Writer,
        leaf: Callable[[p.Input | p.Stored], str],
        outer: "Translation | None" = None,
        outside: Collection[Tensor] = (),
    ) -> None:
        self._writer, self._leaf, self._outer, self._outside = writer, leaf, outer, outside
        self._names: dict[Twins, str] = dict(outer._names) if outer else {}
        self._shapes: Shapes = Shapes(writer, self.value, outer._shapes if outer else None)
        self._folding: Folding = outer._folding if outer else Folding()
        self.refusals: dict[str, None] = outer.refusals if outer else {}

    def value(self, root: Twins) -> str:
        prefix = self._writer.prefix
        for x in sources_first(root, self._sources, self._names):
            self._writer.prefix = x.node.site.entry or prefix
            self._bind(x, self._write(x))
        self._writer.prefix = prefix
        return self._names[root]

    def _bind(self, x: Twins, name: str) -> None:
        self._names[x] = name
        self._shapes.measure(x, name)

    def _sources(self, x: Twins) -> list[Twins]:
        if x.first in self._outside or self._folding.is_constant(x):
            return []
        operands = composites.operands_of(x)
        return x.inputs() if operands is None else [each for each in operands if each]

    def _write(self, x: Twins) -> str:
        writer = self._writer
        if self._outer and x.first in self._outside:
            return self._outer.value(x)
        if x.dtype.kind == "c":
            return self._refuse(x, "ONNX does not compute with complex numbers")
        if self._folding.is_constant(x):
            return writer.constant(x.first.value)
        if any(x.is_fixed(axis) and not size for axis, size in enumerate(x.first.shape)):
            # Runtimes mishandle many operations on nothing.
            return writer.reshape(writer.constant([], x.dtype), self._shapes.shape(x))
        if (operands := composites.operands_of(x)) is None:
            return self._primitive(x, inputs := x.inputs(), [self._names[each] for each in inputs])
        return self._composite(x, operands)

    def _composite(self, x: Twins, operands: Sequence[Twins | None]) -> str:
        writer, kinds = self._writer, [each.composite.kind for each in x.tensors if each.composite]
        assert operands[0]
        if isinstance(kinds[0], Safeguarded):
            return self._names[operands[0]]
        if slices := [kind for kind in kinds if isinstance(kind, Slice)]:
            starts, stops = (
                tuple(n for n in each if n is not None)
                for each in zip(*((kind.start, kind.stop) for kind in slices), strict=True)
            )
            start, stop = (self._shapes.number(x, each) if each else None for each in (starts, stops))
            return writer.slice(self._names[operands[0]], slices[0].axis, start, stop, slices[0].step)
        names = [
            writer.cast(self._names[each], each.dtype, BOOL if each.dtype == BOOL else FLOAT32)
            if each
            else ""
            for each in operands
        ]
        return writer.cast(
            composites.write(writer, x, names, self._shapes.shape(operands[0])), FLOAT32, x.dtype
        )

    def _primitive(self, x: Twins, inputs: Sequence[Twins], names: Sequence[str]) -> str:
        writer, primitive = self._writer, x.node.primitive
        if isinstance(primitive, p.Map | p.Reduce | p.Concat):
            x.shared(lambda each: each.node.primitive)
        match primitive:
            case p.Constant():
                return self._shapes.varying_constant(x)
            case p.Input() | p.Stored():
                return x.shared(lambda each: self._leaf(_primitive_of(each, type(primitive))))
            case p.Alias():
                return names[0]
            case p.Iota():
                return self._shapes.iota(x)
            case p.Map("cast"):
                return scalars.convert(writer, names[0], inputs[0].dtype, x.dtype)
            case p.Map(op):
                return scalars.elementwise(writer, op, names, inputs[-1].dtype, careful=x.is_conditional)
            case p.Reduce(kind, axes):
                return scalars.reduction(writer, kind, names[0], inputs[0].dtype, axes, inputs[0].rank)
            case p.Reshape():
                return self._shapes.reshape(x, names[0])
            case p.View():
                viewing = self._shapes.viewing(x, lambda each: _primitive_of(each, p.View), x, inputs[0])
                return views.view(writer, names[0], viewing, x.dtype)
            case p.Spread():
                viewing = self._shapes.viewing(
                    x, lambda each: _primitive_of(each, p.Spread).view, inputs[0], x
                )
                return views.spread(writer, names[0], viewing, primitive.fill, x.dtype)
            case p.Overlay():
                return self._overlay(x, inputs, names)
            case p.Scan():
                return self._scan(x, names)
            case p.Concat(axis):
                return writer.add("Concat", *names, axis=axis)
            case p.Product():
                return scalars.product(writer, names, x.dtype)
            case p.Gather():
                return writer.add("Gather", names[0], self._rows(x, names[1], inputs[0]))
            case p.SegmentSum():
                rows = self._rows(x, names[1], x)
                return views.scatter(writer, names[0], rows, self._shapes.shape(x), x.dtype)
            case p.Routine(function) if function in ROUTINES:
                return self._routine(x, names)
        return self._refuse(x, "ONNX has no operator for it")

    def _refuse(self, x: Twins, reason: str) -> str:
        self.refusals[f"{x.node.site}: {reason}"] = None
        return "refused"

    def _rows(self, x: Twins, indices: str, table: Twins) -> str:
        """A model also computes the branch that is not taken, where an index may be anything."""
        if not x.is_conditional:
            return indices
        writer = self._writer
        return writer.add(
            "Clip", indices, writer.scalar(0), writer.scalar(writer.plus(self._shapes.length(table, 0), -1))
        )

    def _overlay(self, x: Twins, inputs: Sequence[Twins], names: Sequence[str]) -> str:
        def part(i: int) -> str:
            viewing = self._shapes.viewing(
                x, lambda each: _primitive_of(each, p.Overlay).views[i], inputs[i], x
            )
            return views.spread(self._writer, names[i], viewing, 0, x.dtype)

        def add(*terms: str) -> str:
            return scalars.elementwise(self._writer, "add", terms, x.dtype, careful=False)

        return functools.reduce(add, map(part, range(len(inputs))))

    def _scan(self, x: Twins, names: Sequence[str]) -> str:
        def roles(tensors_of: Callable[[p.Scan[Tensor]], Sequence[Tensor]]) -> list[Twins]:
            return x.side_by_side(lambda each: tensors_of(_primitive_of(each, p.Scan)))

        writer, scan = self._writer, _primitive_of(x.first, p.Scan)
        firsts, sequences, _ = scan.split(names)
        outside = {Twins.of([each]).first for each in scan.split(x.node.inputs)[2]}
        body = Translation(Writer(outer=writer), self._leaf, self, outside)
        inputs = [body._input(each) for each in roles(lambda s: (*s.carries, *s.slices))]
        made = roles(lambda s: (*s.results, *s.results, *s.collected))
        results = [(body.value(each), each.dtype, each.rank) for each in made]
        reverse = x.shared(lambda each: _primitive_of(each, p.Scan).reverse)
        stacks = writer.scan(body._writer, inputs, results, firsts, sequences, reverse=reverse)
        for i, first in enumerate(firsts):
            history = [writer.unsqueeze(first, [0]), stacks[i]]
            stacks[i] = writer.add("Concat", *history[:: -1 if reverse else 1], axis=0)
        return self._bind_siblings(x, stacks)

    def _input(self, x: Twins) -> ValueInfoProto:
        self._bind(x, name := self._writer.fresh(f"{self._writer.prefix}/slice"))
        return declared(name, x.dtype, [None] * x.rank)

    def _routine(self, x: Twins, names: Sequence[str]) -> str:
        function = x.shared(lambda each: _primitive_of(each, p.Routine).function)
        settings = [
            self._shapes.number(x, each) if type(each[0]) is int else each[0]
            for each in zip(*(_primitive_of(each, p.Routine).settings for each in x.tensors), strict=True)
        ]
        return self._bind_siblings(x, ROUTINES[function](self._writer, x.node, *names, *settings))

    def _bind_siblings(self, x: Twins, names: Collection[str]) -> str:
        """`names` are those of all the outputs of the node that makes `x`."""
        for each, name in zip(x.outputs(), names, strict=True):
            self._bind(each, name)
        return self._names[x]


def _primitive_of(x: Tensor, kind: type[P]) -> P:
    assert isinstance(x.node.primitive, kind)
    return x.node.primitive
