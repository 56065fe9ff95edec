"""A `While` that counts, as those of recurrent layers and `map_fn` do, restated as a `Scan`.

A list that the loop reads is the tensor that it was made from. A list that it fills is one more carry.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from trainops.interop.tensorflow.flow import Flow
from trainops.interop.tensorflow.model import Body, Graph, Node, Ref, Slot
from trainops.interop.writer import terms

_READS = ("ReadVariableOp", "ResourceGather")
_FORBIDDEN = ("Switch", "While", "StatelessWhile")


class _NotCounted(Exception):
    """The loop stays as it is, and is refused if it is needed."""


def restate_loops(graph: Graph, roots: Sequence[str]) -> None:
    for node in graph.reached(roots):
        if node.loop:
            with suppress(_NotCounted):
                _Loop(graph, node).restate()
    _stack_lists(graph, roots)


class _Loop:
    def __init__(self, graph: Graph, node: Node) -> None:
        assert node.loop
        self._graph, self._node, self._loop = graph, node, node.loop
        self._index = self._add("index", "Placeholder", [], "int32")
        self._results = [Ref(node.loop.body, i) for i in range(len(node.inputs))]

    def _add(self, name: str, op: str, inputs: Sequence[Ref], dtype: str) -> Ref:
        graph, loop = self._graph, self._node
        node = graph.add(f"{loop.name}/{name}", op, loop, inputs, dtype)
        graph.labels[node.name] = f"{graph.labels.get(loop.name, loop.name)}/{name}"
        return Ref(node.name)

    def _look(self) -> None:
        self._flow = Flow(self._graph, [self._node.name, self._loop.body, self._loop.condition])
        self._varying = {
            self._index.node,
            *(x.node for x in self._loop.carries if self._graph[x].op == "Placeholder"),
        }
        for node in self._flow.nodes:
            if any(self._flow.source(ref).node in self._varying for ref in node.inputs):
                self._varying.add(node.name)

    def _made_by(self, ref: Ref) -> Node:
        return self._graph[self._flow.source(ref)]

    def _is(self, ref: Ref, number: int) -> bool:
        return (node := self._made_by(ref)).op == "Const" and np.array_equal(node.attrs["value"], number)

    def restate(self) -> None:
        graph, node, carries = self._graph, self._node, self._loop.carries
        self._look()
        inside = [each for each in self._flow.nodes if each.name.startswith(f"{node.name}/")]
        if any(each.op in _FORBIDDEN or (each.stateful and each.op not in _READS) for each in inside):
            raise _NotCounted
        finals = {
            i: x for i, x in enumerate(node.inputs) if self._flow.source(self._results[i]) == carries[i]
        }
        for i, start in finals.items():
            graph[carries[i]].become("Identity", [start])
        self._look()
        for i in (counters := [i for i in range(len(carries)) if self._counts(i)]):
            graph[carries[i]].become("Identity", [self._index])
        self._look()
        count = self._count(Ref(self._loop.condition))
        finals |= dict.fromkeys(counters, count)
        for each in inside:
            if each.op == "TensorListGetItem" and self._made_by(each.inputs[0]).op == "TensorListFromTensor":
                each.become("Gather", [self._made_by(each.inputs[0]).inputs[0], each.inputs[1]])
        self._look()
        finals |= self._scan(count, [i for i in range(len(carries)) if i not in finals])
        node.become(
            "IdentityN",
            [finals.get(i) or self._add("list", node.op, [], "variant") for i in range(len(carries))],
        )

    def _counts(self, i: int) -> bool:
        step = self._made_by(self._results[i])
        is_sum = step.op in ("Add", "AddV2") and self._flow.source(step.inputs[0]) == self._loop.carries[i]
        return (
            is_sum
            and step.dtypes == ["int32"]
            and self._is(step.inputs[1], 1)
            and self._is(self._node.inputs[i], 0)
        )

    def _count(self, condition: Ref) -> Ref:
        test = self._made_by(condition)
        if test.op == "LogicalAnd":
            return self._add("passes", "Minimum", list(map(self._count, test.inputs)), "int32")
        if test.op == "Less":
            counter, limit = map(self._flow.source, test.inputs)
            if counter == self._index and limit.node not in self._varying:
                return self._add("limit", "Relu", [limit], "int32")
        raise _NotCounted

    def _scan(self, count: Ref, places: Sequence[int]) -> dict[int, Ref]:
        """The final value of each of these places, but for the lists that only a gradient reads."""
        graph, node = self._graph, self._node
        states = [i for i in places if node.dtypes[i] != "variant"]
        writes = {i: write for i in places if (write := self._write(i, count))}
        results = [*(self._results[i] for i in states), *(write.inputs[2] for write in writes.values())]
        if not (dtypes := tuple(map(graph.dtype, results))):
            return {}
        carries = [self._loop.carries[i] for i in states]
        carries += [self._add("item", "Placeholder", [], dtype) for dtype in dtypes[len(states) :]]
        starts = [node.inputs[i] for i in states]
        starts += [graph.constant(f"{node.name}/none", node, 0, dtype) for dtype in dtypes[len(states) :]]
        body, captured = self._body([*carries, self._index], results)
        scan = graph[self._add("scan", "Scan", [*starts, count, *captured], "")]
        scan.results, scan.body, scan.controls = [Slot(dtypes, is_list=True)] * 2, body, node.controls
        finals = {i: Ref(scan.name, len(dtypes) + port) for port, i in enumerate(states)}
        for port, (i, write) in enumerate(writes.items(), len(states)):
            items = Ref(scan.name, port)
            if self._flow.source(write.inputs[1]) != self._index:
                axis = graph.constant(f"{node.name}/axis", node, 0, "int32")
                items = self._add(
                    "last", "ExpandDims", [Ref(scan.name, len(dtypes) + port), axis], dtypes[port]
                )
            finals[i] = self._add("items", "TensorListFromTensor", [items], "variant")
        return finals

    def _write(self, i: int, count: Ref) -> Node | None:
        """The op that fills a fresh list: with an item for each pass, or with only that of the last."""
        write, fresh = self._made_by(self._results[i]), self._made_by(self._node.inputs[i])
        if (write.op, fresh.op) != ("TensorListSetItem", "TensorListReserve"):
            return None
        (held, place, _), length = map(self._flow.source, write.inputs), fresh.inputs[1]
        is_full = place == self._index and self._equal(count, length)
        is_last = self._is(place, 0) and self._is(length, 1)
        return write if held == self._loop.carries[i] and (is_full or is_last) else None

    def _equal(self, count: Ref, length: Ref) -> bool:
        """Whether a number of passes is surely a list's length. Keras takes the `Max` of that scalar."""
        node = self._made_by(count)
        if self._flow.source(count) == self._flow.source(length):
            return True
        if node.op == "Const":
            return self._is(length, node.attrs["value"])
        operands = {"Minimum": node.inputs, "Relu": node.inputs, "Max": node.inputs[:1]}.get(node.op)
        return bool(operands and all(self._equal(each, length) for each in operands))

    def _body(self, arguments: list[Ref], results: Sequence[Ref]) -> tuple[Body, list[Ref]]:
        """One pass as a graph of its own, and the tensors from outside that it takes as further arguments."""
        graph, source = self._graph, self._flow.source
        inner = Graph(graph.path, {ref.node: graph[ref] for ref in arguments}, {}, "")
        captured: dict[Ref, Ref] = {}

        def is_inner(ref: Ref) -> bool:
            node = graph[ref]
            return node.name in self._varying or (
                node.op == "Const" and terms.constant(node.attrs["value"]) is not None
            )

        def seen_inside(ref: Ref) -> Ref:
            if is_inner(ref := source(ref)):
                return ref
            if ref not in captured:
                stand_in = inner.add(
                    f"{ref.node}:{ref.port}", "Placeholder", self._node, [], graph.dtype(ref)
                )
                captured[ref] = Ref(stand_in.name)
            return captured[ref]

        pending = list(ends := [seen_inside(ref) for ref in results])
        while pending:
            if (name := pending.pop().node) not in inner.nodes:
                inputs = list(map(seen_inside, graph[name].inputs))
                inner.nodes[name] = replace(graph[name], inputs=inputs, controls=[], follows=[])
                pending += inputs
        inner.labels = {name: name.rpartition("/")[2].removesuffix(":0") for name in inner.nodes}
        return Body(inner, [*arguments, *captured.values()], ends), list(captured)


def _stack_lists(graph: Graph, roots: Sequence[str]) -> None:
    """Stacking a list that is a tensor gives that tensor."""
    flow = Flow(graph, roots)
    for node in flow.nodes:
        if (
            node.op == "TensorListStack"
            and (made := graph[flow.source(node.inputs[0])]).op == "TensorListFromTensor"
        ):
            node.become("Identity", made.inputs[:1])
