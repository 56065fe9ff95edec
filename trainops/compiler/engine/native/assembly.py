"""A small builder of LLVM IR text. It is given generated names and numbers only, never a user's text."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TypeAlias

Word: TypeAlias = str | int
"""An i64: a register, or a number."""


class Cell:
    """A mutable local variable. The optimiser turns it into registers."""

    def __init__(self, function: "Function", kind: str, initial: Word) -> None:
        self._function, self._kind = function, kind
        self._address = function.reserve(kind)
        self.set(initial)

    def get(self) -> str:
        return self._function.value(f"load {self._kind}, ptr {self._address}")

    def set(self, value: Word) -> None:
        self._function.do(f"store {self._kind} {value}, ptr {self._address}")


class Function:
    """A function of pointers and then words, with no result.

    A kernel's `%args` points to 64-bit words. No two that run at once are given the same `%thread`.
    """

    def __init__(
        self, pointers: Sequence[str] = ("%args",), words: Sequence[str] = ("%begin", "%end", "%thread")
    ) -> None:
        self._parameters = _typed(pointers, words)
        self.declarations: set[str] = set()
        self._numbers = itertools.count()
        self._locals: list[str] = []
        self._lines: list[str] = []

    def text(self, name: str) -> str:
        header = f"define void @{name}({self._parameters}) nounwind {{"
        return "\n".join([header, *self._locals, *self._lines, "ret void", "}"])

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def value(self, instruction: str) -> str:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def reserve(self, kind: str, align: int | None = None) -> str:
        name = f"%v{next(self._numbers)}"
        self._locals.append(f"{name} = alloca {kind}{f', align {align}' if align else ''}")
        return name

    def call(self, result: str, name: str, *args: tuple[str, Word]) -> str:
        self.declarations.add(f"declare {result} @{name}({', '.join(kind for kind, _ in args)})")
        instruction = f"call {result} @{name}({', '.join(f'{kind} {value}' for kind, value in args)})"
        if result != "void":
            return self.value(instruction)
        self.do(instruction)
        return ""

    def invoke(self, code: str, pointers: Sequence[str], words: Sequence[Word]) -> None:
        """Call another `Function` by its address."""
        self.do(f"call void {code}({_typed(pointers, words)})")

    def prefetch(self, address: str) -> None:
        """Start fetching a cache line to be read. It cannot fault, wherever it points."""
        self.call("void", "llvm.prefetch.p0", ("ptr", address), ("i32", 0), ("i32", 3), ("i32", 1))

    def choose(self, condition: str, a: Word, b: Word, kind: str = "i64") -> str:
        return self.value(f"select i1 {condition}, {kind} {a}, {kind} {b}")

    def add(self, a: Word, b: Word) -> Word:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return a if b == 0 else b if a == 0 else self.value(f"add i64 {a}, {b}")

    def sub(self, a: Word, b: Word) -> Word:
        return self.add(a, -b) if isinstance(b, int) else self.value(f"sub i64 {a}, {b}")

    def mul(self, a: Word, b: Word) -> Word:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        return 0 if 0 in (a, b) else a if b == 1 else b if a == 1 else self.value(f"mul i64 {a}, {b}")

    def binary(self, op: str, a: Word, b: Word) -> str:
        return self.value(f"{op} i64 {a}, {b}")

    def least(self, a: Word, b: Word) -> str:
        return self.call("i64", "llvm.smin.i64", ("i64", a), ("i64", b))

    def compare(self, relation: str, a: Word, b: Word) -> str:
        return self.value(f"icmp {relation} i64 {a}, {b}")

    def both(self, a: str, b: str) -> str:
        return self.value(f"and i1 {a}, {b}")

    def at(self, pointer: str, kind: str, offset: Word) -> str:
        return pointer if offset == 0 else self.value(f"getelementptr {kind}, ptr {pointer}, i64 {offset}")

    def word(self, pointer: str, index: Word = 0, kind: str = "i64") -> str:
        return self.value(f"load {kind}, ptr {self.at(pointer, 'i64', index)}")

    def pointer(self, pointer: str, index: Word = 0) -> str:
        return self.word(pointer, index, "ptr")

    def put(self, value: Word, pointer: str, index: Word = 0, kind: str = "i64") -> None:
        self.do(f"store {kind} {value}, ptr {self.at(pointer, 'i64', index)}")

    def copy(self, target: str, source: str, size: Word) -> None:
        args = ("ptr", target), ("ptr", source), ("i64", size), ("i1", 0)
        self.call("void", "llvm.memcpy.p0.p0.i64", *args)

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        """Fall through into a block."""
        self.do(f"br label %{label}\n{label}:")

    def jump(self, label: str, condition: str = "true") -> None:
        """Go to `label` if the condition holds."""
        rest = self.label()
        self.do(f"br i1 {condition}, label %{label}, label %{rest}\n{rest}:")

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        body, after = self.label(), self.label()
        self.do(f"br i1 {condition}, label %{body}, label %{after}\n{body}:")
        yield
        self.start(after)

    def unless(self, condition: str) -> AbstractContextManager[None]:
        return self.when(self.value(f"xor i1 {condition}, true"))

    @contextmanager
    def forever(self) -> Iterator[str]:
        """Repeat until a jump to the label that this yields."""
        top, after = self.label(), self.label()
        self.start(top)
        yield after
        self.do(f"br label %{top}\n{after}:")

    @contextmanager
    def loop(self, begin: Word, end: Word, step: Word = 1) -> Iterator[Word]:
        if (
            isinstance(begin, int)
            and isinstance(end, int)
            and isinstance(step, int)
            and 0 < end - begin <= step
        ):
            yield begin
            return
        counter, top = Cell(self, "i64", begin), self.label()
        with self.when(self.compare("slt", begin, end)):
            self.start(top)
            index = counter.get()
            yield index
            counter.set(following := self.value(f"add nsw i64 {index}, {step}"))
            self.jump(top, self.compare("slt", following, end))


def _typed(pointers: Sequence[str], words: Sequence[Word]) -> str:
    return ", ".join([*(f"ptr {each}" for each in pointers), *(f"i64 {each}" for each in words)])
