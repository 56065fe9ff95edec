"""The operators of expressions: how tightly each binds, and the op that it stands for."""

from typing import NamedTuple

CHOICE, OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(10)


class Operator(NamedTuple):
    binding: int
    op: str


BINARY = {
    "or": Operator(OR, "LogicalOr"),
    "and": Operator(AND, "LogicalAnd"),
    "==": Operator(COMPARISON, "Equal"),
    "!=": Operator(COMPARISON, "NotEqual"),
    "<": Operator(COMPARISON, "Less"),
    "<=": Operator(COMPARISON, "LessEqual"),
    ">": Operator(COMPARISON, "Greater"),
    ">=": Operator(COMPARISON, "GreaterEqual"),
    "+": Operator(SUM, "AddV2"),
    "-": Operator(SUM, "Sub"),
    "*": Operator(PRODUCT, "Mul"),
    "/": Operator(PRODUCT, "RealDiv"),
    "//": Operator(PRODUCT, "FloorDiv"),
    "%": Operator(PRODUCT, "FloorMod"),
    "@": Operator(PRODUCT, "MatMul"),
    "**": Operator(POWER, "Pow"),
}
