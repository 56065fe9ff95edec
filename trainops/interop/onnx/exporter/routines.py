"""The routines that ONNX has an operator for. Each takes its inputs and settings, and gives its outputs."""

from collections.abc import Callable, Sequence

from trainops.base.dtypes import BOOL, INT64, is_float
from trainops.compiler.graph import routines
from trainops.compiler.graph.nodes import Node
from trainops.interop.onnx.exporter.scalars import carrier
from trainops.interop.onnx.exporter.views import scatter
from trainops.interop.onnx.exporter.writer import Length, Writer, declared
from trainops.ops import counting, stitching


def _widened(writer: Writer, node: Node, x: str) -> str:
    dtype = node.inputs[0].dtype
    return writer.cast(x, dtype, carrier(dtype, "lt"))


def _count(writer: Writer, x: str) -> str:
    return writer.scalar(writer.add("Shape", x, end=1))


def _running_sum(writer: Writer, node: Node, x: str, axis: int, exclusive: int, reverse: int) -> list[str]:
    dtype = node.outputs[0].dtype
    x = writer.cast(x, dtype, carrier(dtype))
    sums = writer.add("CumSum", x, writer.scalar(axis), exclusive=exclusive, reverse=reverse)
    return [writer.cast(sums, carrier(dtype), dtype)]


def _running_product(
    writer: Writer, node: Node, x: str, axis: int, exclusive: int, reverse: int
) -> list[str]:
    dtype, rank = node.outputs[0].dtype, node.outputs[0].rank
    order = [axis, *(other for other in range(rank) if other != axis)]
    rows = writer.transpose(writer.cast(x, dtype, wide := carrier(dtype)), order)
    ones = writer.add("Expand", writer.constant(1, wide), writer.add("Shape", rows, start=1))
    body = Writer(outer=writer)
    so_far, factor = (declared(body.fresh(name), wide, [None] * (rank - 1)) for name in ("so_far", "factor"))
    product = body.add("Mul", so_far.name, factor.name)
    results = [(product, wide, rank - 1), (so_far.name if exclusive else product, wide, rank - 1)]
    (products,) = writer.scan(body, [so_far, factor], results, [ones], [rows], reverse=bool(reverse))
    return [writer.cast(writer.transpose(products, [order.index(i) for i in range(rank)]), wide, dtype)]


def _largest(writer: Writer, node: Node, x: str, k: Length) -> Sequence[str]:
    return writer.add_several(2, "TopK", _widened(writer, node, x), writer.vector([k]))[1:]


def _ascending(writer: Writer, node: Node, x: str) -> Sequence[str]:
    return writer.add_several(
        2, "TopK", _widened(writer, node, x), writer.add("Shape", x, start=-1), largest=0
    )[1:]


def _nonzero(writer: Writer, node: Node, x: str) -> list[str]:
    places = writer.transpose(writer.add("NonZero", _widened(writer, node, x)), [1, 0])
    return [places, _count(writer, places)]


def _true_places(writer: Writer, node: Node, x: str) -> list[str]:
    places, count = _nonzero(writer, node, x)
    return [writer.squeeze(places, [1]), count]


def _last_writers(writer: Writer, node: Node, places: str, size: str) -> list[str]:
    size, count = writer.reshape(size, [1]), writer.add("Shape", places)
    last = scatter(writer, writer.count_to(count), places, [size], INT64, "max", -1)
    beyond = writer.add("Add", writer.count_to(size), count)
    return [writer.add("Where", writer.add("Less", last, writer.scalar(0)), beyond, last)]


def _extreme_rows(
    writer: Writer, node: Node, rows: str, ids: str, count: str, op: str, start: float
) -> list[str]:
    row = [writer.add("Shape", rows, start=axis, end=axis + 1) for axis in range(1, node.inputs[0].rank)]
    shape = [writer.reshape(count, [1]), *row]
    return [scatter(writer, rows, ids, shape, node.inputs[0].dtype, op, start)]


def _distinct(*, ascending: bool) -> Callable[..., list[str]]:
    def write(writer: Writer, node: Node, x: str) -> list[str]:
        wide = dtype if is_float(dtype := node.inputs[0].dtype) else INT64
        values, _, places = writer.add_several(
            3, "Unique", writer.cast(x, dtype, wide), sorted=int(ascending)
        )
        return [writer.cast(values, wide, dtype), places, _count(writer, values)]

    return write


def _buckets(writer: Writer, node: Node, x: str, limits: str) -> list[str]:
    limits = writer.cast(limits, node.inputs[1].dtype, carrier(node.inputs[0].dtype, "lt"))
    below = writer.add("Less", writer.unsqueeze(_widened(writer, node, x), [-1]), limits)
    passed = writer.cast(writer.add("Not", below), BOOL, node.outputs[0].dtype)
    return [writer.add("ReduceSum", passed, writer.vector([-1]), keepdims=0)]


ROUTINES: dict[object, Callable[..., Sequence[str]]] = {
    routines.running_sum: _running_sum,
    routines.largest_places: _largest,
    routines.ascending_places: _ascending,
    routines.nonzero_places: _nonzero,
    routines.distinct: _distinct(ascending=False),
    routines.sorted_distinct: _distinct(ascending=True),
    counting.bucket_numbers: _buckets,
    routines.extreme_rows: _extreme_rows,
    stitching.true_places: _true_places,
    stitching.last_writers: _last_writers,
    routines.running_product: _running_product,
}
