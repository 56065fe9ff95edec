"""Encoding one feed with nothing to learn and nothing to keep: a few rows cell by cell, or a block."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import accumulate

import numpy as np

from trainops.base.dtypes import INT64, Array
from trainops.data.messages import quoted
from trainops.data.numerals import EXACT_INTEGERS
from trainops.data.schema import Encoding
from trainops.data.sparse import Entries, SparseMatrix
from trainops.data.table.cells import Marks, text_of
from trainops.data.table.encode.codes import describe_unseen
from trainops.data.table.encode.numbers import NumberRules
from trainops.data.table.parse.blocks import Block
from trainops.data.table.parse.numbers import NotANumber, NumberCollector, numeral_in
from trainops.data.table.parse.texts import BucketCollector, TextColumn, VocabularyCollector, side_by_side
from trainops.data.table.texts import UNSEEN
from trainops.errors import InputError

_MOST_TEXTS = 4096
_NOT_DROPPED = "a value is missing, and leaving the row out (`missing: drop`) would leave it with no result"
_WHY_NO_HOLES: dict[object, str] = {
    None: "a value is missing, and the feed has no `missing` setting",
    "drop": _NOT_DROPPED,
}


class NeedsColumns(Exception):
    """A number is so large that the type of the whole feed is in question."""


class Encoder:
    def __init__(self, encoding: Encoding) -> None:
        self.encoding, self._numbers = encoding, NumberRules(encoding)
        self._collector = (BucketCollector if encoding.buckets else VocabularyCollector)(encoding, {})
        self._texts, self._marks = self._collector.rules, Marks(encoding.missing_marks)
        self._why_no_holes = _WHY_NO_HOLES.get(encoding.missing)
        self._usual_code = lru_cache(_MOST_TEXTS, typed=True)(
            lambda index, text: self._code(index, self._text(index, text))
        )

    def rows(self, rows: Sequence[Sequence[object]]) -> Array | SparseMatrix:
        encoding, number, code = self.encoding, self._number, self._usual_code
        if encoding.kind == "numbers":
            values = self._numbers(np.array([[number(i, x) for i, x in enumerate(row)] for row in rows]))
        elif encoding.split is None:
            codes = [
                [code(i, x if type(x) is str else text_of(x)) for i, x in enumerate(row)] for row in rows
            ]
            values = np.array(codes, INT64)
        else:
            counts = list(map(self._counts, rows))
            indptr = np.array([0, *accumulate(map(len, counts))])
            columns = np.array([code for each in counts for code in each], INT64)
            values = np.array([count for each in counts for count in each.values()], np.float64)
            return SparseMatrix(indptr, columns, values, encoding.size, "the row")
        return values[:, 0] if encoding.vector else values

    def for_blocks(self, positions: Sequence[int]) -> Callable[[Block], Array | Entries]:
        """A function for the blocks of one table, which any thread may call."""
        if self.encoding.kind == "numbers":
            return partial(self._numbers_in, NumberCollector(self.encoding, {}), positions)
        return partial(self._codes_in, positions)

    def _numbers_in(self, collector: NumberCollector, positions: Sequence[int], block: Block) -> Array:
        values, facts = collector.convert(block, positions)
        if self._why_no_holes and facts and (holes := np.isnan(values)).any():
            row, index = divmod(int(holes.argmax()), len(positions))
            raise block.error(row, positions[index], self._why_no_holes)
        values = self._numbers(values)
        return values[:, 0] if self.encoding.vector else values

    def _codes_in(self, positions: Sequence[int], block: Block) -> Array | Entries:
        if isinstance(self._collector, BucketCollector):
            columns, codes = self._collector.hashed(block, positions)
        else:
            columns = [self._collector.column(block.columns[position]) for position in positions]
            codes = [self._looked_up(i, x, block, positions[i]) for i, x in enumerate(columns)]
        for column, position in zip(columns, positions, strict=False):
            if column.holes is not None and column.holes.any():
                raise block.error(int(column.holes.argmax()), position, _NOT_DROPPED)
        if isinstance(values := side_by_side(columns, codes), Entries):
            return values
        return (values[:, 0] if self.encoding.vector else values).astype(INT64, copy=False)

    def _looked_up(self, index: int, column: TextColumn, block: Block, position: int) -> Array:
        texts, places = column.cells
        codes = np.array([self._texts.code(index, text) for text in texts], INT64)[places]
        if not self.encoding.unknown and (unseen := codes == UNSEEN).any():
            first = int(unseen.argmax())
            row = first if column.rows is None else int(column.rows[first])
            if column.holes is None or not column.holes[row]:
                raise block.error(row, position, describe_unseen(self.encoding, index, texts[places[first]]))
        return codes

    def _counts(self, cells: Sequence[object]) -> Counter[int]:
        pieces = ((i, x) for i, cell in enumerate(cells) for x in self._texts.split(self._text(i, cell)))
        return Counter(sorted(self._code(index, piece) for index, piece in pieces))

    def _number(self, index: int, cell: object) -> float:
        try:
            if type(cell) is float or isinstance(cell, int | float):
                value = float(cell)
            else:
                value = float((cell is not None and numeral_in(text_of(cell), self._marks)) or "nan")
        except (NotANumber, OverflowError) as error:
            raise self._error(index, str(error)) from None
        if value == value and value not in self._marks.numbers:
            if -EXACT_INTEGERS < value < EXACT_INTEGERS:
                return value
            raise NeedsColumns
        if self._why_no_holes:
            raise self._error(index, self._why_no_holes)
        return math.nan

    def _text(self, index: int, cell: object) -> str:
        text = cell if isinstance(cell, str) else text_of(cell)
        if self.encoding.missing == "drop" and self._texts.is_missing(text):
            raise self._error(index, _NOT_DROPPED)
        return text

    def _code(self, index: int, text: str) -> int:
        if (code := self._texts.code(index, text)) == UNSEEN:
            raise self._error(index, describe_unseen(self.encoding, index, text))
        return code

    def _error(self, index: int, cause: str) -> InputError:
        return InputError(f"column {quoted(self.encoding.columns[index].label)}: {cause}")
