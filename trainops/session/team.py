"""The processes that run one job. Here that is a single one; `distributed.Ranks` is the other kind."""

from collections.abc import Callable
from typing import Any, Self

from trainops.base.dtypes import Array
from trainops.compiler.engine import Program
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.layout import fixed
from trainops.compiler.graph.nodes import Node, Tensor
from trainops.compiler.graph.shards import Shards, sharded
from trainops.compiler.plan.fusion import prune
from trainops.errors import TrainopsError
from trainops.tracing.step import TracedStep


class ReportedByLead(TrainopsError):
    """The job's failure, as the members that do not lead raise it."""


class Team:
    """Every member makes the same calls in the same order. Only the one that `leads` writes or speaks.

    Within a `with` block, a failure of one member is raised in all.
    """

    size = 1
    leads = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, failure: BaseException | None, _traceback: object) -> None:
        pass

    def exchange(self, value: Any) -> list[Any]:
        """Every member's value, the lead's first. It must be one that JSON can hold."""
        return [value]

    def highest(self, *numbers: int) -> list[int]:
        """For each number, the highest that any member gave."""
        return list(numbers)

    def threads(self, asked: int | None) -> int | None:
        """How many threads this member may use. None leaves it to the engine."""
        return asked

    def own_part(self, step: TracedStep, number_rows: Callable[[int], Tensor]) -> list[Node]:
        """The effects by which this member does its part of a step."""
        if not (shards := shards_of(step)) or shards == 1:
            return step.graph.effects
        return sharded_effects(step, number_rows, Shards(shards, range(shards)))

    def run(self, program: Program, ticks: Array, seconds: float) -> int:
        """As `Program.run`, with the same number of steps on every member."""
        return program.run(ticks, seconds)


def shards_of(step: TracedStep) -> int | None:
    batch = step.request.spec.batch
    return batch.shards if batch and step.rows is not None else None


def sharded_effects(step: TracedStep, number_rows: Callable[[int], Tensor], shards: Shards) -> list[Node]:
    assert step.rows is not None
    effects = step.graph.effects
    with Graph(step.graph.float_dtype).building():
        return sharded(prune(effects), effects, step.rows, number_rows(fixed(step.rows.shape[0])), shards)
