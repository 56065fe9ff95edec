"""An ONNX graph under construction. Values are known by their names."""

import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper

from trainops.base.dtypes import INT64, Array, DType

Length: TypeAlias = int | str
"""A number, or the name of an int64 vector that holds just that number."""


def type_code(dtype: DType) -> int:
    return int(helper.np_dtype_to_tensor_dtype(dtype))


def declared(name: str, dtype: DType, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, type_code(dtype), shape)


class Writer:
    """A graph inside an `outer` one may use its values. New names start with `prefix`."""

    def __init__(self, reserved: Iterable[str] = (), outer: "Writer | None" = None) -> None:
        self.prefix: str = outer.prefix if outer else ""
        self.nodes: list[onnx.NodeProto] = []
        self.arrays: dict[str, Array] = outer.arrays if outer else {}
        self._uses: Counter[str] = outer._uses if outer else Counter(list(reserved))
        self._known: dict[object, list[str]] = dict(outer._known) if outer else {}
        self._transposed: dict[str, tuple[str, Sequence[int]]] = {}

    def fresh(self, wanted: str) -> str:
        name = wanted
        while self._uses[name]:
            self._uses[wanted] += 1
            name = f"{wanted}_{self._uses[wanted]}"
        self._uses[name] += 1
        return name

    def add_several(self, count: int, op: str, *inputs: str, **attributes: Any) -> list[str]:
        """The outputs of a new node, or of the equal one that exists."""
        key = (op, inputs, repr(attributes))
        if key not in self._known:
            outputs = self._known[key] = [self.fresh(f"{self.prefix}/{op}") for _ in range(count)]
            self.nodes.append(helper.make_node(op, inputs, outputs, outputs[0], **attributes))
        return self._known[key]

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.add_several(1, op, *inputs, **attributes)[0]

    def constant(self, value: object, dtype: DType | None = None) -> str:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._known:
            self._known[key] = [name := self.fresh(f"{self.prefix}/constant")]
            self.arrays[name] = array
        return self._known[key][0]

    def cast(self, x: str, source: DType, target: DType) -> str:
        return x if source == target else self.add("Cast", x, to=type_code(target))

    def transpose(self, x: str, order: Sequence[int]) -> str:
        if x in self._transposed:
            x, earlier = self._transposed[x]
            order = [earlier[axis] for axis in order]
        if list(order) == sorted(order):
            return x
        self._transposed[result := self.add("Transpose", x, perm=list(order))] = x, order
        return result

    def vector(self, lengths: Sequence[Length]) -> str:
        if all(isinstance(each, int) for each in lengths):
            return self.constant(lengths, INT64)
        parts = [each if isinstance(each, str) else self.vector([each]) for each in lengths]
        return parts[0] if len(parts) == 1 else self.add("Concat", *parts, axis=0)

    def scalar(self, length: Length) -> str:
        return self.constant(length, INT64) if isinstance(length, int) else self.reshape(length, [])

    def plus(self, a: Length, b: Length) -> Length:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return b if a == 0 else a if b == 0 else self.add("Add", self.vector([a]), self.vector([b]))

    def times(self, a: Length, b: Length) -> Length:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return b if a == 1 else a if b == 1 else self.add("Mul", self.vector([a]), self.vector([b]))

    def product(self, lengths: Iterable[Length]) -> Length:
        one: Length = 1
        return functools.reduce(self.times, lengths, one)

    def reshape(self, x: str, shape: Sequence[Length]) -> str:
        return self.add("Reshape", x, self.vector(shape), allowzero=1)

    def expand(self, x: str, shape: Sequence[Length]) -> str:
        return self.add("Expand", x, self.vector(shape))

    def squeeze(self, x: str, axes: Sequence[int]) -> str:
        return self.add("Squeeze", x, self.vector(axes)) if axes else x

    def unsqueeze(self, x: str, axes: Sequence[int]) -> str:
        return self.add("Unsqueeze", x, self.vector(axes)) if axes else x

    def slice(self, x: str, axis: int, start: Length | None, stop: Length | None, step: int) -> str:
        first, last = (0, np.iinfo(INT64).max) if step > 0 else (-1, np.iinfo(INT64).min)
        bounds = first if start is None else start, last if stop is None else stop, axis, step
        return self.add("Slice", x, *(self.vector([each]) for each in bounds))

    def count_to(self, length: Length) -> str:
        return self.add("Range", self.scalar(0), self.scalar(length), self.scalar(1))

    def scan(
        self,
        body: "Writer",
        inputs: Sequence[onnx.ValueInfoProto],
        results: Sequence[tuple[str, DType, int]],
        firsts: Sequence[str],
        sequences: Sequence[str],
        *,
        reverse: bool,
    ) -> list[str]:
        """A loop's stacks. `results` are the next carries and then what to stack, with dtype and rank."""
        outputs = [(x, declared(self.fresh(f"{x}/next"), dtype, [None] * rank)) for x, dtype, rank in results]
        graph = body.graph(self.fresh(f"{self.prefix}/body"), inputs, outputs)
        slices, read = (
            dict(zip((x.name for x in inputs[len(firsts) :]), sequences, strict=True)),
            names_read(graph.node),
        )
        # The last sequence stays even if it is not read, since the number of passes follows from it.
        for each in inputs[len(firsts) : -1]:
            if each.name not in read:
                graph.input.remove(each)
                del slices[each.name]
        # Not every runtime takes the attributes that give a loop's direction.
        ordered = (lambda x: self.slice(x, 0, None, None, -1)) if reverse else str
        made = self.add_several(
            len(results),
            "Scan",
            *firsts,
            *map(ordered, slices.values()),
            body=graph,
            num_scan_inputs=len(slices),
        )
        return list(map(ordered, made[len(firsts) :]))

    def graph(
        self,
        name: str,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[tuple[str, onnx.ValueInfoProto]],
    ) -> onnx.GraphProto:
        """The nodes that the outputs need. Each output is a value, and what to declare it as."""
        nodes = [helper.make_node("Identity", [value], [x.name]) for value, x in outputs if value != x.name]
        needed = {value for value, _ in outputs}
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed |= names_read([node])
        return helper.make_graph(nodes[::-1], name, inputs, [x for _, x in outputs])


def names_read(nodes: Iterable[onnx.NodeProto]) -> set[str]:
    names: set[str] = set()
    for node in nodes:
        names.update(node.input, *(names_read(each.g.node) for each in node.attribute if each.HasField("g")))
    return names
