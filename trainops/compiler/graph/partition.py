"""Running a step on one share of its batch at a time, with the results of the whole batch.

Each tensor is either the same for every share, or split along one axis. Where a node needs the
whole batch, the shares' parts are combined: sums are added, and anything else is put side by side.
`infer` combines shares one after another, ranks combine them over the network, and shards do both.
"""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from trainops.compiler.graph import layout, loops, routines
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.elementwise import cast
from trainops.compiler.graph.nodes import Dim, Extent, Guard, Node, Shape, Tensor, bounds
from trainops.compiler.graph.rows import take
from trainops.compiler.graph.splitting import Splitting, how_to_split
from trainops.compiler.scalar.reference import accumulator_dtype

# How far back a share of a computed tensor, such as a dropout mask, is computed instead of cut out.
_SHARE_DEPTH = 64


class Part(NamedTuple):
    """This share's part of `source`: its `rows` (the first axis of `shape`), or a term of a reduction."""

    kind: str
    tensor: Tensor
    shape: Shape
    source: Tensor


@dataclass
class Share:
    """`size` rows of a batch of `total`, from the row `first` on; `rows` numbers them in the data.

    `combine` gets every part that is ready at one time, and returns the whole tensors. With `wide`,
    float sums are handed over in float64.
    """

    total: int
    size: int
    first: Tensor
    rows: Tensor
    combine: Callable[[Sequence[Part]], Sequence[Tensor]]
    wide: bool = False


class _Waiting(Exception):
    """A node needs something that has not been combined yet."""


