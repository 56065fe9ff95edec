"""Users' text in CSV and JSON, where it must stay text."""

import json
import re

from trainops.base.dtypes import Array

# A spreadsheet runs a cell that starts so as a formula, unless an apostrophe is first. A number is none.
# Those set to Chinese or Japanese take the full-width signs too.
_SIGNS = r"=+\-@\uff1d\uff0b\uff0d\uff20"
_FORMULA = re.compile(rf"[\t\r\n]|\s*[{_SIGNS}]")
_NUMBER = re.compile(r" *[-+]([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?%? *")
# Where decimals have commas, spreadsheets also split cells at semicolons.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_NEEDS_CARE = re.compile(rf'[",;\t\r\n{_SIGNS}]')
_LINE_BREAKS = str.maketrans({"\n": r"\n", "\r": r"\r"})

QUOTED = re.compile(r'"[^"]*"')


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def unguarded(cell: str) -> str:
    return cell[1:] if guarded(cell[1:]) == cell else cell


def csv_cells(texts: Array) -> list[str]:
    """Each text, in quotes only if it needs them."""
    cells: list[str] = texts.ravel().tolist()
    if not _NEEDS_CARE.search("".join(cells)):
        return cells
    return [_quoted(cell) if _NEEDS_QUOTES.search(cell) else cell for cell in map(guarded, cells)]


def one_line_cells(texts: Array) -> list[str]:
    """For records, which are found by their lines, and whose readers know a text by its quotes."""
    return [_quoted(guarded(text).translate(_LINE_BREAKS)) for text in texts.ravel().tolist()]


def json_values(texts: Array) -> list[str]:
    """Each row of an array of texts."""
    return list(map(json.encoder.encode_basestring_ascii if texts.ndim == 1 else json.dumps, texts.tolist()))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'
