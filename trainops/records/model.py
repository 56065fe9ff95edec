"""What a run hands to a records writer."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trainops.dtypes import Array, DType


@dataclass(frozen=True)
class Field:
    """An output. None in `shape` is an axis that can vary between steps, up to its length in `bound`."""

    name: str
    dtype: DType
    shape: tuple[int | None, ...]
    bound: tuple[int, ...]

    @property
    def varies(self) -> bool:
        return None in self.shape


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
