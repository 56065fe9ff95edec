"""Sequences and optionals, which exist only while importing: their lengths and places must be constants."""

from trainops.base.dtypes import INT64
from trainops.interop.onnx.importer.algebra import layout
from trainops.interop.onnx.importer.algebra.layout import items_of, reshape
from trainops.interop.onnx.importer.algebra.lengths import fixed
from trainops.interop.onnx.importer.algebra.values import Unsupported, Value, constant, known
from trainops.interop.onnx.importer.rules.shapes import pieces
from trainops.interop.onnx.importer.rules.table import Item, rule

_MOST_ITEMS = 4096


def _place(position: Value | None, default: int = 0) -> int:
    return default if position is None else int(known(reshape(position, []), "the position"))


@rule()
def SequenceEmpty(*, dtype: int = 0) -> list[Value]:
    return []


@rule()
def SequenceConstruct(*items: Value) -> list[Value]:
    return list(items)


@rule()
def SequenceLength(items: list[Value]) -> Value:
    return constant(len(items), INT64)


@rule()
def SequenceAt(items: list[Value], position: Value) -> Value:
    return items[_place(position)]


@rule()
def SequenceInsert(items: list[Value], item: Value, position: Value | None = None) -> list[Value]:
    place = _place(position, len(items))
    return [*items[:place], item, *items[place:]]


@rule()
def SequenceErase(items: list[Value], position: Value | None = None) -> list[Value]:
    del (kept := list(items))[_place(position, -1)]
    return kept


@rule()
def ConcatFromSequence(items: list[Value], *, axis: int, new_axis: int) -> Value:
    return layout.stack(items, axis) if new_axis else layout.concat(items, axis)


@rule()
def SplitToSequence(x: Value, split: Value | None = None, *, axis: int, keepdims: int) -> list[Value]:
    if split is not None and split.rank:
        return pieces(x, axis, items_of(split, "the lengths"))
    size = _place(split, 1)
    if (count := len(range(0, fixed(x.shape[axis], "the axis to split"), size))) > _MOST_ITEMS:
        raise Unsupported(f"it gives more than {_MOST_ITEMS:,} tensors")
    parts = pieces(x, axis, [size] * count)
    return parts if keepdims or split is not None else [layout.squeeze(part, [axis]) for part in parts]


@rule()
def Optional(item: Item = None, *, type: object = None) -> tuple[Item]:
    return (item,)


@rule()
def OptionalHasElement(item: Item = None) -> Value:
    return constant(item is not None)
