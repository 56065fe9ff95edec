"""Ops by which a function adapts to its arguments."""

from fnmatch import fnmatchcase

from trainops.compiler.graph.elementwise import cast, literal
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.state import State
from trainops.ops.registry import op


@op("y")
def CastLike(x: Tensor, like: Tensor) -> Tensor:
    """Cast, to the dtype of `like`."""
    return cast(x, like.dtype, weak=like.weak)


@op("matches")
def KeyMatches(variable: State, pattern: str) -> Tensor:
    """Whether a variable's key fits a pattern such as '*/bias'. It is known before step 1."""
    return literal(fnmatchcase(variable.key, pattern))
