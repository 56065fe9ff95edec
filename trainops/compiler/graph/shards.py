"""A step whose batch is cut into fixed shards, so that its bits do not depend on who works on which."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from trainops.base.dtypes import FLOAT32, is_half
from trainops.compiler.graph import layout, pairwise
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import cast, literal
from trainops.compiler.graph.nodes import Node, Tensor
from trainops.compiler.graph.partition import Part, Partition, Share
from trainops.compiler.graph.sites import Site
from trainops.compiler.graph.stages import stages_of

_SITE = Site(entry="(combining the shards)")

Gather = Callable[[Sequence[Part]], Sequence[Tensor]]


class Shards(NamedTuple):
    """A batch has `total` shards, of which this process works on its `own`.

    If there are others, `gather` makes tensors whole from the parts of every process. The part of a
    reduction is then a stack of terms: one for each of the branches that `own` consists of.
    """

    total: int
    own: range
    gather: Gather | None = None


def sharded(
    nodes: Sequence[Node], effects: Sequence[Node], rows: Tensor, numbers: Tensor, shards: Shards
) -> list[Node]:
    """The effects of copies of `nodes` in the current graph, where `numbers` takes the place of `rows`."""
    copier = _Copier(rows, numbers, shards)
    first = copier.partitions[0]
    for stage in stages_of(nodes, rows):
        first.finish(stage.awaited)
        first.copy(stage.common)
        copier.copy_for_each(stage.local)
    # A check's token stands for one shard only, so it cannot be what keeps the others' checks alive.
    kept = [*effects, *(node for node in nodes if isinstance(node.primitive, p.Alert))]
    return [each.copies[node] for node in kept for each in copier.partitions if node in each.copies]


def combine_terms(kind: str, a: Tensor, b: Tensor) -> Tensor:
    return current().emit(p.Map(kind), [a, b], Type(a.dtype, a.shape))


class _Copier:
    def __init__(self, rows: Tensor, numbers: Tensor, shards: Shards) -> None:
        size = layout.fixed(rows.shape[0])
        self._shards, self._all = shards, range(shards.total)
        self._terms: dict[Tensor, dict[range, Tensor]] = {}
        self.partitions: list[Partition] = []
        for places in pairwise.dealt(size, shards.total)[shards.own.start : shards.own.stop]:
            own = layout.narrow(numbers, 0, places.start, len(places))
            share = Share(size, len(places), literal(places.start), own, self._combine, wide=True)
            self.partitions.append(Partition([], rows, share, beside=next(iter(self.partitions), None)))

    def copy_for_each(self, nodes: Sequence[Node]) -> None:
        """Each shard's terms join those before them at once, so that only a few are ever held."""
        made = [x for node in nodes for x in node.outputs]
        for shard, partition in zip(self._shards.own, self.partitions, strict=True):
            partition.copy(nodes)
            for x in filter(partition.is_term, made):
                with current().at(_SITE):
                    self._add(partition.part_of(x), shard)

    def _add(self, part: Part, shard: int) -> None:
        term = cast(part.tensor, FLOAT32) if is_half(part.tensor.dtype) else part.tensor
        terms = self._terms.get(part.source, {}) | {range(shard, shard + 1): term}
        self._terms[part.source] = {
            branch: _stored(pairwise.combined(terms, branch, partial(combine_terms, part.kind)))
            for branch in pairwise.branches(range(self._shards.own.start, shard + 1), self._all)
        }

    def _combine(self, parts: Sequence[Part]) -> Sequence[Tensor]:
        with current().at(_SITE):
            if gather := self._shards.gather:
                return gather([part._replace(tensor=self._held(part)) for part in parts])
            return [
                layout.conform(self._held(part), part.shape, "the batch")
                if part.kind == "rows"
                else self._terms[part.source][self._all]
                for part in parts
            ]

    def _held(self, part: Part) -> Tensor:
        if part.kind == "rows":
            return layout.concat([each.part_of(part.source).tensor for each in self.partitions], 0)
        return layout.concat([layout.expand(x, 0) for x in self._terms[part.source].values()], 0)


def _stored(x: Tensor) -> Tensor:
    """A sum that was fused into the loop that uses it would hold all its terms until then."""
    if not isinstance(x.node.primitive, p.Map):
        return x
    return current().emit(p.Reshape(), [x], Type(x.dtype, x.shape))
