"""One rank's part of a step: its rows of the batch, and the collectives that make the results whole."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from trainops.base.dtypes import FLOAT32, DType, is_half
from trainops.compiler.graph import layout, loops, pairwise, routines
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import reduce
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.elementwise import cast, literal
from trainops.compiler.graph.nodes import Guard, Node, Tensor
from trainops.compiler.graph.partition import Part, Partition, Share
from trainops.compiler.graph.shards import Shards, combine_terms
from trainops.compiler.graph.sites import Site
from trainops.compiler.plan.fusion import prune
from trainops.errors import InputError
from trainops.session.distributed.link import Link
from trainops.session.team import sharded_effects, shards_of
from trainops.tracing.step import TracedStep

_SITE = Site(entry="(combining the ranks)")
# Packing so many values would take longer than sending them by themselves.
_OWN_MESSAGE = 1 << 16


def own_effects(step: TracedStep, number_rows: Callable[[int], Tensor], link: Link) -> list[Node]:
    """The rows are dealt in order, so that rows joined in the order of the ranks are the batch."""
    assert step.rows is not None and step.request.spec.batch
    if shards := shards_of(step):
        if shards < link.size:
            raise InputError(
                f"{step.request.spec.batch.place}: {link.size} ranks are too many for 'shards: {shards}'; "
                "launch no more ranks than there are shards"
            )
        own = pairwise.dealt(shards, link.size)[link.rank]
        return sharded_effects(step, number_rows, Shards(shards, own, partial(_combine, link, shards)))
    total = layout.fixed(step.rows.shape[0])
    places = pairwise.dealt(total, link.size)[link.rank]
    with Graph(step.graph.float_dtype).building():
        rows = layout.narrow(number_rows(total), 0, places.start, len(places))
        share = Share(total, len(places), literal(places.start), rows, partial(_combine, link, None))
        partition = Partition(prune(step.graph.effects), step.rows, share)
        partition.finish()
    return [partition.copies[node] for node in step.graph.effects]


def _combine(link: Link, shards: int | None, parts: Sequence[Part]) -> list[Tensor]:
    """Under each guard, one exchange for the sums over the ranks, and one for all the rest."""
    groups: dict[tuple[Guard, bool], dict[int, Part]] = defaultdict(dict)
    wholes: dict[int, Tensor] = {}
    with current().at(_SITE):
        for place, part in enumerate(parts):
            x = part.tensor
            is_sum = part.kind == "add" and not x.counts()
            # With shards, a rank's terms come stacked already.
            stacked = x if shards or part.kind == "rows" else layout.expand(x, 0)
            groups[x.guard, is_sum][place] = part._replace(tensor=stacked)
        for (_, is_sum), group in groups.items():
            results = (_summed if is_sum else _joined)(link, shards, list(group.values()))
            wholes.update(zip(group, results, strict=True))
    return [wholes[place] for place in range(len(parts))]


def _joined(link: Link, shards: int | None, parts: Sequence[Part]) -> list[Tensor]:
    """Terms are joined and then reduced here, as what MPI's maximum makes of a NaN depends on the order."""
    everything = range(shards or link.size)
    hands = pairwise.dealt(len(everything), link.size)
    branches = [branch for held in hands for branch in pairwise.branches(held, everything)]

    def reduced(kind: str, x: Tensor) -> Tensor:
        if not shards:
            return reduce(kind, x, [0])
        terms = {branch: loops.at(x, i) for i, branch in enumerate(branches)}
        return pairwise.combined(terms, everything, partial(combine_terms, kind))

    types = [
        Type(x.dtype, shape if kind == "rows" else (len(branches), *shape), x.weak)
        for kind, x, shape, _ in parts
    ]
    # With the step as an input, no rank can fold the call away as a constant.
    joined = routines.call(link.join_rows, [current().step, *(part.tensor for part in parts)], *types)
    return [
        x if part.kind == "rows" else reduced(part.kind, x) for part, x in zip(parts, joined, strict=True)
    ]


def _summed(link: Link, shards: int | None, parts: Sequence[Part]) -> list[Tensor]:
    """Small terms travel packed, in a buffer for each dtype. The results view the buffers of the sums."""
    graph, height = current(), parts[0].tensor.shape[0]
    packs: dict[DType | int, dict[int, Tensor]] = defaultdict(dict)
    for place, (_, x, shape, _) in enumerate(parts):
        size, dtype = layout.fixed(layout.total(shape)), FLOAT32 if is_half(x.dtype) else x.dtype
        # With the step as an input, no rank can fold the terms away as a constant.
        flat = graph.alias(layout.reshape(cast(x, dtype), [height, size]), graph.step)
        packs[place if size >= _OWN_MESSAGE else dtype][place] = flat
    terms = [layout.concat([*pack.values()], 1) for pack in packs.values()]
    routine = p.Routine(partial(link.add, shards or link.size), fills=True)
    sums = graph.add(routine, terms, *(Type(x.dtype, x.shape[1:]) for x in terms)).outputs
    wholes: dict[int, Tensor] = {}
    for pack, summed in zip(packs.values(), sums, strict=True):
        start = 0
        for place, flat in pack.items():
            wholes[place] = layout.reshape(layout.narrow(summed, 0, start, flat.shape[1]), parts[place].shape)
            start += layout.fixed(flat.shape[1])
    return [wholes[place] for place in range(len(parts))]
