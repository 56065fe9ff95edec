"""The graph under construction. Functions that add to it find it through `current()`."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Self

import numpy as np

from trainops.base.dtypes import BOOL, FLOAT32, INT64, Array, DType
from trainops.compiler.graph import primitives as p
from trainops.compiler.graph.folding import fold
from trainops.compiler.graph.nodes import Arithmetic, Dim, Extent, Guard, Node, Shape, Tensor, bounds
from trainops.compiler.graph.sites import Scope, Site
from trainops.compiler.graph.spans import Span
from trainops.compiler.graph.state import State
from trainops.errors import InputError

MAX_RANK = 16
MAX_ELEMENTS = 1 << 48
LIMITS = f"{MAX_RANK} axes and 2**48 elements"


def is_past_limits(shape: Sequence[int]) -> bool:
    """NumPy makes no empty array whose other axes could not be addressed, at 16 bytes an element."""
    extent = math.prod(length or 1 for length in shape)
    return len(shape) > MAX_RANK or math.prod(shape) > MAX_ELEMENTS or 16 * extent > sys.maxsize


TICK = "_trainops/tick/"

_current: ContextVar["Builder"] = ContextVar("graph")


def current() -> "Builder":
    return _current.get()


class Type(NamedTuple):
    dtype: DType
    shape: Shape
    weak: bool = False


class Rule(NamedTuple):
    """A hand-written gradient: from that of a result to those of `inputs`."""

    inputs: tuple[Tensor, ...]
    backward: Callable[[Tensor], Sequence[Tensor | None]]


class Builder(Arithmetic):
    """Nodes in program order, and the latest version of each state.

    Unless `training`, ops that change state are skipped. `stored_dtype` tells the dtype that a key
    has in the checkpoint being restored. `audits` inspect the state before the first step, and
    `tallies` describe how far a counter moved after the last; both return a warning or None.
    `watch` is shown the tensors inside an op that a search for the first NaN should name.
    `as_tensorflow` asks for TensorFlow's result where that is not the mathematical one.
    """

    def __init__(
        self,
        float_dtype: DType = FLOAT32,
        seed: int = 0,
        *,
        training: bool = True,
        as_tensorflow: bool = False,
        stored_dtype: Callable[[str], DType | None] = lambda key: None,
    ) -> None:
        self.float_dtype = float_dtype
        self.seed = seed
        self.training = training
        self.as_tensorflow = as_tensorflow
        self.stored_dtype = stored_dtype
        self.nodes: list[Node] = []
        self.effects: list[Node] = []
        self.states: dict[str, State] = {}
        self.versions: dict[State, list[Tensor]] = {}
        self.rules: dict[Tensor, Rule] = {}
        self.extents: dict[Tensor, Extent] = {}
        self.warnings: dict[str, None] = {}
        self.audits: list[Callable[[dict[str, Array]], str | None]] = []
        self.tallies: dict[State, Callable[[int], str | None]] = {}
        self.watch: Callable[[Tensor, str], None] = lambda tensor, what: None
        # For a feed that was rounded to the step's float type, the values that its file holds.
        self.unrounded: dict[Tensor, Tensor] = {}
        # The least and the greatest value that each integer tensor can hold, as far as has been asked.
        self.spans: dict[Tensor, Span] = {}
        # Lengths that depend on the data, but whose sum does not.
        self.sums_of_lengths: dict[tuple[Dim, ...], Dim] = {}
        # Each value that has been differentiated under a guard: the gradient that it gives a tensor.
        self.backward_passes: dict[tuple[Tensor, Guard], Callable[[Tensor], Tensor | None]] = {}
        # What ops share by name, as accumulators with a `shared_name` do.
        self.resources: dict[object, object] = {}
        # Which way each condition that was settled while tracing went.
        self.decisions: set[tuple[Site, bool]] = set()
        self.draws = Counter[str]()
        self.site = Site()
        self.scope = Scope()
        self.guard: Guard = frozenset()
        self._known: dict[object, Node] = {}
        self.never = self.constant(np.array(False))
        self.in_training = self.leaf(p.Constant("training"), Type(BOOL, ()))
        self.in_training.value = np.array(training)

    @contextmanager
    def building(self) -> Iterator[Self]:
        token = _current.set(self)
        try:
            with np.errstate(all="ignore"):
                yield self
        finally:
            _current.reset(token)

    @contextmanager
    def at(self, site: Site) -> Iterator[None]:
        outer, self.site = self.site, site
        try:
            yield
        finally:
            self.site = outer

    @contextmanager
    def within(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    @contextmanager
    def under(self, guard: Guard) -> Iterator[None]:
        outer, self.guard = self.guard, guard
        try:
            yield
        finally:
            self.guard = outer

    def guard_where(self, condition: Tensor) -> Guard:
        """The present guard, narrowed to the steps where `condition` has a value and is true."""
        assert condition.dtype == BOOL and not condition.shape
        guard = self.guard | condition.guard
        if condition.value is None or self.is_mode(condition):
            guard |= {condition}
        return guard if condition.value is None or self.decide(condition) else guard | {self.never}

    def decide(self, condition: Tensor) -> bool:
        """The truth of a constant on which it depends what nodes are added."""
        self.decisions.add((self.site, holds := bool(condition.value)))
        return holds

    def is_mode(self, condition: Tensor) -> bool:
        """Whether this is `training` or its opposite: the one constant that no other training run changes."""
        while (condition := condition.unaliased()).node.primitive == p.Map("not"):
            condition = condition.node.inputs[0]
        return condition is self.in_training

    def add(
        self, primitive: p.Primitive, inputs: Sequence[Tensor], *types: Type, guard: Guard | None = None
    ) -> Node:
        """A node, or the equal one that exists. It is skipped whenever one of its inputs is."""
        if guard is None:
            guard = self.guard
            for tensor in inputs:
                if tensor.guard and tensor.guard is not guard:
                    guard = guard | tensor.guard if guard else tensor.guard
        key = (primitive, tuple(inputs), types, guard)
        if node := self._known.get(key):
            return node
        node = Node(self, primitive, tuple(inputs), guard, self.site, len(self.nodes))
        node.outputs = tuple(Tensor(node, *each, guard) for each in types)
        for tensor in node.outputs:
            if is_past_limits(bounds(tensor.shape)):
                raise InputError(f"{tensor} is past the limit of {LIMITS}")
        fold(node)
        self.nodes.append(node)
        self._known[key] = node
        return node

    def emit(self, primitive: p.Primitive, inputs: Sequence[Tensor], output: Type) -> Tensor:
        return self.add(primitive, inputs, output).outputs[0]

    def leaf(self, primitive: p.Primitive, output: Type) -> Tensor:
        return self.add(primitive, (), output, guard=frozenset()).outputs[0]

    def constant(self, value: Array, *, weak: bool = False) -> Tensor:
        identity = value.tobytes() if value.size <= 64 else object()
        tensor = self.leaf(p.Constant(identity), Type(value.dtype, value.shape, weak))
        tensor.value = value
        return tensor

    def input(self, name: str, dtype: DType, shape: Shape, *, weak: bool = False) -> Tensor:
        return self.leaf(p.Input(name), Type(dtype, shape, weak))

    def tick(self, field: str, dtype: DType = INT64, shape: Shape = ()) -> Tensor:
        """A field of the record that describes the step being run."""
        return self.input(TICK + field, dtype, shape)

    @property
    def step(self) -> Tensor:
        return self.tick("step")

    def alias(self, x: Tensor, *after: Tensor, identity: object = None, guard: Guard | None = None) -> Tensor:
        node = self.add(p.Alias(identity), (x, *after), Type(x.dtype, x.shape, x.weak), guard=guard)
        return node.outputs[0]

    def shortcut(self, x: Tensor, original: Tensor) -> Tensor:
        """`x`, which equals `original` and spares a step its work, but has the gradients of `original`."""
        marked = self.alias(x, identity=original, guard=original.guard)
        self.rules[marked] = Rule((original,), lambda g: [g])
        return marked

    def extent(self, bound: int, count: Tensor) -> Extent:
        """The axis length that the int64 scalar `count` holds, which must lie in 0..bound."""
        return self.extents.setdefault(count, Extent(bound, count))

    def declare(self, state: State) -> State:
        if (other := self.states.setdefault(state.key, state)) is not state:
            raise InputError(f"the checkpoint key '{state.key}' is already that of '{other.name}'")
        self.versions[state] = [self.leaf(p.Stored(state), Type(state.dtype, state.shape))]
        return state

    def read(self, state: State) -> Tensor:
        return self.versions[state][-1]

    def warn(self, message: str) -> None:
        self.warnings[f"{self.site}: {message}"] = None
