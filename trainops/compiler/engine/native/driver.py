"""The compiled loop that runs steps: for each tick, a walk down its plan's table of calls."""

from enum import IntEnum

from trainops.compiler.engine.native import threads
from trainops.compiler.engine.native.assembly import Cell, Function
from trainops.compiler.engine.native.jit import Source


class Row(IntEnum):
    """The words of one call. `LENGTH` is an address, and `GUARD` that of a null-ended list of them."""

    KERNEL = 0  # Zero for a call that Python has to make.
    ARGS = 1
    LENGTH = 2
    CHUNK = 3
    GUARD = 4
    NANOSECONDS = 5
    BACK = 6  # If not zero, this row is no call, but a jump so many rows back.
    SIZE = 7


class Control(IntEnum):
    """The driver's argument words. It returns at a call for Python, with `CALL` at that call, and
    otherwise with `CALL` at -1. `TABLES` is the address of each plan's table and its length.
    """

    STEP = 0
    CALL = 1
    TICKS = 2
    TICK = 3
    TICK_BYTES = 4
    TABLES = 5
    POOL = 6
    DEADLINE = 7
    TIMED = 8
    SIZE = 9


def _write_driver() -> Function:
    """Runs steps `%begin` to `%end`, starting the first at `CALL`."""
    f = Function()
    ticks, tick, tables, pool = (
        f.pointer("%args", word) for word in (Control.TICKS, Control.TICK, Control.TABLES, Control.POOL)
    )
    size, timed = f.word("%args", Control.TICK_BYTES), f.compare("ne", f.word("%args", Control.TIMED), 0)
    leave = f.label()
    with f.loop("%begin", "%end") as step:
        f.copy(tick, f.at(ticks, "i8", f.mul(step, size)), size)
        plan = f.mul(f.word(tick), 2)
        table = f.pointer(tables, plan)
        following = Cell(f, "i64", f.word("%args", Control.CALL))
        with f.forever() as finished:
            position = following.get()
            f.jump(finished, f.compare("sge", position, f.word(tables, f.add(plan, 1))))
            following.set(f.add(position, 1))
            row, skip = f.at(table, "i64", f.mul(position, Row.SIZE)), f.label()
            _check_guard(f, f.pointer(row, Row.GUARD), skip)
            with f.when(f.compare("ne", back := f.word(row, Row.BACK), 0)):
                following.set(f.sub(position, back))
                f.jump(skip)
            with f.when(f.compare("eq", f.word(row, Row.KERNEL), 0)):
                f.put(position, "%args", Control.CALL)
                f.do("ret void\n" + f.label() + ":")
            _stamp(f, row, timed, "sub")
            length, chunk = f.word(f.pointer(row, Row.LENGTH)), f.word(row, Row.CHUNK)
            threads.share(f, pool, f.pointer(row, Row.KERNEL), f.pointer(row, Row.ARGS), length, chunk)
            _stamp(f, row, timed, "add")
            f.start(skip)
        f.put(0, "%args", Control.CALL)
        f.put(f.add(step, 1), "%args", Control.STEP)
        f.jump(leave, f.compare("sgt", threads.now(f), f.word("%args", Control.DEADLINE)))
    f.start(leave)
    f.put(-1, "%args", Control.CALL)
    return f


def _check_guard(f: Function, guard: str, skip: str) -> None:
    passed = f.label()
    with f.loop(0, 1 << 62) as i:
        f.jump(passed, f.compare("eq", f.word(guard, i), 0))
        f.jump(skip, f.value(f"icmp eq i8 {f.word(f.pointer(guard, i), kind='i8')}, 0"))
    f.start(passed)


def _stamp(f: Function, row: str, timed: str, op: str) -> None:
    with f.when(timed):
        f.put(f.binary(op, f.word(row, Row.NANOSECONDS), threads.now(f)), row, Row.NANOSECONDS)


DRIVER = Source(_write_driver)
