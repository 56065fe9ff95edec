"""The parsed form of an expression."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import EllipsisType
from typing import TypeAlias

from trainops.base.dtypes import Array
from trainops.ops.registry import Op


@dataclass(slots=True)
class Literal:
    """A number, an array, text, null, or the `...` of an index."""

    value: int | float | complex | Array | str | EllipsisType | None


@dataclass(slots=True)
class Name:
    name: str


@dataclass(slots=True)
class ListOf:
    items: list["Expression"]


@dataclass(slots=True)
class MappingOf:
    pairs: list[tuple["Expression", "Expression"]]


@dataclass(slots=True)
class Call:
    op: Op
    arguments: dict[str, "Expression"]


@dataclass(slots=True)
class Chain:
    """Binary operators applied from the left. It is flat, so that a long sum is not deep."""

    first: "Expression"
    rest: list[tuple[Op, "Expression"]]


@dataclass(slots=True)
class Output:
    of: "Expression"
    name: str


@dataclass(slots=True)
class Subscript:
    of: "Expression"
    items: list["Expression"]


@dataclass(slots=True)
class Slice:
    parts: list["Expression"]


@dataclass(slots=True)
class Placed:
    """An argument that stands on a line of its own."""

    of: "Expression"
    place: str


Expression: TypeAlias = (
    Literal | Name | ListOf | MappingOf | Call | Chain | Output | Subscript | Slice | Placed
)


def walk(root: Expression) -> Iterator[Expression]:
    pending = [root]
    while pending:
        yield (expression := pending.pop())
        match expression:
            case ListOf(items) | Slice(items):
                pending += items
            case MappingOf(pairs):
                pending += [side for pair in pairs for side in pair]
            case Call(_, arguments):
                pending += arguments.values()
            case Chain(first, rest):
                pending += [first, *(operand for _, operand in rest)]
            case Output(of) | Placed(of):
                pending.append(of)
            case Subscript(of, items):
                pending += [of, *items]


def calls_in(*roots: Expression | None) -> list[Call]:
    return [each for root in roots if root for each in walk(root) if isinstance(each, Call)]


def names_in(*roots: Expression | None) -> frozenset[str]:
    return frozenset(each.name for root in roots if root for each in walk(root) if isinstance(each, Name))
