"""Expressions as text, with no more brackets than they need."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainops.base.dtypes import Array, is_inexact
from trainops.spec.operators import ATOM, COMPARISON, NOT, POWER, SIGN

MAX_INLINE_VALUES = 64


@dataclass(frozen=True)
class Term:
    """`literal` is the value of a term that is just numbers, and so has no dtype of its own yet."""

    text: str
    binding: int = ATOM
    literal: Array | None = None

    def at_least(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"

    def typed(self) -> "Term":
        """A literal in its own dtype."""
        if self.literal is None or (self.literal.dtype == bool and self.literal.size):
            return self
        return call("Const", [self.text, self.literal.dtype.name])

    @property
    def is_loose_float(self) -> bool:
        """Whether it would be computed with in float64, unless it meets a typed value."""
        return self.literal is not None and is_inexact(self.literal.dtype)


def call(op: str, arguments: Iterable[str]) -> Term:
    return Term(f"{op}({', '.join(arguments)})")


def binary(left: Term, symbol: str, right: Term, binding: int) -> Term:
    """`a + (b + c)` keeps its brackets, because they change how floats round."""
    first = left.at_least(binding + (binding in (COMPARISON, POWER)))
    return Term(f"{first} {symbol} {right.at_least(binding + 1)}", binding)


def negated(term: Term) -> Term:
    return Term(f"not {term.at_least(NOT)}", NOT)


def indexed(x: Term, items: Iterable[str]) -> Term:
    return Term(f"{x.typed().at_least(ATOM)}[{', '.join(items)}]")


def plain(value: Array) -> Any:
    """Python numbers, as short as they can be and still round to the same bits."""
    if value.shape:
        return [plain(row) for row in map(np.asarray, value)]
    exact = value.item()
    if value.dtype.kind != "f":
        return exact
    short = float(str(value[()]))
    # A subnormal factor is not rounded to the type that it meets.
    return short if value.dtype.type(short) == value and abs(exact) >= np.finfo(value.dtype).tiny else exact


def spelled(value: Any) -> str:
    """A number, a list, null or text, as an expression."""
    if isinstance(value, np.ndarray | np.generic):
        return spelled(plain(np.asarray(value)))
    if isinstance(value, list):
        return f"[{', '.join(map(spelled, value))}]"
    if isinstance(value, str):
        return value if re.fullmatch(r"[A-Za-z]\w*", value, re.ASCII) else _quoted(value)
    if isinstance(value, complex):
        return f"({value.real!r} + {value.imag!r}j)"
    return "null" if value is None else repr(value).lower()


def _quoted(text: str) -> str:
    return "'" + "".join(c if c.isprintable() and c != "'" else " " for c in text) + "'"


def constant(value: Array) -> Term | None:
    """None if it is too large to write out."""
    if value.shape == (0,) or 0 < value.size <= 4:
        return _literal(value)
    first = np.asarray(value[(0,) * value.ndim]) if value.size else np.zeros((), value.dtype)
    is_uniform = not any(value.strides) or value.tobytes() == first.tobytes() * value.size
    if is_uniform and (is_inexact(value.dtype) or not 0 < value.size <= MAX_INLINE_VALUES):
        return call("Fill", [spelled(list(value.shape)), _literal(first).typed().text])
    return _literal(value) if value.size <= MAX_INLINE_VALUES else None


def _literal(value: Array) -> Term:
    text = spelled(value)
    return Term(text, SIGN if text.startswith("-") else ATOM, value)
