"""One rank's part of a step: its rows of the batch, and the collectives that make the results whole."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from trainops.base.dtypes import FLOAT32, DType, is_half
from trainops.compiler.graph import layout, routines
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import reduce
from trainops.compiler.graph.dataflow import Graph
from trainops.compiler.graph.elementwise import cast, literal
from trainops.compiler.graph.nodes import Guard, Node, Tensor, bounds
from trainops.compiler.graph.partition import Part, Partition, Share
from trainops.compiler.graph.sites import Site
from trainops.compiler.plan.fusion import prune
from trainops.session.distributed.link import Link
from trainops.tracing.step import TracedStep

_SITE = Site(entry="(combining the ranks)")


def own_effects(step: TracedStep, number_rows: Callable[[int], Tensor], link: Link) -> list[Node]:
    """The rows are dealt in order, so that rows joined in the order of the ranks are the batch."""
    assert step.rows is not None
    total = layout.fixed(step.rows.shape[0])
    first, end = (-(-total * rank // link.size) for rank in (link.rank, link.rank + 1))
    with Graph(step.graph.float_dtype).building():
        rows = layout.narrow(number_rows(total), 0, first, end - first)
        share = Share(total, end - first, literal(first), rows, partial(_combine, link))
        partition = Partition(prune(step.graph.effects), step.rows, share)
        partition.finish()
    return [partition.copies[node] for node in step.graph.effects]


def _combine(link: Link, parts: Sequence[Part]) -> list[Tensor]:
    """Under each guard, one allreduce for the sums of each dtype, and one exchange for all the rest."""
    groups: dict[tuple[Guard, str], dict[int, Part]] = defaultdict(dict)
    for place, part in enumerate(parts):
        x = part.tensor
        is_sum = part.kind == "add" and not x.counts()
        groups[x.guard, _summed_as(x.dtype).name if is_sum else ""][place] = part
    wholes: dict[int, Tensor] = {}
    with current().at(_SITE):
        for (_, dtype), group in groups.items():
            wholes.update(
                zip(group, (_summed if dtype else _joined)(link, list(group.values())), strict=True)
            )
    return [wholes[place] for place in range(len(parts))]


def _summed_as(dtype: DType) -> DType:
    return FLOAT32 if is_half(dtype) else dtype


def _joined(link: Link, parts: Sequence[Part]) -> list[Tensor]:
    """Terms are joined and then reduced here, as what MPI's maximum makes of a NaN depends on the order."""
    own = [x if kind == "rows" else layout.expand(x, 0) for kind, x, _ in parts]
    types = [
        Type(x.dtype, shape if kind == "rows" else (link.size, *shape), x.weak) for kind, x, shape in parts
    ]
    # With the step as an input, no rank can fold the call away as a constant.
    joined = routines.call(link.join_rows, [current().step, *own], *types)
    return [
        x if part.kind == "rows" else reduce(part.kind, x, [0]) for part, x in zip(parts, joined, strict=True)
    ]


def _summed(link: Link, parts: Sequence[Part]) -> list[Tensor]:
    """The terms travel packed in one buffer, and the results view the buffer of their sums."""
    graph = current()
    terms = [cast(part.tensor, _summed_as(part.tensor.dtype)) for part in parts]
    flat = [graph.alias(layout.reshape(x, [x.size]), graph.step) for x in terms]
    packed = graph.emit(p.Concat(0), flat, Type(terms[0].dtype, (sum(x.size for x in terms),)))
    summed = graph.emit(p.Routine(link.add, fills=True), [packed], Type(packed.dtype, packed.shape))
    results, start = [], 0
    for x in terms:
        results.append(layout.reshape(layout.narrow(summed, 0, start, x.size), bounds(x.shape)))
        start += x.size
    return results
