"""Sparse matrices in a stash."""

from collections.abc import Sequence

import numpy as np

from trainops.base.dtypes import INT64
from trainops.data.sparse import Entries
from trainops.data.table.parse.blocks import Block, Wants
from trainops.data.table.parse.collecting import Collector
from trainops.data.table.stash import StashWriter


class EntryWriter:
    """Writes the arrays of a `SparseMatrix`."""

    def __init__(self, writer: StashWriter) -> None:
        self._writer = writer
        self._written: int | None = None

    def append(self, entries: Entries, rows: int) -> None:
        if self._written is None:
            self._writer.append(indptr=np.zeros(1, INT64))
            self._written = 0
        ends = self._written + np.bincount(entries.rows, minlength=rows).cumsum(dtype=INT64)
        self._writer.append(indptr=ends, columns=entries.columns, values=entries.values)
        self._written += len(entries.rows)


class EntryCollector(Collector):
    """For a column that is sparse as it comes. Its facts have the `width`, and where it is `widest_at`."""

    def ask(self, wants: Wants, positions: Sequence[int]) -> None:
        wants.numbers.update(positions)

    def begin(self, writer: StashWriter) -> None:
        super().begin(writer)
        self.facts, self._entries = {"width": 0, "widest_at": ""}, EntryWriter(writer)

    def convert(self, block: Block, positions: Sequence[int]) -> tuple[Entries, Block]:
        return block.columns[positions[0]], block

    def add(self, piece: tuple[Entries, Block]) -> None:
        entries, block = piece
        self._entries.append(entries, len(block))
        if len(entries.rows) and entries.columns[highest := entries.columns.argmax()] >= self.facts["width"]:
            widest_at = block.place(entries.rows[highest])
            self.facts = {"width": int(entries.columns[highest]) + 1, "widest_at": widest_at}
