"""The kernel of a pipeline. For each part it moves the stages' arguments there, and calls their kernels."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from trainops.base.dtypes import Array
from trainops.base.memory import aligned_empty
from trainops.compiler.engine.native.assembly import Function
from trainops.compiler.engine.native.calls import UNSPLIT, Argument, Binding
from trainops.compiler.engine.native.jit import Source
from trainops.compiler.engine.native.threads import now
from trainops.compiler.plan.instructions import Access, Pipeline, Plan, Run, most


class _Word(IntEnum):
    """A part's arguments are `FIRST` plus its row of `MOVES`, plus the thread's scratch where `IS_OWN`."""

    FIRST = 0
    MOVES = 1
    IS_OWN = 2
    WORDS = 3
    SCRATCH = 4
    CALLS = 5  # For each stage: its kernel, where its arguments start, and the address of its length.
    STAGES = 6
    TIMED = 7
    NANOSECONDS = 8


class Pipelines:
    """Those of one program. While the word `timed` is set, the threads add up each stage's `nanoseconds`."""

    def __init__(self, plans: Sequence[Plan], threads: int, timed: Array) -> None:
        works = [x.work for plan in plans for x in plan.instructions if isinstance(x.work, Pipeline)]
        self.nanoseconds = {work: np.zeros(len(work.grids), np.int64) for work in works}
        self._chunk, self._timed = 1 if threads > 1 else UNSPLIT, timed
        # A thread finds the same scratch for every part, and still in its cache.
        size = max((work.first.arena_bytes for work in works), default=0)
        self._scratch = [aligned_empty((size,), np.dtype(np.uint8)) for _ in range(threads)]

    def bind(self, work: Pipeline, stages: Sequence[Binding]) -> Binding:
        first: list[Argument] = []
        calls: list[Argument] = []
        moves = np.zeros((work.parts, sum(len(stage.args) for stage in stages)), np.int64)
        is_own = np.zeros(moves.shape[1], np.int64)
        for stage, grid in zip(stages, work.grids, strict=True):
            calls += [stage.source, len(first), stage.length]
            corners = _corners(grid)
            for argument in stage.args:
                if isinstance(argument, Access) and argument.buffer in work.first.offsets:
                    is_own[len(first)] = 1
                    argument = work.first.offsets[argument.buffer] + argument.offset * argument.dtype.itemsize
                elif isinstance(argument, Access) and argument.strides:
                    unit = argument.dtype.itemsize if argument.buffer else 1
                    moves[:, len(first)] = corners @ argument.strides[: len(grid)] * unit
                first.append(argument)
        args: list[Argument] = [first, moves, is_own, len(first), [*self._scratch], calls, len(stages)]
        return Binding(_PIPELINE, [*args, self._timed, self.nanoseconds[work]], [work.parts], self._chunk)


def _corners(grid: Sequence[Run]) -> Array:
    """The position at which each part starts."""
    numbers = np.indices([most(run.length) for run in grid]).reshape(len(grid), -1).T
    return np.asarray(numbers * [run.stride for run in grid])


def _write_pipeline() -> Function:
    f = Function()
    first, moves, is_own, calls, nanoseconds = (
        f.pointer("%args", i)
        for i in (_Word.FIRST, _Word.MOVES, _Word.IS_OWN, _Word.CALLS, _Word.NANOSECONDS)
    )
    count, timed = f.word("%args", _Word.WORDS), f.compare("ne", f.word(f.pointer("%args", _Word.TIMED)), 0)
    start, words = f.word(f.pointer("%args", _Word.SCRATCH), "%thread"), f.value(f"alloca i64, i64 {count}")

    def stamp(stage: str | int, op: str) -> None:
        with f.when(timed):
            f.value(f"atomicrmw {op} ptr {f.at(nanoseconds, 'i64', stage)}, i64 {now(f)} monotonic")

    with f.loop("%begin", "%end") as part:
        row = f.at(moves, "i64", f.mul(part, count))
        with f.loop(0, count) as i:
            f.put(f.add(f.add(f.word(first, i), f.word(row, i)), f.mul(f.word(is_own, i), start)), words, i)
        with f.loop(0, f.word("%args", _Word.STAGES)) as stage:
            call = f.at(calls, "i64", f.mul(stage, 3))
            stamp(stage, "sub")
            own, length = f.at(words, "i64", f.word(call, 1)), f.word(f.pointer(call, 2))
            f.invoke(f.pointer(call), [own], [0, length, "%thread"])
            stamp(stage, "add")
    return f


_PIPELINE = Source(_write_pipeline)