class Partition:
    """Copies `nodes`, in which `rows` numbers the batch, into the current graph for one share.

    It has all the whole tensors of the partition that it stands `beside`. It notes which nodes are `local`,
    working on the share, and the tensors that each node `needs` whole.
    """

    def __init__(
        self, nodes: Iterable[Node], rows: Tensor, share: Share, *, beside: "Partition | None" = None
    ) -> None:
        self._graph, self._share, self._rows = current(), share, rows
        self._whole: dict[Tensor, Tensor] = beside._whole if beside else {}
        self._split: dict[Tensor, tuple[Tensor, int]] = {rows: (share.rows, 0)}
        self._shares: dict[tuple[Tensor, int], Tensor] = {}
        self._requested: dict[Tensor, tuple[Part, Callable[[Tensor], Tensor]]] = {}
        self._waiting: list[Node] = []
        self._needed: dict[Tensor, None] = {}
        self.copies: dict[Node, Node] = {}
        self.local: set[Node] = set()
        self.needs: dict[Node, dict[Tensor, None]] = defaultdict(dict)
        self.copy(nodes)

    def copy(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            if node is not self._rows.node:
                self._waiting.append(node)
                self._waiting[-1:] = self._attempt(self._waiting[-1:])
                if isinstance(node.primitive, p.Update):
                    self.finish()

    def finish(self, wanted: Sequence[Tensor] = ()) -> list[Tensor]:
        """Copy every node that was waiting, and give the `wanted` tensors whole."""
        while True:
            self._needed = {}
            try:
                results = self._wholes(wanted)
                if not self._waiting:
                    return [
                        self._graph.alias(x, guard=self._guard(w.guard))
                        for x, w in zip(results, wanted, strict=True)
                    ]
            except _Waiting:
                pass
            requested, self._requested = self._requested, {}
            assert requested, self._waiting
            combined = self._share.combine([part for part, _ in requested.values()])
            for (x, (_, restore)), tensor in zip(requested.items(), combined, strict=True):
                self._whole[x] = restore(tensor)
            self._waiting = self._attempt(self._waiting)

    def is_term(self, x: Tensor) -> bool:
        return x in self._requested and x not in self._split

    def part_of(self, x: Tensor) -> Part:
        if x not in self._requested:
            self._request_rows(x)
        return self._requested[x][0]

    def _attempt(self, nodes: list[Node]) -> list[Node]:
        """Copy what can be copied, and return the rest."""
        left = []
        for node in nodes:
            self._needed = self.needs[node]
            try:
                with self._graph.at(node.site):
                    self._copy(node)
            except _Waiting:
                left.append(node)
        return left

    def _wholes(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        tensors = list(tensors)
        self._needed.update(dict.fromkeys(tensors))
        for x in tensors:
            if x in self._whole:
                continue
            if x.value is not None:
                self._whole[x] = self._graph.constant(x.value, weak=x.weak)
            elif x in self._split and x not in self._requested:
                self._request_rows(x)
        if any(x not in self._whole for x in tensors):
            raise _Waiting
        return [self._whole[x] for x in tensors]

    def _request_rows(self, x: Tensor) -> None:
        local, axis = self._split[x]
        shape = list(self._shape(x.shape))
        shape.insert(0, shape.pop(axis))
        part = Part("rows", layout.move_axis(local, axis, 0), tuple(shape), x)
        self._requested[x] = part, lambda whole: layout.move_axis(whole, 0, axis)

    def _guard(self, guard: Guard) -> Guard:
        return frozenset(self._wholes(sorted(guard, key=lambda x: x.node.position)))

    def _shape(self, shape: Sequence[Dim]) -> Shape:
        return tuple(
            self._graph.extent(dim.bound, *self._wholes([dim.count])) if isinstance(dim, Extent) else dim
            for dim in shape
        )

    def _local_shape(self, shape: Shape, axis: int) -> Shape:
        dim = shape[axis]
        if isinstance(dim, Extent):
            own: Dim = self._graph.extents[self._shares[dim.count, 0]]
        else:
            own = dim // self._share.total * self._share.size
        return (*self._shape(shape[:axis]), own, *self._shape(shape[axis + 1 :]))

    def _copy(self, node: Node) -> None:
        self._wholes(x for x in node.inputs if x not in self._split)
        axes = [self._axis(x) for x in node.inputs]
        if isinstance(node.primitive, p.Scan):
            with self._graph.under(self._guard(node.guard)):
                self._copy_loop(node, node.primitive)
            return
        splitting = how_to_split(node, axes, self._share.total)
        if any(axis is not None for axis in splitting.inputs):
            self.local.add(node)
        guard = self._guard(node.guard)
        self._wholes(x for x, axis in zip(node.inputs, splitting.inputs, strict=True) if axis is None)
        with self._graph.under(guard):
            inputs = [self._part(x, axis) for x, axis in zip(node.inputs, splitting.inputs, strict=True)]
        if isinstance(node.primitive, p.Routine) and node.primitive.counted:
            self._copy_counted(node, inputs, guard, splitting)
        elif splitting.combined_by:
            self._copy_term(node, inputs, guard, splitting.combined_by)
        else:
            axis = splitting.output
            shapes = [
                self._shape(x.shape) if axis is None else self._local_shape(x.shape, axis)
                for x in node.outputs
            ]
            types = [Type(x.dtype, shape, x.weak) for x, shape in zip(node.outputs, shapes, strict=True)]
            twin = self.copies[node] = self._graph.add(node.primitive, inputs, *types, guard=guard)
            for x, tensor in zip(node.outputs, twin.outputs, strict=True):
                if isinstance(node.primitive, p.Update):
                    tensor.guard = frozenset()
                self._bind(x, tensor, axis)

    def _axis(self, x: Tensor) -> int | None:
        return self._split[x][1] if x in self._split else None

    def _copy_loop(self, node: Node, scan: p.Scan[Tensor]) -> None:
        """A loop runs on a share's rows, unless its body mixes rows: then every share runs all of it."""
        firsts, sequences, outside = scan.split(node.inputs)
        carry_axes = [self._axis(x) for x in firsts]
        # A sequence that is split in time has no slices that are split in rows.
        slice_axes = [axis - 1 if (axis := self._axis(x)) else None for x in sequences]
        self._wholes(x for x, axis in zip(sequences, slice_axes, strict=True) if axis is None)
        while body := self._copy_body(node, scan, [*carry_axes, *slice_axes], self._split):
            found = [
                body._axis(x) if axis is None else axis
                for x, axis in zip(scan.results, carry_axes, strict=True)
            ]
            if found == carry_axes:
                break
            carry_axes = found
        if body is None or any(
            body._axis(x) not in (None, axis) for x, axis in zip(scan.results, found, strict=True)
        ):
            self._wholes(node.inputs)
            carry_axes, slice_axes = [None] * len(firsts), [None] * len(sequences)
            body = self._copy_body(node, scan, [*carry_axes, *slice_axes], {})
            assert body
        elif any(axis is not None for axis in (*carry_axes, *slice_axes, *map(self._axis, outside))):
            self.local.add(node)
        stack_axes = [body._axis(x) for x in scan.collected]
        twin = self.copies[node] = loops.loop(
            {
                body._part(carry, axis): self._part(first, axis)
                for carry, first, axis in zip(scan.carries, firsts, carry_axes, strict=True)
            },
            {
                body._part(own, axis): self._part(sequence, None if axis is None else axis + 1)
                for own, sequence, axis in zip(scan.slices, sequences, slice_axes, strict=True)
            },
            [body._part(x, axis) for x, axis in zip(scan.results, carry_axes, strict=True)],
            collected=[body._part(x, axis) for x, axis in zip(scan.collected, stack_axes, strict=True)],
            checks=[body._whole[x] for x in scan.checks],
            reverse=scan.reverse,
        )
        for x, tensor, axis in zip(node.outputs, twin.outputs, [*carry_axes, *stack_axes], strict=True):
            self._bind(x, tensor, None if axis is None else axis + 1)

    def _copy_body(
        self,
        node: Node,
        scan: p.Scan[Tensor],
        axes: Sequence[int | None],
        outer: dict[Tensor, tuple[Tensor, int]],
    ) -> Self | None:
        """A partition that has copied the body, whose holes are split along `axes`, or None if it cannot."""
        body = copy.copy(self)
        # What happens to have been combined by now must not decide how the loop is split.
        body._whole = {x: whole for x, whole in self._whole.items() if x not in outer}
        body._split, body._shares = dict(outer), dict(self._shares)
        body._requested, body.copies, body.local = {}, {}, set()
        for x, axis in zip((*scan.carries, *scan.slices), axes, strict=True):
            shape = self._shape(x.shape) if axis is None else self._local_shape(x.shape, axis)
            body._bind(x, loops.hole(x, shape), axis)
        return None if body._attempt(loops.body_of(node)) or body._requested else body

    def _bind(self, x: Tensor, twin: Tensor, axis: int | None) -> None:
        if axis is None:
            self._whole[x] = twin
        else:
            self._split[x] = twin, axis

    def _part(self, x: Tensor, axis: int | None) -> Tensor:
        return self._wholes([x])[0] if axis is None else self._own(x, axis)

    def _copy_term(self, node: Node, inputs: list[Tensor], guard: Guard, kind: str) -> None:
        (x,), graph = node.outputs, self._graph
        shape, dtype = self._shape(x.shape), x.dtype
        with graph.under(guard):
            if self._share.wide and isinstance(node.primitive, p.Reduce):
                inputs = [cast(inputs[0], dtype := accumulator_dtype(kind, dtype))]
            term = graph.emit(node.primitive, inputs, Type(dtype, shape))
        self._requested[x] = Part(kind, term, shape, x), lambda whole: cast(whole, x.dtype, weak=x.weak)

    def _copy_counted(self, node: Node, inputs: list[Tensor], guard: Guard, splitting: Splitting) -> None:
        assert isinstance(node.primitive, p.Routine)
        *results, count = node.outputs
        extent = results[0].shape[0]
        types = [
            Type(x.dtype, self._shape([routines.VARIES if dim is extent else dim for dim in x.shape]), x.weak)
            for x in results
        ]
        with self._graph.under(guard):
            function, settings = node.primitive.function, node.primitive.settings
            copies = routines.call(function, inputs, *types, settings=settings, bound=bounds([extent])[0])
        own_count = copies[0].node.outputs[-1]
        if splitting.output is None:
            self._whole.update(zip(node.outputs, [*copies, own_count], strict=True))
            return
        self._split.update({x: (twin, 0) for x, twin in zip(results, copies, strict=True)})
        self._shares[count, 0] = own_count
        self._requested[count] = Part("add", own_count, (), count), lambda whole: whole

    def _own(self, x: Tensor, axis: int, depth: int = _SHARE_DEPTH) -> Tensor:
        """This share's rows of `x` along an axis."""
        if x in self._split and self._split[x][1] == axis:
            return self._split[x][0]
        (whole,) = self._wholes([x])
        if (x, axis) not in self._shares:
            with self._graph.under(whole.guard):
                self._shares[x, axis] = self._cut(x, whole, axis, depth)
        return self._shares[x, axis]

    def _cut(self, x: Tensor, whole: Tensor, axis: int, depth: int) -> Tensor:
        node, own = x.node, Type(x.dtype, self._local_shape(x.shape, axis), x.weak)
        if x.value is None and x not in self._split:
            if isinstance(node.primitive, p.View) and not node.primitive.moves[axis].step:
                return self._graph.emit(node.primitive, self._wholes(node.inputs), own)
            if isinstance(node.primitive, p.Map) and depth:
                inputs = [
                    self._own(each, at, depth - 1)
                    if (at := axis - x.rank + each.rank) >= 0 and each.shape[at] == x.shape[axis]
                    else self._wholes([each])[0]
                    for each in node.inputs
                ]
                return self._graph.emit(node.primitive, inputs, own)
        per_row = layout.fixed(x.shape[axis]) // self._share.total
        places = layout.iota(own.shape[axis]) + self._share.first * per_row
        return layout.move_axis(take(layout.move_axis(whole, axis, 0), places), 0, axis)
