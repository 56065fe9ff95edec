"""A product's operands where they lie, though no single stride may lead along their rows or columns."""

from collections.abc import Sequence

from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.nodes import Node, bounds
from trainops.compiler.plan.instructions import Matrices, Region, Run, Runs, most


def only_regroups(node: Node) -> bool:
    """Whether a node is a reshape or a transpose, of lengths that are all fixed."""
    match node.primitive:
        case p.Reshape():
            pass
        case p.View(origin, moves) if sorted(moves) == [(axis, 1) for axis in range(len(origin))]:
            if node.outputs[0].size != node.inputs[0].size:
                return False
        case _:
            return False
    return node.outputs[0].size > 0 and not (node.inputs[0].counts() or node.outputs[0].counts())


def regrouped(source: Region, steps: Sequence[Node]) -> Matrices | None:
    """`source` after these reshapes and transposes, or None if that takes a copy."""
    axes: list[Runs] = [(run,) for run in map(Run, source.shape, source.access.strides)]
    for node in steps:
        if isinstance(node.primitive, p.View):
            axes = [axes[move.axis] for move in node.primitive.moves]
        elif (dealt := _dealt([run for runs in axes for run in runs], bounds(node.outputs[0].shape))) is None:
            return None
        else:
            axes = dealt
    *stack, rows, columns = axes
    if any(len(runs) > 1 for runs in stack):
        return None
    return Matrices(source.access._replace(strides=()), tuple(runs[0] for runs in stack), rows, columns)


def _dealt(runs: Sequence[Run], shape: Sequence[int]) -> list[Runs] | None:
    """The runs dealt out to the axes of a shape. They are joined where possible, and cut where needed."""
    waiting: list[Run] = []
    for length, stride in (run for run in runs if run.length != 1):
        joins = waiting and waiting[-1].stride == most(length) * stride
        waiting.append(Run(most(length) * (most(waiting.pop().length) if joins else 1), stride))
    axes: list[Runs] = []
    for size in reversed(shape):
        axis: Runs = ()
        while size > 1:
            length, stride = most(waiting[-1].length), waiting.pop().stride
            taken = min(length, size)
            if max(length, size) % taken:
                return None
            waiting += [Run(length // taken, stride * taken)] * (length > taken)
            axis, size = (Run(taken, stride), *axis), size // taken
        axes.append(axis or (Run(1, 1),))
    return axes[::-1]
