"""The value of a sparse feed."""

from dataclasses import dataclass

from trainops.dtypes import Array


@dataclass(frozen=True)
class SparseMatrix:
    """Compressed rows: row i holds `values[indptr[i]:indptr[i + 1]]` at the same slice of `columns`."""

    indptr: Array
    columns: Array
    values: Array

    def __len__(self) -> int:
        return len(self.indptr) - 1
