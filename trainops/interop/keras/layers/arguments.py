"""The arguments of an operation, such as `keras.ops.pad` or `tf.pad`."""

from collections.abc import Callable
from typing import Any

from trainops.interop.keras.translation import Call, Value


class Arguments:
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

    def choice(self, name: str, *allowed: Any) -> Any:
        """The first is the default."""
        return (self.call.kwargs if name in self.call.kwargs else self.call.config).choice(name, *allowed)

    def tensor(self, position: int, *names: str, default: Any = None) -> Value:
        return self.call.operand(self.get(position, *names, default=default))

    def numbers(self, position: int, *names: str, default: Any = None) -> tuple[str, int]:
        """A number or a list, in which there may be tensors, and how many it has."""
        value = self.get(position, *names, default=default)
        items = [
            self.call.operand(each).text.strip("()")
            for each in (value if isinstance(value, list) else [value])
        ]
        return f"[{', '.join(items)}]" if isinstance(value, list) else items[0], len(items)

    def along(self, x: Value, position: int, default: int | None = None) -> tuple[Value, int]:
        """The tensor and its `axis`. As in NumPy, no axis means that of the flattened tensor."""
        if (axis := self.get(position, "axis", default=default)) is None:
            return Value(f"Reshape({x.text}, [-1])", 1), 0
        return x, int(axis) % x.rank


Operation = Callable[[Value, Arguments], Value | list[Value]]
