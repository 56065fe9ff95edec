"""The value of a sparse feed."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from trainops.base.dtypes import Array


@dataclass(frozen=True)
class SparseMatrix:
    """Compressed rows: row i holds `values[indptr[i]:indptr[i + 1]]` at the same slice of `columns`.

    `width` is one more than the highest column, and `widest_at` is that column's file and line.
    """

    indptr: Array
    columns: Array
    values: Array
    width: int
    widest_at: str

    def parts(self) -> dict[str, Array]:
        return {"indptr": self.indptr, "columns": self.columns, "values": self.values}

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, rows: Array) -> "SparseMatrix":
        counts = np.diff(self.indptr)[rows]
        indptr = np.append(0, counts.cumsum())
        places = np.arange(indptr[-1]) + (self.indptr[rows] - indptr[:-1]).repeat(counts)
        return replace(self, indptr=indptr, columns=self.columns[places], values=self.values[places])


class Entries(NamedTuple):
    """Some entries of a sparse matrix, in the order of their rows."""

    rows: Array
    columns: Array
    values: Array

    def summed(self, *, as_written: bool = False, first_only: bool = False) -> "Entries":
        """With one entry for each row and column: in ascending order, or where the first of them was."""
        rows, columns, values = self
        if ((columns[1:] > columns[:-1]) | (rows[1:] != rows[:-1])).all():
            return self
        span = int(columns.max()) + 1
        fits_one_key = span * (int(rows[-1]) + 1) < 2**63
        keys = rows.astype(np.int64) * span + columns if fits_one_key else None
        order = np.lexsort((columns, rows)) if keys is None else np.argsort(keys, kind="stable")
        starts = np.flatnonzero(np.append(True, (np.diff(columns[order]) != 0) | (np.diff(rows[order]) != 0)))
        firsts = order[starts]
        sums = values[firsts] if first_only else np.add.reduceat(values[order], starts)
        if as_written:
            firsts, sums = firsts[back := np.argsort(firsts)], sums[back]
        return Entries(rows[firsts], columns[firsts], sums)


Held: TypeAlias = Array | SparseMatrix
