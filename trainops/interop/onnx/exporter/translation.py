"""From the tensors of several traces to the nodes of one ONNX graph."""

from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import numpy as np

from trainops.base.dtypes import BOOL, FLOAT32, INT64, Array
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.composites import Safeguarded, Slice
from trainops.compiler.graph.nodes import Extent, Tensor, bound
from trainops.interop.onnx.exporter import composites, scalars, views
from trainops.interop.onnx.exporter.lengths import Lengths, Samples
from trainops.interop.onnx.exporter.routines import ROUTINES
from trainops.interop.onnx.exporter.twins import Folding, Twins, sources_first
from trainops.interop.onnx.exporter.writer import Length, Writer

P = TypeVar("P")


class Translation:
    """`leaf` gives the value of an input or a state. What has no ONNX form is noted in `refusals`."""

    def __init__(
        self, writer: Writer, leaf: Callable[[p.Input | p.Stored], str], outer: "Translation | None" = None
    ) -> None:
        self._writer, self._leaf = writer, leaf
        self._names: dict[Twins, str] = dict(outer._names) if outer else {}
        self._lengths: Lengths = Lengths(writer, outer._lengths if outer else None)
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
        for axis, dims in enumerate(zip(*(each.shape for each in x.tensors), strict=True)):
            if not any(isinstance(dim, Extent) for dim in dims):
                self._lengths.measure(tuple(map(bound, dims)), name, axis)

    def _sources(self, x: Twins) -> list[Twins]:
        if self._folding.is_constant(x):
            return []
        operands = composites.operands_of(x)
        return x.inputs() if operands is None else [each for each in operands if each]

    def _write(self, x: Twins) -> str:
        writer = self._writer
        if x.dtype.kind == "c":
            return self._refuse(x, "ONNX does not compute with complex numbers")
        if self._folding.is_constant(x):
            return writer.constant(x.first.value)
        if any(x.is_fixed(axis) and not size for axis, size in enumerate(x.first.shape)):
            # Runtimes mishandle many operations on nothing.
            return writer.reshape(writer.constant([], x.dtype), self._shape(x))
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
            start, stop = (self._number(x, each) if each else None for each in (starts, stops))
            return writer.slice(self._names[operands[0]], slices[0].axis, start, stop, slices[0].step)
        names = [
            writer.cast(self._names[each], each.dtype, BOOL if each.dtype == BOOL else FLOAT32)
            if each
            else ""
            for each in operands
        ]
        return writer.cast(composites.write(writer, x, names, self._shape(operands[0])), FLOAT32, x.dtype)

    def _primitive(self, x: Twins, inputs: Sequence[Twins], names: Sequence[str]) -> str:
        writer, primitive = self._writer, x.node.primitive
        if not isinstance(primitive, p.Constant | p.View | p.Spread | p.Routine | p.Stored | p.Alias):
            x.shared(lambda each: each.node.primitive)
        match primitive:
            case p.Constant():
                return self._varying_constant(x)
            case p.Input() | p.Stored():
                return x.shared(lambda each: self._leaf(_primitive_of(each, type(primitive))))
            case p.Alias():
                return names[0]
            case p.Iota():
                return self._iota(x)
            case p.Map("cast"):
                return scalars.convert(writer, names[0], inputs[0].dtype, x.dtype)
            case p.Map(op):
                return scalars.elementwise(writer, op, names, inputs[-1].dtype, careful=x.is_conditional)
            case p.Reduce(kind, axes):
                return scalars.reduction(writer, kind, names[0], inputs[0].dtype, axes, inputs[0].rank)
            case p.Reshape():
                return self._reshape(x, names[0])
            case p.View():
                viewing = self._viewing(x, lambda each: _primitive_of(each, p.View), x, inputs[0])
                return views.view(writer, names[0], viewing, x.dtype)
            case p.Spread():
                viewing = self._viewing(x, lambda each: _primitive_of(each, p.Spread).view, inputs[0], x)
                return views.spread(writer, names[0], viewing, primitive.fill, x.dtype)
            case p.Concat(axis):
                return writer.add("Concat", *names, axis=axis)
            case p.Product():
                return scalars.product(writer, names, x.dtype)
            case p.Gather():
                return writer.add("Gather", names[0], self._rows(x, names[1], inputs[0]))
            case p.SegmentSum():
                rows = self._rows(x, names[1], x)
                return views.scatter(writer, names[0], rows, self._shape(x), x.dtype)
            case p.Routine(function) if function in ROUTINES:
                return self._routine(x, names)
        return self._refuse(x, "ONNX has no operator for it")

    def _refuse(self, x: Twins, reason: str) -> str:
        self.refusals[f"{x.node.site}: {reason}"] = None
        return "refused"

    def _number(self, x: Twins, samples: Samples) -> Length:
        if (found := self._lengths.find(samples)) is None:
            raise x.varies()
        return found

    def _length(self, x: Twins, axis: int) -> Length:
        dims = [each.shape[axis] for each in x.tensors]
        if x.shared(lambda each: isinstance(each.shape[axis], Extent)):
            count = Twins.of(dim.count for dim in dims if isinstance(dim, Extent))
            return self._writer.reshape(self.value(count), [1])
        return self._number(x, tuple(map(bound, dims)))

    def _shape(self, x: Twins) -> list[Length]:
        return [self._length(x, axis) for axis in range(x.rank)]

    def _varying_constant(self, x: Twins) -> str:
        """Lengths that an op has put in the graph as numbers."""
        shape = x.shared(lambda each: each.shape)
        values: Array = np.stack([np.ravel(each.value) for each in x.tensors if each.value is not None], 1)
        if not np.array_equal(whole := values.astype(INT64), values):
            raise x.varies()
        vector = self._writer.vector([self._number(x, tuple(samples)) for samples in whole.tolist()])
        return self._writer.cast(self._writer.reshape(vector, list(map(bound, shape))), INT64, x.dtype)

    def _iota(self, x: Twins) -> str:
        """Places are numbered in the room that is set aside, which a length that varies may not fill."""
        writer, shape = self._writer, self._shape(x)
        rooms = [
            self._number(x, tuple(bound(each.shape[axis]) for each in x.tensors)) for axis in range(1, x.rank)
        ]
        room = [*shape[:1], *rooms]
        places = writer.count_to(writer.product(room))
        places = places if x.rank == 1 else writer.reshape(places, room)
        return (
            places
            if room == shape
            else writer.add("Slice", places, writer.vector([0] * x.rank), writer.vector(shape))
        )

    def _reshape(self, x: Twins, name: str) -> str:
        """Runtimes optimise best where the new shape is a constant."""
        free = [axis for axis in range(x.rank) if not x.is_fixed(axis)]
        if len(free) == 1 and x.first.size:
            return self._writer.reshape(
                name, [-1 if i in free else bound(n) for i, n in enumerate(x.first.shape)]
            )
        return self._writer.reshape(name, self._shape(x))

    def _viewing(
        self, x: Twins, view_of: Callable[[Tensor], p.View], part: Twins, base: Twins
    ) -> views.Viewing:
        moves = x.shared(lambda each: view_of(each).moves)
        starts = zip(*(view_of(each).origin for each in x.tensors), strict=True)
        return views.Viewing(
            [self._number(x, each) for each in starts], moves, self._shape(part), self._shape(base)
        )

    def _rows(self, x: Twins, indices: str, table: Twins) -> str:
        """A model also computes the branch that is not taken, where an index may be anything."""
        if not x.is_conditional:
            return indices
        writer = self._writer
        return writer.add(
            "Clip", indices, writer.scalar(0), writer.scalar(writer.plus(self._length(table, 0), -1))
        )

    def _routine(self, x: Twins, names: Sequence[str]) -> str:
        function = x.shared(lambda each: _primitive_of(each, p.Routine).function)
        settings = [
            self._number(x, each) if type(each[0]) is int else each[0]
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
