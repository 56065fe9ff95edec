"""Formulas, and the tracer that turns a short Python function into one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import BOOL, Array, DType
from trainops.compiler.scalar.algebra import COMPARISONS, Algebraic


class Term(NamedTuple):
    """One operation on earlier terms. An `input` has its position in `value`, a `const` its bytes."""

    op: str
    dtype: DType
    args: tuple[int, ...] = ()
    value: int | bytes = 0

    @property
    def constant(self) -> Array:
        assert isinstance(self.value, bytes)
        return np.frombuffer(self.value, self.dtype).reshape(())

    @property
    def position(self) -> int:
        assert isinstance(self.value, int)
        return self.value


class Formula(NamedTuple):
    """Straight-line scalar code. Each term is rounded to its dtype. Equal formulas hash alike."""

    terms: tuple[Term, ...]
    results: tuple[int, ...]


@dataclass(slots=True, eq=False)
class Scalar(Algebraic):
    tracer: "Tracer"
    index: int
    dtype: DType

    def apply(self, op: str, *operands: "Scalar | float") -> "Scalar":
        values = operands[1:] if op == "where" else operands
        dtype = next(value.dtype for value in values if isinstance(value, Scalar))
        args = [x if isinstance(x, Scalar) else self.tracer.constant(x, dtype) for x in operands]
        return self.tracer.term(op, BOOL if op in COMPARISONS else dtype, args)

    def cast(self, dtype: DType) -> "Scalar":
        return self if dtype == self.dtype else self.tracer.term("cast", dtype, [self])


class Tracer:
    """Collects terms, each distinct one once. A choice that constants settle is made at once."""

    def __init__(self) -> None:
        self._terms: list[Term] = []
        self._indices: dict[Term, int] = {}

    def term(self, op: str, dtype: DType, args: Sequence[Scalar] = (), value: int | bytes = 0) -> Scalar:
        known = [self._terms[arg.index] for arg in args]
        if op == "eq" and all(arg.op == "const" for arg in known):
            return self.constant(known[0].constant == known[1].constant, BOOL)
        if op == "where" and known[0].op == "const":
            return args[1 if known[0].constant else 2]
        term = Term(op, dtype, tuple(arg.index for arg in args), value)
        if term not in self._indices:
            self._indices[term] = len(self._terms)
            self._terms.append(term)
        return Scalar(self, self._indices[term], dtype)

    def input(self, position: int, dtype: DType) -> Scalar:
        return self.term("input", dtype, value=position)

    def constant(self, value: float | Array, dtype: DType) -> Scalar:
        return self.term("const", dtype, value=np.array(value, dtype).tobytes())

    def inline(self, formula: Formula, inputs: Sequence[Scalar]) -> list[Scalar]:
        values: list[Scalar] = []
        for term in formula.terms:
            if term.op == "input":
                values.append(inputs[term.position])
            else:
                values.append(self.term(term.op, term.dtype, [values[i] for i in term.args], term.value))
        return [values[i] for i in formula.results]

    def finish(self, results: Sequence[Scalar]) -> Formula:
        """The formula of just those terms that the results need."""
        needed = {result.index for result in results}
        for index in reversed(range(len(self._terms))):
            if index in needed:
                needed.update(self._terms[index].args)
        place = {old: new for new, old in enumerate(sorted(needed))}
        kept = (self._terms[index] for index in place)
        terms = tuple(Term(x.op, x.dtype, tuple(place[arg] for arg in x.args), x.value) for x in kept)
        return Formula(terms, tuple(place[result.index] for result in results))


def trace(function: Callable[..., Sequence[Scalar]], dtypes: Sequence[DType]) -> Formula:
    """The formula of `function`, which takes one scalar of each dtype and returns its results."""
    tracer = Tracer()
    return tracer.finish(function(*(tracer.input(i, dtype) for i, dtype in enumerate(dtypes))))
