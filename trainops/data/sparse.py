"""The value of a sparse feed."""

from dataclasses import dataclass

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
