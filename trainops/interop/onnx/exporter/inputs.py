"""The feeds that become a model's inputs, and the tensors that the spec then sees."""

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from trainops.base.dtypes import INT64, DType
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.nodes import Tensor
from trainops.compiler.graph.rows import SparseRows
from trainops.data import SparseMatrix
from trainops.data.loaded import Data, Loaded
from trainops.errors import InputError
from trainops.spec.model import Feed, Spec


class Axis(NamedTuple):
    feed: str
    position: int

    def __str__(self) -> str:
        return f"axis {self.position} of '{self.feed}'"


Probe: TypeAlias = Mapping[Axis, int]
"""A length for each free axis."""


@dataclass(frozen=True)
class Input:
    """`shape` has the lengths that are known, also those at which the `free` axes have been seen.

    A sparse feed has a `width`. It is given as indices and values, both [row, entry].
    """

    feed: Feed
    dtype: DType
    shape: tuple[int | None, ...]
    free: frozenset[int]
    is_batched: bool
    width: int | None = None

    @property
    def axes(self) -> list[Axis]:
        return [Axis(self.feed.name, position) for position in sorted(self.free)]

    @property
    def parts(self) -> dict[str, DType]:
        """Its tensors in the model."""
        name = self.feed.name
        return (
            {name: self.dtype}
            if self.width is None
            else {f"{name}/indices": INT64, f"{name}/values": self.dtype}
        )

    def fixing(self, axes: Collection[Axis]) -> "Input":
        return replace(self, free=frozenset(axis.position for axis in self.axes if axis not in axes))

    def shape_at(self, probe: Probe) -> tuple[int, ...]:
        return tuple(probe.get(Axis(self.feed.name, i), size or 0) for i, size in enumerate(self.shape))

    def supplier(self, probe: Probe) -> Callable[[], Tensor | SparseRows]:
        return functools.partial(self._value, self.shape_at(probe))

    def _value(self, shape: tuple[int, ...]) -> Tensor | SparseRows:
        parts = [current().input(name, dtype, shape) for name, dtype in self.parts.items()]
        if self.width is None:
            return parts[0]
        rows, columns, values = map(layout.ravel, (layout.broadcast(layout.iota(shape[0], 1), shape), *parts))
        return SparseRows(shape[0], rows, columns, values, self.width, f"feed '{self.feed.name}'")


def find_inputs(spec: Spec, needed: Collection[str]) -> tuple[list[Input], Data]:
    """The inputs, and the data of the other feeds."""
    batched = spec.batch.feeds if spec.batch else ()
    feeds = [
        feed
        for name, feed in spec.feeds.items()
        if name in needed and (name in batched or not feed.plain or feed.shape)
    ]
    unread = {feed.name for feed in feeds if feed.shape is not None and feed.value is None and not feed.file}
    if shapeless := [x for x in feeds if x.value is None and not x.file and x.name not in unread]:
        raise InputError(
            "\n".join(
                f"{x.place}: the shape of feed '{x.name}' is not known; state it, as in 'shape: [null, 64]', "
                f"or give an example with --feed {x.name}=@FILE"
                for x in shapeless
            )
        )
    data = Data(spec, set(needed) - unread)
    return [_input(spec, feed, data.feeds.get(feed.name)) for feed in feeds], data


def _input(spec: Spec, feed: Feed, loaded: Loaded | None) -> Input:
    is_batched = spec.batch is not None and feed.name in spec.batch.feeds
    dtype = loaded.dtype if loaded and not loaded.weak else feed.dtype or spec.dtype
    if loaded and isinstance(loaded.data, SparseMatrix):
        rows = spec.batch.size if spec.batch and is_batched else len(loaded.data)
        return Input(feed, dtype, (rows, None), frozenset({0, 1}), is_batched, loaded.data.width)
    shape = getattr(loaded.data, "shape", ()) if loaded else feed.shape or ()
    free = {position for position, size in enumerate(feed.shape or ()) if size is None}
    if spec.batch and is_batched:
        shape, free = (spec.batch.size, *shape[1:]), {0, *free}
    elif not spec.batch and feed.shape is None and shape:
        free = {0}
    return Input(feed, dtype, shape, frozenset(free), is_batched)
