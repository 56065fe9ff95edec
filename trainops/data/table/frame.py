"""A DataFrame, an Arrow table or a mapping of columns, as a table."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from trainops.data.table.cells import canonical, text_of
from trainops.data.table.parse.blocks import Block, Cells, Spelt, Table, Wants
from trainops.data.table.parse.columnar import plain_column
from trainops.data.table.selection import Heading
from trainops.errors import InputError

PLAIN_CELLS = {str, int, float, bool, type(None)}
# A block's numbers should stay in the processor's cache while they are filled and scaled.
_BLOCK_CELLS, _LEAST_BLOCK_ROWS = 1 << 18, 2048


def names_in(columns: Any) -> tuple[Any, ...]:
    if isinstance(columns, Mapping):
        return tuple(columns)
    names = columns.column_names if hasattr(type(columns), "column_names") else columns.columns
    return tuple(names.tolist() if hasattr(names, "tolist") else names)


@lru_cache(16)
def heading_of(what: str, names: tuple[Any, ...]) -> Heading:
    return Heading(what, tuple(canonical(str(name)) for name in names), len(names))


class Frame(Table):
    """Only the columns at `positions` are looked at."""

    line_word = " row "

    def __init__(self, columns: Any, names: tuple[Any, ...], positions: Collection[int]) -> None:
        self.heading = heading_of("the frame", names)
        self._columns = {position: columns[names[position]] for position in positions}
        lengths = set(map(len, self._columns.values()))
        if len(lengths) > 1:
            raise InputError(
                f"the columns must be of one length, and have from {min(lengths)} to {max(lengths)} rows"
            )
        self.rows = lengths.pop()

    def plain_cells(self) -> dict[int, list[object]] | None:
        """Each column as a list, if Python's own types hold all the cells."""
        lists = {position: _as_list(column) for position, column in self._columns.items()}
        return lists if all(PLAIN_CELLS.issuperset(map(type, x)) for x in lists.values()) else None

    def blocks(self, wants: Wants) -> Iterator[Callable[[], Block]]:
        columns = {position: _as_cells(column) for position, column in self._columns.items()}
        size = max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // len(columns))
        for start in range(0, self.rows, size):
            yield partial(self._block, columns, slice(start, min(self.rows, start + size)))

    def _block(self, columns: Mapping[int, Cells], rows: slice) -> Block:
        cut = {
            position: Spelt.of(x[rows]) if type(x) is list else plain_column(x[rows], self.heading, position)
            for position, x in columns.items()
        }
        return Block(self, np.arange(rows.start, rows.stop), cut)


def _as_list(column: Any) -> list[object]:
    if hasattr(column, "to_pylist"):
        return list(column.to_pylist())
    # NumPy would give its times as whole numbers.
    is_time = isinstance(column, np.ndarray) and column.dtype.kind in "mM"
    return list(column.tolist() if hasattr(column, "tolist") and not is_time else column)


def _as_cells(column: Any) -> Cells:
    """An Arrow array or, if its cells are of several types, their texts."""
    import pyarrow as pa

    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return list(map(text_of, column))
