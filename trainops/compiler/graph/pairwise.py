"""How rows are dealt to shards, and the one order in which the shards' terms are combined.

Neighbours are combined in pairs, then those results in pairs, and so on. A *branch* is a run of shards that
this order combines into one value, so whoever holds all of a branch can do that without the others.
"""

from collections.abc import Callable, Mapping
from typing import TypeVar

T = TypeVar("T")


def dealt(count: int, hands: int) -> list[range]:
    """0..count-1 in order, in runs that are as even as they go."""
    return [range(-(-count * i // hands), -(-count * (i + 1) // hands)) for i in range(hands)]


def branches(held: range, whole: range) -> list[range]:
    """The fewest branches of `whole` that make up its shards among those `held`."""
    if held.start <= whole.start and whole.stop <= held.stop:
        return [whole]
    if held.stop <= whole.start or whole.stop <= held.start:
        return []
    return [branch for half in _halves(whole) for branch in branches(held, half)]


def combined(values: Mapping[range, T], branch: range, combine: Callable[[T, T], T]) -> T:
    """The value of a branch, from those of branches that make it up."""
    if branch in values:
        return values[branch]
    return combine(*(combined(values, half, combine) for half in _halves(branch)))


def _halves(branch: range) -> tuple[range, range]:
    middle = 1 << (len(branch) - 1).bit_length() - 1
    return branch[:middle], branch[middle:]
