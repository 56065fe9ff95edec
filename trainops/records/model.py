"""What a run hands to a records writer."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from trainops.base.dtypes import INT64, Array, DType

TEXT: DType = np.dtype(object)


@dataclass(frozen=True)
class Field:
    """An output. None in `shape` is an axis that can vary between steps, up to its length in `bound`.

    A step computes texts as their codes in `texts`. What is recorded is strings, of the dtype `TEXT`.
    """

    name: str
    dtype: DType
    shape: tuple[int | None, ...]
    bound: tuple[int, ...]
    texts: tuple[str, ...] | None = None

    @property
    def varies(self) -> bool:
        return None in self.shape

    def spelt(self, values: Array) -> Array:
        """What a step computed, as it is recorded."""
        return values if self.texts is None else np.asarray(self._strings[values], TEXT)

    @cached_property
    def _strings(self) -> Array:
        return np.array(self.texts, TEXT)

    def fits(self, value: Array) -> bool:
        return (value.dtype, value.ndim) == (self.dtype, len(self.shape)) and all(
            length <= most if fixed is None else length == fixed
            for length, fixed, most in zip(value.shape, self.shape, self.bound, strict=True)
        )


@dataclass(frozen=True)
class Column:
    """An output's values at the steps where it had one: stacked, or a list if their shape can vary."""

    steps: Array
    values: Array | list[Array]


@dataclass(frozen=True)
class Block:
    """Consecutive kept records. An output with no value in any of them may be absent."""

    steps: Array
    columns: dict[str, Column]

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros(0, INT64), {})

    def until(self, step: int) -> "Block":
        """The records of `step` and before."""
        columns = {
            name: Column(column.steps[:count], column.values[:count])
            for name, column in self.columns.items()
            if (count := int(np.searchsorted(column.steps, step, "right")))
        }
        return Block(self.steps[self.steps <= step], columns)

    def last(self) -> dict[str, Array]:
        """The outputs in the last record."""
        return {
            name: np.asarray(column.values[-1] if isinstance(column.values, list) else column.values[-1, ...])
            for name, column in self.columns.items()
            if column.steps[-1] == self.steps[-1]
        }

    def records(self) -> Iterator[dict[str, Any]]:
        """Each record as `{"step": int, name: array}`. The arrays are views of the block's."""
        places = {
            name: {step: place for place, step in enumerate(column.steps.tolist())}
            for name, column in self.columns.items()
        }
        for step in self.steps.tolist():
            record: dict[str, Any] = {"step": step}
            for name, column in self.columns.items():
                if (place := places[name].get(step)) is not None:
                    values = column.values
                    record[name] = values[place] if isinstance(values, list) else values[place, ...]
            yield record
