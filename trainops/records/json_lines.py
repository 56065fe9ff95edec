"""Records as JSON Lines: `{"step": 1, "loss": 2.31}`."""

import json
import math
import re
from collections.abc import Iterator, Mapping

import numpy as np

from trainops.base.dtypes import Array
from trainops.records.lines import PIECE, LineFormat, join_lines
from trainops.records.model import TEXT, Field
from trainops.records.numbers import nested_text, real_parts
from trainops.records.rows import Rows, Sliceable
from trainops.records.texts import json_values


class JsonLines(LineFormat):
    opening = '{"step": '
    closing = "}\n"
    step_pattern = re.compile(rb'\{"step": (\d{1,19})[,}]')

    def cells(self, field: Field, values: Array | list[Array]) -> list[str]:
        return _members(field.name, values)

    def blank(self, field: Field) -> str:
        return ""


def rows_as_json(rows: Rows) -> Iterator[bytes]:
    for piece in rows.pieces() if rows.fields else ():
        first, *others = (_members(field.name, x) for field, x in zip(rows.fields, piece, strict=True))
        yield join_lines([[member[2:] for member in first], *others], "{", JsonLines.closing)


def record_as_json(values: Mapping[str, Sliceable], step: int) -> Iterator[bytes]:
    yield f"{JsonLines.opening}{step}".encode()
    for name, value in values.items():
        yield _key(name).encode()
        yield from map(str.encode, _pieces(value))
    yield JsonLines.closing.encode()


def _members(name: str, values: Array | list[Array]) -> list[str]:
    """Each value after its key, and that after a comma."""
    key = _key(name)
    if isinstance(values, list) or not values.size:
        return [key + _text(value) for value in values]
    if values.dtype == TEXT:
        return [key + text for text in json_values(values)]
    values = real_parts(values)
    # Between two values, all the lists of the one close and those of the next open.
    close, reopen = "]" * (values.ndim - 1), "[" * (values.ndim - 1)
    text = nested_text(values, quote='"')[1:-1]
    if reopen:
        text = text.replace(",", ", ")
    between = f"{close}, {reopen}" if reopen else ","
    return (key + text.replace(between, f"{close}\n{key}{reopen}")).split("\n")


def _key(name: str) -> str:
    return f", {json.dumps(name)}: "


def _text(value: Array) -> str:
    if value.dtype == TEXT:
        return json.dumps(value.tolist())
    return nested_text(real_parts(value[None]), quote='"')[1:-1].replace(",", ", ")


def _pieces(value: Sliceable) -> Iterator[str]:
    if math.prod(value.shape) <= PIECE:
        yield _text(np.asarray(value[:] if value.shape else value))
        return
    rows = PIECE // math.prod(value.shape[1:])
    for start in range(0, value.shape[0], rows or 1):
        yield ", " if start else "["
        piece = value[start : start + (rows or 1)]
        yield from [_text(piece)[1:-1]] if rows else _pieces(piece[0])
    yield "]"
