"""Which datasets of an HDF5 file hold an output's records."""

from collections.abc import Collection, Sequence

import numpy as np

from trainops.base.dtypes import INT64, Array, DType
from trainops.errors import InputError
from trainops.records.journal import Table
from trainops.records.model import Block, Field

STEPS = "_steps/"
ROWS = "_rows/"


def tables_of(fields: Sequence[Field]) -> list[Table]:
    check_names([field.name for field in fields])
    tables = []
    for field in fields:
        if None in field.shape[1:]:
            raise InputError(
                f"the output '{field.name}' can vary in an axis after its first, which HDF5 records cannot "
                "hold; transpose it, or write .jsonl or .csv"
            )
        tables.append(Table(field.name, _stored(field), field.bound[1:] if field.varies else field.bound))
        tables.append(Table(STEPS + field.name, INT64))
        if field.varies:
            tables.append(Table(ROWS + field.name, INT64))
    return tables


def _stored(field: Field) -> DType:
    """A journal's rows have one size, so a text takes the bytes of the longest that it could be."""
    if field.texts is None:
        return field.dtype
    return np.dtype(f"S{max([1, *(len(text.encode()) for text in field.texts)])}")


def rows_of(fields: Sequence[Field], block: Block) -> dict[str, Array]:
    """What a block adds to each table."""
    rows = {}
    for field in fields:
        if (column := block.columns.get(field.name)) and len(column.steps):
            rows[STEPS + field.name] = column.steps
            values = np.concatenate(column.values) if field.varies else np.asarray(column.values)
            rows[field.name] = values if field.texts is None else np.strings.encode(values.astype(str))
            if field.varies:
                rows[ROWS + field.name] = np.array([len(value) for value in column.values])
    return rows


def check_names(names: Collection[str]) -> None:
    taken = set(names)
    for name in names:
        if fault := _fault(name, taken):
            raise InputError(f"HDF5 cannot hold an output named '{name}': {fault}; rename it")


def _fault(name: str, taken: set[str]) -> str | None:
    parts = name.split("/")
    if any(c == "\0" or "\ud800" <= c <= "\udfff" for c in name):
        return "it has a character that HDF5 does not allow"
    if "" in parts or "." in parts:
        return "a name, or a part of it between slashes, cannot be empty or '.'"
    if f"{parts[0]}/" in (STEPS, ROWS):
        return f"'{parts[0]}' is reserved"
    groups = ("/".join(parts[:length]) for length in range(1, len(parts)))
    return next(
        (f"'{group}' would be both a dataset and a group" for group in groups if group in taken), None
    )
