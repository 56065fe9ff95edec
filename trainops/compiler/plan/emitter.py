"""Appending instructions, under the guard and at the site of the node that is being lowered."""

from collections.abc import Sequence

from trainops.compiler.graph.nodes import Guard, Node, Shape, Tensor, bounds
from trainops.compiler.plan.fusion import Fusion, resolved
from trainops.compiler.plan.instructions import Access, Instruction, Loop, Matrices, Region, Work
from trainops.compiler.plan.locations import Kernel, Locations, dense
from trainops.compiler.scalar.formula import Scalar


class Emitter:
    """That of a loop's body appends to the instructions of the `outer` one, and sees its tensors."""

    node: Node
    guard: Guard

    def __init__(self, fusion: Fusion, outer: "Emitter | None" = None) -> None:
        self.instructions: list[Instruction] = outer.instructions if outer else []
        self.fusion = fusion
        self.places: Locations = Locations(outer.places if outer else None)
        self.panels: dict[Tensor, Matrices] = dict(outer.panels) if outer else {}

    def emit(self, work: Work, *conditions: Tensor) -> None:
        ordered = [*sorted(self.guard, key=lambda x: x.node.position), *conditions]
        if not any(x.value is not None and not x.value for x in map(resolved, ordered)):
            self.instructions.append(Instruction(work, tuple(map(self.places.of, ordered)), self.node.site))

    def kernel(self, shape: Shape) -> Kernel:
        return Kernel(shape, self.places, self.fusion.inlined)

    def loop(self, kernel: Kernel, results: Sequence[Scalar], stores: Sequence[Access], **how: bool) -> None:
        if 0 in bounds(kernel.shape):
            return
        shape, lookup = self.places.lengths(kernel.shape), stores[0].lookup
        steps = zip(shape, lookup.indices.strides, strict=True) if lookup else ()
        how["ordered"] = how.get("ordered", False) and any(stride for length, stride in steps if length != 1)
        self.emit(Loop(shape, kernel.tracer.finish(results), tuple(kernel.loads), tuple(stores), **how))

    def copy(self, x: Tensor, target: Access) -> Access:
        kernel = self.kernel(x.shape)
        self.loop(kernel, [kernel.value(x)], [target])
        return target

    def move(self, shape: Shape, source: Access, target: Access, *, accumulates: bool = False) -> None:
        kernel = self.kernel(shape)
        self.loop(kernel, [kernel.load(source)], [target], accumulates=accumulates)

    def fill(self, shape: Shape, target: Access, value: float) -> Access:
        kernel = self.kernel(shape)
        self.loop(kernel, [kernel.tracer.constant(value, target.dtype)], [target])
        return target

    def zeros(self, x: Tensor) -> Access:
        return self.fill(x.shape, self.places.allocate(x), 0)

    def region(self, x: Tensor) -> Region:
        place = self.places.of(x)
        return Region(place if place.buffer else self.copy(x, dense(x)), self.places.lengths(x.shape))
