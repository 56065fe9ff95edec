"""Encoding rows that are in memory, by a schema that has been fitted."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.data.messages import blaming, quoted
from trainops.data.schema import Encoding, Schema
from trainops.data.sparse import SparseMatrix
from trainops.data.table.cells import Marks, canonical, text_of
from trainops.data.table.encode.codes import describe_unseen
from trainops.data.table.encode.numbers import NumberRules
from trainops.data.table.parse.blocks import Block, Cells, Spelt, Table, Wants
from trainops.data.table.parse.columnar import plain_column
from trainops.data.table.parse.numbers import NotANumber, numeral_in
from trainops.data.table.read import COLLECTORS, OpenTable
from trainops.data.table.selection import Heading, locate
from trainops.data.table.stash import slices
from trainops.data.table.texts import UNSEEN, TextRules
from trainops.errors import InputError

_MOST_LAYOUTS = 256
_MOST_TEXTS = 4096
_NOT_DROPPED = "a value is missing, and leaving the row out (`missing: drop`) would leave it with no result"


class Encoders:
    """Gives each feed of `schema` with a row axis. Columns are matched as those of a file are."""

    def __init__(self, schema: Schema) -> None:
        self.encoders = {feed: Encoder(encoding) for feed, encoding in schema.items()}
        self._positions: dict[tuple[object, ...], dict[str, list[int]]] = {}

    def row(self, row: Mapping[Any, object]) -> dict[str, Array | SparseMatrix]:
        if (positions := self._positions.get(names := tuple(row))) is None:
            positions = self._locate(_heading("the row", names))
            if len(self._positions) < _MOST_LAYOUTS:
                self._positions[names] = positions
        cells = list(row.values())
        return {feed: x.row([cells[i] for i in positions[feed]]) for feed, x in self.encoders.items()}

    def frame(self, frame: Any) -> dict[str, Array | SparseMatrix]:
        """Of a DataFrame, an Arrow table or a mapping of columns."""
        table = _FrameTable(frame)
        opened = OpenTable([table])
        for feed, positions in self._locate(table.heading).items():
            encoding = self.encoders[feed].encoding
            opened.collectors[feed] = COLLECTORS[encoding.kind](encoding, {table: positions})
        parsed = opened.parse(opened.collectors)
        for each in parsed.values():
            if (dropped := each.dropped()) is not None and dropped.any():
                raise InputError(f"{each.place(int(dropped.argmax()))}: {_NOT_DROPPED}")
        return {feed: each.encoded(None) for feed, each in parsed.items()}

    def _locate(self, heading: Heading) -> dict[str, list[int]]:
        """A mapping's order says nothing, so its columns are never taken by position."""
        found = {}
        for feed, encoder in self.encoders.items():
            with blaming(feed):
                found[feed] = locate(heading, encoder.encoding, by_position=False)
        return found


class Encoder:
    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self.numbers = encoding, NumberRules(encoding)
        self._texts, self._marks = TextRules(encoding), Marks(encoding.missing_marks)
        self._usual_code = lru_cache(_MOST_TEXTS)(
            lambda index, text: self._code(index, self._text(index, text))
        )

    def row(self, cells: Sequence[object]) -> Array | SparseMatrix:
        encoding = self.encoding
        if encoding.kind == "numbers":
            values = self.numbers(np.array([[self._number(index, x) for index, x in enumerate(cells)]]))
        elif encoding.split is None:
            codes = [self._usual_code(i, x if type(x) is str else text_of(x)) for i, x in enumerate(cells)]
            values = np.array([codes], INT64)
        else:
            pieces = ((i, x) for i, cell in enumerate(cells) for x in self._texts.split(self._text(i, cell)))
            counts = Counter(sorted(self._code(index, piece) for index, piece in pieces))
            columns, values = np.array(list(counts), INT64), np.array(list(counts.values()), np.float64)
            return SparseMatrix(np.array([0, len(counts)]), columns, values, encoding.size, "the row")
        return values[0] if encoding.vector else values

    def _number(self, index: int, cell: object) -> float:
        try:
            if type(cell) is float or isinstance(cell, int | float):
                value = float(cell)
            else:
                value = float((cell is not None and numeral_in(text_of(cell), self._marks)) or "nan")
        except (NotANumber, OverflowError) as error:
            raise self._error(index, str(error)) from None
        if value == value and value not in self._marks.numbers:
            return value
        if self.encoding.missing is None:
            raise self._error(index, "a value is missing, and the feed has no `missing` setting")
        if self.encoding.missing == "drop":
            raise self._error(index, _NOT_DROPPED)
        return math.nan

    def _text(self, index: int, cell: object) -> str:
        text = cell if isinstance(cell, str) else text_of(cell)
        if self.encoding.missing == "drop" and self._texts.is_missing(text):
            raise self._error(index, _NOT_DROPPED)
        return text

    def _code(self, index: int, text: str) -> int:
        if (code := self._texts.code(index, text)) == UNSEEN:
            raise self._error(index, describe_unseen(self.encoding, index, text))
        return code

    def _error(self, index: int, cause: str) -> InputError:
        return InputError(f"column {quoted(self.encoding.columns[index].label)}: {cause}")


class _FrameTable(Table):
    line_word = " row "

    def __init__(self, frame: Any) -> None:
        self._frame, self._done = frame, 0.0
        self._names = list(getattr(frame, "column_names", None) or getattr(frame, "columns", frame))
        self.heading = _heading("the frame", self._names)

    def blocks(self, wants: Wants) -> Iterator[Callable[[], Block]]:
        columns = {position: self._column(position) for position in wants.positions or [0]}
        lengths = {len(x.places if isinstance(x, Spelt) else x) for x in columns.values()}
        if len(lengths) > 1:
            raise InputError(
                f"the columns must be of one length, and have from {min(lengths)} to {max(lengths)} rows"
            )
        for rows in slices(count := lengths.pop(), len(columns)):
            self._done = rows.start / count
            yield partial(self._block, columns, rows)

    def share_read(self) -> float:
        return self._done

    def _block(self, columns: Mapping[int, Cells], rows: slice) -> Block:
        cut = {
            position: Spelt.of([x.texts[place] for place in x.places[rows].tolist()])
            if isinstance(x, Spelt)
            else plain_column(x[rows], self.heading, position)
            for position, x in columns.items()
        }
        return Block(self, np.arange(rows.start, rows.stop), cut)

    def _column(self, position: int) -> Cells:
        import pyarrow as pa

        column = self._frame[self._names[position]]
        if isinstance(column, pa.Array | pa.ChunkedArray):
            return column
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # Its cells are of several types.
            return Spelt.of(list(map(text_of, column)))


def _heading(what: str, names: Sequence[object]) -> Heading:
    return Heading(what, tuple(canonical(str(name)) for name in names), len(names))
