"""Compiled versions of the routines that every step of a sparse model calls."""

from trainops.compiler.engine.native.assembly import Cell, Function

_GOLDEN = 0x9E3779B97F4A7C15 - (1 << 64)


def write_distinct() -> Function:
    """`routines.distinct` on `%end` int64 values, by hashing: no sort, and no pass over the table.

    Arguments: the values, their stride, the three outputs, and room for 4 * `%end` + 2 int32.
    """
    f = Function()
    values, stride = f.pointer("%args", 0), f.word("%args", 1)
    found, places, count, slots = (f.pointer("%args", i) for i in range(2, 6))
    shift = f.sub(f.call("i64", "llvm.ctlz.i64", ("i64", "%end"), ("i1", 0)), 1)
    mask = f.binary("lshr", -1, shift)
    size = f.mul(f.add(mask, 1), 4)
    f.call("void", "llvm.memset.p0.i64", ("ptr", slots), ("i8", -1), ("i64", size), ("i1", 0))
    seen = Cell(f, "i64", 0)
    with f.loop(0, "%end") as i:
        value = f.word(values, f.mul(i, stride))
        probe = Cell(f, "i64", f.binary("lshr", f.mul(value, _GOLDEN), shift))
        with f.forever() as done:
            slot = f.at(slots, "i32", probe.get())
            place = f.value(f"sext i32 {f.value(f'load i32, ptr {slot}')} to i64")
            with f.when(f.compare("slt", place, 0)):
                new = seen.get()
                f.put(f.value(f"trunc i64 {new} to i32"), slot, kind="i32")
                f.put(value, found, new)
                f.put(new, places, i)
                seen.set(f.add(new, 1))
                f.jump(done)
            f.put(place, places, i)
            f.jump(done, f.compare("eq", f.word(found, place), value))
            probe.set(f.binary("and", f.add(probe.get(), 1), mask))
    f.put(seen.get(), count)
    return f


def write_enumerate_runs() -> Function:
    """`routines.enumerate_runs` on `%end` runs. Arguments: starts and ends with strides, then outputs."""
    f = Function()
    (starts, start_stride), (ends, end_stride) = (
        (f.pointer("%args", i), f.word("%args", i + 1)) for i in (0, 2)
    )
    positions, owners, count = (f.pointer("%args", i) for i in range(4, 7))
    written = Cell(f, "i64", 0)
    with f.loop(0, "%end") as run:
        start, end = f.word(starts, f.mul(run, start_stride)), f.word(ends, f.mul(run, end_stride))
        with f.loop(start, end) as position:
            f.put(position, positions, place := written.get())
            f.put(run, owners, place)
            written.set(f.add(place, 1))
    f.put(written.get(), count)
    return f
