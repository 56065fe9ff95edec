"""One rank's part of a step: its rows of the batch, and the collectives that make the results whole."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from trainops.distributed.link import Link
from trainops.dtypes import BOOL, FLOAT32, DType, is_half
from trainops.graph import layout, routines
from trainops.graph import primitives as p
from trainops.graph.builder import Graph, Type, current
from trainops.graph.contraction import reduce
from trainops.graph.elementwise import cast, literal
from trainops.graph.nodes import Guard, Node, Shape, Site, Tensor, bounds
from trainops.graph.partition import Part, Partition, Share
from trainops.plan.fusion import prune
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
    graph = current()
    wholes: dict[int, Tensor] = {}
    sums: dict[tuple[Guard, DType], list[int]] = defaultdict(list)
    with graph.at(_SITE):
        for i, (kind, x, shape) in enumerate(parts):
            if kind == "rows":
                wholes[i] = _joined(link, x, shape)
            elif kind == "add" and not x.counts():
                sums[x.guard, FLOAT32 if is_half(x.dtype) else x.dtype].append(i)
            else:
                # Reduced here, because what MPI's maximum makes of a NaN depends on the order.
                wholes[i] = reduce(kind, _joined(link, layout.expand(x, 0), (link.size, *shape)), [0])
        for (_, dtype), members in sums.items():
            terms = [cast(parts[i].tensor, dtype) for i in members]
            wholes.update(zip(members, _summed(link, terms), strict=True))
    return [wholes[i] for i in range(len(parts))]


def _joined(link: Link, rows: Tensor, shape: Shape) -> Tensor:
    # With the step as an input, no rank can fold the call away as a constant.
    return routines.call(link.join_rows, [rows, current().step], Type(rows.dtype, shape, rows.weak))[0]


def _summed(link: Link, terms: Sequence[Tensor]) -> list[Tensor]:
    """One allreduce. Packing is the only copy: the sum is made in that buffer, and the results view it."""
    graph = current()
    flat = [graph.alias(layout.reshape(x, [x.size]), graph.step) for x in terms]
    packed = graph.emit(p.Concat(0), flat, Type(terms[0].dtype, (sum(x.size for x in terms),)))
    summed = graph.alias(packed, *routines.call(link.add_in_place, [packed], Type(BOOL, ())))
    results, start = [], 0
    for x in terms:
        results.append(layout.reshape(layout.narrow(summed, 0, start, x.size), bounds(x.shape)))
        start += x.size
    return results
