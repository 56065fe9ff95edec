"""Device versions of the routines that sparse models call."""

from collections.abc import Sequence

from trainops.base.dtypes import INT64
from trainops.compiler.engine.cuda.kernel import Kernel, Launch, capacity, temporary
from trainops.compiler.engine.cuda.ordering import running_sum, sort
from trainops.compiler.engine.cuda.scalars import register_type
from trainops.compiler.graph import routines
from trainops.compiler.plan.instructions import Access, Call

ON_DEVICE = (routines.distinct, routines.sorted_distinct, routines.enumerate_runs)


def call_launches(call: Call, guard: Sequence[Access]) -> list[Launch]:
    function = call.routine.function
    if not capacity(call.outputs[0].shape):
        return []  # The count starts as zero, and stays so.
    if function is routines.enumerate_runs:
        return _enumerate_runs(call, guard)
    return _distinct(call, guard, ascending=function is routines.sorted_distinct)


def _distinct(call: Call, guard: Sequence[Access], *, ascending: bool) -> list[Launch]:
    """Sort, mark the first of each value where it is to be counted, and number the marks."""
    ((values, (length,)),) = call.inputs
    found, places, count = (region.access for region in call.outputs)
    room = capacity([length])
    sorting, (keys, origins) = sort(values, [length], guard)
    marks = temporary(INT64, room)

    def slot(k: Kernel, rank: str) -> str:
        return rank if ascending else k.read(origins, [rank])

    mark = Kernel(guard)
    with mark.across([room]):
        with mark.block(f"if (i < {mark.length(length)})"):
            is_first = f"i == 0 || {mark.read(keys, ['i'])} != {mark.read(keys, ['(i - 1)'])}"
            mark.write(marks, is_first, [slot(mark, "i")])
        with mark.block("else"):
            mark.write(marks, "0", ["i"])
    summing, numbers = running_sum(marks, room, guard)

    k = Kernel(guard)
    k.add(f"if (blockIdx.x + threadIdx.x == 0) {k.element(count)} = {k.read(numbers, [f'{room - 1}ll'])};")
    with k.across([length]):
        k.add(
            f"const {register_type(keys.dtype)} key = {k.read(keys, ['i'])};",
            f"const int64 first = key != key ? i : bisect({k.pointer(keys)}, 0, i, key, false);",
            f"const int64 number = {k.read(numbers, [slot(k, 'first')])} - 1;",
        )
        k.write(places, "number", [k.read(origins, ["i"])])
        with k.block("if (i == first)"):
            k.write(found, "key", ["number"])
    return [*sorting, mark.finish(), *summing, k.finish()]


def _enumerate_runs(call: Call, guard: Sequence[Access]) -> list[Launch]:
    """Sum the runs' lengths. Each place in the output then finds its run by bisection."""
    (starts, (length,)), (ends, _) = call.inputs
    positions, owners, count = (region.access for region in call.outputs)
    room = capacity([length])
    lengths = temporary(INT64, room)
    measure = Kernel(guard)
    with measure.across([room]):
        span = f"{measure.read(ends, ['i'])} - {measure.read(starts, ['i'])}"
        measure.write(lengths, f"i < {measure.length(length)} ? {span} : 0", ["i"])
    summing, sums = running_sum(lengths, room, guard)

    k = Kernel(guard)
    k.add(
        f"const int64 count = {k.read(sums, [f'{room - 1}ll'])};",
        f"if (blockIdx.x + threadIdx.x == 0) {k.element(count)} = count;",
    )
    with k.across(call.outputs[0].shape):
        k.add("if (i >= count) break;", f"const int64 run = bisect({k.pointer(sums)}, 0, {room}, i, true);")
        k.write(owners, "run", ["i"])
        k.write(positions, f"{k.read(ends, ['run'])} - {k.read(sums, ['run'])} + i", ["i"])
    return [measure.finish(), *summing, k.finish()]
