"""The feeds that become a model's inputs, and the tensors that the spec then sees."""

import functools
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from trainops.base.dtypes import FLOAT32, FLOAT64, INT64, DType
from trainops.checkpoint import Checkpoint
from trainops.compiler.graph import layout
from trainops.compiler.graph.builder import current
from trainops.compiler.graph.elementwise import cast
from trainops.compiler.graph.nodes import Tensor, bounds
from trainops.compiler.graph.rows import SparseRows
from trainops.compiler.scalar.algebra import is_nan, where
from trainops.data import SparseMatrix
from trainops.data.loaded import Data, Loaded
from trainops.data.schema import Encoding, Figures
from trainops.data.tables import Tables
from trainops.errors import InputError
from trainops.session.row_types import row_types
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

    Ops see it in `dtype`. A sparse feed has a `width`, and is given as indices and values, both [row, entry].
    """

    feed: Feed
    dtype: DType
    shape: tuple[int | None, ...]
    free: frozenset[int]
    is_batched: bool
    encoding: Encoding | None = None
    width: int | None = None

    @property
    def axes(self) -> list[Axis]:
        return [Axis(self.feed.name, position) for position in sorted(self.free)]

    @property
    def parts(self) -> dict[str, DType]:
        """Its tensors in the model."""
        name = self.feed.name
        if self.width is not None:
            return {f"{name}/indices": INT64, f"{name}/values": self.dtype}
        is_raw = self.encoding and (self.encoding.fills or self.encoding.scales)
        return {name: FLOAT32 if is_raw and self.dtype != FLOAT64 else self.dtype}

    def fixing(self, axes: Collection[Axis]) -> "Input":
        return replace(self, free=frozenset(axis.position for axis in self.axes if axis not in axes))

    def shape_at(self, probe: Probe) -> tuple[int, ...]:
        return tuple(probe.get(Axis(self.feed.name, i), size or 0) for i, size in enumerate(self.shape))

    def supplier(self, probe: Probe) -> Callable[[], Tensor | SparseRows]:
        return functools.partial(self._value, self.shape_at(probe))

    def _value(self, shape: tuple[int, ...]) -> Tensor | SparseRows:
        parts = [current().input(name, dtype, shape) for name, dtype in self.parts.items()]
        if self.width is None:
            return cast(_filled_and_scaled(parts[0], self.encoding), self.dtype)
        rows, columns, values = map(layout.ravel, (layout.broadcast(layout.iota(shape[0], 1), shape), *parts))
        return SparseRows(shape[0], rows, columns, values, self.width, f"feed '{self.feed.name}'")


def _filled_and_scaled(x: Tensor, encoding: Encoding | None) -> Tensor:
    if not (encoding and (encoding.fills or encoding.scales)):
        return x

    def by_column(figures: Figures | None) -> Tensor:
        return current().constant(np.array(figures, FLOAT64).reshape(bounds(x.shape[1:])))

    x = cast(x, FLOAT64)
    x = where(is_nan(x), by_column(encoding.fills), x) if encoding.fills else x
    return (x - by_column(encoding.offsets)) / by_column(encoding.scales) if encoding.scales else x


def find_inputs(
    spec: Spec, needed: Collection[str], checkpoint: Checkpoint | None
) -> tuple[list[Input], Data]:
    """The inputs, and the data of the other feeds. A table that the checkpoint describes is not read."""
    tables = Tables.stored(checkpoint.notes, checkpoint.path) if checkpoint else Tables()
    batched = spec.batch.feeds if spec.batch else ()
    feeds = [
        x for name, x in spec.feeds.items() if name in needed and (name in batched or not x.plain or x.shape)
    ]
    described = {x.name: known for x in feeds if (known := _described(spec, x, tables, checkpoint))}
    if shapeless := [x for x in feeds if x.value is None and not x.file and x.name not in described]:
        raise InputError(
            "\n".join(
                f"{x.place}: the shape of feed '{x.name}' is not known; state it, as in 'shape: [null, 64]', "
                f"or give an example with --feed {x.name}=@FILE"
                for x in shapeless
            )
        )
    data = Data(spec, set(needed) - described.keys(), tables=tables)
    return [described.get(x.name) or _seen(spec, data.feeds[x.name]) for x in feeds], data


def _described(spec: Spec, feed: Feed, tables: Tables, checkpoint: Checkpoint | None) -> Input | None:
    """From the spec and the checkpoint alone, if its data is absent or would add nothing."""
    has_any_rows = not spec.batch or feed.name in spec.batch.feeds
    if has_any_rows and (encoding := tables.schema.get(feed.name)):
        is_codes = encoding.kind != "numbers" and not encoding.is_sparse
        dtype = feed.dtype or (INT64 if is_codes else spec.dtype)
        if encoding.is_sparse and encoding.kind != "labels":
            return _input(spec, feed, dtype, (None, None), encoding, encoding.size)
        row = [encoding.size] if encoding.is_sparse else [len(encoding.columns)] * (not encoding.vector)
        return _input(spec, feed, dtype, (None, *row), encoding)
    if feed.value is not None or (feed.file and feed.file.exists()):
        return None
    noted = row_types(spec, checkpoint).get(feed.name)
    dtype = feed.dtype or (noted and noted.dtype) or spec.dtype
    if feed.shape is not None:
        return _input(spec, feed, dtype, feed.shape)
    return _input(spec, feed, dtype, (None, *noted.shape)) if noted else None


def _seen(spec: Spec, loaded: Loaded) -> Input:
    feed, data, encoding = loaded.feed, loaded.data, loaded.encoding
    dtype = spec.dtype if loaded.weak else loaded.dtype
    if not isinstance(data, SparseMatrix):
        return _input(spec, feed, dtype, data.shape, encoding)
    if encoding and encoding.kind == "labels":
        return _input(spec, feed, dtype, (len(data), encoding.size), encoding)
    return _input(spec, feed, dtype, (len(data), None), encoding, data.width)


def _input(
    spec: Spec,
    feed: Feed,
    dtype: DType,
    shape: tuple[int | None, ...],
    encoding: Encoding | None = None,
    width: int | None = None,
) -> Input:
    free = {i for sizes in (shape, feed.shape or ()) for i, size in enumerate(sizes) if size is None}
    if spec.batch and feed.name in spec.batch.feeds:
        return Input(feed, dtype, (spec.batch.size, *shape[1:]), frozenset({0, *free}), True, encoding, width)
    if not spec.batch and feed.shape is None and shape:
        free.add(0)
    return Input(feed, dtype, shape, frozenset(free), False, encoding, width)
