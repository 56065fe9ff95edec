"""Tables of where rows and columns lie. Through them one kernel reads any layout, even sliding windows."""

from collections.abc import Sequence

from trainops.compiler.engine.native.assembly import Cell, Function
from trainops.compiler.engine.native.calls import Argument
from trainops.compiler.engine.native.jit import Source
from trainops.compiler.plan.instructions import Run, most

MARGIN = 32
"""A table ends with this many repeats of its last entry, so that its readers may run past an edge."""

_LANES = 4
_ENDLESS = 1 << 62


def described(runs: Sequence[Run]) -> Argument:
    """Each run's length and stride, from the innermost. The outermost has no end."""
    outermost, *inner = runs or [Run(1, 0)]
    words = [word for length, stride in reversed(inner) for word in (most(length), stride)]
    return [*words, _ENDLESS, outermost.stride]


def _write_offsets() -> Function:
    """The offsets of `%count` positions from `%first` on."""
    f = Function(["%table", "%runs"], ["%first", "%count"])
    length, stride, done = f.word("%runs", 0), f.word("%runs", 1), Cell(f, "i64", 0)
    vector = f"<{_LANES} x i64>"

    def splat(word: str | int) -> str:
        one = f.value(f"insertelement {vector} poison, i64 {word}, i32 0")
        return f.value(f"shufflevector {vector} {one}, {vector} poison, <{_LANES} x i32> zeroinitializer")

    ramp = f.value(f"mul {vector} {splat(stride)}, <{', '.join(f'i64 {i}' for i in range(_LANES))}>")
    leap = splat(f.mul(stride, _LANES))
    with f.forever() as full:
        start = done.get()
        f.jump(full, f.compare("sge", start, "%count"))
        position = f.add("%first", start)
        rest, offset, left = Cell(f, "i64", position), Cell(f, "i64", 0), Cell(f, "i64", length)
        found = f.label()
        with f.loop(0, _ENDLESS, 2) as run:
            size, step, number = f.word("%runs", run), f.word("%runs", f.add(run, 1)), rest.get()
            with f.when(is_last := f.compare("slt", number, size)):
                offset.set(f.add(offset.get(), f.mul(number, step)))
            f.jump(found, is_last)
            rest.set(higher := f.binary("udiv", number, size))
            offset.set(f.add(offset.get(), f.mul(digit := f.sub(number, f.mul(higher, size)), step)))
            with f.when(f.compare("eq", run, 0)):
                left.set(f.add(f.sub(size, digit), position))
        f.start(found)
        done.set(end := f.least(f.sub(left.get(), "%first"), "%count"))
        lanes = Cell(f, vector, f.value(f"add {vector} {splat(offset.get())}, {ramp}"))
        with f.loop(start, end, _LANES) as i:
            f.do(f"store {vector} {lanes.get()}, ptr {f.at('%table', 'i64', i)}, align 8")
            lanes.set(f.value(f"add {vector} {lanes.get()}, {leap}"))
    with f.when(f.compare("sgt", "%count", 0)):
        last = splat(f.word("%table", f.sub("%count", 1)))
        for i in range(0, MARGIN, _LANES):
            f.do(f"store {vector} {last}, ptr {f.at('%table', 'i64', f.add('%count', i))}, align 8")
    return f


OFFSETS = Source(_write_offsets)
