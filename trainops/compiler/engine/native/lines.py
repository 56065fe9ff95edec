"""Compiled routines that take a tensor a line at a time: running sums, sorts and searches."""

import enum
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import DType, is_float
from trainops.compiler.engine.native.assembly import Cell, Function, Word
from trainops.compiler.engine.native.lanes import Lanes, Printer, constant, memory_type
from trainops.compiler.scalar.reference import accumulator_dtype

# Up to this many elements, insertion is quicker than a pass for each byte of the key.
_MOST_INSERTED = 40


class Arg(enum.IntEnum):
    """The words of a call. From `AXES` on, each other axis has a bound, a length and two strides."""

    INPUT = 0
    OUTPUT = 1
    INPUT_STRIDE = 2
    OUTPUT_STRIDE = 3
    LENGTH = 4
    KEPT = 5
    ROOM = 6
    SCRATCH = 7
    CHUNK = 8
    AXES = 9


class _Line(NamedTuple):
    start: str
    kind: str
    stride: str

    def at(self, f: Function, position: Word) -> str:
        return f.at(self.start, self.kind, f.mul(position, self.stride))

    def load(self, f: Function, position: Word) -> str:
        return f.value(f"load {self.kind}, ptr {self.at(f, position)}")


@contextmanager
def _each_line(f: Function, axes: int, kinds: tuple[str, str]) -> Iterator[tuple[_Line, _Line]]:
    """Lines are numbered through the bounds of the other axes, and those past a true length are skipped."""
    with f.loop("%begin", "%end") as number, ExitStack() as conditions:
        offsets: list[Word] = [0, 0]
        for axis in reversed(range(axes)):
            bound, length, *strides = (Arg.AXES + 4 * axis + i for i in range(4))
            position = f.binary("urem", number, f.word("%args", bound)) if axis else number
            number = f.binary("udiv", number, f.word("%args", bound)) if axis else 0
            conditions.enter_context(f.when(f.compare("slt", position, f.word(f.pointer("%args", length)))))
            offsets = [
                f.add(x, f.mul(position, f.word("%args", i))) for x, i in zip(offsets, strides, strict=True)
            ]
        source, target = (
            _Line(
                f.at(f.pointer("%args", side), kinds[side], offsets[side]),
                kinds[side],
                f.word("%args", Arg.INPUT_STRIDE + side),
            )
            for side in (0, 1)
        )
        yield source, target


def _bits(dtype: DType) -> str:
    return f"i{8 * dtype.itemsize}"


def write_running_total(axes: int, dtype: DType, op: str, exclusive: bool, reverse: bool) -> Function:
    """`routines.running_sum` or `running_product`, of float32, float64 or integers."""
    f, kind = Function(), memory_type(dtype)
    printer, wide = Printer(f), accumulator_dtype(op, dtype) if op == "add" else dtype
    length, neutral = f.word(f.pointer("%args", Arg.LENGTH)), constant(op == "mul", wide, 1)
    with _each_line(f, axes, (kind, kind)) as (source, target):
        # Only -0 leaves every first term as it is. An exclusive sum starts with +0 all the same.
        total = Cell(f, neutral.kind, (constant(-0.0, wide, 1) if op == "add" else neutral).name)
        with f.loop(0, length) as i:
            position = f.sub(f.sub(length, 1), i) if reverse else i
            before, term = neutral._replace(name=total.get()), _lane(f, source.at(f, position), dtype)
            result = printer.operate(op, wide, [before, printer.cast(term, wide)])
            total.set(result.name)
            if exclusive:
                result = result._replace(
                    name=f.value(f"select i1 {f.compare('eq', i, 0)}, {neutral}, {before}")
                )
            f.do(f"store {printer.cast(result, dtype)}, ptr {target.at(f, position)}")
    return f


def _lane(f: Function, address: str, dtype: DType) -> Lanes:
    return Lanes(f.value(f"load <1 x {memory_type(dtype)}>, ptr {address}"), dtype, 1)


def _key(f: Function, bits: str, dtype: DType) -> str:
    """An unsigned number that sorts as the value does. Zeros are equal, and so are NaNs, which come last."""
    kind, sign = _bits(dtype), -1 << 8 * dtype.itemsize - 1

    def do(op: str, a: Word, b: Word) -> str:
        return f.value(f"{op} {kind} {a}, {b}")

    if not is_float(dtype):
        return do("xor", bits, sign) if dtype.kind == "i" else bits
    # Masks take the place of choices, which LLVM may turn into branches that cannot be predicted.
    size, negative = do("and", bits, ~sign), do("ashr", bits, 8 * dtype.itemsize - 1)
    is_nan = do("icmp ugt", size, int(np.array(np.inf, dtype).view(f"u{dtype.itemsize}")))
    signed = do("sub", do("xor", size, negative), negative)
    return do("or", do("xor", signed, sign), f.value(f"sext i1 {is_nan} to {kind}"))


def entry_bytes(dtype: DType) -> int:
    """What is sorted is one integer: a key in its upper half, and a position in its lower."""
    return 16 if dtype.itemsize == 8 else 8


