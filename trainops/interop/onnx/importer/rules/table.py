"""The table of rules, and what a rule is given.

A rule is named after its op. It takes the node's inputs by position and its attributes by name, with the
schema's defaults. An attribute that later opsets made an input arrives in that input's place, as a constant.
A rule that returns None leaves the node to the function body in its schema.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from trainops.base.dtypes import FLOAT32, DType
from trainops.checkpoint.onnx_file import dtype_of, type_name
from trainops.interop.onnx.importer.algebra.values import Unsupported, Value, constant

F = TypeVar("F", bound=Callable[..., Any])

Item: TypeAlias = Value | list[Value] | None
"""What an edge of a graph carries: a tensor, a sequence, or an optional that holds nothing."""

Body: TypeAlias = Callable[[Sequence[Item]], list[Item]]
"""A subgraph, which is translated anew at each call."""


class Node(NamedTuple):
    """For a rule with the argument `node`. `used` tells for each output whether anything needs it."""

    version: int
    used: Sequence[bool]


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    parameters: Mapping[str, inspect.Parameter]

    def __call__(
        self, node: Node, inputs: Sequence[Item], given: Mapping[str, Any], defaults: Mapping[str, Any]
    ) -> Any:
        if unknown := [
            name for name in given if name not in self.parameters and given[name] != defaults.get(name)
        ]:
            raise Unsupported(f"the attribute '{unknown[0]}' is not supported")
        named = {
            name: x for name, x in {**defaults, **given, "node": node}.items() if name in self.parameters
        }
        for name, x in named.items():
            if self.parameters[name].kind != inspect.Parameter.KEYWORD_ONLY:
                named[name] = constant(
                    x, FLOAT32 if np.asarray(x).dtype.kind == "f" and x != [] else np.dtype("int64")
                )
        return self.function(*inputs, **named)


RULES: dict[str, Rule] = {}


def rule(*names: str) -> Callable[[F], F]:
    """Enter a function as the rule of the op that it is named after, or of each of `names`."""

    def register(function: F) -> F:
        for name in names or [function.__name__]:
            RULES[name] = Rule(function, inspect.signature(function).parameters)
        return function

    return register


def element_type(code: int) -> DType:
    if (dtype := dtype_of(code)) is None:
        raise Unsupported(f"{type_name(code)} values are not supported")
    return dtype


def one_of(choices: Mapping[str, Any], chosen: str, what: str) -> Any:
    if chosen not in choices:
        raise Unsupported(f"the {what} '{chosen}' is not supported")
    return choices[chosen]
