"""Where each tensor's elements are found, and the formula of a loop over such tensors."""

from collections import defaultdict

import numpy as np

from trainops.base.dtypes import is_inexact
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.nodes import Extent, Node, Shape, Tensor, bounds
from trainops.compiler.plan.fusion import resolved
from trainops.compiler.plan.instructions import Access, Buffer, Count, Length, Lookup
from trainops.compiler.plan.matrices import only_regroups
from trainops.compiler.plan.strides import contiguous, stretched, viewed
from trainops.compiler.scalar.formula import Scalar, Tracer


class Locations:
    """Those of a loop's body fall back on the `outer` ones."""

    def __init__(self, outer: "Locations | None" = None) -> None:
        self._outer = outer
        self._places: dict[Tensor, Access] = {}
        self._held_in: dict[Buffer | None, list[Tensor]] = defaultdict(list)

    def of(self, x: Tensor) -> Access:
        x = resolved(x)
        if x not in self._places:
            if self._outer:
                return self._outer.of(x)
            assert x.value is not None, x.node
            if isinstance(view := x.node.primitive, p.View) and only_regroups(x.node):
                # It lies as it would at run time, for the order of a product with a vector follows that.
                self.set(x, viewed(self.of(x.node.inputs[0]), view))
            else:
                self.allocate(x, Buffer(x.dtype, x.size, data=np.ascontiguousarray(x.value)))
        return self._places[x]

    def set(self, x: Tensor, place: Access) -> None:
        self._places[x] = place
        self._held_in[place.buffer].append(x)

    def allocate(self, x: Tensor, buffer: Buffer | None = None) -> Access:
        self.set(x, dense(x, buffer))
        return self._places[x]

    def move(self, old: Access, new: Access) -> None:
        """From now on, read all that `old` has held so far from its copy `new`."""
        for x in self._held_in.pop(old.buffer):
            if self._places[x].buffer is old.buffer:
                self.set(x, self._places[x]._replace(buffer=new.buffer))

    def lengths(self, shape: Shape) -> tuple[Length, ...]:
        return tuple(
            Count(dim.bound, self.of(dim.count)) if isinstance(dim, Extent) else dim for dim in shape
        )

    def rows(self, table: Access, indices: Tensor, axes: int = 1) -> Access:
        """The rows of `table` at `indices`, which count through its first `axes` axes."""
        row, stride = table.strides[axes:], table.strides[axes - 1]
        place = self.of(indices)
        if place.buffer is None:  # Indices that count need no lookup.
            steps = (step * stride for step in place.strides)
            return Access(table.buffer, table.offset + place.offset * stride, (*steps, *row))
        walk = place._replace(strides=(*place.strides, *[0] * len(row)))
        return Access(table.buffer, table.offset, (*[0] * indices.rank, *row), Lookup(walk, stride))


def dense(x: Tensor, buffer: Buffer | None = None) -> Access:
    return Access(buffer or Buffer(x.dtype, x.size), 0, contiguous(bounds(x.shape)))


def slice_at(sequence: Access, time: Access | int, later: int = 0) -> Access:
    """One slice of a sequence: `later` after the fixed time, or after that which a counter holds."""
    step, *strides = sequence.strides
    if isinstance(time, int):
        return Access(sequence.buffer, sequence.offset + (time + later) * step, tuple(strides))
    lookup = Lookup(time._replace(strides=(0,) * len(strides)), step)
    return slice_at(sequence, later)._replace(lookup=lookup)


class Kernel:
    """Collects the formula and loads that compute tensors at each position of a loop."""

    def __init__(self, shape: Shape, locations: Locations, inlined: set[Node]) -> None:
        self.shape = shape
        self.tracer = Tracer()
        self.loads: dict[Access, Scalar] = {}
        self._locations = locations
        self._inlined = inlined
        self._values: dict[Tensor, Scalar] = {}

    def load(self, access: Access) -> Scalar:
        if access not in self.loads:
            self.loads[access] = self.tracer.input(len(self.loads), access.dtype)
        return self.loads[access]

    def compute(self, node: Node) -> Scalar:
        if isinstance(node.primitive, p.Map):
            return self.tracer.term(node.primitive.op, node.outputs[0].dtype, [*map(self.value, node.inputs)])
        table, indices = node.inputs
        return self.load(self._locations.rows(self._locations.of(table), indices))

    def value(self, x: Tensor) -> Scalar:
        x = resolved(x)
        if x not in self._values:
            if x.node in self._inlined:
                self._values[x] = self.compute(x.node)
            elif x.value is not None and not x.shape and not is_inexact(x.dtype):
                # Float constants are loaded instead, so that a sweep over them reuses its kernels.
                self._values[x] = self.tracer.constant(x.value, x.dtype)
            else:
                self._values[x] = self.load(stretched(self._locations.of(x), x.shape, len(self.shape)))
        return self._values[x]
