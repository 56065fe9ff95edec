"""A TensorFlow graph in plain Python."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

VARIABLES = frozenset({"Variable", "VariableV2", "VarHandleOp"})
ACCUMULATORS = frozenset(
    {"ConditionalAccumulator", "ResourceConditionalAccumulator", "SparseConditionalAccumulator"}
)


class Ref(NamedTuple):
    """One output of a node."""

    node: str
    port: int = 0

    def __str__(self) -> str:
        return f"{self.node}:{self.port}" if self.port else self.node


class Slot(NamedTuple):
    """An argument or a result of a node: one tensor, or a list. Those of one `type_attr` share a dtype."""

    dtypes: tuple[str, ...] = ("",)
    is_list: bool = False
    is_ref: bool = False
    name: str = ""
    type_attr: str = ""


class Loop(NamedTuple):
    """The nodes that call a `While`'s two functions, once, on placeholders for its `carries`."""

    carries: list[Ref]
    condition: str
    body: str


class Body(NamedTuple):
    """The function of a `Scan`. Its `arguments` are placeholders: the carries, the pass and the rest."""

    graph: "Graph"
    arguments: list[Ref]
    results: list[Ref]


@dataclass(eq=False)
class Node:
    """It runs after its `controls`, and only if they ran; and after those of `follows` that run.

    `settings` names the attributes that its inputs do not imply. `position` sorts in the order of creation.
    """

    name: str
    op: str
    position: tuple[int, ...]
    inputs: list[Ref]
    arguments: list[Slot]
    results: list[Slot]
    controls: list[str] = field(default_factory=list)
    follows: list[str] = field(default_factory=list)
    attrs: dict[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    settings: Sequence[str] = ()
    stateful: bool = False
    loop: Loop | None = None
    body: Body | None = None

    @property
    def dtypes(self) -> list[str]:
        return [dtype for slot in self.results for dtype in slot.dtypes]

    def predecessors(self) -> Iterator[str]:
        yield from (ref.node for ref in self.inputs)
        yield from self.controls
        yield from self.follows

    def become(self, op: str, inputs: Sequence[Ref]) -> None:
        """Turn into an op with the same results and no settings."""
        self.op, self.inputs, self.arguments = op, list(inputs), [Slot()] * len(inputs)
        self.results = [Slot((dtype,)) for dtype in self.dtypes]
        self.settings, self.stateful = (), False


class Signature(NamedTuple):
    """One way to call a SavedModel."""

    inputs: dict[str, Ref]
    outputs: dict[str, Ref]
    shapes: dict[Ref, list[int | None] | None]


@dataclass
class Graph:
    """`collections` holds the node names in each of the graph's collections of ops and variables.

    `labels` holds what users call the nodes, where that is not their name.
    """

    path: Path
    nodes: dict[str, Node]
    collections: dict[str, list[str]]
    restore_op: str
    signatures: dict[str, Signature] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, where: Ref | str) -> Node:
        return self.nodes[where if isinstance(where, str) else where.node]

    def dtype(self, ref: Ref) -> str:
        return self[ref].dtypes[ref.port]

    def add(self, name: str, op: str, beside: Node, inputs: Sequence[Ref], *dtypes: str) -> Node:
        """A new node, under the first free name that starts with `name`."""
        while name in self.nodes:
            name += "_"
        results = [Slot((dtype,)) for dtype in dtypes]
        node = self.nodes[name] = Node(name, op, beside.position, [*inputs], [Slot()] * len(inputs), results)
        return node

    def constant(self, name: str, beside: Node, value: int, dtype: str) -> Ref:
        node = self.add(name, "Const", beside, [], dtype)
        node.attrs["value"] = np.array(value, dtype)
        return Ref(node.name)

    def gate(self, name: str, beside: Node, data: Ref, predicate: Ref, side: bool) -> Ref:
        """`data`, which has a value only when `predicate` is `side`."""
        dtype = self.dtype(data)
        return Ref(self.add(name, "Switch", beside, [data, predicate], dtype, dtype).name, int(side))

    def reached(self, roots: Iterable[str]) -> list[Node]:
        """The roots and all that they depend on. Each comes after its predecessors, except round a loop."""
        found: list[Node] = []
        seen: set[str] = set()
        trail: list[tuple[Node | None, Iterator[str]]] = [(None, iter(roots))]
        while trail:
            node, rest = trail[-1]
            if (name := next((each for each in rest if each not in seen), None)) is not None:
                seen.add(name)
                trail.append((self[name], self[name].predecessors()))
            else:
                trail.pop()
                found += [node] if node else []
        return found
