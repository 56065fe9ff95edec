"""Putting the parts of a graph in an order in which they can be computed."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def in_order(roots: Iterable[T], inputs: Callable[[T], Iterable[T]], rank: Callable[[T], int]) -> list[T]:
    """All that `roots` need, by `rank` as far as that leaves inputs before their users."""
    needs: dict[T, list[T]] = {}
    pending = list(roots)
    while pending:
        if (item := pending.pop()) not in needs:
            needs[item] = list(inputs(item))
            pending += needs[item]
    ordered: dict[T, None] = {}
    pending, opened = sorted(needs, key=rank, reverse=True), set[T]()
    while pending:
        if (item := pending[-1]) in opened:
            ordered[pending.pop()] = None
        else:
            opened.add(item)
            pending += [each for each in reversed(needs[item]) if each not in opened]
    return list(ordered)
