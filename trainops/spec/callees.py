"""What the name in a call stands for."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from trainops.errors import InputError
from trainops.ops.registry import Op, Parameter, Signature
from trainops.ops.values import Optimizer, Subroutine
from trainops.optim.family import FAMILIES, unknown_optimizer
from trainops.spec import hints
from trainops.spec.catalogue import OPS
from trainops.spec.syntax import Expression, Literal, Reference

TEXT_KINDS = (str, Subroutine, Optimizer)
"""The kinds of argument for which a bare word is text."""


class Callees:
    """The built-in ops. `Functions` puts a spec's own before them."""

    def find(self, name: str) -> Signature | None:
        return OPS.get(name)

    def function_names(self) -> Collection[str]:
        return ()

    def optimizer(self, name: str) -> Signature | None:
        """The function that is the optimizer of this name, if it is not one of TensorFlow's."""
        return None

    def optimizer_names(self) -> Collection[str]:
        return ()

    def optimizer_settings(self) -> Collection[str]:
        """The arguments of all the functions that could be optimizers."""
        return ()

    def named(self, name: str) -> Signature:
        if (found := self.find(name)) is None:
            raise InputError(f"unknown op '{name[:100]}'{hints.for_op(name, self.function_names())}")
        return found

    def accepting(self, callee: Signature, names: Iterable[str]) -> Signature:
        """An op that takes an optimizer takes that one's settings too: those among `names`."""
        unknown = [name for name in names if name not in callee.parameters]
        if not (unknown and isinstance(callee, Op) and "optimizer" in callee.parameters):
            return callee
        known = self.optimizer_settings()
        settings = [Parameter(name, Any, None, named=True) for name in unknown if name in known]
        return replace(callee, declared=[*callee.parameters.values(), *settings])

    def as_kind(self, expression: Expression, kind: Any) -> Expression:
        """Text stands for the function that it names, where one is expected."""
        if not (isinstance(expression, Literal) and isinstance(name := expression.value, str)):
            return expression
        if kind is Subroutine:
            return Reference(self.named(name))
        if kind == Optimizer and (function := self.optimizer(name)):
            return Reference(function)
        if kind == Optimizer and name not in FAMILIES:
            raise unknown_optimizer(name, [*FAMILIES, *self.optimizer_names()])
        return expression
