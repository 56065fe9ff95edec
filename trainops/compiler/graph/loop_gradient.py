"""The gradient of a loop: a loop the other way, which computes again what the forward passes did not keep."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence

from trainops.base.dtypes import is_inexact
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.elementwise import full_like
from trainops.compiler.graph.hoisting import Later, Loop
from trainops.compiler.graph.loops import at, before_and_after, hole, slice_of
from trainops.compiler.graph.nodes import Node, Tensor
from trainops.errors import InputError

PullBack = Callable[[Sequence[tuple[Tensor, Tensor]], Collection[Tensor]], Callable[[Tensor], Tensor | None]]
"""From some tensors with their gradients, and the leaves to stop at, to a function for a leaf's gradient."""


def through_loop(
    node: Node, adjoints: Sequence[Tensor | None], pull_back: PullBack
) -> Mapping[int, Later | InputError]:
    """For each input that has a gradient, by position, a function that gives it, or why none can."""
    scan = node.primitive
    assert isinstance(scan, p.Scan)
    _, given, outer = scan.split(node.inputs)
    sequences = dict(zip(scan.slices, given, strict=True))
    for carry, history in zip(scan.carries, node.outputs, strict=False):
        sequences[carry] = before_and_after(history, scan)[0]

    sequences.update(zip(scan.collected, node.outputs[len(scan.carries) :], strict=True))

    def sliced(sequence: Tensor) -> Tensor:
        sequences[x := slice_of(sequence)] = sequence
        return x

    # For each carry, the gradient that later passes send back to it.
    returning = {i: hole(x) for i, x in enumerate(scan.carries) if is_inexact(x.dtype)}
    seeds = [
        (
            scan.results[i],
            later if (g := adjoints[i]) is None else later + sliced(before_and_after(g, scan)[1]),
        )
        for i, later in returning.items()
    ]
    stacks = zip(scan.collected, adjoints[len(scan.carries) :], strict=True)
    seeds += [(x, sliced(g)) for x, g in stacks if g is not None]
    leaves = [*scan.carries, *scan.slices, *outer]
    gradient = pull_back(seeds, set(leaves))

    results = [
        full_like(later, 0) if (g := gradient(leaves[i])) is None else g for i, later in returning.items()
    ]
    found: dict[int, Later | InputError] = {}
    each_pass: dict[int, Tensor] = {}
    for i in range(len(scan.carries), len(leaves)):
        try:
            if (g := gradient(leaves[i])) is not None:
                each_pass[i] = g
        except InputError as error:  # It may never be asked for.
            found[i] = error
    backward = Loop({x: full_like(x, 0) for x in returning.values()}, sequences, results, each_pass.values())
    for i, g in each_pass.items():
        found[i] = backward.stack(g) if i < len(scan.carries) + len(scan.slices) else backward.total(g)
    histories = backward.build(reverse=not scan.reverse).outputs

    def of_first_value(history: Tensor, own: Tensor | None) -> Tensor:
        returned = at(history, scan.ends[0])
        return returned if own is None else returned + at(own, scan.ends[0])

    for i, history in zip(returning, histories, strict=False):
        found[i] = functools.partial(of_first_value, history, adjoints[i])
    return found
