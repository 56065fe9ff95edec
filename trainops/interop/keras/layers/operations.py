"""Arithmetic that a functional model does between its layers, with `keras.ops` or with TensorFlow."""

from collections.abc import Callable
from typing import Any

from trainops.base import dtypes
from trainops.interop.keras.activations import activation_name
from trainops.interop.keras.settings import Unsupported, spelled
from trainops.interop.keras.translation import Call, Value

_UNARY = {
    name.lower(): name
    for name in [
        "Abs",
        "Sqrt",
        "Rsqrt",
        "Square",
        "Exp",
        "Log",
        "Log1p",
        "Sin",
        "Cos",
        "Erf",
        "Sign",
        "Floor",
        "Round",
    ]
}
_UNARY |= {name.lower(): name for name in ("LogicalNot", "OnesLike", "ZerosLike", "StopGradient", "Identity")}
_UNARY |= {"absolute": "Abs", "negative": "Neg"}
_BINARY = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "matmul": "{} @ {}",
    **dict.fromkeys(("divide", "truedivide", "truediv"), "{} / {}"),
    **dict.fromkeys(("pow", "power"), "{} ** {}"),
    "maximum": "Maximum({}, {})",
    "minimum": "Minimum({}, {})",
    "equal": "{} == {}",
    "eq": "{} == {}",
    "notequal": "{} != {}",
    "ne": "{} != {}",
    "less": "{} < {}",
    "lessequal": "{} <= {}",
    "greater": "{} > {}",
    "greaterequal": "{} >= {}",
    "logicaland": "{} and {}",
    "logicalor": "{} or {}",
}
_REDUCTIONS = ("sum", "mean", "max", "min", "prod", "any", "all")


class _Arguments:
    """Keras 3 keeps some arguments in the configuration, and the two libraries name them differently."""

    def __init__(self, call: Call) -> None:
        self.call = call

    def get(self, position: int, *names: str, default: Any = None) -> Any:
        call = self.call
        found = [
            *call.args[position : position + 1],
            *(x.get(name) for x in (call.kwargs, call.config) for name in names),
        ]
        return next((value for value in found if value is not None), default)

    def tensor(self, position: int, *names: str) -> Value:
        return self.call.operand(self.get(position, *names))

    def numbers(self, position: int, *names: str, default: Any = None) -> tuple[str, int]:
        """A number or a list, in which there may be tensors, and how many it has."""
        value = self.get(position, *names, default=default)
        items = [
            self.call.operand(each).text.strip("()")
            for each in (value if isinstance(value, list) else [value])
        ]
        return f"[{', '.join(items)}]" if isinstance(value, list) else items[0], len(items)


def operation(call: Call) -> Value | list[Value]:
    full_name = call.config.get("function", call.layer.kind)
    name = full_name.rpartition(".")[2].replace("_", "").lower().removeprefix("reduce")
    arguments = _Arguments(call)
    if name in _BINARY:
        x, y = arguments.tensor(0, "x1"), arguments.tensor(1, "x2", "y", "b", "other")
        return Value(_BINARY[name].format(x.text, y.text), max(x.rank, y.rank))
    if name in ("concat", "concatenate", "stack"):
        inputs = [call.operand(each) for each in call.args[0]]
        items, axis = ", ".join(x.text for x in inputs), arguments.numbers(1, "axis", default=0)[0]
        text = f"Pack([{items}], {axis})" if name == "stack" else f"Concat({axis}, [{items}])"
        return Value(text, inputs[0].rank + (name == "stack"))
    x = arguments.tensor(0, "x")
    if name in _UNARY:
        return Value(f"{_UNARY[name]}({x.text})", x.rank)
    if name in _REDUCTIONS:
        return _reduction(name.title(), x, arguments)
    if name in _OTHERS:
        return _OTHERS[name](x, arguments)
    try:
        activation = activation_name(name, call.version)
    except Unsupported:
        raise Unsupported(f"the operation {full_name!r:.60} is unknown") from None
    for settings in (call.config, call.kwargs):
        settings.choice("axis", -1, x.rank - 1)
    return call.activate(Value(x.text, x.rank), activation)


