"""The bucket of every cell of a column at once: XXH3, as machine code over Arrow's buffers.

The xxhash package hashes one string a call, which would take longer than all the rest of parsing. It remains
the definition, and hashes the few cells that this code leaves to it.
"""

import ctypes
from collections.abc import Callable

import numpy as np
import xxhash

from trainops.base.dtypes import Array
from trainops.compiler.engine.native.assembly import Cell, Function, Word
from trainops.compiler.engine.native.jit import Source, compile_all

_KERNEL = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_LONGEST = 128
# Short texts are copied this many bytes at a time, which is quicker than copying them exactly.
_STRIDE = 16
# The start of XXH3's default secret.
_SECRET = bytes.fromhex(
    "b8fe6c3923a44bbe7c01812cf721ad1cded46de9839097db7240a4a4b7b3671f"
    "cb79e64eccc0e578825ad07dccff7221b8084674f743248ee03590e6813a264c"
    "3c2852bb91c300cb88d0658b1b532ea371644897a20df94e3819ef46a9deacd8"
    "a8fa763fe39c343ff9dcbbc7c70b4f1d8a51e04bcdb45931c89f7ec9d9787364"
)


def hash_cells(offsets: Array, data: Array, prefix: bytes, buckets: int) -> Array:
    """The bucket of `prefix` and each cell, less its padding; or -1 if that is long or not ASCII."""
    count = len(offsets) - 1
    joined = np.empty(len(data) + count * len(prefix) + _STRIDE, np.uint8)
    start, codes = np.frombuffer(prefix + bytes(_STRIDE), np.uint8), np.empty(count, np.int64)
    pointers = [array.ctypes.data for array in (offsets, data, start, joined, codes)]
    arguments = np.array([*pointers, len(prefix), buckets, len(data)], np.int64)
    _KERNEL(compile_all([_HASH])[_HASH])(arguments.ctypes.data, 0, count)
    used = data[offsets[0] :]
    if len(used) and (used.min() < ord(" ") or used.max() > ord("~")):
        odd = offsets[0] + np.flatnonzero((used < ord(" ")) | (used > ord("~")))
        codes[np.searchsorted(offsets, odd, "right") - 1] = -1
    return codes


def _write_hash() -> Function:
    """Two loops, since reading bytes that were only just written in pieces would stall the processor."""
    f = Function(words=["%begin", "%end"])
    offsets, data, prefix, joined, codes = (f.pointer("%args", i) for i in range(5))
    prefix_length, buckets, size = (f.word("%args", i) for i in (5, 6, 7))
    is_power_of_two = f.compare("eq", f.binary("and", buckets, mask := f.sub(buckets, 1)), 0)
    filled = Cell(f, "i64", 0)
    with f.loop("%begin", "%end") as row:
        start, end = (Cell(f, "i64", _load(f, offsets, f.mul(f.add(row, i), 4), 32)) for i in (0, 1))
        for edge, step, inside in ((start, 1, 0), (end, -1, -1)):
            with f.forever() as trimmed:
                f.jump(trimmed, f.compare("eq", start.get(), end.get()))
                f.jump(trimmed, f.compare("ne", _load(f, data, f.add(edge.get(), inside), 8), ord(" ")))
                edge.set(f.add(edge.get(), step))
        length, middle = f.sub(end.get(), start.get()), f.add(filled.get(), prefix_length)
        _copy_past(f, f.at(joined, "i8", filled.get()), prefix, prefix_length)
        target, cell = f.at(joined, "i8", middle), f.at(data, "i8", start.get())
        with f.when(has_room := f.compare("ule", f.add(end.get(), _STRIDE), size)):
            _copy_past(f, target, cell, length)
        with f.unless(has_room):
            f.copy(target, cell, length)
        filled.set(f.add(middle, length))
        f.put(f.add(prefix_length, length), codes, row)
    filled.set(0)
    with f.loop("%begin", "%end") as row:
        text, length = f.at(joined, "i8", filled.get()), f.word(codes, row)
        filled.set(f.add(filled.get(), length))
        f.put(-1, codes, row)
        for least, most, digest in _Digests(f, text, length).by_length():
            with f.when(f.compare("ule", f.sub(length, least), most - least)):
                f.put(f.binary("and", whole := digest(), mask), codes, row)
                with f.unless(is_power_of_two):
                    f.put(f.binary("urem", whole, buckets), codes, row)
    return f


