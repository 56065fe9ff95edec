"""The results of `infer` as a table, with a row for each row of the data."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Protocol

import numpy as np

from trainops.base.dtypes import Array, DType
from trainops.records.lines import PIECE
from trainops.records.model import Field


class Sliceable(Protocol):
    """An array, or something too large to be one that gives runs of its rows as arrays."""

    @property
    def dtype(self) -> DType: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


class Rows:
    """The `copied` columns and then the values. Those that are not `row_wise` repeat on each row."""

    def __init__(
        self, copied: Mapping[str, Sliceable], values: Mapping[str, Array], row_wise: Collection[str]
    ) -> None:
        columns = [*copied.values(), *(value for name, value in values.items() if name in row_wise)]
        self.count = columns[0].shape[0] if columns else 1
        self._columns = dict(copied) | {
            name: value if name in row_wise else np.broadcast_to(value, (self.count, *value.shape))
            for name, value in values.items()
        }
        self.fields = [Field(name, x.dtype, x.shape[1:], x.shape[1:]) for name, x in self._columns.items()]

    def pieces(self, elements: int | None = None) -> Iterator[list[Array]]:
        """Runs of rows that hold about so many elements, each as an array for every field."""
        rows = max(1, (elements or PIECE) // max(1, sum(math.prod(field.bound) for field in self.fields)))
        for start in range(0, self.count, rows):
            yield [column[start : start + rows] for column in self._columns.values()]
