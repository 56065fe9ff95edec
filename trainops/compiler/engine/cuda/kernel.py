"""Writing one kernel. Lengths and strides are printed into it, and addresses are its arguments."""

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from importlib import resources
from typing import NamedTuple

from trainops.base.dtypes import INT64, DType
from trainops.compiler.engine.cuda import scalars
from trainops.compiler.plan.instructions import Access, Buffer, Count, Length, most
from trainops.compiler.scalar.formula import Formula

THREADS = 256
# Beyond this, threads take several elements each and so share the cost of a formula's scalar terms.
_MOST_BLOCKS = 8192


class Status(IntEnum):
    """The words of `STATUS`: whether a step has failed, the steps begun, and the bytes in the journal."""

    FAILED = 0
    BEGUN = 1
    LOGGED = 2


STATUS = Buffer(INT64, len(Status))


class Temporary(Buffer):
    """Memory that is needed only within one instruction."""


def temporary(dtype: DType, size: int) -> Access:
    return Access(Temporary(dtype, size), 0, (1,))


class Launch(NamedTuple):
    """`code` is a kernel from its parameters on. It runs as `blocks` blocks of `THREADS` threads."""

    code: str
    blocks: int
    arguments: tuple[Access, ...]


def module_source(codes: Iterable[str]) -> tuple[str, dict[str, str]]:
    """One source file with each distinct kernel, and their names in it."""
    names = {code: f"kernel{i}" for i, code in enumerate(dict.fromkeys(codes))}
    head = f'extern "C" __global__ void __launch_bounds__({THREADS})'
    kernels = "\n".join(f"{head} {name}{code}" for code, name in names.items())
    return "\n".join([_prelude(), *scalars.functions_called(kernels), kernels]), names


@functools.cache
def _prelude() -> str:
    return resources.files(__package__).joinpath("prelude.cuh").read_text("utf-8")


def capacity(shape: Iterable[Length]) -> int:
    return math.prod(map(most, shape))


class Kernel:
    """It does nothing once a step has failed, or unless all of `guard` is true.

    Positions along axes are in the variables `i0`, `i1` and so on, unless a method is given others.
    """

    def __init__(self, guard: Sequence[Access]) -> None:
        self._pointers: dict[Access, str] = {}
        self._lines: list[str] = []
        self._depth = 1
        self._blocks = 1
        stops = [self.status(Status.FAILED), *(f"!{self.read(flag, ())}" for flag in guard)]
        self.add(f"if ({' || '.join(stops)}) return;")

    def add(self, *lines: str) -> None:
        self._lines += ("  " * self._depth + line for line in lines)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.add(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.add("}")

    @contextmanager
    def across(self, shape: Sequence[Length]) -> Iterator[None]:
        """Share out the positions of `shape`, numbered `i`, among all the threads."""
        self._blocks = max(1, min(-(-capacity(shape) // THREADS), _MOST_BLOCKS))
        first = f"(int64)blockIdx.x * {THREADS} + threadIdx.x"
        with self.block(
            f"for (int64 i = {first}, end = {self.size(shape)}; i < end; i += {self._blocks * THREADS})"
        ):
            yield

    def finish(self, blocks: int | None = None) -> Launch:
        parameters = ", ".join(f"{scalars.memory_type(at.dtype)}* {p}" for at, p in self._pointers.items())
        code = "\n".join([f"({parameters}) {{", *self._lines, "}\n"])
        return Launch(code, blocks or self._blocks, tuple(self._pointers))

    def pointer(self, access: Access) -> str:
        return self._pointers.setdefault(Access(access.buffer, access.offset), f"p{len(self._pointers)}")

    def status(self, word: Status) -> str:
        return f"{self.pointer(Access(STATUS))}[{word.value}]"

    def length(self, length: Length) -> str:
        return self.read(length.place, ()) if isinstance(length, Count) else f"{length}ll"

    def size(self, shape: Sequence[Length]) -> str:
        return " * ".join(map(self.length, shape)) or "1ll"

    def unravel(self, number: str, shape: Sequence[Length], axes: Sequence[int]) -> None:
        """Set the positions along `axes` from their row-major `number`."""
        for axis in reversed(axes):
            # Code that an empty axis makes unreachable must still compile.
            length = self.length(shape[axis] or 1)
            self.add(f"const int64 i{axis} = {number}{f' % {length}' if axis != axes[0] else ''};")
            number = f"{number} / {length}"

    def _distance(self, access: Access, at: Sequence[str] | None) -> str:
        at = [f"i{axis}" for axis in range(len(access.strides))] if at is None else at
        terms = [f"{i} * {stride}" for i, stride in zip(at, access.strides, strict=False) if stride]
        if access.lookup:
            terms.append(f"{self.read(access.lookup.indices, at)} * {access.lookup.stride}")
        return " + ".join(terms) or "0"

    def element(self, access: Access, at: Sequence[str] | None = None) -> str:
        return f"{self.pointer(access)}[{self._distance(access, at)}]"

    def read(self, access: Access, at: Sequence[str] | None = None) -> str:
        if access.buffer is None:
            return f"({access.offset}ll + {self._distance(access, at)})"
        return scalars.decode(self.element(access, at), access.dtype)

    def write(self, access: Access, value: str, at: Sequence[str] | None = None) -> None:
        self.add(f"{self.element(access, at)} = {scalars.encode(value, access.dtype)};")


class Computation:
    """A formula in a kernel. Making one prints the terms that are the same at every position."""

    def __init__(
        self, kernel: Kernel, formula: Formula, loads: Sequence[Access], stores: Sequence[Access] = ()
    ) -> None:
        self._kernel, self._formula, self._loads = kernel, formula, loads
        self._steady: set[int] = set()
        for index, term in enumerate(formula.terms):
            load = loads[term.position] if term.op == "input" else None
            moves = load is not None and (load.lookup or any(load.strides) or load in stores)
            if not moves and self._steady.issuperset(term.args):
                self._steady.add(index)
                self._print(index)

    def results(self) -> list[str]:
        """Print the other terms, for the position at hand."""
        for index in range(len(self._formula.terms)):
            if index not in self._steady:
                self._print(index)
        return [f"t{index}" for index in self._formula.results]

    def _print(self, index: int) -> None:
        term = self._formula.terms[index]
        if term.op == "input":
            value = self._kernel.read(self._loads[term.position])
        else:
            value = scalars.expression(self._formula, index)
        self._kernel.add(f"const {scalars.register_type(term.dtype)} t{index} = {value};")
