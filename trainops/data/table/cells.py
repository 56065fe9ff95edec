"""What a cell looks like: a number in one spelling or another, a name, or a missing value."""

import re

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


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell) is not None


def is_name(cell: str) -> bool:
    """Whether the cell could name a column. A spoilt number, such as $5 or 12kg, could not."""
    if is_missing(cell) or is_number(cell):
        return False
    letters = sum(map(str.isalpha, cell))
    return letters >= 3 or re.match(r"\D*[^\W\d]", cell) is not None
