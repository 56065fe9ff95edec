"""Records as CSV: a column for each element of each output."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from trainops.base.dtypes import Array
from trainops.errors import InputError
from trainops.records.lines import PIECE, LineFormat, join_lines
from trainops.records.model import Field
from trainops.records.numbers import nested_text, real_parts

MAX_COLUMNS = 1_000_000

# A spreadsheet runs a cell that starts with one of these as a formula, unless an apostrophe is first.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


class CsvRows(LineFormat):
    opening = ""
    closing = "\n"
    step_pattern = re.compile(rb"(\d{1,19})[,\n]")

    def __init__(self, fields: Sequence[Field]) -> None:
        super().__init__(fields)
        self.header = _header([Field("step", np.dtype(int), (), ()), *fields])

    def cells(self, field: Field, values: Array | list[Array]) -> list[str]:
        if isinstance(values, list):
            return [_padded(field, value) for value in values]
        return _cells(values)

    def blank(self, field: Field) -> str:
        return "," * _width(field)


def inference_csv(values: Mapping[str, Array], row_wise: Collection[str]) -> Iterator[bytes]:
    """A row for each row of the row-wise values, on which the other values repeat."""
    count = next((len(value) for name, value in values.items() if name in row_wise), 1)
    tables = {
        name: value if name in row_wise else np.broadcast_to(value, (count, *value.shape))
        for name, value in values.items()
    }
    fields = [Field(name, table.dtype, table.shape[1:], table.shape[1:]) for name, table in tables.items()]
    yield _header(fields)
    if filled := [table for table in tables.values() if table.size]:
        rows = max(1, PIECE // sum(map(_width, fields)))
        for start in range(0, count, rows):
            first, *others = (_cells(table[start : start + rows]) for table in filled)
            yield join_lines([[cell[1:] for cell in first], *others], "", "\n")


def _width(field: Field) -> int:
    return math.prod(field.bound) * (2 if field.dtype.kind == "c" else 1)


def _header(fields: Sequence[Field]) -> bytes:
    if (total := sum(map(_width, fields))) > MAX_COLUMNS:
        raise InputError(
            f"the outputs need {total:,} CSV columns, most of them for '{max(fields, key=_width).name}', "
            f"and the limit is {MAX_COLUMNS:,}; write .h5 or .jsonl instead"
        )
    owners: dict[str, str] = {}
    for field in fields:
        for column in _column_names(field):
            if column in owners:
                raise InputError(
                    f"the outputs '{owners[column]}' and '{field.name}' would share the CSV column "
                    f"'{column}'; rename one"
                )
            owners[column] = field.name
    text = io.StringIO()
    csv.writer(text).writerow(owners)  # Its own line ending makes it quote both CR and LF.
    return text.getvalue().removesuffix("\r\n").encode(errors="backslashreplace") + b"\n"


def _column_names(field: Field) -> Iterator[str]:
    if not _width(field):
        return iter(())
    name = "'" + field.name if field.name.startswith(FORMULA_STARTS) else field.name
    parts = [["real", "imag"]] if field.dtype.kind == "c" else []
    return map("_".join, product([name], *(map(str, range(length)) for length in field.bound), *parts))


def _cells(values: Array) -> list[str]:
    if not values.size:
        return [""] * len(values)
    table = real_parts(values).reshape(len(values), -1)
    if table.shape[1] == 1:
        return ("," + nested_text(table[:, 0], quote="")[1:-1].replace(",", "\n,")).split("\n")
    return ("," + nested_text(table, quote="")[2:-2].replace("],[", "\n,")).split("\n")


def _padded(field: Field, value: Array) -> str:
    """A value that may be smaller than its bound, with each element under its own column."""
    [text] = _cells(value[None])
    if value.shape[1:] == field.bound[1:] or not value.size:
        return text + "," * (_width(field) - text.count(","))
    shape = real_parts(value).shape
    grid = np.full(field.bound + shape[value.ndim :], "", object)
    grid[tuple(map(slice, shape))] = np.array(text[1:].split(","), object).reshape(shape)
    return "," + ",".join(grid.flat)
