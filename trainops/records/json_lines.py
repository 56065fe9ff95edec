"""Records as JSON Lines: `{"step": 1, "loss": 2.31}`."""

import json
import re
from collections.abc import Iterator, Mapping

from trainops.base.dtypes import Array
from trainops.records.lines import PIECE, LineFormat
from trainops.records.model import Field
from trainops.records.numbers import nested_text, real_parts


class JsonLines(LineFormat):
    opening = '{"step": '
    closing = "}\n"
    step_pattern = re.compile(rb'\{"step": (\d{1,19})[,}]')

    def cells(self, field: Field, values: Array | list[Array]) -> list[str]:
        key = _key(field.name)
        if isinstance(values, list) or not values.size:
            return [key + _text(value) for value in values]
        values = real_parts(values)
        # Between two values, all the lists of the one close and those of the next open.
        close, reopen = "]" * (values.ndim - 1), "[" * (values.ndim - 1)
        text = nested_text(values, quote='"')[1:-1]
        if reopen:
            text = text.replace(",", ", ")
        between = f"{close}, {reopen}" if reopen else ","
        return (key + text.replace(between, f"{close}\n{key}{reopen}")).split("\n")

    def blank(self, field: Field) -> str:
        return ""


def inference_json(values: Mapping[str, Array], step: int) -> Iterator[bytes]:
    yield f"{JsonLines.opening}{step}".encode()
    for name, value in values.items():
        yield _key(name).encode()
        yield from map(str.encode, _pieces(value))
    yield JsonLines.closing.encode()


def _key(name: str) -> str:
    return f", {json.dumps(name)}: "


def _text(value: Array) -> str:
    return nested_text(real_parts(value[None]), quote='"')[1:-1].replace(",", ", ")


def _pieces(value: Array) -> Iterator[str]:
    if value.size <= PIECE:
        yield _text(value)
        return
    rows = PIECE // value[0].size
    for start in range(0, len(value), rows or 1):
        yield ", " if start else "["
        yield from [_text(value[start : start + rows])[1:-1]] if rows else _pieces(value[start])
    yield "]"
