"""Reading a configuration so that nothing in it is silently passed over."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from trainops.interop.writer import terms


class Unsupported(Exception):
    """Its text completes a line that starts by naming the layer, the loss or the optimizer."""


class Settings:
    """Remembers what was read. `harmless` settings do not change what is computed."""

    def __init__(self, values: Mapping[str, Any], harmless: Collection[str] = ()) -> None:
        self._values = values
        self._read = {"name", "dtype", *harmless}

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> Any:
        self._read.add(name)
        return self._values[name]

    def get(self, name: str, default: Any = None) -> Any:
        self._read.add(name)
        return default if self._values.get(name) is None else self._values[name]

    def choice(self, name: str, *allowed: Any) -> Any:
        """The first is the default."""
        if (value := self.get(name, allowed[0])) not in allowed:
            raise Unsupported(_shown(name, value))
        return value

    def refuse_unread(self) -> None:
        """A setting that a later Keras adds is off or empty unless it is used."""
        unread = [
            _shown(name, value)
            for name, value in self._values.items()
            if name not in self._read and not name.endswith("_initializer")
            if isinstance(value, np.ndarray) or value
        ]
        if unread:
            raise Unsupported(", ".join(unread))


def _shown(name: str, value: Any) -> str:
    return f"{name}={value!r:.40}" if isinstance(value, str | int | float | list) else name


def spelled(value: Any) -> str:
    """A setting as an expression. Keras saves a float32 with the digits of a float64, which are dropped."""
    match value:
        case np.ndarray():
            return spelled(value.tolist())
        case list() | tuple():
            return f"[{', '.join(map(spelled, value))}]"
        case str() if value.isprintable() and "'" not in value:
            return f"'{value}'"
        case float() if abs(value) < 1e38 and float(np.float32(value)) == value:
            return repr(float(str(np.float32(value))))
        case None | int() | float():
            return terms.spelled(value)
    raise Unsupported(f"the value {value!r:.60}")
