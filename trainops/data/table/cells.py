"""What a cell looks like: a number in one spelling or another, a name, or a missing value."""

import re
import unicodedata
from collections.abc import Iterable
from numbers import Number

import numpy as np

from trainops.data.numerals import NUMBER

# A decimal comma has digits on both sides, or "1, 2, 3" would be three numbers between spaces.
_PLAIN = {".": re.compile(NUMBER), ",": re.compile(r"(?![+-]?,|.*,$)" + NUMBER.replace(r"\.", ","))}
_OTHER_MARK = {".": ",", ",": "."}
_GROUPED = {
    mark: re.compile(
        rf"[+-]?[1-9][0-9]{{0,2}}([{other}' \u2019\u00a0\u202f])[0-9]{{3}}"
        rf"(?:\1[0-9]{{3}})*(?:[{mark}][0-9]+)?"
    )
    for mark, other in _OTHER_MARK.items()
}
_MISSING = re.compile(r"|[-?.]+|n/?a|null|none|missing|#(n/a|.*[!?])", re.IGNORECASE)
_USUAL_MARKS = ("NA", "N/A", "NaN", "null", "None", "?", "#N/A")
_WORD = re.compile(r"\w+")
_INTEGER = re.compile(r"[+-]?[0-9]{1,40}")
FLAGS = {"true": "1", "false": "0"}


class Typed(str):
    """The text of a cell that came as a number or a boolean, so that its spelling is not known."""

    __slots__ = ()


class Marks:
    """The texts that mean missing, in any case. One that is a number stands for its every spelling."""

    def __init__(self, stated: Iterable[str] | None) -> None:
        self.written = {"", *map(canonical, _USUAL_MARKS if stated is None else stated)}
        self.folded = {mark.casefold() for mark in self.written}
        numerals = (numeral(mark, ".", grouped=False) for mark in self.folded - {"nan"})
        self.numbers = sorted(float(each) for each in numerals if each)

    def spellings(self) -> set[str]:
        """The usual ways to write them. NaN is left to be a number, which it may be without any setting."""
        return {x for mark in self.written for x in (mark, mark.lower(), mark.upper()) if x.lower() != "nan"}

    def __contains__(self, text: str) -> bool:
        return text.casefold() in self.folded


def canonical(text: str) -> str:
    """A cell without its padding, on one line, in Unicode form NFC."""
    return unicodedata.normalize("NFC", text.strip().replace("\r\n", "\n").replace("\n", " "))


def text_of(value: object) -> str:
    """A typed cell as a text would have it. Whole numbers turn into floats in a column that has holes."""
    if value is None or str(value == value) != "True":  # pandas' NA is neither equal to itself nor unequal.
        return ""
    if isinstance(value, float) and value.is_integer():
        return Typed(int(value))
    if isinstance(value, Number | np.bool_):
        return Typed(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def as_typed(text: str) -> str:
    """What is left of a text that a program has read as a number or a boolean: 007 and 7.0 become 7."""
    if _INTEGER.fullmatch(text):
        return str(int(text))
    if _PLAIN["."].fullmatch(text):
        return text_of(float(text))
    return text.capitalize() if text.lower() in FLAGS else text


def loosely(text: str) -> str:
    """The same for texts that differ only in case, character width or a final point."""
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def words(text: str) -> list[str]:
    """The runs of letters and digits, in lower case. A combining mark belongs to its word."""
    if text.isascii():
        return _WORD.findall(text.lower())
    kept = (c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in text.lower())
    return "".join(kept).split()


def numeral(cell: str, mark: str, *, grouped: bool) -> str | None:
    """The cell as `float` reads it, if it is a number with this decimal mark (and thousands marks)."""
    cell = cell.replace("\N{MINUS SIGN}", "-")
    if grouped and (match := _GROUPED[mark].fullmatch(cell)):
        return cell.replace(match[1], "").replace(",", ".")
    return cell.replace(",", ".") if _PLAIN[mark].fullmatch(cell) else None


def possible_marks(cell: str) -> list[str]:
    """The decimal marks under which the cell is a number: 1.5 has one, 1.500 and 15 have both."""
    return [mark for mark in _PLAIN if numeral(cell, mark, grouped=True) is not None]


def is_number(cell: str) -> bool:
    return bool(_PLAIN["."].fullmatch(cell) or possible_marks(cell))


def looks_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def is_name(cell: str) -> bool:
    """Whether the cell could name a column. A spoilt number, such as $5 or 12kg, could not."""
    if looks_missing(cell) or is_number(cell):
        return False
    letters = sum(map(str.isalpha, cell))
    return letters >= 3 or re.match(r"\D*[^\W\d]", cell) is not None
