"""Reports, which steps append to a journal on the device for the host to read after many of them.

An entry holds copies of its details, because later steps, and cuBLAS even after a failure, reuse scratch.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trainops.base.dtypes import INT64, Array, DType
from trainops.compiler.engine.cuda.kernel import THREADS, Kernel, Launch, Status, capacity
from trainops.compiler.engine.cuda.scalars import memory_type
from trainops.compiler.plan.instructions import Access, Buffer, Plan, Report

_WARNING_BYTES = 1 << 20


class Logged(NamedTuple):
    """The report at `position` in the plan of the step that followed `completed` others."""

    completed: int
    position: int
    details: list[Array]


def _layout(report: Report) -> DType:
    """Details are packed at the lengths that they had, and each has room for its bound."""
    fields: list[tuple[str, DType, tuple[int, ...]]] = [("completed", INT64, ()), ("position", INT64, ())]
    for i, (access, shape) in enumerate(report.details):
        fields += [(f"shape{i}", INT64, (len(shape),)), (f"values{i}", access.dtype, (capacity(shape),))]
    return np.dtype(fields, align=True)


class Journal:
    """It has room for the warnings of `most_steps` steps, and then one error."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._plans = plans
        warnings = error = 0
        for plan in plans:
            runs = Counter(plan.stretches())
            works = ((plan.instructions[i].work, times) for stretch, times in runs.items() for i in stretch)
            reports = {work: times for work, times in works if isinstance(work, Report)}
            warnings = max(
                warnings, sum(_layout(x).itemsize * n for x, n in reports.items() if not x.alert.error)
            )
            error = max([error, *(_layout(x).itemsize for x in reports if x.alert.error)])
        self.most_steps = max(1, _WARNING_BYTES // max(warnings, 1))
        self.buffer = Buffer(np.dtype(np.uint8), warnings * self.most_steps + error)

    def launch(self, report: Report, position: int, guard: Sequence[Access]) -> Launch:
        k, layout = Kernel(guard), _layout(report)
        k.add(f"uint8* entry = {k.pointer(Access(self.buffer))} + {k.status(Status.LOGGED)};")

        def field(name: str, dtype: DType = INT64) -> str:
            assert layout.fields
            return f"(({memory_type(dtype)}*)(entry + {layout.fields[name][1]}))"

        for i, (access, shape) in enumerate(report.details):
            with k.block(f"for (int64 i = threadIdx.x; i < {k.size(shape)}; i += {THREADS})"):
                k.unravel("i", shape, range(len(shape)))
                k.add(f"{field(f'values{i}', access.dtype)}[i] = {k.element(access)};")
        # Every thread has read the status before one of them changes it.
        k.add("__syncthreads();")
        with k.block("if (threadIdx.x == 0)"):
            for i, (_, shape) in enumerate(report.details):
                k.add(*(f"{field(f'shape{i}')}[{axis}] = {k.length(n)};" for axis, n in enumerate(shape)))
            k.add(
                f"*{field('completed')} = {k.status(Status.BEGUN)} - 1;",
                f"*{field('position')} = {position};",
                f"{k.status(Status.LOGGED)} += {layout.itemsize};",
                f"{k.status(Status.FAILED)} = {int(report.alert.error is not None)};",
            )
        return k.finish()

    def entries(self, logged: Array, ticks: Array) -> Iterator[Logged]:
        """Decode the bytes that steps with these ticks have logged."""
        while len(logged):
            completed, position = logged[: 2 * INT64.itemsize].view(INT64).tolist()
            report = self._plans[ticks["plan"][completed]].instructions[position].work
            assert isinstance(report, Report)
            layout = _layout(report)
            entry, logged = logged[: layout.itemsize].view(layout)[0], logged[layout.itemsize :]
            shapes = [entry[f"shape{i}"].tolist() for i in range(len(report.details))]
            details = [
                entry[f"values{i}"][: capacity(shape)].reshape(shape) for i, shape in enumerate(shapes)
            ]
            yield Logged(completed, position, details)
