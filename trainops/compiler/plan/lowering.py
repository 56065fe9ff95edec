"""Turning each node that has a buffer into instructions. Views cost none."""

from collections.abc import Mapping
from dataclasses import replace

from trainops.base.dtypes import BOOL, FLOAT32, INT64, is_half
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph import routines
from trainops.compiler.graph.loops import body_of
from trainops.compiler.graph.nodes import Guard, Node, Tensor, bounds
from trainops.compiler.plan import products, spreads, strides
from trainops.compiler.plan.emitter import Emitter
from trainops.compiler.plan.fusion import Fusion, fuse, is_matrix_product, loop_shape, resolved
from trainops.compiler.plan.instructions import Access, Buffer, Call, Instruction, Region, Repeat, Report
from trainops.compiler.plan.locations import Kernel, dense, slice_at
from trainops.compiler.plan.reductions import reduce
from trainops.compiler.scalar.formula import Scalar


def lower(nodes: list[Node], fusion: Fusion, demands: Mapping[Node, Guard]) -> list[Instruction]:
    e = Emitter(fusion)
    for node in nodes:
        _lower(e, node, demands[node])
    return e.instructions


def _lower(e: Emitter, node: Node, demand: Guard) -> None:
    if node in e.fusion.inlined:
        return
    e.node, e.guard = node, node.guard | demand
    places, inputs, output = e.places, node.inputs, node.outputs[0]
    match node.primitive:
        case p.Input(name):
            places.allocate(output, Buffer(output.dtype, output.size, name))
        case p.Stored(state):
            places.allocate(output, Buffer(output.dtype, output.size, state.key))
        case p.Iota():
            places.set(output, dense(output)._replace(buffer=None))
        case p.View() as view:
            places.set(output, strides.viewed(places.of(inputs[0]), view))
            if node in e.fusion.copied:
                places.set(output, e.copy(output, dense(output)))
        case p.Reshape():
            place = strides.reshaped(places.of(x := inputs[0]), bounds(x.shape), bounds(output.shape))
            places.set(output, place or dense(output, e.copy(x, dense(x)).buffer))
        case p.Map() | p.Gather():
            kernel = e.kernel(output.shape)
            e.loop(kernel, [kernel.compute(node)], [spreads.allocate(e, output)])
        case p.Reduce(kind, axes):
            kernel = e.kernel(inputs[0].shape)
            store = strides.stretched(places.allocate(output), output.shape, output.rank)
            reduce(e, kernel, kernel.value(inputs[0]), kind, axes, store)
        case p.Spread(view, fill):
            spreads.spread(e, node, view, fill)
        case p.Overlay(views):
            spreads.overlay(e, inputs, views, output)
        case p.Concat(axis):
            spreads.concat(e, inputs, axis, output)
        case p.Scan() as scan:
            _scan(e, node, scan)
        case p.Product():
            products.product(e, inputs[0], inputs[1], output)
        case p.SegmentSum():
            _segment_sum(e, inputs[0], inputs[1], output)
        case p.Update() as update:
            _update(e, node, update)
        case p.Routine(routines.extreme_rows, (str(op), int() | float() as start)):
            _segment_extremes(e, inputs[0], inputs[1], output, op, start)
        case p.Routine() as routine:
            outputs = tuple(Region(places.allocate(x), bounds(x.shape)) for x in node.outputs)
            e.emit(Call(routine, tuple(map(e.region, inputs)), outputs))
        case p.Alert() as alert:
            kernel, flag = e.kernel(inputs[0].shape), places.allocate(output)
            store = flag._replace(strides=(0,) * inputs[0].rank)
            reduce(e, kernel, kernel.value(inputs[0]), "max", range(inputs[0].rank), store)
            e.emit(Report(alert, tuple(map(e.region, inputs[1:]))), output)


def _segment_sum(e: Emitter, values: Tensor, indices: Tensor, output: Tensor) -> None:
    """Half types add up in float32: in bfloat16, a count stalls at 256."""
    sums = replace(output, dtype=FLOAT32) if is_half(output.dtype) else output
    store, kernel = e.places.rows(e.zeros(sums), indices), e.kernel(values.shape)
    e.loop(kernel, [kernel.value(values).cast(sums.dtype)], [store], ordered=True, accumulates=True)
    if sums is not output:
        kernel = e.kernel(output.shape)
        e.loop(kernel, [kernel.value(sums).cast(output.dtype)], [e.places.allocate(output)])


