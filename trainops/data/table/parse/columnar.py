"""Parquet and Arrow files, whose columns are typed already."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from trainops.data.table.cells import canonical
from trainops.data.table.file import TableFile
from trainops.data.table.parse.blocks import Block, Cells, Table, Wants
from trainops.data.table.selection import Heading
from trainops.errors import InputError, printable
from trainops.spec.source import Source

_MAGIC = {b"PAR1": "parquet", b"ARROW1\0": "arrow", b"\xff\xff\xff\xff": "arrow"}
_BLOCK_CELLS = 1 << 19


def columnar_format(file: TableFile, source: Source) -> str | None:
    """None for text. The files of one table may differ in their formats, and a pipe has no name."""
    start = file.start()
    told = next((format for magic, format in _MAGIC.items() if start.startswith(magic)), None)
    format = source.checked_format() if file.path == source.path else source.with_file(file.path).format
    if told == "parquet" and start[4:5] != b"\x15" and format == "csv":  # A header may start so.
        return None
    return told or (None if format == "csv" else format)


def plain_column(column: Cells, heading: Heading, position: int) -> Cells:
    """One Arrow array, of a type that has one value to a cell."""
    import pyarrow as pa

    if pa.types.is_nested(column.type):
        raise InputError(
            f"{heading.path}: {heading.label(position)} is of the type {column.type}, not numbers or text"
        )
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


class ColumnarTable(Table):
    line_word = " row "

    def __init__(self, file: TableFile, format: str) -> None:
        self.file, self._format, self.identity = file, format, file.identity(format)
        with self._opened() as reader:
            self._names = (reader.schema_arrow if format == "parquet" else reader.schema).names
        # pandas stores an index that has no name as a column like any other.
        indexes = tuple(i for i, name in enumerate(self._names) if name.startswith("__index_level_"))
        self.heading = Heading(file.path, tuple(map(canonical, self._names)), len(self._names), 1, indexes)

    def blocks(self, wants: Wants) -> Iterator[Callable[[], Block]]:
        positions = wants.positions or [0]
        size, done = max(256, _BLOCK_CELLS // len(positions)), 0
        for whole in self._batches(positions, size):
            for start in range(0, len(whole), size):
                batch = whole.slice(start, size)
                lines, done = np.arange(done + 1, done + 1 + len(batch)), done + len(batch)
                columns = {
                    position: plain_column(column, self.heading, position)
                    for position, column in zip(wants.positions, batch.columns, strict=False)
                }
                yield partial(Block, self, lines, columns)
        self.file.refuse_changes()

    def share_read(self) -> float:
        return self.file.share_read()

    def _batches(self, positions: list[int], size: int) -> Iterator[Any]:
        with self._opened() as reader:
            if self._format == "parquet":
                names = [self._names[position] for position in positions]
                is_unique = len(set(self._names)) == len(self._names)
                done = 0
                for batch in reader.iter_batches(size, columns=names if is_unique else None):
                    done += len(batch)
                    self.file.position = self.file.size * done // max(1, reader.metadata.num_rows)
                    yield batch.select(names if is_unique else positions)
                return
            count = getattr(reader, "num_record_batches", None)
            for index, batch in enumerate(reader if count is None else map(reader.get_batch, range(count))):
                self.file.position = self.file.size * index // count if count else 0
                batch = batch.select(positions)
                batch.validate(full=True)
                yield batch

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow as pa

        with self.file.open() as file:
            try:
                if self._format == "parquet":
                    from pyarrow import parquet

                    yield parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
                else:
                    is_stream = not self.file.start().startswith(b"ARROW1")
                    yield pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                cause = printable(str(error)).partition("\n")[0]
                raise InputError(f"{self.file.path}: not a readable {self._format} file ({cause})") from None
