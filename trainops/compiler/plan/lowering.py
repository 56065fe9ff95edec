"""Turning each node that has a buffer into instructions. Views cost none."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from trainops.compiler.plan.fusion import is_matrix_product
from trainops.compiler.plan.instructions import Matrices
from trainops.compiler.plan.matrices import regrouped
from trainops.base.dtypes import BOOL, FLOAT32, INT64, is_half
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.loops import body_of
from trainops.compiler.graph.nodes import Guard, Node, Shape, Tensor, bounds
from trainops.compiler.plan import strides
from trainops.compiler.plan.fusion import Fusion, fuse, loop_shape, resolved
from trainops.compiler.plan.instructions import (
    Access,
    Buffer,
    Call,
    Instruction,
    Length,
    Lookup,
    Loop,
    Product,
    Reduction,
    Region,
    Repeat,
    Report,
    Work,
    most,
)
from trainops.compiler.plan.locations import Kernel, Locations, dense, slice_at, stacked
from trainops.compiler.scalar.formula import Formula, Scalar, trace


def lower(nodes: list[Node], fusion: Fusion, demands: Mapping[Node, Guard]) -> list[Instruction]:
    lowering = _Lowering(fusion)
    for node in nodes:
        if node not in fusion.inlined:
            lowering.lower(node, node.guard | demands[node])
    return lowering.instructions


class _Lowering:
    def __init__(self, fusion: Fusion, outer: "_Lowering | None" = None) -> None:
        self.instructions: list[Instruction] = outer.instructions if outer else []
        self._fusion = fusion
        self._places: Locations = Locations(outer._places if outer else None)

    def lower(self, node: Node, guard: Guard) -> None:
        self._node, self._guard = node, guard
        places, inputs, output = self._places, node.inputs, node.outputs[0]
        match node.primitive:
            case p.Input(name):
                places.allocate(output, Buffer(output.dtype, output.size, name))
            case p.Stored(state):
                places.allocate(output, Buffer(output.dtype, output.size, state.key))
            case p.Iota():
                places.set(output, dense(output)._replace(buffer=None))
            case p.View() as view:
                places.set(output, strides.viewed(places.of(inputs[0]), view))
                if node in self._fusion.copied:
                    places.set(output, self._copy(output, dense(output)))
            case p.Reshape():
                self._reshape(inputs[0], output)
            case p.Map() | p.Gather():
                kernel = self._kernel(output.shape)
                self._loop(kernel, [kernel.compute(node)], [places.allocate(output)])
            case p.Reduce(kind, axes):
                kernel = self._kernel(inputs[0].shape)
                store = strides.stretched(places.allocate(output), output.shape, output.rank)
                self._reduce(kernel, kernel.value(inputs[0]), kind, axes, store)
            case p.Spread(view, fill):
                self._spread(inputs[0], view, fill, output)
            case p.Overlay(views):
                target = self._fill(output, 0)
                for x, view in zip(inputs, views, strict=True):
                    kernel = self._kernel(x.shape)
                    self._loop(kernel, [kernel.value(x)], [strides.viewed(target, view)], accumulates=True)
            case p.Scan() as scan:
                self._scan(node, scan)
            case p.Concat(axis):
                self._concat(inputs, axis, output)
            case p.Product():
                self._product(inputs[0], inputs[1], output)
            case p.SegmentSum():
                self._segment_sum(inputs[0], inputs[1], output)
            case p.Update() as update:
                self._update(node, update)
            case p.Routine() as routine:
                outputs = tuple(Region(places.allocate(x), bounds(x.shape)) for x in node.outputs)
                self._emit(Call(routine, tuple(map(self._region, inputs)), outputs))
            case p.Alert() as alert:
                kernel, flag = self._kernel(inputs[0].shape), places.allocate(output)
                store = flag._replace(strides=(0,) * inputs[0].rank)
                self._reduce(kernel, kernel.value(inputs[0]), "max", range(inputs[0].rank), store)
                self._emit(Report(alert, tuple(map(self._region, inputs[1:]))), output)

    def _emit(self, work: Work, *conditions: Tensor) -> None:
        ordered = [*sorted(self._guard, key=lambda x: x.node.position), *conditions]
        if not any(x.value is not None and not x.value for x in map(resolved, ordered)):
            self.instructions.append(Instruction(work, tuple(map(self._places.of, ordered)), self._node.site))

    def _kernel(self, shape: Shape) -> Kernel:
        return Kernel(shape, self._places, self._fusion.inlined)

    def _loop(self, kernel: Kernel, results: Sequence[Scalar], stores: Sequence[Access], **how: bool) -> None:
        if 0 in bounds(kernel.shape):
            return
        shape, lookup = self._places.lengths(kernel.shape), stores[0].lookup
        steps = zip(shape, lookup.indices.strides, strict=True) if lookup else ()
        how["ordered"] = how.get("ordered", False) and any(stride for length, stride in steps if length != 1)
        self._emit(Loop(shape, kernel.tracer.finish(results), tuple(kernel.loads), tuple(stores), **how))

    def _copy(self, x: Tensor, target: Access) -> Access:
        kernel = self._kernel(x.shape)
        self._loop(kernel, [kernel.value(x)], [target])
        return target

    def _fill(self, x: Tensor, value: float) -> Access:
        kernel, place = self._kernel(x.shape), self._places.allocate(x)
        self._loop(kernel, [kernel.tracer.constant(value, x.dtype)], [place])
        return place

    def _region(self, x: Tensor) -> Region:
        place = self._places.of(x)
        return Region(place if place.buffer else self._copy(x, dense(x)), self._places.lengths(x.shape))

    def _reshape(self, x: Tensor, output: Tensor) -> None:
        place = strides.reshaped(self._places.of(x), bounds(x.shape), bounds(output.shape))
        self._places.set(output, place or dense(output, self._copy(x, dense(x)).buffer))

    def _reduce(self, kernel: Kernel, value: Scalar, kind: str, axes: Sequence[int], store: Access) -> None:
        """The order of a reduction depends on its shape alone, however its input is laid out or fused."""
        shape, loads = self._places.lengths(kernel.shape), list(kernel.loads)
        formula = kernel.tracer.finish([value])
        others = [axis for axis in range(len(shape)) if axis not in axes]
        if any(most(shape[axis]) == 0 for axis in others):
            return
        last = max((axis for axis, length in enumerate(shape) if length != 1), default=-1)
        by_rows = last in axes
        if by_rows and self._stays_apart(shape, loads, axes):
            loads, formula = self._gathered(kernel, value, [*others, *axes])
        kept, kept_lengths = strides.merged_axes(shape, [*loads, store], others)
        reduced, reduced_lengths = strides.merged_axes(shape, loads, axes)
        cut = len(kept) if by_rows else max(len(kept) - 1, 0)
        order = [*kept[:cut], *reduced, *kept[cut:]]
        lengths = (*kept_lengths[:cut], *reduced_lengths, *kept_lengths[cut:])
        *loads, store = (strides.along(access, order) for access in (*loads, store))
        self._emit(Reduction(lengths, kind, range(cut, cut + len(reduced)), formula, tuple(loads), store))

    @staticmethod
    def _stays_apart(shape: Sequence[Length], loads: Sequence[Access], axes: Sequence[int]) -> bool:
        """Whether these loads keep axes from merging that would merge in contiguous memory."""
        return len(strides.merged_axes(shape, loads, axes)[0]) > len(strides.merged_axes(shape, [], axes)[0])

    def _gathered(self, kernel: Kernel, value: Scalar, order: list[int]) -> tuple[list[Access], Formula]:
        """Write a kernel's values to contiguous scratch, with the axes in `order`."""
        sizes = [bounds(kernel.shape)[axis] for axis in order]
        size, *steps = strides.contiguous([1, *sizes])
        place = Access(
            Buffer(value.dtype, size), 0, tuple(steps[order.index(axis)] for axis in sorted(order))
        )
        self._loop(kernel, [value], [place])
        return [place], trace(lambda x: [x], [value.dtype])

    def _spread(self, x: Tensor, view: p.View, fill: float, output: Tensor) -> None:
        held = strides.overlapping_axes(view, x.shape)
        covered = not held and x.size == output.size and x.counts() == output.counts()
        target = strides.viewed(self._places.allocate(output) if covered else self._fill(output, fill), view)
        if not held:
            self._copy(x, target)
            return
        source, sizes = self._places.of(x), bounds(x.shape)
        for position in itertools.product(*(range(sizes[axis]) for axis in held)):
            kernel = self._kernel(tuple(1 if axis in held else dim for axis, dim in enumerate(x.shape)))
            load, store = (
                each._replace(
                    offset=each.offset + sum(i * each.strides[a] for a, i in zip(held, position, strict=True))
                )
                for each in (source, target)
            )
            self._loop(kernel, [kernel.load(load)], [store], accumulates=True)

    def _concat(self, parts: Sequence[Tensor], axis: int, output: Tensor) -> None:
        target = self._places.allocate(output)
        for part in parts:
            self._copy(part, target)
            length, stride = self._places.lengths(part.shape)[axis], target.strides[axis]
            if isinstance(length, int):
                target = target._replace(offset=target.offset + length * stride)
            else:
                target = target._replace(
                    lookup=Lookup(length.place._replace(strides=(0,) * output.rank), stride)
                )

    def _segment_sum(self, values: Tensor, indices: Tensor, output: Tensor) -> None:
        """Half types add up in float32: in bfloat16, a count stalls at 256."""
        sums = replace(output, dtype=FLOAT32) if is_half(output.dtype) else output
        store, kernel = self._places.rows(self._fill(sums, 0), indices), self._kernel(values.shape)
        self._loop(kernel, [kernel.value(values).cast(sums.dtype)], [store], ordered=True, accumulates=True)
        if sums is not output:
            kernel = self._kernel(output.shape)
            self._loop(kernel, [kernel.value(sums).cast(output.dtype)], [self._places.allocate(output)])

    def _product(self, a: Tensor, b: Tensor, output: Tensor) -> None:
        if not output.size or a.shape[-1] == 0:
            self._fill(output, 0)
            return
        out = self._places.allocate(output)
        if is_matrix_product(self._node):
            self._emit(Product(self._matrices(a), self._matrices(b), Matrices.of(self._region(output))))
            return
        left, right = self._region(a), self._region(b)
        # A matrix times a vector is a reduction, taken in the order in which the matrix is stored.
        rows, depth = a.rank - 2, a.rank - 1
        vector = right.access._replace(strides=(*right.access.strides[:-2], 0, right.access.strides[-2]))
        store = out._replace(strides=(*out.strides[:-1], 0))
        by_columns = abs(left.access.strides[rows]) < abs(left.access.strides[depth])
        order = [*range(rows), *((depth, rows) if by_columns else (rows, depth))]
        kernel = self._kernel(tuple(a.shape[axis] for axis in order))
        x, y = (kernel.load(strides.along(access, order)) for access in (left.access, vector))
        self._reduce(kernel, x * y, "add", [order.index(depth)], strides.along(store, order))

    def _matrices(self, x: Tensor) -> Matrices:
        steps: list[Node] = []
        while (x := resolved(x)).node in self._fusion.inlined:
            steps.insert(0, x.node)
            x = x.node.inputs[0]
        source = self._region(x)
        while (matrices := regrouped(source, steps)) is None:
            kernel, node = self._kernel(x.shape), steps.pop(0)
            if isinstance(node.primitive, p.View):
                place = strides.viewed(source.access, node.primitive)
            else:
                self._loop(kernel, [kernel.load(source.access)], [place := dense(x)])
                place = dense(node.outputs[0], place.buffer)
            x = node.outputs[0]
            source = Region(place, bounds(x.shape))
        return matrices

    def _scan(self, node: Node, scan: p.Scan[Tensor]) -> None:
        """Each pass copies its slices in, runs the body on memory of its own, and copies its results out."""
        guard, (firsts, sequences, _) = self._guard, scan.split(node.inputs)
        histories = [stacked(x) for x in node.outputs]
        for x, place in zip(node.outputs, histories, strict=True):
            self._places.set(x, place)
        for first, history in zip(firsts, histories, strict=False):
            self._copy(first, slice_at(history, scan.ends[0]))
        time, more = Access(Buffer(INT64, 1)), Access(Buffer(BOOL, 1))
        given = [slice_at(history, time, scan.reverse) for history in histories[: len(firsts)]]
        given += [slice_at(self._region(x).access, time) for x in sequences]
        kept = [
            (x, slice_at(to, time, not scan.reverse)) for x, to in zip(scan.results, histories, strict=False)
        ]
        stacks = zip(scan.collected, node.outputs[len(firsts) :], histories[len(firsts) :], strict=True)
        kept += [(x, slice_at(to, time)) for x, stack, to in stacks if stack in self._fusion.used]
        kernel = self._kernel(())
        self._loop(kernel, [kernel.tracer.constant((scan.steps - 1) * scan.reverse, INT64)], [time])
        start, nodes = len(self.instructions), body_of(node, [x for x, _ in kept])
        body = _Lowering(fusion := fuse(nodes, [x for x, _ in kept]), self)
        for x, source in zip((*scan.carries, *scan.slices), given, strict=True):
            if x in fusion.used:
                kernel = self._kernel(x.shape)
                self._loop(kernel, [kernel.load(source)], [body._places.allocate(x)])
        for each in nodes:
            if each not in fusion.inlined:
                body.lower(each, each.guard | guard)
        body._node, body._guard = node, guard
        for x, target in kept:
            body._copy(x, target)
        kernel = self._kernel(())
        following = kernel.load(time) + (-1 if scan.reverse else 1)
        self._loop(kernel, [following, (following >= 0) & (following < scan.steps)], [time, more])
        if not scan.steps:
            del self.instructions[start:]
        elif length := len(self.instructions) - start:
            self._emit(Repeat(length, scan.steps))
            self.instructions[-1].guard += (more,)

    def _update(self, node: Node, update: p.Update) -> None:
        """States change in place. An old version is copied only if something still needs it."""
        versions, indices = node.inputs[: len(update.states)], node.inputs[-1]
        homes = [self._places.of(version) for version in versions]

        def assemble() -> tuple[Kernel, list[Scalar], list[Access]]:
            kernel = self._kernel(loop_shape(node))
            values = [kernel.value(x) for x in update.operands(node.inputs)]
            axes = update.indexed_axes
            return (
                kernel,
                values,
                [self._places.rows(home, indices, axes) if axes else home for home in homes],
            )

        kernel, _, stores = assemble()
        # An operand may read a state only at the element that is about to be written.
        crossing = [load for load in kernel.loads if update.indexed_axes or load not in stores]
        crossed = {part.buffer for load in crossing for part in load.parts()}
        crossed |= {store.lookup.indices.buffer for store in stores if store.lookup}
        for version, home in zip(versions, homes, strict=True):
            if home.buffer in crossed or self._fusion.last_read.get(version, 0) > node.position:
                self._guard = frozenset()
                self._places.move(home, self._copy(version, dense(version)))
                self._guard = node.guard
        kernel, values, stores = assemble()
        first = len(self.instructions)
        results = kernel.tracer.inline(update.formula, [*map(kernel.load, stores), *values])
        self._loop(kernel, results, stores, ordered=not update.distinct)
        for instruction in self.instructions[first:]:
            instruction.changes_state = not all(state.transient for state in update.states)
        for version, home in zip(node.outputs, homes, strict=True):
            self._places.set(version, home)
