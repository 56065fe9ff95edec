"""The operations that move a tensor's values without changing them."""

import itertools
from typing import Any

from trainops.interop.keras.layers.arguments import Arguments, Operation
from trainops.interop.keras.settings import Unsupported, spelled
from trainops.interop.keras.translation import Value

_MOST_PIECES = 1000


def _item(x: Value, arguments: Arguments) -> Value:
    def text(item: Any) -> str:
        if isinstance(item, slice):
            ends = (item.start, item.stop, item.step)
            return ":".join("" if end is None else text(end) for end in ends).removesuffix(":")
        return "..." if item is ... else item.text if isinstance(item, Value) else spelled(item)

    key = arguments.get(1, "slice_spec", "key")
    items = key if isinstance(key, list) else [key]
    gained = sum(
        1 if i is None else i.rank - 1 if isinstance(i, Value) else -isinstance(i, int) for i in items
    )
    return Value(f"{x.text}[{', '.join(map(text, items))}]", x.rank + gained)


def _shaped(op: str) -> Operation:
    def shaped(x: Value, arguments: Arguments) -> Value:
        shape, rank = arguments.numbers(1, "shape", "newshape")
        if not shape.startswith("["):
            raise Unsupported("a shape that is one tensor")
        return Value(f"{op}({x.text}, {shape.replace('null', f'Shape({x.text})[0]', 1)})", rank)

    return shaped


def _expand(x: Value, arguments: Arguments) -> Value:
    return Value(f"ExpandDims({x.text}, {int(arguments.get(1, 'axis'))})", x.rank + 1)


def _squeeze(x: Value, arguments: Arguments) -> Value:
    if arguments.get(1, "axis") is None:
        raise Unsupported("squeezing without an axis")
    axis, count = arguments.numbers(1, "axis")
    return Value(f"Squeeze({x.text}, {axis})", x.rank - count)


def _transpose(x: Value, arguments: Arguments) -> Value:
    order = arguments.numbers(1, "perm", "axes", default=list(reversed(range(x.rank))))[0]
    return Value(f"Transpose({x.text}, {order})", x.rank)


def _swap_axes(x: Value, arguments: Arguments) -> Value:
    order, a, b = list(range(x.rank)), arguments.get(1, "axis1"), arguments.get(2, "axis2")
    order[a], order[b] = order[b], order[a]
    return Value(f"Transpose({x.text}, {order})", x.rank)


def _move_axis(x: Value, arguments: Arguments) -> Value:
    order = list(range(x.rank))
    order.insert(arguments.get(2, "destination") % x.rank, order.pop(arguments.get(1, "source")))
    return Value(f"Transpose({x.text}, {order})", x.rank)


def _split(x: Value, arguments: Arguments) -> list[Value]:
    """TensorFlow lists the pieces' sizes, and Keras the places between them."""
    (x, axis), parts = arguments.along(x, 2, 0), arguments.get(1, "num_or_size_splits", "indices_or_sections")
    if (count := len(parts) if isinstance(parts, list) else int(parts)) > _MOST_PIECES:
        raise Unsupported(f"over {_MOST_PIECES:,} pieces")
    if not isinstance(parts, list):
        return [Value(f"Split({axis}, {x.text}, {count})[{i}]", x.rank) for i in range(count)]
    if not arguments.call.version.since(3):
        return [Value(f"SplitV({x.text}, {spelled(parts)}, {axis})[{i}]", x.rank) for i in range(count)]
    ends = ["", *map(spelled, parts), ""]
    return [Value(f"{x.text}[{':, ' * axis}{a}:{b}]", x.rank) for a, b in itertools.pairwise(ends)]


def _unstack(x: Value, arguments: Arguments) -> list[Value]:
    (x, axis), count = arguments.along(x, 2, 0), arguments.get(1, "num", default=arguments.call.results_used)
    return [Value(f"{x.text}[{':, ' * axis}{i}]", x.rank - 1) for i in range(min(count, _MOST_PIECES))]


def _pad(x: Value, arguments: Arguments) -> Value:
    margins = f"BroadcastTo({spelled(arguments.get(1, 'paddings', 'pad_width'))}, [{x.rank}, 2])"
    mode, fill = arguments.get(3, "mode", default="constant").upper(), arguments.get(3, "constant_values")
    if mode == "CONSTANT":
        return Value(f"PadV2({x.text}, {margins}, {arguments.call.operand(fill or 0).text})", x.rank)
    return Value(f"MirrorPad({x.text}, {margins}, {spelled(mode)})", x.rank)


def _tile(x: Value, arguments: Arguments) -> Value:
    times = arguments.get(1, "multiples", "repeats")
    texts = [arguments.call.operand(each).text for each in (times if isinstance(times, list) else [times])]
    texts, raised = ["1"] * (x.rank - len(texts)) + texts, f"[{'null, ' * (len(texts) - x.rank)}...]"
    return Value(f"Tile({x.text}{raised * (len(texts) > x.rank)}, [{', '.join(texts)}])", len(texts))


def _repeat(x: Value, arguments: Arguments) -> Value:
    (x, axis), times = arguments.along(x, 2), arguments.tensor(1, "repeats")
    if times.rank:
        raise Unsupported("a number of repeats for each place")
    return Value(f"keras.Repeat({x.text}, {times.text}, {axis})", x.rank)


def _flip(x: Value, arguments: Arguments) -> Value:
    axes = arguments.get(1, "axis", default=list(range(x.rank)))
    return Value(f"ReverseV2({x.text}, {spelled(axes if isinstance(axes, list) else [axes])})", x.rank)


def _roll(x: Value, arguments: Arguments) -> Value:
    shift, axis = arguments.numbers(1, "shift")[0], arguments.get(2, "axis")
    if axis is None:
        raise Unsupported("rolling without an axis")
    return Value(f"Roll({x.text}, {shift}, {spelled(axis)})", x.rank)


def _take(x: Value, arguments: Arguments) -> Value:
    (x, axis), places = (
        arguments.along(x, 2, None if arguments.call.version.since(3) else 0),
        arguments.tensor(1, "indices"),
    )
    length = f"Shape({x.text})[{axis}]"
    from_start = f"SelectV2({places.text} < 0, {places.text} + {length}, {places.text})"
    return Value(f"GatherV2({x.text}, {from_start}, {axis})", x.rank + places.rank - 1)


ARRANGING: dict[str, Operation] = {
    "getitem": _item,
    "reshape": _shaped("Reshape"),
    "broadcastto": _shaped("BroadcastTo"),
    "expanddims": _expand,
    "squeeze": _squeeze,
    "transpose": _transpose,
    "swapaxes": _swap_axes,
    "moveaxis": _move_axis,
    "split": _split,
    "unstack": _unstack,
    "pad": _pad,
    "tile": _tile,
    "repeat": _repeat,
    **dict.fromkeys(("flip", "reverse"), _flip),
    "roll": _roll,
    **dict.fromkeys(("take", "gather"), _take),
}