def _copy_past(f: Function, target: str, source: str, length: Word) -> None:
    with f.loop(0, length, _STRIDE) as done:
        f.copy(f.at(target, "i8", done), f.at(source, "i8", done), _STRIDE)


class _Digests:
    """XXH3 with no seed, which has a formula for each range of lengths."""

    def __init__(self, f: Function, text: str, length: str) -> None:
        self._f, self._text, self._length = f, text, length

    def by_length(self) -> list[tuple[int, int, Callable[[], Word]]]:
        return [
            (0, 0, lambda: xxhash.xxh3_64_intdigest(b"")),
            (1, 3, self._bytes),
            (4, 8, self._half_words),
            (9, 16, self._words),
            (17, _LONGEST, self._stripes),
        ]

    def _bytes(self) -> Word:
        f, length = self._f, self._length
        first, middle, last = self._at(0, 8), self._at(f.binary("lshr", length, 1), 8), self._at(-1, 8)
        h = f.add(f.add(last, f.mul(length, 1 << 8)), f.add(f.mul(first, 1 << 16), f.mul(middle, 1 << 24)))
        h = f.binary("xor", h, _secret(0, 4) ^ _secret(4, 4))
        mixed = f.mul(self._shifted(h, 33), 0xC2B2AE3D27D4EB4F)
        return self._shifted(f.mul(self._shifted(mixed, 29), 0x165667B19E3779F9), 32)

    def _half_words(self) -> Word:
        f = self._f
        h = f.binary(
            "xor", f.add(self._at(-4, 32), f.mul(self._at(0, 32), 1 << 32)), _secret(8) ^ _secret(16)
        )
        a, b = (f.call("i64", "llvm.fshl.i64", ("i64", h), ("i64", h), ("i64", bits)) for bits in (49, 24))
        mixed = f.mul(f.binary("xor", h, f.binary("xor", a, b)), 0x9FB21C651E98DF25)
        mixed = f.binary("xor", mixed, f.add(f.binary("lshr", mixed, 35), self._length))
        return self._shifted(f.mul(mixed, 0x9FB21C651E98DF25), 28)

    def _words(self) -> Word:
        f = self._f
        low = f.binary("xor", self._at(0), _secret(24) ^ _secret(32))
        high = f.binary("xor", self._at(-8), _secret(40) ^ _secret(48))
        swapped = f.call("i64", "llvm.bswap.i64", ("i64", low))
        return self._avalanche(f.add(f.add(self._length, swapped), f.add(high, self._folded(low, high))))

    def _stripes(self) -> Word:
        f = self._f
        total = Cell(f, "i64", f.mul(self._length, 0x9E3779B185EBCA87))
        for pair in range(_LONGEST // 32):
            with f.when(f.compare("ugt", self._length, 32 * pair)):
                for at, key in ((16 * pair, 32 * pair), (-16 * (pair + 1), 32 * pair + 16)):
                    low, high = (f.binary("xor", self._at(at + i), _secret(key + i)) for i in (0, 8))
                    total.set(f.add(total.get(), self._folded(low, high)))
        return self._avalanche(total.get())

    def _at(self, offset: Word, bits: int = 64) -> str:
        """The number at an offset in the text, which counts from the end if it is negative."""
        from_end = isinstance(offset, int) and offset < 0
        return _load(self._f, self._text, self._f.add(self._length, offset) if from_end else offset, bits)

    def _shifted(self, h: Word, bits: int) -> str:
        return self._f.binary("xor", h, self._f.binary("lshr", h, bits))

    def _avalanche(self, h: Word) -> str:
        return self._shifted(self._f.mul(self._shifted(h, 37), 0x165667919E3779F9), 32)

    def _folded(self, a: Word, b: Word) -> str:
        """The two halves of the whole product, xored."""
        f = self._f
        wide_a, wide_b = (f.value(f"zext i64 {x} to i128") for x in (a, b))
        product = f.value(f"mul i128 {wide_a}, {wide_b}")
        halves = (f.value(f"trunc i128 {x} to i64") for x in (product, f.value(f"lshr i128 {product}, 64")))
        return f.binary("xor", *halves)


def _load(f: Function, pointer: str, offset: Word, bits: int) -> str:
    value = f.value(f"load i{bits}, ptr {f.at(pointer, 'i8', offset)}, align 1")
    return value if bits == 64 else f.value(f"zext i{bits} {value} to i64")


def _secret(offset: int, size: int = 8) -> int:
    return int.from_bytes(_SECRET[offset : offset + size], "little")


_HASH = Source(_write_hash)
