"""The shapes of twins as lengths in the model, and the primitives that are described by little else."""

from collections.abc import Callable

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.nodes import Extent, Tensor, bound
from trainops.interop.onnx.exporter import views
from trainops.interop.onnx.exporter.lengths import Lengths, Samples
from trainops.interop.onnx.exporter.twins import Twins
from trainops.interop.onnx.exporter.writer import Length, Writer


class Shapes:
    """`value` writes the tensor that holds a length which depends on the data."""

    def __init__(self, writer: Writer, value: Callable[[Twins], str], outer: "Shapes | None") -> None:
        self._writer, self._value = writer, value
        self._lengths: Lengths = Lengths(writer, outer._lengths if outer else None)

    def measure(self, x: Twins, name: str) -> None:
        for axis, dims in enumerate(zip(*(each.shape for each in x.tensors), strict=True)):
            if not any(isinstance(dim, Extent) for dim in dims):
                self._lengths.measure(tuple(map(bound, dims)), name, axis)

    def number(self, x: Twins, samples: Samples) -> Length:
        if (found := self._lengths.find(samples)) is None:
            raise x.varies()
        return found

    def length(self, x: Twins, axis: int) -> Length:
        dims = [each.shape[axis] for each in x.tensors]
        if x.shared(lambda each: isinstance(each.shape[axis], Extent)):
            count = Twins.of(dim.count for dim in dims if isinstance(dim, Extent))
            return self._writer.reshape(self._value(count), [1])
        return self.number(x, tuple(map(bound, dims)))

    def shape(self, x: Twins) -> list[Length]:
        return [self.length(x, axis) for axis in range(x.rank)]

    def varying_constant(self, x: Twins) -> str:
        """Lengths that an op has put in the graph as numbers."""
        shape = x.shared(lambda each: each.shape)
        values: Array = np.stack([np.ravel(each.value) for each in x.tensors if each.value is not None], 1)
        if not np.array_equal(whole := values.astype(INT64), values):
            raise x.varies()
        vector = self._writer.vector([self.number(x, tuple(samples)) for samples in whole.tolist()])
        return self._writer.cast(self._writer.reshape(vector, list(map(bound, shape))), INT64, x.dtype)

    def iota(self, x: Twins) -> str:
        """Places are numbered in the room that is set aside, which a length that varies may not fill."""
        writer, shape = self._writer, self.shape(x)
        rooms = [
            self.number(x, tuple(bound(each.shape[axis]) for each in x.tensors)) for axis in range(1, x.rank)
        ]
        room = [*shape[:1], *rooms]
        places = writer.count_to(writer.product(room))
        places = places if x.rank == 1 else writer.reshape(places, room)
        return (
            places
            if room == shape
            else writer.add("Slice", places, writer.vector([0] * x.rank), writer.vector(shape))
        )

    def reshape(self, x: Twins, name: str) -> str:
        """Runtimes optimise best where the new shape is a constant."""
        free = [axis for axis in range(x.rank) if not x.is_fixed(axis)]
        if len(free) == 1 and x.first.size:
            return self._writer.reshape(
                name, [-1 if i in free else bound(n) for i, n in enumerate(x.first.shape)]
            )
        return self._writer.reshape(name, self.shape(x))

    def viewing(
        self, x: Twins, view_of: Callable[[Tensor], p.View], part: Twins, base: Twins
    ) -> views.Viewing:
        moves = x.shared(lambda each: view_of(each).moves)
        starts = zip(*(view_of(each).origin for each in x.tensors), strict=True)
        return views.Viewing(
            [self.number(x, each) for each in starts], moves, self.shape(part), self.shape(base)
        )
