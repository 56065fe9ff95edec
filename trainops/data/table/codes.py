"""Reading columns of text as integer codes."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import xxhash

from trainops.base.dtypes import Array
from trainops.base.memory import require_memory
from trainops.data.messages import listed, quoted
from trainops.data.table.rows import JOINT, Table
from trainops.data.table.selection import Column
from trainops.errors import InputError, did_you_mean, log, printable
from trainops.spec.source import Source

_BLOCK_CELLS = 1 << 16
_BYTES_PER_CELL = 24


@dataclass(frozen=True)
class Categories:
    """A column's distinct texts, each under the row where it first appears, and that row for every row."""

    texts: dict[int, str]
    first_rows: Array

    def encode(self, code: Callable[[int, str], int]) -> Array:
        codes = np.empty(len(self.first_rows), np.int64)
        codes[list(self.texts)] = [code(row, text) for row, text in self.texts.items()]
        return codes[self.first_rows]


def canonical(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def read_categories(table: Table, columns: Sequence[int]) -> dict[int, Categories]:
    """All the text columns that the feeds need, in one pass."""
    if not columns:
        return {}
    require_memory(len(table.rows) * len(columns) * _BYTES_PER_CELL, f"{table.path}: its text")
    seen: dict[int, dict[str, int]] = {column: {} for column in columns}
    first_rows = {column: np.empty(len(table.rows), np.int64) for column in columns}
    step = max(1, _BLOCK_CELLS // table.width)
    for start in range(0, len(table.rows), step):
        cells = JOINT.join(table.rows[start : start + step]).split(JOINT)
        for column in columns:
            rows = map(seen[column].setdefault, cells[column :: table.width], count(start))
            first_rows[column][start : start + step] = list(rows)
    return {
        column: Categories({row: canonical(text) for text, row in seen[column].items()}, first_rows[column])
        for column in columns
    }


def encode(table: Table, source: Source, column: Column, categories: Categories) -> Array:
    if source.buckets is None:
        return _look_up(table, column, categories, source.vocabulary or ())
    buckets = source.buckets
    if not 1 <= buckets < 2**63:
        raise InputError(f"{table.path}: `buckets` must be from 1 to 2**63 - 1, not {buckets}")
    _warn_of_slips(table, column, categories)
    prefix = "" if source.column is not None else column.identity + "\0"
    return categories.encode(lambda _, text: xxhash.xxh3_64_intdigest((prefix + text).encode()) % buckets)


def _warn_of_slips(table: Table, column: Column, categories: Categories) -> None:
    """Hashing takes any text, so point out the first that looks like a mistake."""
    spellings: dict[str, str] = {}
    for row, text in categories.texts.items():
        usual = spellings.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)
        if not text or usual != text:
            slip = (
                f"{quoted(text)} is hashed apart from {quoted(usual)}"
                if text
                else "empty cells are hashed too"
            )
            log.warning(f"{table.place(row, column.position)}: {slip}")
            return


def _look_up(table: Table, column: Column, categories: Categories, vocabulary: Sequence[str]) -> Array:
    codes: dict[str, int] = {}
    for index, word in enumerate(vocabulary):
        if codes.setdefault(canonical(word), index) != index:
            raise InputError(f"{table.path}: `vocabulary` lists {quoted(word)} twice")

    def code(row: int, text: str) -> int:
        if text not in codes:
            hint = printable(did_you_mean(text, codes)) or f" [{listed(vocabulary)}]"
            raise table.error(row, column.position, f"{quoted(text)} is not in the vocabulary{hint}")
        return codes[text]

    return categories.encode(code)
