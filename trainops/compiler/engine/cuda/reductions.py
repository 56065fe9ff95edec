"""Kernels for reductions. Their order follows from the shape alone: no atomics, and nothing of the GPU."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from trainops.base.dtypes import INT64
from trainops.compiler.engine.cuda import scalars
from trainops.compiler.engine.cuda.kernel import THREADS, Computation, Kernel, Launch, capacity, temporary
from trainops.compiler.plan.instructions import Access, Reduction
from trainops.compiler.scalar import reference

_WARP = 32
_PER_LANE = 4
_PER_PART = 32
# A long reduction to few results is cut into parts, until about this many blocks have work.
_BUSY_BLOCKS = 1024
_TOTAL_WORDS = 2


class _Team(NamedTuple):
    """Each result is cut into `parts`, and each of those is shared by `lanes` threads of one block.

    Neighbouring threads read neighbouring memory: they are lanes of one result if `by_rows`.
    """

    results: int
    lanes: int
    parts: int
    by_rows: bool

    @property
    def per_block(self) -> int:
        return THREADS // self.lanes

    @property
    def blocks(self) -> int:
        return -(-self.results // self.per_block) * self.parts


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _team(results: int, length: int, *, by_rows: bool) -> _Team:
    side_by_side = 1 if by_rows else min(_WARP, _power_of_two(results))
    lanes = min(THREADS // side_by_side, _power_of_two(length // _PER_LANE))
    whole = _Team(results, lanes, 1, by_rows)
    return whole._replace(parts=max(1, min(length // (lanes * _PER_PART), _BUSY_BLOCKS // whole.blocks)))


class _Total:
    """The C type of a running total, and the expressions that start, extend and finish one."""

    def __init__(self, work: Reduction) -> None:
        self._kind, self._target = work.kind, work.store.dtype
        source = work.formula.terms[work.formula.results[0]].dtype
        self._dtype = reference.accumulator_dtype(work.kind, source)
        self._ranked = work.kind.startswith("arg")
        self._number = scalars.register_type(self._dtype)
        self.type = f"Ranked<{self._number}>" if self._ranked else self._number

    def start(self) -> str:
        if self._ranked:
            return self.of("0", "-1")
        return scalars.constant(reference.identity(self._kind, self._dtype), self._dtype)

    def of(self, value: str, place: str) -> str:
        number = f"({self._number}){value}"
        return f"{self.type}{{{number}, {place}}}" if self._ranked else number

    def joined(self, a: str, b: str) -> str:
        if self._ranked:
            return f"winner<{str(self._kind == 'argmax').lower()}>({a}, {b})"
        return scalars.operate(self._kind, self._dtype, [a, b])

    def result(self, total: str) -> str:
        if self._ranked:
            return f"larger({total}.place, 0ll)"
        return scalars.cast(total, self._dtype, self._target)


def reduction_launches(work: Reduction, guard: Sequence[Access]) -> list[Launch]:
    shape, total = work.shape, _Total(work)
    kept = [axis for axis in range(len(shape)) if axis not in work.reduced]
    kept_shape, reduced_shape = [shape[axis] for axis in kept], [shape[axis] for axis in work.reduced]
    if not capacity(kept_shape):
        return []
    team = _team(capacity(kept_shape), capacity(reduced_shape), by_rows=work.reduced.stop == len(shape))
    partials = temporary(INT64, _TOTAL_WORDS * team.results * team.parts)

    def partial(k: Kernel, part: str) -> str:
        return f"(({total.type}*){k.pointer(partials)})[result * {team.parts} + {part}]"

    def gather(k: Kernel, crew: _Team, length: str, item: Callable[[], str]) -> None:
        _place_threads(k, crew)
        k.add(f"const bool active = result < {k.size(kept_shape)};", f"{total.type} total = {total.start()};")
        with k.block("if (active)"):
            k.unravel("result", shape, kept)
            step = crew.lanes * crew.parts
            with k.block(f"for (int64 j = part * {crew.lanes} + lane, end = {length}; j < end; j += {step})"):
                k.add(f"total = {total.joined('total', item())};")
        _join_lanes(k, crew, total)
        with k.block("if (active && lane == 0)"):
            if crew.parts > 1:
                k.add(f"{partial(k, 'part')} = total;")
            else:
                k.unravel("result", shape, kept)
                at = [f"i{axis}" if axis in kept else "0" for axis in range(len(shape))]
                k.write(work.store, total.result("total"), at)

    first = Kernel(guard)
    computation = Computation(first, work.formula, work.loads)

    def value() -> str:
        first.unravel("j", shape, work.reduced)
        return total.of(computation.results()[0], "j")

    gather(first, team, first.size(reduced_shape), value)
    if team.parts == 1:
        return [first.finish(team.blocks)]
    second, closers = Kernel(guard), _team(team.results, team.parts, by_rows=True)._replace(parts=1)
    gather(second, closers, str(team.parts), lambda: partial(second, "j"))
    return [first.finish(team.blocks), second.finish(closers.blocks)]


def _place_threads(k: Kernel, team: _Team) -> None:
    lane, seat = (f"% {team.lanes}", f"/ {team.lanes}")
    if not team.by_rows:
        lane, seat = (f"/ {team.per_block}", f"% {team.per_block}")
    k.add(
        f"const int64 lane = threadIdx.x {lane}, part = blockIdx.x % {team.parts};",
        f"const int64 result = (int64)(blockIdx.x / {team.parts}) * {team.per_block} + threadIdx.x {seat};",
    )


def _join_lanes(k: Kernel, team: _Team, total: _Total) -> None:
    """Halve the lanes until the first holds the total. Every thread of the block must get here."""
    if team.lanes == 1:
        return
    other = f"totals[threadIdx.x + half * {1 if team.by_rows else team.per_block}]"
    k.add(f"__shared__ {total.type} totals[{THREADS}];", "totals[threadIdx.x] = total;")
    with k.block(f"for (int half = {team.lanes // 2}; half; half /= 2)"):
        k.add(
            "__syncthreads();",
            f"if (lane < half) totals[threadIdx.x] = total = {total.joined('total', other)};",
        )
