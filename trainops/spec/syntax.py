"""The parsed form of an expression."""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from types import EllipsisType
from typing import TypeAlias

from trainops.base.dtypes import Array
from trainops.ops.registry import Op, Signature


class Defined(Signature):
    """What the caller of a spec's function needs to know of its body.

    It `uses` some of the spec's variables and feeds, and has `size` parts once its calls are written out.
    Those are nested `depth` deep.
    """

    uses: frozenset[str]
    owns_variables: bool
    size: int
    depth: int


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
    op: Signature
    arguments: dict[str, "Expression"]

    def setting(self, name: str) -> "Expression | None":
        """Its `key` or `repeat`, unless that is just what the callee names one of its own arguments."""
        return self.arguments[name] if name in self.arguments and self.op.parameters[name].named else None


@dataclass(slots=True)
class Reference:
    """A function or an op, as an argument."""

    callee: Signature


@dataclass(slots=True)
class Choice:
    """`chosen if condition else otherwise`. It is made before step 1, and the other side is never traced."""

    condition: "Expression"
    chosen: "Expression"
    otherwise: "Expression"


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
    Literal
    | Name
    | ListOf
    | MappingOf
    | Call
    | Reference
    | Choice
    | Chain
    | Output
    | Subscript
    | Slice
    | Placed
)

FEED_MEMBERS = ("size", "texts")


def parts_of(expression: Expression) -> list[Expression]:
    match expression:
        case ListOf(items) | Slice(items):
            return items
        case MappingOf(pairs):
            return [side for pair in pairs for side in pair]
        case Call(_, arguments):
            return list(arguments.values())
        case Choice(condition, chosen, otherwise):
            return [condition, chosen, otherwise]
        case Chain(first, rest):
            return [first, *(operand for _, operand in rest)]
        case Output(of) | Placed(of):
            return [of]
        case Subscript(of, items):
            return [of, *items]
    return []


def walk(*roots: Expression | None) -> Iterator[Expression]:
    pending = [root for root in roots if root]
    while pending:
        yield (expression := pending.pop())
        pending += parts_of(expression)


def unplaced(expression: Expression) -> Expression:
    return expression.of if isinstance(expression, Placed) else expression


def calls_in(*roots: Expression | None) -> list[Call]:
    return [each for each in walk(*roots) if isinstance(each, Call)]


def callees_in(*roots: Expression | None) -> list[Signature]:
    """What is called, or handed to an op to be called."""
    found = (each for each in walk(*roots) if isinstance(each, Call | Reference))
    return [each.op if isinstance(each, Call) else each.callee for each in found]


def names_in(*roots: Expression | None, local: Collection[str] = ()) -> frozenset[str]:
    """The names that are written there and are not `local`, and those that the functions use.

    `NAME.size` and `NAME.texts` are names of their own, because they need none of a feed's rows.
    """
    written, pending = set(), [root for root in roots if root]
    while pending:
        match expression := pending.pop():
            case Output(Name(name), member) if member in FEED_MEMBERS and name not in local:
                written.add(f"{name}.{member}")
            case Name(name) if name not in local:
                written.add(name)
            case _:
                pending += parts_of(expression)
    return frozenset(written).union(*(each.uses for each in callees_in(*roots) if isinstance(each, Defined)))


def size_of(*roots: Expression | None) -> int:
    """How many parts there are once calls are written out. A `repeat` that is computed counts as 1."""
    size = 0
    for each in walk(*roots):
        size += 1
        if isinstance(each, Reference) and isinstance(each.callee, Defined):
            size += each.callee.size
        elif isinstance(each, Call) and isinstance(each.op, Defined):
            size += each.op.size * _copies(each)
    return size


def _copies(call: Call) -> int:
    match unplaced(call.setting("repeat") or Literal(1)):
        case Literal(int(count) | float(count)) if 1 < count < math.inf:
            return int(count)
    return 1


def keyless_owners(expression: Expression) -> list[str]:
    """The calls that own variables and state no key, so that the entry's name has to serve as one."""
    if isinstance(expression, Choice):
        sides = (keyless_owners(side) for side in (expression.chosen, expression.otherwise))
        return [*keyless_owners(expression.condition), *max(sides, key=len)]
    inner = [name for part in parts_of(expression) for name in keyless_owners(part)]
    if not isinstance(expression, Call) or expression.setting("key"):
        return inner
    handed = [x.callee for x in map(unplaced, expression.arguments.values()) if isinstance(x, Reference)]
    # An optimizer's slots have keys of their own.
    callees = [expression.op, *handed] if "optimizer" not in expression.arguments else [expression.op]
    return inner + [each.name for each in callees if isinstance(each, Defined) and each.owns_variables]
