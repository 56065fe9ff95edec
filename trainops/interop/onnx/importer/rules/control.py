"""Branches and loops. Their subgraphs become functions of the spec."""

from collections.abc import Callable, Sequence
from typing import Any

from trainops.base.dtypes import BOOL, INT64
from trainops.interop.onnx.importer.algebra import layout
from trainops.interop.onnx.importer.algebra.arithmetic import cast, count_up, maximum, select
from trainops.interop.onnx.importer.algebra.layout import move_axis, pick, reshape, sliced
from trainops.interop.onnx.importer.algebra.lengths import as_dim, as_value, show
from trainops.interop.onnx.importer.algebra.patterns import number
from trainops.interop.onnx.importer.algebra.values import (
    Dim,
    Function,
    Span,
    Unsupported,
    Value,
    constant,
    current,
    enclose,
    leaf,
    make,
    output,
    sources,
)
from trainops.interop.onnx.importer.rules.table import Body, Item, rule

_MOST_UNROLLED = 1000
_UNBOUNDED = 2**31 - 1
_SIZED = ("index", "Where", "Reshape")


class _Irregular(Unsupported):
    """A loop whose passes differ in their shapes."""


def _tensors(items: Sequence[Item]) -> list[Value]:
    if len(found := [item for item in items if isinstance(item, Value)]) < len(items):
        raise _Irregular("it passes on a sequence, so its course must be known when importing")
    return found


def _outside(shape: Sequence[Dim], start: int) -> list["Dim | None"]:
    """A shape without the lengths that only a function, which starts at the value `start`, knows."""
    return [dim if isinstance(dim, int) or dim.number < start else None for dim in shape]


def _is_known_early(condition: Value, *, trust_feeds: bool) -> bool:
    """Whether it is made of numbers and lengths alone, or also of feeds that are one number."""
    return all(trust_feeds and x.op == "feed" and x.size == 1 for x in sources(condition))


def _branch(name: str, body: Body) -> tuple[Function, Value]:
    start = len(current().values)
    function = enclose(name, start, [], _tensors(body([])))
    return function, make("call", [function, *function.parameters], BOOL, ())


@rule()
def If(condition: Value, *, then_branch: Body, else_branch: Body) -> tuple[Item, ...]:
    if (truth := number(condition := reshape(condition, []))) is not None:
        return tuple((then_branch if truth else else_branch)([]))
    start = len(current().values)
    (first, chosen), (second, other) = _branch("Then", then_branch), _branch("Else", else_branch)
    types = []
    for a, b in zip(first.results, second.results, strict=True):
        if (a.rank, a.dtype) != (b.rank, b.dtype):
            raise Unsupported(f"its branches give {a.dtype}{show(a.shape)} and {b.dtype}{show(b.shape)}")
        types.append(
            (a.dtype, [x if x == y else None for x, y in zip(_outside(a.shape, start), b.shape, strict=True)])
        )
    paths = first.paths()
    # Choosing before step 1 spares the other branch, whose shapes may make no sense.
    if _is_known_early(condition, trust_feeds=any(None in shape for _, shape in types)):
        taken = make("choice", [chosen, condition, other], BOOL, ())
        return tuple(output(taken, path, *each) for path, each in zip(paths, types, strict=True))
    runs = make("when", [chosen, condition], BOOL, ()), make("when", [other, ~condition], BOOL, ())
    return tuple(
        make("Merge", [[output(run, path, *each) for run in runs]], *each)
        for path, each in zip(paths, types, strict=True)
    )


def _varies(length: Value, parameters: Sequence[Value]) -> bool:
    """Whether a length is computed from `parameters`, or is that of a slice whose bounds are."""
    deciding = [length]
    if length.op == "length":
        deciding = length.first.inputs()[length.first.op != "Where" :] if length.first.op in _SIZED else []
    return any(x in parameters for each in deciding for x in sources(each))


