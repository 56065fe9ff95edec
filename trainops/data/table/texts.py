"""What one cell means to a feed of text. A block of a file and a row from Python both go by this."""

from functools import cached_property

import xxhash

from trainops.data.schema import Encoding
from trainops.data.table.cells import Marks, Typed, as_typed, canonical, words

UNSEEN = -1


class TextRules:
    """A column is given by its index in the encoding, and a cell as it was written."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, self._marks = encoding, Marks(encoding.missing_marks)
        self._listed = set(encoding.vocabulary) if isinstance(encoding.vocabulary, tuple) else set()
        self._by_value: dict[int, dict[str, int | None]] = {}
        # Equal texts in two `column` feeds get equal codes, so that they can share an embedding.
        self.prefixes = ["" if encoding.vector else f"{column.identity}\0" for column in encoding.columns]

    def is_missing(self, cell: str) -> bool:
        return (text := canonical(cell)) in self._marks and text not in self._listed

    def split(self, cell: str) -> list[str]:
        """A missing cell holds no texts."""
        if self.is_missing(cell):
            return []
        if self._encoding.split == "words":
            return words(canonical(cell))
        pieces = cell.split(None if self._encoding.split == " " else self._encoding.split)
        return [piece for piece in map(canonical, pieces) if piece]

    def text(self, cell: str) -> str:
        """The text that a vocabulary holds for a cell, or for a piece of one. The missing text is empty."""
        text = canonical(cell)
        is_missing = self._encoding.split is None and text in self._marks and text not in self._listed
        return "" if is_missing else text

    def bucket(self, index: int, cell: str) -> int:
        """`NA` and the like are hashed as they are written, unless the feed lists its marks."""
        text = canonical(cell) if self._encoding.missing_marks is None else self.text(cell)
        return xxhash.xxh3_64_intdigest((self.prefixes[index] + text).encode()) % self._encoding.size

    def code(self, index: int, cell: str) -> int:
        """`UNSEEN` where a vocabulary has no code for it."""
        encoding = self._encoding
        if encoding.buckets:
            return self.bucket(index, cell)
        codes = self._codes[index]
        if (place := codes.get(self.text(cell))) is None and type(cell) is Typed:
            place = self._codes_by_value(index).get(as_typed(cell))
        if place is None and not encoding.unknown:
            return UNSEEN
        return encoding.starts[index] + (len(codes) if place is None else place)

    def _codes_by_value(self, index: int) -> dict[str, int | None]:
        """A value that the vocabulary spells in several ways has no code."""
        if index not in self._by_value:
            found: dict[str, int | None] = {}
            for text, place in self._codes[index].items():
                value = as_typed(text)
                found[value] = None if value in found else place
            self._by_value[index] = found
        return self._by_value[index]

    @cached_property
    def _codes(self) -> list[dict[str, int]]:
        return [{text: place for place, text in enumerate(texts)} for texts in self._encoding.vocabularies]
