"""Tensors, the nodes that make them, and the state that outlives a step."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from trainops.base.dtypes import Array, DType
from trainops.compiler.graph.primitives import Alias, Primitive
from trainops.compiler.scalar.algebra import Algebraic


@dataclass(eq=False)
class Extent:
    """The length of an axis that depends on the data: memory is set aside for `bound`."""

    bound: int
    count: "Tensor"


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


class Site(NamedTuple):
    """Where in a spec a node comes from."""

    place: str = ""
    entry: str = ""
    op: str = ""
    backward: bool = False

    def __str__(self) -> str:
        what = f"'{self.entry}'" if self.entry else ""
        if self.backward:
            what = f"the gradient of {what}"
        if self.op:
            what = f"{what} ({self.op})" if what else self.op
        return ": ".join(part for part in (self.place, what) if part)


class Owner(NamedTuple):
    """The optimizer op whose slot or count a state is."""

    entry: str
    optimizer: str
    has_slots: bool


@dataclass(eq=False)
class State:
    """An array that steps update in place and checkpoints keep under `key`.

    It starts as `initial`: a number, a copy of another state, or the tensor that a function builds.
    With a `length`, only that many leading rows are in use. A `transient` one is not saved.
    """

    key: str
    dtype: DType
    shape: tuple[int, ...]
    initial: "float | State | Callable[[], Tensor]" = 0
    name: str = ""
    trainable: bool = False
    length: "State | None" = None
    transient: bool = False
    owner: Owner | None = None


@dataclass(slots=True, eq=False)
class Node:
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


@dataclass(slots=True, eq=False)
class Tensor(Algebraic):
    """A value within one step. A `weak` one stems from literals, and takes the dtype that it meets."""

    node: Node
    dtype: DType
    shape: Shape
    weak: bool
    guard: Guard
    value: Array | None = None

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

    def apply(self, op: str, *operands: "Tensor | float") -> "Tensor":
        from trainops.compiler.graph.elementwise import elementwise

        return elementwise(op, *operands)

    def cast(self, dtype: DType) -> "Tensor":
        from trainops.compiler.graph.elementwise import cast

        return cast(self, dtype)

    def __repr__(self) -> str:
        return f"{self.dtype.name}{show(self.shape)}"
