"""Checks on values: made while the graph is built if they can be, and otherwise in each step."""

import itertools
from collections.abc import Callable

from trainops.base.dtypes import BOOL
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.nodes import Tensor
from trainops.errors import InputError, RunError


def alert(
    condition: Tensor, describe: Callable[..., str], *details: Tensor, error: type[Exception] | None
) -> list[Tensor]:
    """Raise `error`, or without one warn, in the steps where any of `condition` is true.

    It runs only if the token that this returns is needed: pass it to `Builder.alias` or `keep`.
    """
    if condition.value is not None and not condition.value.any():
        return []
    return [current().emit(p.Alert(describe, error), [condition, *details], Type(BOOL, ()))]


def require(holds: Tensor, describe: Callable[..., str], *details: Tensor) -> list[Tensor]:
    """Fail with `describe(*details)` unless all of `holds` is true. Returns tokens, as `alert` does."""
    values = [x.value for x in details if x.value is not None]
    certain = holds.value is not None and not holds.value.all() and not (holds.guard or current().guard)
    if certain and len(values) == len(details):
        raise InputError(describe(*values))
    return alert(~holds, describe, *details, error=RunError)


def warn_once(condition: Tensor, describe: Callable[..., str], *details: Tensor) -> list[Tensor]:
    """Warn in the first step where any of `condition` is true. Returns tokens, as `alert` does."""
    if condition.value is not None and condition.value.any() and all(x.value is not None for x in details):
        current().warn(describe(*(x.value for x in details)))
        return []
    times = itertools.count()
    return alert(condition, lambda *values: "" if next(times) else describe(*values), *details, error=None)


def keep(tokens: list[Tensor]) -> None:
    """Run these alerts whether or not anything depends on them."""
    current().effects.extend(token.node for token in tokens)
