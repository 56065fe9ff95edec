"""Kernels for `Loop` instructions."""

from collections.abc import Sequence

from trainops.compiler.engine.native.assembly import Function
from trainops.compiler.engine.native.jit import target
from trainops.compiler.engine.native.nests import Lengths, Nest, Operand, Position
from trainops.compiler.scalar.formula import Formula


def write_loop(
    lengths: Lengths,
    formula: Formula,
    loads: tuple[Operand, ...],
    stores: tuple[Operand, ...],
    ordered: bool,
    accumulates: bool,
) -> Function:
    nest = Nest(lengths, formula, loads, stores)
    inner = len(lengths) - 1 if lengths else None

    def body(positions: Sequence[Position], width: int) -> None:
        results = nest.evaluate(positions, inner, width)
        for result, at in zip(results, positions[len(loads) :], strict=True):
            if accumulates:
                result = nest.printer.operate("add", result.dtype, [nest.load(at, inner, width), result])
            nest.store(result, at, inner, width)

    def line(positions: Sequence[Position]) -> None:
        assert inner is not None
        width = 1 if ordered and stores[0].index_axis == inner else target().vector_bytes // 4
        nest.hoist(positions, [inner])
        nest.sweep(inner, width, positions, body)

    if inner is None:
        body(nest.start, 1)
    else:
        nest.over(range(inner), nest.start, line)
    return nest.function
