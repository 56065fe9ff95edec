"""One tensor as it stands in each of several traces, and how its value follows from their lengths."""

import enum
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from trainops.base.dtypes import DType
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.nodes import Node, Tensor
from trainops.errors import InputError

T = TypeVar("T")


class Varies(InputError):
    """The model changes with the length of an axis, in a way that cannot be written."""


@dataclass(frozen=True)
class Twins:
    tensors: tuple[Tensor, ...]

    @staticmethod
    def of(tensors: Iterable[Tensor]) -> "Twins":
        twins = Twins(tuple(map(_bare, tensors)))
        twins.shared(lambda x: (x.dtype, x.rank))
        return twins

    @property
    def first(self) -> Tensor:
        return self.tensors[0]

    @property
    def node(self) -> Node:
        return self.first.node

    @property
    def dtype(self) -> DType:
        return self.first.dtype

    @property
    def rank(self) -> int:
        return self.first.rank

    @property
    def is_conditional(self) -> bool:
        """Whether a step computes it for some data only."""
        return any(x.value is None or not x.value for x in self.node.guard)

    def is_fixed(self, axis: int) -> bool:
        return isinstance(self.first.shape[axis], int) and self.agree(lambda x: x.shape[axis])

    def agree(self, read: Callable[[Tensor], object]) -> bool:
        first, *others = map(read, self.tensors)
        return all(other == first for other in others)

    def shared(self, read: Callable[[Tensor], T]) -> T:
        if not self.agree(read):
            raise self.varies()
        return read(self.first)

    def varies(self) -> Varies:
        return Varies(f"{self.node.site}: what it computes changes with the length")

    def side_by_side(self, tensors_of: Callable[[Tensor], Sequence[Tensor]]) -> list["Twins"]:
        self.shared(lambda x: len(tensors_of(x)))
        return list(map(Twins.of, zip(*map(tensors_of, self.tensors), strict=True)))

    def inputs(self) -> list["Twins"]:
        self.shared(lambda x: (type(x.node.primitive), x.node.outputs.index(x)))
        return self.side_by_side(_operands)

    def outputs(self) -> list["Twins"]:
        """All that its node makes."""
        return list(map(Twins, zip(*(x.node.outputs for x in self.tensors), strict=True)))

    def have_one_value(self) -> bool:
        values = [x.value for x in self.tensors if x.value is not None]
        return len(values) == len(self.tensors) and all(
            value is values[0] or np.array_equal(value, values[0], equal_nan=True) for value in values
        )


def _operands(x: Tensor) -> Sequence[Tensor]:
    """Not the checks that an alias waits for, nor what a loop's body takes from outside."""
    match primitive := x.node.primitive:
        case p.Alias():
            return x.node.inputs[:1]
        case p.Scan():
            return x.node.inputs[: len(primitive.carries) + len(primitive.slices)]
    return x.node.inputs


def _bare(x: Tensor) -> Tensor:
    """Without the aliases that carry guards, gradients and checks: a model has none of those."""
    while isinstance(x.node.primitive, p.Alias) and x.composite is None:
        x = x.node.inputs[0]
    return x


def sources_first(
    root: Twins, sources: Callable[[Twins], Sequence[Twins]], done: Container[Twins]
) -> Iterator[Twins]:
    """All that `root` needs, and then itself. The caller adds each to `done`."""
    pending = [root]
    while pending:
        if pending[-1] in done:
            pending.pop()
        elif missing := [x for x in sources(pending[-1]) if x not in done]:
            pending += reversed(missing)
        else:
            yield pending.pop()


class Nature(enum.IntEnum):
    CONSTANT = 0
    POLYNOMIAL = 1
    """In the lengths. One that has the same value in every trace has it at every length."""
    OTHER = 2


_RING = (p.Map("add"), p.Map("sub"), p.Map("mul"), p.Map("neg"), p.Map("cast"))


class Folding:
    """Which of the values that were folded while tracing hold at every length."""

    def __init__(self) -> None:
        self._natures: dict[Twins, Nature] = {}

    def nature(self, root: Twins) -> Nature:
        for x in sources_first(root, lambda x: x.inputs() if _is_folded(x) else [], self._natures):
            self._natures[x] = self._of(x)
        return self._natures[root]

    def is_constant(self, x: Twins) -> bool:
        return self.nature(x) == Nature.CONSTANT

    def _of(self, x: Twins) -> Nature:
        if not (_is_folded(x) and x.agree(lambda each: each.shape)):
            return Nature.OTHER
        primitive, inputs = x.node.primitive, [self._natures[each] for each in x.inputs()]
        worst = max(inputs, default=Nature.CONSTANT)
        if not isinstance(primitive, p.Constant) and not x.agree(lambda each: each.node.primitive):
            return Nature.OTHER
        is_move = isinstance(primitive, p.Alias | p.Reshape | p.View | p.Concat)
        is_pick = isinstance(primitive, p.Gather) and inputs[1] == Nature.CONSTANT
        is_exact = primitive in _RING and x.dtype.kind != "b"
        if worst == Nature.OTHER or (worst == Nature.POLYNOMIAL and not (is_move or is_pick or is_exact)):
            return Nature.OTHER
        return Nature.CONSTANT if x.have_one_value() else Nature.POLYNOMIAL


def _is_folded(x: Twins) -> bool:
    return all(each.value is not None for each in x.tensors)