def _reduction(op: str, x: Value, arguments: _Arguments) -> Value:
    keeps = bool(arguments.get(2, "keepdims"))
    axis, count = arguments.numbers(1, "axis", default=list(range(x.rank)))
    return Value(f"{op}({x.text}, {axis}{', true' * keeps})", x.rank if keeps else x.rank - count)


def _item(x: Value, arguments: _Arguments) -> Value:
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


def _cast(x: Value, arguments: _Arguments) -> Value:
    dtype = arguments.get(1, "dtype")
    if dtype not in dtypes.NAMES:
        raise Unsupported(f"dtype={dtype!r:.40}")
    if dtypes.is_float(dtypes.named(dtype)):
        dtype = arguments.call.translation.draft.settings.get("dtype", "float32")
    return Value(f"Cast({x.text}, {dtype})", x.rank)


def _shaped(op: str) -> Callable[[Value, _Arguments], Value]:
    def shaped(x: Value, arguments: _Arguments) -> Value:
        shape, rank = arguments.numbers(1, "shape", "newshape")
        if not shape.startswith("["):
            raise Unsupported("a shape that is one tensor")
        return Value(f"{op}({x.text}, {shape.replace('null', f'Shape({x.text})[0]', 1)})", rank)

    return shaped


def _expand(x: Value, arguments: _Arguments) -> Value:
    return Value(f"ExpandDims({x.text}, {int(arguments.get(1, 'axis'))})", x.rank + 1)


def _squeeze(x: Value, arguments: _Arguments) -> Value:
    if arguments.get(1, "axis") is None:
        raise Unsupported("squeezing without an axis")
    axis, count = arguments.numbers(1, "axis")
    return Value(f"Squeeze({x.text}, {axis})", x.rank - count)


def _transpose(x: Value, arguments: _Arguments) -> Value:
    order = arguments.numbers(1, "perm", "axes", default=list(reversed(range(x.rank))))[0]
    return Value(f"Transpose({x.text}, {order})", x.rank)


def _clip(x: Value, arguments: _Arguments) -> Value:
    low, high = arguments.tensor(1, "clip_value_min", "x_min"), arguments.tensor(2, "clip_value_max", "x_max")
    return Value(f"ClipByValue({x.text}, {low.text}, {high.text})", x.rank)


def _where(condition: Value, arguments: _Arguments) -> Value:
    x, y = arguments.tensor(1, "x", "x1"), arguments.tensor(2, "y", "x2")
    return Value(f"SelectV2({condition.text}, {x.text}, {y.text})", max(condition.rank, x.rank, y.rank))


def _split(x: Value, arguments: _Arguments) -> list[Value]:
    count, axis = (
        arguments.get(1, "num_or_size_splits", "indices_or_sections"),
        arguments.get(2, "axis", default=0),
    )
    if not isinstance(count, int) or count > 1000:
        raise Unsupported("pieces of stated sizes")
    return [Value(f"Split({int(axis)}, {x.text}, {count})[{i}]", x.rank) for i in range(count)]


def _gelu(x: Value, arguments: _Arguments) -> Value:
    return Value(f"Gelu({x.text}, {spelled(arguments.get(1, 'approximate', default=False))})", x.rank)


_OTHERS: dict[str, Callable[[Value, _Arguments], Value | list[Value]]] = {
    "getitem": _item,
    "cast": _cast,
    "reshape": _shaped("Reshape"),
    "broadcastto": _shaped("BroadcastTo"),
    "expanddims": _expand,
    "squeeze": _squeeze,
    "transpose": _transpose,
    "clip": _clip,
    "clipbyvalue": _clip,
    "where": _where,
    "split": _split,
    "gelu": _gelu,
    "shape": lambda x, arguments: Value(f"Shape({x.text})", 1),
}
