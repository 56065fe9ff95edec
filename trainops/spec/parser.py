"""The expression parser. It builds syntax and nothing else: a spec can never run code."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from trainops.base import dtypes
from trainops.errors import InputError, did_you_mean
from trainops.ops.registry import Parameter
from trainops.spec import hints, limits
from trainops.spec.callees import TEXT_KINDS, Callees
from trainops.spec.catalogue import OPS
from trainops.spec.operators import BINARY, CHOICE, COMPARISON, NOT, POWER, SIGN
from trainops.spec.reading import NUMBER, to_number
from trainops.spec.syntax import (
    Call,
    Chain,
    Choice,
    Expression,
    ListOf,
    Literal,
    Name,
    Output,
    Slice,
    Subscript,
)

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

# The name of what is called may hold dots, as in nn.Dense(x, 10).
_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:{NUMBER})(?!\w))|(?P<name>[^\W\d]\w*+(?:(?:\.\w++)++(?=\s*\())?)|(?P<text>'[^']*'|"[^"]*")"""
    r"|(?P<symbol>\*\*|//|[<>=!]=|\.\.\.|[-+*/%@<>=()\[\],:.])|(?P<other>\w+|\S))"
)


@dataclass
class Context:
    """An expression may use the `known` names. `later` tells where names below are defined.

    Inside a function, a word that is one of its `arguments` stands for that even where text is expected.
    """

    known: Collection[str]
    later: Mapping[str, str] = field(default_factory=dict)
    callees: Callees = field(default_factory=Callees)
    arguments: Collection[str] = ()


def parse_expression(text: str, context: Context) -> Expression:
    return _Parser(text, context).whole()


def parse_signature(text: str, context: Context) -> tuple[str, dict[str, Expression | None]]:
    """`Name(a, b=1)` as its name, and each argument's default, which may use the arguments before it."""
    return _Parser(text, context).signature()


class _Parser:
    def __init__(self, text: str, context: Context) -> None:
        if len(text) > limits.MAX_EXPRESSION:
            raise InputError(f"an expression may be {limits.MAX_EXPRESSION:,} characters at most")
        self._text, self._known, self._context = text, context.known, context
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

    def signature(self) -> tuple[str, dict[str, Expression | None]]:
        defaults: dict[str, Expression | None] = {}
        self._known = known = set(self._known)

        def parameter() -> None:
            if "." in (word := self._word("the name of an argument")) or word in RESERVED:
                raise InputError(f"'{word}' cannot be the name of an argument")
            if word in defaults:
                raise InputError(f"there are two arguments named '{word}'")
            defaults[word] = self._expression() if self._accept("=") else None
            known.add(word)

        name = self._word("a name")
        if not self._accept("("):
            raise self._fail("its arguments in brackets, as in 'Swish(x, beta=1)',")
        self._until(")", parameter)
        if self._peek():
            raise self._fail("nothing more")
        return name, defaults

    def _word(self, wanted: str) -> str:
        if self._tokens[-1][0] != "name":
            raise self._fail(wanted)
        return self._tokens.pop()[1]

    def _expression(self, above: int = CHOICE - 1) -> Expression:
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
        expression = chain if chain.rest else chain.first
        if above < CHOICE and self._accept("if"):
            condition = self._expression(CHOICE)
            if not self._accept("else"):
                raise self._fail("'else'")
            expression = Choice(condition, expression, self._expression())
        self._deeper(-1)
        return expression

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
        if place := self._context.later.get(word):
            raise InputError(f"only names above may be used, and '{word}' is defined at {place}")
        if word in _CONSTANTS:
            return Literal(_CONSTANTS[word])
        if word in OPS or word in self._context.callees.function_names():
            raise InputError(f"unknown name '{word}'; to call the op, write {word}(...)")
        hint = did_you_mean(word, [*self._known, *BUILT_IN]) or did_you_mean(word, dtypes.NAMES)
        raise InputError(f"unknown name '{word[:100]}'{hint}")

    def _call(self, name: str) -> Call:
        callees = self._context.callees
        callee = callees.named(name)
        positional: list[Expression] = []
        named: dict[str, Expression] = {}

        def argument() -> None:
            if self._tokens[-1][0] != "name" or self._peek(1) != "=":
                if named:
                    raise InputError(f"in {name}(...), a positional argument follows a named one")
                positional.append(self._argument(callee.parameter_at(len(positional))))
                return
            keyword, _ = self._tokens.pop()[1], self._tokens.pop()
            if keyword in named:
                raise InputError(f"{name} is given '{keyword}' twice")
            named[keyword] = self._argument(callee.parameters.get(keyword))

        self._until(")", argument)
        callee = callees.accepting(callee, named)
        given = callee.match(positional, named)
        return Call(callee, {key: ListOf(x) if isinstance(x, list) else x for key, x in given.items()})

    def _argument(self, parameter: Parameter | None) -> Expression:
        if parameter is None or parameter.kind not in TEXT_KINDS:
            return self._expression()
        length = 1
        while self._peek(length) == "." and self._peek(length + 1):
            length += 2
        is_word = self._tokens[-1][0] == "name" and self._peek(length) in (",", ")")
        if is_word and self._peek() not in self._context.arguments:
            text: Expression = Literal("".join(self._tokens.pop()[1] for _ in range(length)))
        else:
            text = self._expression()
        return self._context.callees.as_kind(text, parameter.kind)
