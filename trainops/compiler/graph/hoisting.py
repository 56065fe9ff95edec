"""Taking out of a loop the work that does not wait for its carries, to be done for all passes at once.

One large product is several times faster than a small one in each pass.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from trainops.compiler.graph import layout
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.builder import Type, current
from trainops.compiler.graph.contraction import matmul, reduce_sum
from trainops.compiler.graph.elementwise import cast
from trainops.compiler.graph.loops import body_between, loop
from trainops.compiler.graph.nodes import Node, Tensor
from trainops.compiler.graph.rows import flatten, segment_sum
from trainops.compiler.graph.sums import sum_of_gradients

Later = Callable[[], Tensor]
"""A tensor that can be had once the loop has been built."""

_FREE = p.Alias | p.Reshape | p.View


class Loop:
    """A loop about to be built. Before `build`, ask for the stacks and totals of any of `wanted`."""

    def __init__(
        self,
        firsts: Mapping[Tensor, Tensor],
        sequences: Mapping[Tensor, Tensor],
        results: Sequence[Tensor],
        wanted: Iterable[Tensor] = (),
    ) -> None:
        self._firsts, self._results, self._stacks = firsts, results, dict(sequences)
        self._steps = layout.fixed(next(iter(sequences.values())).shape[0])
        leaves = {*firsts, *sequences}
        self._body = body_between(leaves, [*results, *wanted])
        self._recurrent = body_between(leaves, results).varying
        self._collected: dict[Tensor, None] = {}
        # What can be stacked with no loop at all.
        self._early = set(sequences)
        for node in self._body.nodes:
            if self._lifts(node) and self._early.issuperset(self._varying(node)):
                self._early.add(node.outputs[0])

    def _varying(self, node: Node) -> list[Tensor]:
        return [x for x in node.inputs if x in self._body.varying]

    def _is_plain(self, x: Tensor) -> bool:
        """Whether its node may be rewritten: it always runs, has fixed shapes and no gradient of its own."""
        graph, node = current(), x.node
        is_leaf = x in self._firsts or x in self._stacks
        lengths_vary = any(each.counts() for each in (x, *node.inputs))
        return not (is_leaf or lengths_vary or x in graph.rules) and node.guard <= graph.guard

    def _lifts(self, node: Node) -> bool:
        """Whether `_lifted` can do a node's work for all passes."""
        if not self._is_plain(node.outputs[0]):
            return False
        if isinstance(node.primitive, p.Product):
            return node.outputs[0].rank == 2 and len(self._varying(node)) == 1
        return isinstance(node.primitive, p.Map) or (
            isinstance(node.primitive, _FREE) and len(node.inputs) == 1
        )

    def stack(self, x: Tensor) -> Later:
        """`x` in each pass, along a new first axis."""
        if x not in self._body.varying:
            return lambda: layout.broadcast(x, (self._steps, *x.shape))
        source = x
        while source not in self._early and self._lifts(node := source.node):
            is_late_product = isinstance(node.primitive, p.Product) and source not in self._recurrent
            if not (is_late_product or isinstance(node.primitive, _FREE)):
                break
            (source,) = self._varying(node)
        if source not in self._early:
            self._collected[source] = None
        return lambda: self._stacked(x)

    def total(self, x: Tensor) -> Later:
        """The sum of `x` over the passes. Linear steps come after the sum, so that no weights are stacked."""
        graph, node = current(), x.node
        if x not in self._body.varying:
            return lambda: x * self._steps
        if self._is_plain(x):
            match node.primitive:
                case p.Alias():  # Its checks have run with the loop that this one differentiates.
                    return self.total(node.inputs[0])
                case p.Reshape() | p.View() | p.Spread(_, 0) | p.Overlay():
                    parts = [self.total(each) for each in node.inputs]
                    return lambda: graph.emit(
                        node.primitive, [part() for part in parts], Type(x.dtype, x.shape)
                    )
                case p.Map("cast") if x.dtype.kind == node.inputs[0].dtype.kind or x.dtype.kind == "V":
                    part = self.total(node.inputs[0])
                    return lambda: cast(part(), x.dtype)
                case p.Map("add") if all(each.shape == x.shape for each in node.inputs):
                    parts = [self.total(each) for each in node.inputs]
                    return lambda: sum_of_gradients([part() for part in parts])
                case p.Reduce("add", axes):
                    part, summed = self.stack(node.inputs[0]), [0, *(axis + 1 for axis in axes)]
                    return lambda: layout.reshape(reduce_sum(part(), summed), x.shape)
                case p.Product():
                    a, b = map(self.stack, node.inputs)
                    return lambda: matmul(layout.flip_last(_in_rows(layout.flip_last(a()))), _in_rows(b()))
                case p.SegmentSum(sparse, local=False):
                    values, indices = map(self.stack, node.inputs)
                    return lambda: segment_sum(flatten(indices(), values()), x.shape[0], sparse=sparse)
        whole = self.stack(x)
        return lambda: reduce_sum(whole(), [0])

    def keep_products(self) -> None:
        """Let the gradient read each pass's products, with what is added to them, and not repeat them."""
        users = defaultdict(list)
        for node in self._body.nodes:
            for x in node.inputs:
                users[x].append(node)
        for node in self._body.nodes:
            if (
                isinstance(node.primitive, p.Product)
                and (x := node.outputs[0]) not in self._early
                and self._is_plain(x)
            ):
                while [user.primitive for user in users[x]] == [p.Map("add")]:
                    if (following := users[x][0].outputs[0]).shape != x.shape or not self._is_plain(
                        following
                    ):
                        break
                    x = following
                self._collected[x] = None

    def build(self, *, reverse: bool, checks: Iterable[Tensor] = ()) -> Node:
        sequences = dict(self._stacks)
        for node in body_between({*self._firsts, *sequences}, [*self._results, *self._collected]).nodes:
            if isinstance(node.primitive, p.Product) and node.outputs[0] in self._early:
                sequences[node.outputs[0]] = self._stacked(node.outputs[0])
        node = loop(
            self._firsts, sequences, self._results, collected=self._collected, checks=checks, reverse=reverse
        )
        self._stacks.update(zip(self._collected, node.outputs[len(self._firsts) :], strict=True))
        return node

    def _stacked(self, x: Tensor) -> Tensor:
        missing, pending = set[Node](), [x]
        while pending:
            if (each := pending.pop()) not in self._stacks and each.node not in missing:
                missing.add(each.node)
                pending += self._varying(each.node)
        for node in sorted(missing, key=lambda node: node.position):
            with current().at(node.site):
                self._stacks[node.outputs[0]] = self._lifted(node)
        return self._stacks[x]

    def _lifted(self, node: Node) -> Tensor:
        x, shape = node.outputs[0], (self._steps, *node.outputs[0].shape)
        inputs = [self._stacks.get(each, each) for each in node.inputs]
        match node.primitive:
            case p.Alias() | p.Reshape():
                return cast(layout.reshape(inputs[0], shape), x.dtype, weak=x.weak)
            case p.View(origin, moves):
                later = (p.Move(axis + 1, step) if step else p.STILL for axis, step in moves)
                return layout.view(inputs[0], p.View((0, *origin), (p.Move(0, 1), *later)), shape)
            case p.Product() if inputs[0].rank == 3:
                return _times_matrix(*inputs)
            case p.Product():
                return layout.flip_last(_times_matrix(*map(layout.flip_last, reversed(inputs))))
        aligned = [
            own
            if stack is own
            else layout.reshape(stack, [self._steps, *[1] * (x.rank - own.rank), *own.shape])
            for own, stack in zip(node.inputs, inputs, strict=True)
        ]
        return current().emit(node.primitive, aligned, Type(x.dtype, shape, x.weak))


def _in_rows(stack: Tensor) -> Tensor:
    """[time, ..., m, n] as [..., m * time, n]. With time inside the rows, a batch can still be split."""
    time, *leading, rows, columns = stack.shape
    return layout.reshape(layout.move_axis(stack, 0, -2), [*leading, layout.total([rows, time]), columns])


def _times_matrix(stack: Tensor, matrix: Tensor) -> Tensor:
    time, rows, _ = stack.shape
    return layout.move_axis(
        layout.reshape(matmul(_in_rows(stack), matrix), [rows, time, matrix.shape[1]]), 1, 0
    )
