"""A reader of pickles that builds plain data and nothing else.

It does not use `pickle`, whose loader sets attributes, sizes its memo and hashes nested keys as the file
tells it to. A name in the file selects one of the `builders` that the caller gives: nothing is imported.
"""

import pickletools
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass
from typing import IO, Any

_MOST_OPCODES = 3_000_000
LONGEST_KEY = 1000

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_LITERALS = frozenset(
    {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"}
    | {"STRING", "BINSTRING", "SHORT_BINSTRING", "UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"}
    | {"BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"}
)
_TUPLE_LENGTHS = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}


class ForbiddenName(Exception):
    """The pickle asks for a class or a function that is not among the builders."""


@dataclass(frozen=True)
class Name:
    """A class or a function, by name only."""

    text: str


class Stateful:
    """A result that the pickle completes later."""

    def set_state(self, state: Any) -> None:
        raise NotImplementedError


def unpickle(
    stream: IO[bytes], builders: Mapping[str, Callable[..., Any]], persistent: Callable[[Any], Any]
) -> Any:
    """The next pickle. Sets become lists, and the keys of dicts text. Damage raises built-in errors."""
    machine = _Machine(builders, persistent)
    for count, (opcode, argument, position) in enumerate(pickletools.genops(stream)):
        if count > _MOST_OPCODES:
            raise ValueError(f"its pickle has over {_MOST_OPCODES:,} instructions")
        if machine.handled > _MOST_OPCODES + 4 * (position or 0):
            raise ValueError("its pickle has the same values copied over and over")
        machine.run(opcode.name, argument)
    return machine.stack.pop()


def key_text(key: Any, *, nested: bool = False) -> str:
    if isinstance(key, tuple) and not nested and len(key) <= 16:
        return ",".join(key_text(part, nested=True) for part in key)
    if isinstance(key, bytes):
        return key[: LONGEST_KEY + 1].decode(errors="backslashreplace")
    return str(key)[: LONGEST_KEY + 1] if isinstance(key, str | int | float | None) else type(key).__name__


class _Machine:
    def __init__(self, builders: Mapping[str, Callable[..., Any]], persistent: Callable[[Any], Any]) -> None:
        self._builders, self._persistent = builders, persistent
        self.stack: list[Any] = []
        # The total length of what the builders were given, which they may copy.
        self.handled = 0
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def run(self, opcode: str, argument: Any) -> None:
        push = self.stack.append
        match opcode:
            case _ if opcode in _LITERALS or opcode in _CONSTANTS:
                push(_CONSTANTS.get(opcode, argument))
            case "PUT" | "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = self.stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                push(self._memo[argument])
            case "MARK":
                self._marks.append(len(self.stack))
            case _ if opcode in _TUPLE_LENGTHS:
                push(tuple(self._last(_TUPLE_LENGTHS[opcode])))
            case "TUPLE":
                push(tuple(self._marked()))
            case "EMPTY_LIST" | "EMPTY_SET":
                push([])
            case "LIST" | "FROZENSET":
                push(self._marked())
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = self._last(1) if opcode == "APPEND" else self._marked()
                list.extend(self.stack[-1], items)
            case "EMPTY_DICT":
                push({})
            case "DICT":
                push(self._paired(self._marked()))
            case "SETITEM" | "SETITEMS":
                pairs = self._paired(self._last(2) if opcode == "SETITEM" else self._marked())
                dict.update(self.stack[-1], pairs)
            case "GLOBAL" | "STACK_GLOBAL" | "INST":
                push(self._name(*(self._last(2) if argument is None else argument.split(" ", 1))))
            case "REDUCE" | "NEWOBJ":
                name, arguments = self._last(2)
                if not (isinstance(name, Name) and isinstance(arguments, tuple)):
                    raise ValueError("its pickle calls what is not a function")
                push(self._builders[name.text](*self._counted(arguments)))
            case "BUILD":
                state = self.stack.pop()
                if isinstance(self.stack[-1], Stateful):  # A state dict's own attributes are of no use.
                    self.stack[-1].set_state(self._counted(state))
            case "BINPERSID":
                push(self._persistent(self.stack.pop()))
            case "POP":
                self.stack.pop()
            case "POP_MARK":
                self._marked()
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise ValueError(f"its pickle has the instruction {opcode}, which plain data never needs")

    def _name(self, module: Any, name: Any) -> Name:
        text = f"{key_text(module)}.{key_text(name)}"
        if text not in self._builders:
            raise ForbiddenName(text)
        return Name(text)

    def _counted(self, values: Any) -> Any:
        parts = (values, *values) if isinstance(values, tuple) else (values,)
        self.handled += sum(len(part) for part in parts if isinstance(part, Sized))
        return values

    def _last(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _marked(self) -> list[Any]:
        return self._last(len(self.stack) - self._marks.pop())

    @staticmethod
    def _paired(items: list[Any]) -> dict[str, Any]:
        return dict(zip(map(key_text, items[::2]), items[1::2], strict=True))
