"""Encoding rows that are in memory, by a schema that has been fitted."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from trainops.base.dtypes import Array
from trainops.data.messages import blaming
from trainops.data.schema import Schema
from trainops.data.sparse import Entries, Held, SparseMatrix
from trainops.data.table.encode.direct import Encoder, NeedsColumns
from trainops.data.table.frame import Frame, heading_of, names_in
from trainops.data.table.parse.blocks import Block, Reconsider, Wants
from trainops.data.table.selection import locate
from trainops.data.table.threads import in_order
from trainops.errors import InputError

_MOST_LAYOUTS = 256
# So few rows are encoded sooner a cell at a time than a column at a time.
_FEW_ROWS = 64


class Encoders:
    """Gives each feed of `schema` with a row axis. Columns are matched as those of a file are."""

    def __init__(self, schema: Schema) -> None:
        self.encoders = {feed: Encoder(encoding) for feed, encoding in schema.items()}
        self._positions = lru_cache(_MOST_LAYOUTS)(self._locate)

    def row(self, row: Mapping[Any, object]) -> dict[str, Held]:
        positions, cells = self._positions("the row", tuple(row)), list(row.values())
        try:
            return {feed: x.rows([[cells[i] for i in positions[feed]]]) for feed, x in self.encoders.items()}
        except NeedsColumns:
            return self.frame({name: [cell] for name, cell in row.items()})

    def frame(self, columns: Any) -> dict[str, Held]:
        """Of a DataFrame, an Arrow table or a mapping of columns. It is empty if they have no rows."""
        positions = self._positions("the frame", names := names_in(columns))
        frame = Frame(columns, names, {at for each in positions.values() for at in each})
        if not frame.rows:
            return {}
        if frame.rows <= _FEW_ROWS and (cells := frame.plain_cells()):
            with suppress(NeedsColumns, InputError):  # Blocks tell which row is at fault.
                return {
                    feed: x.rows(list(zip(*(cells[at] for at in positions[feed]), strict=True)))
                    for feed, x in self.encoders.items()
                }
        coders = {feed: x.for_blocks(positions[feed]) for feed, x in self.encoders.items()}
        while True:
            try:
                return self._by_blocks(frame, coders)
            except Reconsider as change:
                change.adjust()

    def _by_blocks(
        self, frame: Frame, coders: Mapping[str, Callable[[Block], Array | Entries]]
    ) -> dict[str, Held]:
        def encoded(cut: Callable[[], Block]) -> tuple[slice, dict[str, Array | Entries]]:
            first = int((block := cut()).lines[0])
            return slice(first, first + len(block)), {feed: coder(block) for feed, coder in coders.items()}

        dense, sparse = dict[str, Array](), dict[str, list[Entries]]()
        with closing(in_order(partial(encoded, cut) for cut in frame.blocks(Wants()))) as blocks:
            for rows, pieces in blocks:
                for feed, piece in pieces.items():
                    if isinstance(piece, Entries):
                        sparse.setdefault(feed, []).append(piece._replace(rows=piece.rows + rows.start))
                        continue
                    if feed not in dense:
                        dense[feed] = np.empty((frame.rows, *piece.shape[1:]), piece.dtype)
                    dense[feed][rows] = piece
        return {
            feed: dense[feed] if feed in dense else _matrix(sparse[feed], frame.rows, x.encoding.size)
            for feed, x in self.encoders.items()
        }

    def _locate(self, what: str, names: tuple[Any, ...]) -> dict[str, list[int]]:
        """A mapping's order says nothing, so its columns are never taken by position."""
        found, heading = {}, heading_of(what, names)
        for feed, encoder in self.encoders.items():
            with blaming(feed):
                found[feed] = locate(heading, encoder.encoding, by_position=False)
        return found


def _matrix(pieces: Sequence[Entries], count: int, width: int) -> SparseMatrix:
    rows, columns, values = map(np.concatenate, zip(*pieces, strict=True))
    return SparseMatrix(rows.searchsorted(np.arange(count + 1)), columns, values, width, "the frame")
