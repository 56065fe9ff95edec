"""Tensors, and the nodes that make them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self, TypeAlias

from trainops.base.dtypes import Array, DType
from trainops.compiler.graph.composites import Kind
from trainops.compiler.graph.primitives import Alias, Primitive
from trainops.compiler.graph.sites import Site
from trainops.compiler.scalar.algebra import Algebraic


@dataclass(eq=False)
class Extent:
    """The length of an axis that depends on the data: memory is set aside for `bound`.

    One that `stretches` broadcasts in the steps where it is 1, at the cost of a gather.
    """

    bound: int
    count: "Tensor"
    stretches: bool = False


Dim: TypeAlias = int | Extent
Shape: TypeAlias = tuple[Dim, ...]
Guard: TypeAlias = frozenset["Tensor"]
"""Boolean scalars that are all true in the steps where a tensor has a value."""


def bound(dim: Dim) -> int:
    return dim.bound if isinstance(dim, Extent) else dim


def bounds(shape: Iterable[Dim]) -> tuple[int, ...]:
    return tuple(map(bound, shape))


def show(shape: Iterable[Dim | None]) -> str:
    return f"[{', '.join('?' if dim is None or isinstance(dim, Extent) else str(dim) for dim in shape)}]"


class Arithmetic(Protocol):
    """What a tensor's operators ask of its graph."""

    def elementwise(self, op: str, *operands: "Tensor | float") -> "Tensor": ...

    def cast(self, x: "Tensor", dtype: DType) -> "Tensor": ...


@dataclass(slots=True, eq=False)
class Node:
    graph: Arithmetic
    primitive: Primitive
    inputs: tuple["Tensor", ...]
    guard: Guard
    site: Site
    position: int
    outputs: tuple["Tensor", ...] = ()

    def dependencies(self) -> Iterator["Tensor"]:
        """Its inputs, its guard, and the lengths of the axes that it runs over."""
        yield from self.inputs
        yield from self.guard
        for tensor in (*self.inputs, *self.outputs):
            yield from (count for count in tensor.counts() if count.node is not self)


class Composite(NamedTuple):
    kind: Kind
    inputs: tuple["Tensor | None", ...]


@dataclass(slots=True, eq=False)
class Tensor(Algebraic):
    """A value within one step. A `weak` one stems from literals, and takes the dtype that it meets."""

    node: Node
    dtype: DType
    shape: Shape
    weak: bool
    guard: Guard
    value: Array | None = None
    composite: Composite | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The most elements it can have."""
        return math.prod(bounds(self.shape))

    def counts(self) -> list["Tensor"]:
        return [dim.count for dim in self.shape if isinstance(dim, Extent)]

    def unaliased(self) -> "Tensor":
        tensor = self
        while isinstance(tensor.node.primitive, Alias):
            tensor = tensor.node.inputs[0]
        return tensor

    def known_as(self, kind: Kind, *inputs: "Tensor | None") -> Self:
        """Note that the nodes which lead from `inputs` to this tensor amount to one composite."""
        if self not in inputs:
            self.composite = Composite(kind, inputs)
        return self

    def apply(self, op: str, *operands: "Tensor | float") -> "Tensor":
        return self.node.graph.elementwise(op, *operands)

    def cast(self, dtype: DType) -> "Tensor":
        return self.node.graph.cast(self, dtype)

    def __repr__(self) -> str:
        return f"{self.dtype.name}{show(self.shape)}"


def stems_from(x: Tensor, is_source: Callable[[Primitive], bool]) -> bool:
    """Whether such a node is among those that `x` is computed from."""
    pending, seen = [x.node], {x.node}
    while pending:
        if is_source((node := pending.pop()).primitive):
            return True
        sources = {each.node for each in node.inputs} - seen
        seen |= sources
        pending += sources
    return False
