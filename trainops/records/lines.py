"""What the text formats share: one line a record, put together a column at a time."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from trainops.base.dtypes import Array
from trainops.records.model import Block, Field
from trainops.records.numbers import nested_text

# Formatting takes many times the memory of the numbers, so large values go in pieces of this many.
PIECE = 1 << 16


class LineFormat(ABC):
    """A line is `opening`, the step, a cell for each field, and `closing`."""

    header = b""
    opening: str
    closing: str
    step_pattern: re.Pattern[bytes]

    def __init__(self, fields: Sequence[Field]) -> None:
        self.fields = fields

    @abstractmethod
    def cells(self, field: Field, values: Array | list[Array]) -> list[str]:
        """The text of each value, with the separator before it."""

    @abstractmethod
    def blank(self, field: Field) -> str:
        """The cell of a field that has no value."""

    def lines(self, block: Block) -> bytes:
        count = len(block.steps)
        if not count:
            return b""
        columns = [nested_text(block.steps, quote="")[1:-1].split(",")]
        columns += (self._column(field, block) for field in self.fields)
        return join_lines(columns, self.opening, self.closing)

    def _column(self, field: Field, block: Block) -> list[str]:
        column = block.columns.get(field.name)
        if column is not None and len(column.steps) == len(block.steps):
            return self.cells(field, column.values)
        cells = [self.blank(field)] * len(block.steps)
        if column is not None and len(column.steps):
            places = np.searchsorted(block.steps, column.steps).tolist()
            for place, cell in zip(places, self.cells(field, column.values), strict=True):
                cells[place] = cell
        return cells


def join_lines(columns: list[list[str]], opening: str, closing: str) -> bytes:
    """Interleave columns of one length by slices, so that Python runs nothing for each line."""
    width = len(columns) + 1
    pieces = [closing + opening] * (width * len(columns[0]) + 1)
    for place, cells in enumerate(columns, 1):
        pieces[place::width] = cells
    pieces[0], pieces[-1] = opening, closing
    return "".join(pieces).encode()