def scan(
    name: str,
    step: Callable[[list[Value], Value], Sequence[Value]],
    carries: Sequence[Value],
    xs: Value,
    **settings: Any,
) -> tuple[list[Value], list[Value]]:
    """The last carries, and a stack of each result of `step`: the new carries, and then any others."""
    start = len(current().values)
    parameters = [leaf("parameter", "state", x.dtype, x.shape) for x in carries]
    item = leaf("parameter", "item", xs.dtype, xs.shape[1:])
    results = step(parameters, item)
    for old, new in zip(carries, results, strict=False):
        pairs = zip(old.shape, new.shape, strict=False)
        if (old.rank, old.dtype) != (new.rank, new.dtype) or any(
            a != b and isinstance(a, int) and isinstance(b, int) for a, b in pairs
        ):
            raise _Irregular(f"a value that it carries changes from {show(old.shape)} to {show(new.shape)}")
    lengths = {dim for x in current().values[start:] for dim in x.shape if isinstance(dim, Value)}
    if any(_varies(dim, [*parameters, item]) for dim in lengths if dim.number >= start):
        raise _Irregular("its shapes differ from pass to pass, and its number of passes is not fixed")
    # Scan stacks its carries, so each other result is a carry that nothing reads.
    extras = results[len(carries) :]
    unread = [leaf("parameter", "unused", x.dtype, ()) for x in extras]
    function = enclose(name, start, [*parameters, *unread, item], results)
    firsts = [*carries, *(constant(0, x.dtype) for x in extras)]
    rest, several = function.parameters[len(firsts) + 1 :], len(firsts) > 1
    loop = make("Scan", [function, firsts if several else firsts[0], xs, *rest], BOOL, (), **settings)
    places = [f"[{i}]" * several for i in range(len(firsts))]
    shapes = [*(x.shape for x in carries), *(_outside(x.shape, start) for x in extras)]
    rows = list(zip(places, firsts, shapes, strict=True))
    lasts = [output(loop, f".last{place}", x.dtype, shape) for place, x, shape in rows[: len(carries)]]
    return lasts, [
        output(loop, f".output{place}", x.dtype, [xs.shape[0], *shape]) for place, x, shape in rows
    ]


@rule()
def Scan(
    *inputs: Value,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Value, ...]:
    def backwards(x: Value, i: int, directions: Sequence[int]) -> Value:
        return sliced(x, {0: Span(step=-1)}) if directions and directions[i] else x

    if None in inputs or not 0 < num_scan_inputs <= len(inputs):
        raise Unsupported("it needs opset 9 or later, and something to scan")
    carries, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    series = [
        backwards(move_axis(x, scan_input_axes[i] if scan_input_axes else 0, 0), i, scan_input_directions)
        for i, x in enumerate(scanned)
    ]

    def step(state: list[Value], item: Value) -> list[Value]:
        return _tensors(body([*state, *([item] if len(series) == 1 else [pick(x, 0, item) for x in series])]))

    lasts, stacks = scan(
        "ScanBody", step, carries, series[0] if len(series) == 1 else count_up(series[0].shape[0])
    )
    stacks = [backwards(x, i, scan_output_directions) for i, x in enumerate(stacks[len(carries) :])]
    return *lasts, *(
        move_axis(x, 0, scan_output_axes[i] if scan_output_axes else 0) for i, x in enumerate(stacks)
    )


@rule()
def Loop(
    count: Value | None = None, condition: Value | None = None, *carries: Item, body: Body
) -> tuple[Item, ...]:
    limit = _UNBOUNDED if count is None else as_dim(reshape(count, []))
    going = None if condition is None else reshape(condition, [])
    if isinstance(limit, int) and limit >= _UNBOUNDED:
        return _unrolled(body, limit, going, carries, "nothing bounds its number of passes")
    try:
        return _rolled(body, limit, going, _tensors(carries))
    except _Irregular as error:
        return _unrolled(body, limit, going, carries, str(error))


def _rolled(body: Body, limit: Dim, going: Value | None, carries: Sequence[Value]) -> tuple[Value, ...]:
    """Every pass runs, and those after the condition has failed change nothing."""
    passes = count_up(limit if as_value(limit).is_natural else as_dim(maximum(limit, 0)))
    conditions: list[Value] = []

    def always(state: list[Value], i: Value) -> list[Value]:
        i.is_natural = True
        again, *results = _tensors(body([i, constant(True), *state]))
        conditions.append(reshape(again, []))
        return results

    def until(state: list[Value], i: Value) -> list[Value]:
        running, done, *old = state
        new = always(old, i)
        kept = [select(running, a, b) for a, b in zip(new, old, strict=False)]
        return [running & conditions[-1], done + cast(running, INT64), *kept, *new[len(old) :]]

    lasts, stacks = scan("LoopBody", always, carries, passes)
    if going is None or number(going) == number(conditions[0]) == 1:
        return *lasts, *stacks[len(carries) :]
    (_, done, *lasts), stacks = scan("LoopBody", until, [going, as_value(0), *carries], passes)
    return *lasts, *(sliced(x, {0: Span(stop=done)}) for x in stacks[2 + len(carries) :])


def _unrolled(
    body: Body, limit: Dim, going: Value | None, carries: Sequence[Item], why: str
) -> tuple[Item, ...]:
    rows: list[list[Value]] = []
    while True:
        truth = 1 if going is None else number(going)
        if isinstance(limit, Value) or truth is None or len(rows) > _MOST_UNROLLED:
            raise Unsupported(why)
        if not truth or len(rows) >= limit:
            return *carries, *(layout.stack(column) for column in zip(*rows, strict=True))
        again, *results = body([as_value(len(rows)), constant(True), *carries])
        going, carries = (
            going if going is None else reshape(_tensors([again])[0], []),
            results[: len(carries)],
        )
        rows.append(_tensors(results[len(carries) :]))