def _segment_extremes(e: Emitter, rows: Tensor, ids: Tensor, output: Tensor, op: str, start: float) -> None:
    store = e.places.rows(e.fill(output.shape, e.places.allocate(output), start), ids)
    so_far = (kernel := e.kernel(rows.shape)).load(store)
    e.loop(kernel, [so_far.apply(op, so_far, kernel.value(rows))], [store], ordered=True)


def _scan(e: Emitter, node: Node, scan: p.Scan[Tensor]) -> None:
    """Each pass copies its slices in, runs the body on memory of its own, and copies its results out."""
    guard, (firsts, sequences, _) = e.guard, scan.split(node.inputs)
    histories = [e.places.allocate(x) for x in node.outputs]
    for first, history in zip(firsts, histories, strict=False):
        e.copy(first, slice_at(history, scan.ends[0]))
    time, more = Access(Buffer(INT64, 1)), Access(Buffer(BOOL, 1))
    given = [slice_at(history, time, scan.reverse) for history in histories[: len(firsts)]]
    given += [slice_at(e.region(x).access, time) for x in sequences]
    kept = [(x, slice_at(to, time, not scan.reverse)) for x, to in zip(scan.results, histories, strict=False)]
    stacks = zip(scan.collected, node.outputs[len(firsts) :], histories[len(firsts) :], strict=True)
    kept += [(x, slice_at(to, time)) for x, stack, to in stacks if stack in e.fusion.used]
    e.fill((), time, (scan.steps - 1) * scan.reverse)
    nodes = body_of(node, [x for x, _ in kept])
    body = Emitter(fusion := fuse(nodes, [x for x, _ in kept]), e)
    outer = set(map(resolved, scan.split(node.inputs)[2]))
    for b in dict.fromkeys(resolved(each.inputs[1]) for each in nodes if is_matrix_product(each)):
        if b in outer and b not in body.panels and b.guard <= guard and (panels := products.in_panels(e, b)):
            body.panels[b] = panels
    start = len(e.instructions)
    for x, source in zip((*scan.carries, *scan.slices), given, strict=True):
        if x in fusion.used:
            e.move(x.shape, source, body.places.allocate(x))
    for each in nodes:
        _lower(body, each, guard)
    body.node, body.guard = node, guard
    for x, target in kept:
        body.copy(x, target)
    kernel = e.kernel(())
    following = kernel.load(time) + (-1 if scan.reverse else 1)
    e.loop(kernel, [following, (following >= 0) & (following < scan.steps)], [time, more])
    if not scan.steps:
        del e.instructions[start:]
    elif length := len(e.instructions) - start:
        e.emit(Repeat(length, scan.steps))
        e.instructions[-1].guard += (more,)


def _update(e: Emitter, node: Node, update: p.Update) -> None:
    """States change in place. An old version is copied only if something still needs it."""
    versions, indices = node.inputs[: len(update.states)], node.inputs[-1]
    homes = [e.places.of(version) for version in versions]

    def assemble() -> tuple[Kernel, list[Scalar], list[Access]]:
        kernel = e.kernel(loop_shape(node))
        values = [kernel.value(x) for x in update.operands(node.inputs)]
        axes = update.indexed_axes
        return (
            kernel,
            values,
            [e.places.rows(home, indices, axes) if axes else home for home in homes],
        )

    kernel, _, stores = assemble()
    # An operand may read a state only at the element that is about to be written.
    crossing = [load for load in kernel.loads if update.indexed_axes or load not in stores]
    crossed = {part.buffer for load in crossing for part in load.parts()}
    crossed |= {store.lookup.indices.buffer for store in stores if store.lookup}
    for version, home in zip(versions, homes, strict=True):
        if home.buffer in crossed or e.fusion.last_read.get(version, 0) > node.position:
            e.guard = frozenset()
            e.places.move(home, e.copy(version, dense(version)))
            e.guard = node.guard
    kernel, values, stores = assemble()
    first = len(e.instructions)
    results = kernel.tracer.inline(update.formula, [*map(kernel.load, stores), *values])
    e.loop(kernel, results, stores, ordered=not update.distinct)
    for instruction in e.instructions[first:]:
        instruction.changes_state = not all(state.transient for state in update.states)
    for version, home in zip(node.outputs, homes, strict=True):
        e.places.set(version, home)
