"""The expression parser. It builds syntax and nothing else: a spec can never run code."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from trainops.base import dtypes
from trainops.errors import InputError, did_you_mean
from trainops.ops.registry import Op
from trainops.spec import hints, limits
from trainops.spec.catalogue import OPS
from trainops.spec.operators import BINARY, COMPARISON, NOT, POWER, SIGN
from trainops.spec.reading import NUMBER, to_number
from trainops.spec.syntax import Call, Chain, Expression, ListOf, Literal, Name, Output, Slice, Subscript

T = TypeVar("T")

BUILT_IN = ("step", "training")
RESERVED = (*BUILT_IN, "true", "false", "null", "and", "or", "not")
# These yield to a spec's own names.
_CONSTANTS: dict[str, float | str | None] = {
    "true": True,
    "false": False,
    "null": None,
    "True": True,
    "False": False,
    "None": None,
    "inf": math.inf,
    "nan": math.nan,
    "pi": math.pi,
    **{name: name for name in dtypes.NAMES},
}

_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:{NUMBER})(?!\w))|(?P<name>[^\W\d]\w*)|(?P<text>'[^']*'|"[^"]*")"""
    r"|(?P<symbol>\*\*|//|[<>=!]=|\.\.\.|[-+*/%@<>=()\[\],:.])|(?P<other>\w+|\S))"
)

_DOTTED_CALL = re.compile(r"(?<![\w.])[^\W\d]\w*+(?:\.\w++)++(?=\()")


def op_named(name: str) -> Op:
    if name not in OPS:
        raise InputError(f"unknown op '{name[:100]}'{hints.for_op(name)}")
    return OPS[name]


def parse_expression(text: str, known: Collection[str], later: Mapping[str, str]) -> Expression:
    """Parse `text`, which may use the `known` names. `later` tells where names below are defined."""
    if len(text) > limits.MAX_EXPRESSION:
        raise InputError(f"an expression may be {limits.MAX_EXPRESSION:,} characters at most")
    try:
        return _Parser(text, known, later).whole()
    except InputError:
        # A call such as tf.nn.relu(x) or x.sum() is best explained whole.
        if dotted := _DOTTED_CALL.search(text):
            op_named(dotted[0])
        raise


