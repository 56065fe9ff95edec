"""Kernels for loops: a thread for each element, or for each element of a row that may be visited again."""

from collections.abc import Sequence

from trainops.compiler.engine.cuda import scalars
from trainops.compiler.engine.cuda.kernel import Computation, Kernel, Launch, capacity
from trainops.compiler.engine.cuda.ordering import sort
from trainops.compiler.plan.instructions import Access, Length, Loop
from trainops.compiler.plan.strides import along
from trainops.compiler.scalar.formula import trace


def loop_launches(loop: Loop, guard: Sequence[Access]) -> list[Launch]:
    if not capacity(loop.shape):
        return []
    store = loop.stores[0]
    visits = [axis for axis, stride in enumerate(store.strides) if not stride]
    rows = along(store.lookup.indices, visits) if store.lookup else Access(None, 0, (0,) * len(visits))
    if visits and (loop.ordered or loop.accumulates or not all(rows.strides)):
        return _in_turn(loop, visits, rows, guard)
    k = Kernel(guard)
    computation = Computation(k, loop.formula, loop.loads, loop.stores)
    with k.across(loop.shape):
        k.unravel("i", loop.shape, range(len(loop.shape)))
        _store(k, loop, computation.results())
    return [k.finish()]


def copy(source: Access, target: Access, shape: Sequence[Length], guard: Sequence[Access]) -> list[Launch]:
    return loop_launches(
        Loop(tuple(shape), trace(lambda x: [x], [source.dtype]), (source,), (target,)), guard
    )


def _in_turn(loop: Loop, visits: list[int], rows: Access, guard: Sequence[Access]) -> list[Launch]:
    """Sort the visits by row. Whichever threads have a row's first visit then make all of them, in order."""
    columns = [axis for axis in range(len(loop.shape)) if axis not in visits]
    visit_shape, row_shape = ([loop.shape[axis] for axis in axes] for axes in (visits, columns))
    launches, (keys, origins) = sort(rows, visit_shape, guard)
    k = Kernel(guard)
    computation, key = Computation(k, loop.formula, loop.loads, loop.stores), k.pointer(keys)
    k.add(f"const int64 visits = {k.size(visit_shape)}, width = {k.size(row_shape)};")
    with k.across(loop.shape):
        k.add("const int64 first = i / width;", f"if (first && {key}[first - 1] == {key}[first]) continue;")
        k.unravel("i % width", loop.shape, columns)
        with k.block(f"for (int64 j = first; j < visits && {key}[j] == {key}[first]; ++j)"):
            k.unravel(k.read(origins, ["j"]), loop.shape, visits)
            _store(k, loop, computation.results())
    return [*launches, k.finish()]


def _store(k: Kernel, loop: Loop, results: Sequence[str]) -> None:
    for store, result in zip(loop.stores, results, strict=True):
        value = scalars.operate("add", store.dtype, [k.read(store), result]) if loop.accumulates else result
        k.write(store, value)