class _Sorter:
    def __init__(self, f: Function, dtype: DType) -> None:
        self._f, self._key_bytes, self._size = f, dtype.itemsize, entry_bytes(dtype)
        self.kind, room = f"i{8 * self._size}", f.word("%args", Arg.ROOM)
        share = f.mul(f.binary("udiv", "%begin", f.word("%args", Arg.CHUNK)), f.mul(room, 2))
        self.entries = Cell(f, "ptr", own := f.at(f.pointer("%args", Arg.SCRATCH), self.kind, share))
        self._spare = Cell(f, "ptr", f.at(own, self.kind, room))

    def load(self, i: Word) -> str:
        return self._f.value(f"load {self.kind}, ptr {self._f.at(self.entries.get(), self.kind, i)}, align 8")

    def store(self, entry: str, i: Word, among: Cell | None = None) -> None:
        address = self._f.at((among or self.entries).get(), self.kind, i)
        self._f.do(f"store {self.kind} {entry}, ptr {address}, align 8")

    def is_less(self, a: str, b: str) -> str:
        return self._f.value(f"icmp ult {self.kind} {a}, {b}")

    def sort(self, count: str) -> None:
        f = self._f
        with f.when(is_short := f.compare("sle", count, _MOST_INSERTED)), f.loop(1, count) as i:
            self._insert(i)
        with f.unless(is_short), f.loop(self._size // 2, self._size // 2 + self._key_bytes) as byte:
            self._distribute(count, byte)

    def _insert(self, i: Word) -> None:
        f = self._f
        entry, gap = self.load(i), Cell(f, "i64", i)
        with f.forever() as found:
            f.jump(found, f.compare("eq", place := gap.get(), 0))
            f.jump(found, self.is_less(other := self.load(f.sub(place, 1)), entry))
            self.store(other, place)
            gap.set(f.sub(place, 1))
        self.store(entry, gap.get())

    def _distribute(self, count: str, byte: Word) -> None:
        """One stable pass of a radix sort, unless all have the same digit."""
        f, starts, entries = self._f, self._f.reserve("[256 x i64]"), self.entries.get()

        def digit(i: Word) -> str:
            value = f.value(f"load i8, ptr {f.at(entries, 'i8', f.add(f.mul(i, self._size), byte))}")
            return f.value(f"zext i8 {value} to i64")

        def advance(i: Word) -> str:
            f.put(f.add(old := f.word(starts, own := digit(i)), 1), starts, own)
            return old

        f.call("void", "llvm.memset.p0.i64", ("ptr", starts), ("i8", 0), ("i64", 256 * 8), ("i1", 0))
        with f.loop(0, count) as i:
            advance(i)
        with f.when(f.compare("ne", f.word(starts, digit(0)), count)):
            total = Cell(f, "i64", 0)
            with f.loop(0, 256) as i:
                total.set(f.add(start := total.get(), f.word(starts, i)))
                f.put(start, starts, i)
            with f.loop(0, count) as i:
                self.store(self.load(i), advance(i), self._spare)
            self.entries.set(self._spare.get())
            self._spare.set(entries)


def write_first_places(axes: int, dtype: DType, descending: bool) -> Function:
    """The positions of a line's first `KEPT` values in sorted order; equal values keep their order.

    Whenever `ROOM` candidates have gathered they are sorted, and the last one kept bars all that follow it.
    """
    f = Function()
    sorter, bits, half = _Sorter(f, dtype), _bits(dtype), 4 * entry_bytes(dtype)
    length, kept, room = (
        f.word(f.pointer("%args", Arg.LENGTH)),
        f.word("%args", Arg.KEPT),
        f.word("%args", Arg.ROOM),
    )
    kind = sorter.kind
    with _each_line(f, axes, (bits, "i64")) as (source, target):
        position, count, bar = Cell(f, "i64", 0), Cell(f, "i64", 0), Cell(f, kind, -1)
        with f.forever() as finished:
            with f.forever() as gathered:
                f.jump(gathered, f.compare("eq", i := position.get(), length))
                position.set(f.add(i, 1))
                key = _key(f, source.load(f, i), dtype)
                key = f.value(f"xor {bits} {key}, -1") if descending else key
                upper = f.value(f"shl {kind} {f.value(f'zext {bits} {key} to {kind}')}, {half}")
                entry = f.value(
                    f"or {kind} {upper}, {i if kind == 'i64' else f.value(f'zext i64 {i} to {kind}')}"
                )
                with f.when(sorter.is_less(entry, bar.get())):
                    sorter.store(entry, before := count.get())
                    count.set(f.add(before, 1))
                    f.jump(gathered, f.compare("eq", count.get(), room))
            sorter.sort(count.get())
            count.set(f.least(count.get(), kept))
            f.jump(finished, f.compare("eq", position.get(), length))
            bar.set(sorter.load(f.sub(kept, 1)))
        with f.loop(0, count.get()) as rank:
            lower = f.value(f"trunc {kind} {sorter.load(rank)} to i32")
            f.put(f.value(f"zext i32 {lower} to i64"), target.at(f, rank))
    return f


def write_nonzero_places(rank: int, dtype: DType) -> Function:
    """`routines.nonzero_places`. Arguments: the input, the outputs, and each axis's stride and length.

    Each position is written, and overwritten unless it counts, so there is no branch to mispredict.
    """
    f, bits = Function(), _bits(dtype)
    source, places, count = (f.pointer("%args", i) for i in range(3))
    axes = [(f.word("%args", 3 + 2 * i), f.word(f.pointer("%args", 4 + 2 * i))) for i in range(rank)]
    found = Cell(f, "i64", 0)
    with ExitStack() as loops:
        positions: list[Word] = []
        for stride, length in axes:
            positions.append(loops.enter_context(f.loop(0, length)))
            source = f.at(source, bits, f.mul(positions[-1], stride))
        row = f.at(places, "i64", f.mul(before := found.get(), rank))
        for axis, position in enumerate(positions):
            f.put(position, row, axis)
        value = f.value(f"load {bits}, ptr {source}")
        unsigned = f.value(f"shl {bits} {value}, 1") if is_float(dtype) else value
        found.set(f.add(before, f.value(f"zext i1 {f.value(f'icmp ne {bits} {unsigned}, 0')} to i64")))
    f.put(found.get(), count)
    return f