class _Parser:
    def __init__(self, text: str, known: Collection[str], later: Mapping[str, str]) -> None:
        self._text, self._known, self._later = text, known, later
        found = [(str(m.lastgroup), m[str(m.lastgroup)]) for m in _TOKEN.finditer(text.strip())]
        self._tokens = [("end", "")] * 2 + found[::-1]
        self._depth = 0

    def _peek(self, ahead: int = 0) -> str:
        return self._tokens[-1 - ahead][1]

    def _accept(self, word: str) -> bool:
        if found := self._peek() == word:
            self._tokens.pop()
        return found

    def _fail(self, wanted: str) -> InputError:
        word, shown = self._peek(), self._text.strip()[:200]
        if not word:
            hint = f"\n  {hints.QUOTE_IT}" if self._text.count("(") > self._text.count(")") else ""
            return InputError(f"expected {wanted} at the end of '{shown}'{hint}")
        return InputError(f"expected {wanted}, not '{word[:40]}', in '{shown}'{hints.for_operator(word)}")

    def _deeper(self, levels: int = 1) -> None:
        self._depth += levels
        if self._depth > limits.MAX_DEPTH:
            raise InputError(f"an expression may be nested {limits.MAX_DEPTH} deep at most")

    def whole(self) -> Expression:
        expression = self._expression()
        if self._peek():
            raise self._fail("an operator")
        return expression

    def _expression(self, above: int = 0) -> Expression:
        """Operators that bind tighter than `above`, with Python's precedence."""
        self._deeper()
        chain, compared = Chain(self._prefixed(), []), False
        while self._peek() in BINARY and (found := BINARY[self._peek()])[0] > above:
            strength, name = found
            if compared and strength == COMPARISON:
                raise InputError("comparisons cannot be chained: join them with 'and'")
            compared = strength == COMPARISON
            self._tokens.pop()
            chain.rest.append((OPS[name], self._expression(SIGN if strength == POWER else strength)))
        self._deeper(-1)
        return chain if chain.rest else chain.first

    def _prefixed(self) -> Expression:
        if self._accept("not"):
            return Call(OPS["LogicalNot"], {"x": self._expression(NOT)})
        if self._accept("+"):
            return self._expression(SIGN)
        if not self._accept("-"):
            return self._suffixed()
        operand = self._expression(SIGN)
        if isinstance(operand, Literal) and isinstance(operand.value, int | float | complex):
            return Literal(-operand.value)
        return Call(OPS["Neg"], {"x": operand})

    def _suffixed(self) -> Expression:
        expression, depth = self._atom(), self._depth
        while self._peek() in ("[", "."):
            self._deeper()
            if self._accept("["):
                expression = Subscript(expression, self._until("]", self._index))
            elif self._accept(".") and self._tokens[-1][0] == "name":
                expression = Output(expression, self._tokens.pop()[1])
            else:
                raise self._fail("the name of an output")
        self._depth = depth
        return expression

    def _until(self, closer: str, read: Callable[[], T]) -> list[T]:
        items = []
        while not self._accept(closer):
            items.append(read())
            if not self._accept(",") and self._peek() != closer:
                raise self._fail(f"',' or '{closer}'")
        return items

    def _index(self) -> Expression:
        if self._accept("..."):
            return Literal(...)
        parts: list[Expression] = [Literal(None) if self._peek() == ":" else self._expression()]
        while len(parts) < 3 and self._accept(":"):
            parts.append(Literal(None) if self._peek() in (":", ",", "]") else self._expression())
        return Slice(parts) if len(parts) > 1 else parts[0]

    def _atom(self) -> Expression:
        if self._accept("("):
            inner = self._expression()
            if not self._accept(")"):
                aside = " (a list is written in square brackets)" if self._peek() == "," else ""
                raise self._fail(f"')'{aside}")
            return inner
        if self._accept("["):
            return ListOf(self._until("]", self._expression))
        kind, word = self._tokens[-1]
        if kind not in ("number", "text", "name") or word in BINARY:
            raise self._fail("a value")
        self._tokens.pop()
        if kind != "name":
            return Literal(to_number(word) if kind == "number" else word[1:-1])
        return self._call(word) if self._accept("(") else self._name(word)

    def _name(self, word: str) -> Expression:
        if word in self._known or word in BUILT_IN:
            return Name(word)
        if word in self._later:
            raise InputError(f"only names above may be used, and '{word}' is defined at {self._later[word]}")
        if word in _CONSTANTS:
            return Literal(_CONSTANTS[word])
        if word in OPS:
            raise InputError(f"unknown name '{word}'; to call the op, write {word}(...)")
        hint = did_you_mean(word, [*self._known, *BUILT_IN]) or did_you_mean(word, dtypes.NAMES)
        raise InputError(f"unknown name '{word[:100]}'{hint}")

    def _call(self, name: str) -> Call:
        op = op_named(name)
        positional: list[Expression] = []
        named: dict[str, Expression] = {}

        def argument() -> None:
            if self._tokens[-1][0] != "name" or self._peek(1) != "=":
                if named:
                    raise InputError(f"in {name}(...), a positional argument follows a named one")
                positional.append(value(next(iter(list(op.parameters)[len(positional) :]), "")))
                return
            keyword, _ = self._tokens.pop()[1], self._tokens.pop()
            if keyword in named:
                raise InputError(f"{name} is given '{keyword}' twice")
            named[keyword] = value(keyword)

        def value(parameter: str) -> Expression:
            takes_text = parameter in op.parameters and op.parameters[parameter].kind is str
            if takes_text and self._tokens[-1][0] == "name" and self._peek(1) in (",", ")"):
                return Literal(self._tokens.pop()[1])
            return self._expression()

        self._until(")", argument)
        return Call(op, op.match(positional, named))
