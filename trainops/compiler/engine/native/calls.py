"""A call of a kernel, described without any address."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from trainops.base.dtypes import Array
from trainops.compiler.engine.native.jit import Source
from trainops.compiler.plan.instructions import Access, Count, Length

UNSPLIT = 1 << 62
CHUNKS_PER_THREAD = 4

Argument: TypeAlias = int | Access | Source | Array | list["Argument"]
"""A word: a number, or the address of an element, of code or of more words."""


class Binding(NamedTuple):
    """A kernel to run over 0 up to the number at the address `length`, `chunk` at a time."""

    source: Source
    args: Sequence[Argument]
    length: Argument
    chunk: int = UNSPLIT

    def sources(self) -> Iterator[Source]:
        return _sources([self.source, *self.args])


def _sources(arguments: Sequence[Argument]) -> Iterator[Source]:
    for each in arguments:
        if isinstance(each, Source):
            yield each
        elif isinstance(each, list):
            yield from _sources(each)


def place_of(length: Length) -> Argument:
    return length.place if isinstance(length, Count) else [length]
