"""One value as an expression of a spec, given the expressions of its inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from trainops.base.dtypes import INT64
from trainops.interop.onnx.importer.algebra.layout import ALL
from trainops.interop.onnx.importer.algebra.values import Function, Span, Value
from trainops.interop.writer import terms
from trainops.interop.writer.terms import Term
from trainops.spec.operators import ATOM, BINARY, CHOICE, OR, SIGN

_SYMBOLS = {operator.op: (symbol, operator.binding) for symbol, operator in BINARY.items()}
# The operands from this place on meet in one dtype, so a number takes that of another.
_MEETING = dict.fromkeys([*_SYMBOLS, "Maximum", "Minimum", "ClipByValue", "Div", "Mod"], 0) | {"SelectV2": 1}


class Printer:
    """`term_of` gives the expression or the name of an input, and `name_of` the name of a function."""

    def __init__(self, term_of: Callable[[Value], Term], name_of: Callable[[Function], str]) -> None:
        self._term_of, self._name_of = term_of, name_of

    def _term(self, argument: Any, *, loose: bool = False) -> Term:
        match argument:
            case Value(op="constant", data=np.ndarray() as data):
                term = terms.constant(data)
                assert term
                return term if (loose or data.dtype == INT64) and data.size else term.typed()
            case Value():
                return self._term_of(argument)
            case Function():
                return Term(self._name_of(argument))
            case Span(start, stop, step):
                ends = ["" if end is None else self._term(end).text for end in (start, stop)]
                return Term(":".join(ends if step == 1 else [*ends, self._term(step).text]))
            case tuple():
                return Term(f"[{', '.join(self._term(each).text for each in argument)}]")
            case str():
                return Term("'" + "".join(c if c.isprintable() and c != "'" else " " for c in argument) + "'")
        return Term(argument.name if isinstance(argument, np.dtype) else terms.spelled(argument))

    def expression(self, value: Value) -> Term:
        op, given = value.op, value.arguments
        if op == "constant":
            return self._term(value)
        if op == "list":
            return self._list(value)
        if op == "length":
            return Term(f"Shape({self._term(given[0]).text}, int64)[{given[1]}]")
        if op == "index":
            return terms.indexed(self._term(given[0]), (self._term(each).text for each in _abridged(value)))
        met = given[_MEETING.get(op, len(given)) :]
        is_typed = any(x.op != "constant" for x in met)
        parts = [
            self._term(each, loose=is_typed and i >= len(given) - len(met))
            for i, each in enumerate(given)
            if op != "output" or not i
        ]
        if op == "output":
            return Term(parts[0].at_least(ATOM) + given[1]) if given[1] else parts[0]
        if op == "choice":
            return Term(f"{parts[0].at_least(OR)} if {parts[1].at_least(OR)} else {parts[2].text}", CHOICE)
        if op in _SYMBOLS:
            return terms.binary(parts[0], _SYMBOLS[op][0], parts[1], _SYMBOLS[op][1])
        if op == "LogicalNot":
            return terms.negated(parts[0])
        if op == "Neg":
            return Term(f"-{parts[0].at_least(SIGN + 1)}", SIGN)
        texts = [part.text for part in parts]
        texts += [f"{name}={self._term(setting).text}" for name, setting in value.settings.items()]
        return terms.call(texts[0], texts[1:]) if op == "call" else terms.call(op, texts)

    def _list(self, value: Value) -> Term:
        scalars, shape = value.arguments
        flat = self._term(scalars).text
        return (
            terms.call("Pack", [flat]) if len(shape) == 1 else terms.call("Reshape", [flat, str(list(shape))])
        )


def _abridged(value: Value) -> list[Any]:
    """The items of an index, without the whole axes at its end."""
    items = list(value.arguments[1])
    while len(items) > 1 and items[-1] == ALL:
        items.pop()
    return items
