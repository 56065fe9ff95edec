"""Numbers written as text: what counts as one, and reading it without loss."""

import re
from collections.abc import Iterable
from decimal import Decimal

# Every whole number below this magnitude is a float64.
EXACT_INTEGERS = 2.0**53

NUMBER = r"[+-]?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+|(?ai:nan|inf(?:inity)?+))"
_WHOLE = re.compile(r"[+-]?[0-9]+\.?0*")


def overflows(numeral: str) -> bool:
    return abs(float(numeral)) == float("inf") and "inf" not in numeral.lower()


def loses_digits(numeral: str) -> bool:
    """Whether this is a whole number, written out in full, that float64 would round."""
    return _WHOLE.fullmatch(numeral) is not None and Decimal(numeral) != Decimal(float(numeral))


def as_int64(numerals: Iterable[str]) -> list[int] | None:
    """The exact values, if all are whole numbers that int64 holds."""
    values = []
    for numeral in numerals:
        rough = float(numeral)
        if not (rough.is_integer() and abs(rough) <= 2.0**63):
            return None
        exact = rough if abs(rough) < EXACT_INTEGERS else Decimal(numeral)
        if (value := int(exact)) != exact or not -(2**63) <= value < 2**63:
            return None
        values.append(value)
    return values
