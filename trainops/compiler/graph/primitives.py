"""The primitives that every op is made of. A node's output shape completes its description."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from trainops.base.dtypes import Array
from trainops.compiler.graph.state import State
from trainops.compiler.scalar.formula import Formula

T = TypeVar("T")


@dataclass(frozen=True)
class Constant:
    identity: object


@dataclass(frozen=True)
class Input:
    """An array that the runner supplies."""

    name: str


@dataclass(frozen=True)
class Stored:
    """A state as the step finds it."""

    state: State


@dataclass(frozen=True)
class Iota:
    """0, 1, 2, ... in row-major order."""


@dataclass(frozen=True)
class Alias:
    """The first input under another identity or guard. Further inputs must run before it."""

    identity: object = None


ROWS = Alias("rows")
"""Marks the numbers of the rows in the batch."""


@dataclass(frozen=True)
class Map:
    """One scalar operation on inputs that broadcast together."""

    op: str


@dataclass(frozen=True)
class Reduce:
    """`add`, `mul`, `max`, `min`, `argmax` or `argmin` over axes, which stay with length 1."""

    kind: str
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Reshape:
    pass


class Move(NamedTuple):
    """One step along an axis of a view is `step` steps along `axis` of what it views."""

    axis: int
    step: int


STILL = Move(0, 0)


@dataclass(frozen=True)
class View:
    """A slice, transpose, broadcast or sliding window: a first element, and a move for each axis."""

    origin: tuple[int, ...]
    moves: tuple[Move, ...]


@dataclass(frozen=True)
class Spread:
    """The adjoint of a view: the input lands on that view of `fill`, and adds where it overlaps."""

    view: View
    fill: float = 0


@dataclass(frozen=True)
class Overlay:
    """A sum of spreads in one buffer: each input is added, in order, onto its view of zeros."""

    views: tuple[View, ...]


@dataclass(frozen=True)
class Concat:
    axis: int


@dataclass(frozen=True)
class Product:
    """[..., m, k] @ [..., k, n], with equal leading axes."""


@dataclass(frozen=True)
class Gather:
    """Rows of the first input, at indices known to be in range.

    `local` indices come from `enumerate_runs`, and number the rows of the batch at hand.
    """

    local: bool = False


@dataclass(frozen=True)
class SegmentSum:
    """Rows of the first input, added in order into zeros at indices known to be in range.

    A `sparse` one is a gradient that optimizers may apply to those rows alone.
    """

    sparse: bool = False
    local: bool = False


@dataclass(frozen=True)
class Update:
    """Run `formula` over the states and the operands after them, and store its results.

    With `indexed_axes`, the last input holds the rows to visit, in order, numbered through that
    many leading axes. `distinct` says that none repeats.
    """

    formula: Formula
    states: tuple[State, ...]
    indexed_axes: int = 0
    distinct: bool = False

    def operands(self, inputs: tuple[T, ...]) -> tuple[T, ...]:
        return inputs[len(self.states) : -1 if self.indexed_axes else None]


@dataclass(frozen=True)
class Routine:
    """A pure NumPy function. If `counted`, a last output takes the length of the first.

    One that `fills` gets its outputs' memory after its inputs, and returns nothing: that saves a copy.
    All its inputs and outputs share `leading` axes, along which it treats each entry by itself.
    """

    function: Callable[..., Sequence[Array]]
    settings: tuple[object, ...] = ()
    counted: bool = False
    fills: bool = False
    leading: int = 0


@dataclass(frozen=True)
class Alert:
    """If any of the first input is true, describe the others and raise `error`, or without one warn."""

    describe: Callable[..., str]
    error: type[Exception] | None


@dataclass(frozen=True, eq=False)
class Hole:
    """A value that a loop puts in afresh for each pass through its body."""


@dataclass(frozen=True, eq=False)
class Scan(Generic[T]):
    """Runs a body `steps` times: the nodes that lead from `carries` and `slices` to `results`.

    The inputs are each carry's first value, a sequence for each slice, and then the tensors from outside
    that the body uses. The outputs are each carry's history of `steps` + 1 values, and then a stack of
    each of `collected`. Time is their first axis, and runs backwards if `reverse`. `checks` are alerts
    in the body that must run.
    """

    steps: int
    reverse: bool
    carries: tuple[T, ...]
    slices: tuple[T, ...]
    results: tuple[T, ...]
    collected: tuple[T, ...] = ()
    checks: tuple[T, ...] = ()

    def split(self, inputs: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any], Sequence[Any]]:
        """Something for each input, as that for the first values, the sequences and the outside."""
        first, second = len(self.carries), len(self.carries) + len(self.slices)
        return inputs[:first], inputs[first:second], inputs[second:]

    @property
    def ends(self) -> tuple[int, int]:
        """Where in a history its first and its last value stand."""
        return (self.steps, 0) if self.reverse else (0, self.steps)


Primitive: TypeAlias = (
    Constant
    | Input
    | Stored
    | Iota
    | Alias
    | Map
    | Reduce
    | Reshape
    | View
    | Spread
    | Overlay
    | Concat
    | Product
    | Gather
    | SegmentSum
    | Update
    | Routine
    | Alert
    | Hole
    | Scan[Any]
)
