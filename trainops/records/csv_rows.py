"""Records as CSV: a column for each element of each output."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import product, repeat

import numpy as np

from trainops.base.dtypes import Array
from trainops.errors import InputError
from trainops.records.lines import LineFormat, join_lines
from trainops.records.model import TEXT, Field
from trainops.records.numbers import nested_text, real_parts
from trainops.records.rows import Rows
from trainops.records.texts import csv_cells, guarded, one_line_cells

MAX_COLUMNS = 1_000_000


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


def rows_as_csv(rows: Rows) -> Iterator[bytes]:
    yield _header(rows.fields)
    for piece in rows.pieces():
        if columns := [_cells(values, csv_cells) for values in piece if values.size]:
            # Readers skip an empty line, so a lone empty text needs its quotes.
            empty = '""' if len(columns) == 1 else ""
            yield join_lines([[cell[1:] or empty for cell in columns[0]], *columns[1:]], "", "\n")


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
    return ",".join(csv_cells(np.array(list(owners), TEXT))).encode(errors="backslashreplace") + b"\n"


def _column_names(field: Field) -> Iterator[str]:
    if not _width(field):
        return iter(())
    parts = [["real", "imag"]] if field.dtype.kind == "c" else []
    return map(
        "_".join, product([guarded(field.name)], *(map(str, range(length)) for length in field.bound), *parts)
    )


def _cells(values: Array, spell: Callable[[Array], list[str]] = one_line_cells) -> list[str]:
    if not values.size:
        return [""] * len(values)
    if values.dtype == TEXT:
        cells, width = spell(values), values[:1].size
        return list(map(",".join, zip(repeat(""), *(cells[i::width] for i in range(width)))))
    table = real_parts(values).reshape(len(values), -1)
    if table.shape[1] == 1:
        return ("," + nested_text(table[:, 0], quote="")[1:-1].replace(",", "\n,")).split("\n")
    return ("," + nested_text(table, quote="")[2:-2].replace("],[", "\n,")).split("\n")


def _padded(field: Field, value: Array) -> str:
    """A value that may be smaller than its bound, with each element under its own column."""
    shape = real_parts(value).shape
    if value.dtype == TEXT:
        cells = one_line_cells(value)
    else:
        [text] = _cells(value[None])
        if value.shape[1:] == field.bound[1:] or not value.size:
            return text + "," * (_width(field) - text.count(","))
        cells = text[1:].split(",")
    grid = np.full(field.bound + shape[value.ndim :], "", object)
    grid[tuple(map(slice, shape))] = np.array(cells, object).reshape(shape)
    return "".join("," + cell for cell in grid.flat)
