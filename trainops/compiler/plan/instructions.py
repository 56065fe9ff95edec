"""What an engine has to run: a few kinds of instruction over strided memory."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self, TypeAlias

from trainops.base.dtypes import INT64, Array, DType
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.sites import Site
from trainops.compiler.scalar.formula import Formula


@dataclass(eq=False)
class Buffer:
    """`size` elements: the runner's array called `name`, the constant `data`, or else scratch."""

    dtype: DType
    size: int
    name: str | None = None
    data: Array | None = None

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_scratch(self) -> bool:
        return self.name is None and self.data is None


class Lookup(NamedTuple):
    """Adds `stride` times an int64 read from memory to an address. It is known to be in range."""

    indices: "Access"
    stride: int


class Access(NamedTuple):
    """The element at `offset + sum(position * stride)`. Without a buffer, that number itself."""

    buffer: Buffer | None
    offset: int = 0
    strides: tuple[int, ...] = ()
    lookup: Lookup | None = None

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype if self.buffer else INT64

    def parts(self) -> tuple["Access", ...]:
        return (self, self.lookup.indices) if self.lookup else (self,)


class Count(NamedTuple):
    """A length of at most `bound`, which is read from memory in each step."""

    bound: int
    place: Access


Length: TypeAlias = int | Count


def most(length: Length) -> int:
    return length.bound if isinstance(length, Count) else length


class Region(NamedTuple):
    access: Access
    shape: tuple[Length, ...]


@dataclass(eq=False)
class Loop:
    """At each position of `shape`, compute `formula` from `loads`, then write `stores`.

    If `ordered`, rows along the first axis may land on one another, and must go in turn. If it
    `accumulates`, results are added to what the stores hold.
    """

    shape: tuple[Length, ...]
    formula: Formula
    loads: tuple[Access, ...]
    stores: tuple[Access, ...]
    ordered: bool = False
    accumulates: bool = False

    def regions(self) -> list[Region]:
        return [Region(access, self.shape) for access in (*self.loads, *self.stores)]

    def written(self) -> Iterable[Access]:
        return self.stores


COLUMNS_AT_ONCE = 2048
"""The totals of so many columns of a reduction stay in the nearest cache."""


@dataclass(eq=False)
class Reduction:
    """Reduce `formula` over the axes `reduced`, which at most one kept axis follows."""

    shape: tuple[Length, ...]
    kind: str
    reduced: range
    formula: Formula
    loads: tuple[Access, ...]
    store: Access

    def regions(self) -> list[Region]:
        return [Region(access, self.shape) for access in (*self.loads, self.store)]

    def written(self) -> Iterable[Access]:
        return [self.store]


class Run(NamedTuple):
    length: Length
    stride: int


Runs: TypeAlias = tuple[Run, ...]
"""Nested axes that count as one, from the outermost. Only a run that stands alone can be a `Count`."""


def length_of(runs: Runs) -> Length:
    return runs[0].length if len(runs) == 1 else math.prod(most(run.length) for run in runs)


class Matrices(NamedTuple):
    """Matrices along the axes of `stack`. A convolution's rows are its windows, left in the image."""

    access: Access
    stack: Runs
    rows: Runs
    columns: Runs

    @classmethod
    def of(cls, region: Region) -> Self:
        *stack, rows, columns = map(Run, region.shape, region.access.strides)
        return cls(region.access._replace(strides=()), tuple(stack), (rows,), (columns,))

    @property
    def shape(self) -> tuple[Length, ...]:
        return (*(run.length for run in self.stack), length_of(self.rows), length_of(self.columns))

    @property
    def region(self) -> Region:
        """With an axis for each run."""
        lengths, strides = zip(*self.stack, *self.rows, *self.columns, strict=True)
        return Region(self.access._replace(strides=strides), lengths)


PANEL_COLUMNS = 32
"""The right-hand matrix of a product is read fastest in contiguous panels of this width."""


@dataclass(eq=False)
class Product:
    """out = a @ b over equal stacks. `out` has one run each way, and its rows are contiguous."""

    a: Matrices
    b: Matrices
    out: Matrices

    def regions(self) -> list[Region]:
        return [self.a.region, self.b.region, self.out.region]

    def written(self) -> Iterable[Access]:
        return [self.out.access]


@dataclass(eq=False)
class Call:
    routine: p.Routine
    inputs: tuple[Region, ...]
    outputs: tuple[Region, ...]

    def regions(self) -> list[Region]:
        return [*self.inputs, *self.outputs]

    def written(self) -> Iterable[Access]:
        return [region.access for region in self.outputs]


@dataclass(eq=False)
class Report:
    """Raise or warn. Its condition is the last of its instruction's guard."""

    alert: p.Alert
    details: tuple[Region, ...]

    def regions(self) -> list[Region]:
        return list(self.details)

    def written(self) -> Iterable[Access]:
        return []


@dataclass(eq=False)
class Repeat:
    """Go back over the last `length` instructions. Its guard holds until they have run `times` times."""

    length: int
    times: int

    def regions(self) -> list[Region]:
        return []

    def written(self) -> Iterable[Access]:
        return []


@dataclass(eq=False)
class Pipeline:
    """Several instructions, done for one of `parts` at a time. Only an engine that makes these meets them.

    `first` is the plan of the first part, whose scratch nothing else uses. The other parts lie further
    along the first axes: each instruction's grid says how many there are on each, and how far apart.
    """

    first: "Plan"
    parts: int
    grids: list[list[Run]]
    shared: list[Region]
    results: list[Access]
    overwritable: list[tuple[Buffer, Buffer]]

    def regions(self) -> list[Region]:
        return self.shared

    def written(self) -> Iterable[Access]:
        return self.results


Work: TypeAlias = Loop | Reduction | Product | Call | Report | Repeat | Pipeline


@dataclass(eq=False)
class Instruction:
    """Work that runs in the steps where every boolean of `guard` is true."""

    work: Work
    guard: tuple[Access, ...]
    site: Site
    changes_state: bool = False

    def buffers(self) -> Iterator[Buffer]:
        accesses = list(self.guard)
        for access, shape in self.work.regions():
            accesses += [*access.parts(), *(length.place for length in shape if isinstance(length, Count))]
        return (access.buffer for access in accesses if access.buffer)


@dataclass
class Plan:
    """Instructions in order, and where their scratch buffers lie in an arena of `arena_bytes`.

    Scratch that has no offset there is a scalar, which must start as zero and have memory of its own.
    """

    instructions: list[Instruction]
    offsets: dict[Buffer, int] = field(default_factory=dict)
    arena_bytes: int = 0

    def loops(self) -> list[range]:
        """The positions of each loop, its `Repeat` included. Inner ones come first."""
        ends = ((i, each.work) for i, each in enumerate(self.instructions))
        return [range(i - work.length, i + 1) for i, work in ends if isinstance(work, Repeat)]

    def stretches(self) -> list[range]:
        """The positions in the order in which they run, for an engine that cannot jump."""
        cuts = sorted(
            {0, len(self.instructions), *(end for each in self.loops() for end in (each.start, each.stop))}
        )
        order: list[range] = []
        entered: dict[int, int] = {}
        for start, stop in itertools.pairwise(cuts):
            entered[start] = len(order)
            order.append(range(start, stop))
            if isinstance(work := self.instructions[stop - 1].work, Repeat):
                order += order[entered[stop - 1 - work.length] :] * (work.times - 1)
        return order
