"""What every format of table gives: blocks of rows, as columns."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.table.cells import text_of
from trainops.data.table.selection import Heading
from trainops.errors import InputError

Cells: TypeAlias = Any
"""One column of a block: an Arrow array, or `Spelt`. The features of a LIBSVM file are `Entries`."""

BLOCK_BYTES = 4 << 20


class Spelt(NamedTuple):
    """Distinct texts, and each row's place among them."""

    texts: list[str]
    places: Array

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Spelt":
        ids: dict[str, int] = defaultdict(count().__next__)
        places = np.fromiter(map(ids.__getitem__, cells), np.intp, len(cells))
        return cls(list(ids), places)

    def first_row(self, place: int) -> int:
        return int((self.places == place).argmax())


@dataclass
class Wants:
    """The columns to parse, by position: as numbers, as a few texts, or as any texts.

    `marks` has the spellings of a missing value for each feed of numbers.
    """

    numbers: set[int] = field(default_factory=set)
    categories: set[int] = field(default_factory=set)
    texts: set[int] = field(default_factory=set)
    marks: list[set[str]] = field(default_factory=list)

    @property
    def positions(self) -> list[int]:
        return sorted(self.numbers | self.categories | self.texts)


class Reconsider(Exception):
    """A late row showed that the table must be read in another way. Call `adjust`, and start again."""

    def __init__(self, adjust: Callable[[], None]) -> None:
        self.adjust = adjust


@dataclass
class Block:
    """Row i is at `lines[i]` of its table. Numbers that are texts have the mark `decimal`, if it is known."""

    table: "Table"
    lines: Array
    columns: Mapping[int, Cells]
    decimal: str | None = "."
    grouped: bool = False
    # A column as it was written, where `columns` may have it as floats.
    written: Callable[[int], Cells] | None = None
    # For the table's own use, once it is known what came before and after.
    remarks: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int, position: int | None = None) -> str:
        column = "" if position is None else f": {self.table.heading.label(position)}"
        return f"{self.table.heading.path}:{self.table.line_word}{self.lines[row]}{column}"

    def error(self, row: int, position: int, cause: str) -> InputError:
        return InputError(f"{self.place(row, position)}: {cause}")


class Table(ABC):
    """One file, with its columns known.

    `identity` is all that decides what it is parsed into, or None if the result cannot be kept.
    """

    heading: Heading
    identity: object = None
    line_word = ""

    @abstractmethod
    def blocks(self, wants: Wants) -> Iterator[Callable[[], Block]]:
        """The work of parsing each block, which any thread may do."""

    def share_read(self) -> float:
        """How far `blocks` has got, from 0 to 1."""
        return 0.0

    def note(self, block: Block) -> None:  # noqa: B027
        """Called with each block in turn."""

    def conclude(self) -> list[str]:
        """Refuse what only the whole table shows to be wrong, and return warnings of what may be."""
        return []

    def settle_decimal(self) -> None:  # noqa: B027
        """Find the decimal mark, which the sample did not show."""


def spelt(column: Cells) -> Spelt:
    """Any column as texts. A null is an empty one."""
    if isinstance(column, Spelt):
        return column
    import pyarrow as pa

    if not pa.types.is_dictionary(column.type):
        try:
            column = column.dictionary_encode()
        except pa.ArrowNotImplementedError:
            return Spelt.of(list(map(text_of, column.to_pylist())))
    texts = column.dictionary.to_pylist()
    if column.dictionary.null_count or not is_text(column.dictionary):
        texts = list(map(text_of, texts))
    return Spelt(texts + [""] * bool(column.null_count), as_numpy(column.indices, np.int64(len(texts))))


def as_numpy(column: Cells, null: np.generic | None = None) -> Array:
    """An Arrow array of numbers or booleans, with a value for its nulls.

    Arrow's own conversion imports pandas wherever that is installed, which takes as long as a million rows.
    """
    name, (valid, data), rows = (
        str(column.type),
        column.buffers(),
        slice(column.offset, column.offset + len(column)),
    )

    def bits(buffer: Any) -> Array:
        return np.unpackbits(np.frombuffer(buffer, np.uint8), count=rows.stop, bitorder="little")[rows].view(
            bool
        )

    dtype = {"halffloat": "float16", "float": "float32"}.get(name, name)
    values = bits(data) if name == "bool" else np.frombuffer(data, dtype, rows.stop)[rows]
    return np.where(bits(valid), values, null) if column.null_count and null is not None else values


def is_text(column: Cells) -> bool:
    """Whether it is an Arrow array with a string for each row."""
    return not isinstance(column, Spelt) and str(column.type) in ("string", "large_string", "string_view")
