"""Engines run plans. `numpy` is the complete reference; the others fall back on it or refuse."""

import importlib
from collections.abc import Collection, Mapping, Sequence

from trainops.base.dtypes import Array, DType
from trainops.base.machine import allowed_cores, usable_cores
from trainops.compiler.engine.program import Program, StepFailure
from trainops.compiler.plan.instructions import Plan
from trainops.errors import InputError, did_you_mean

_PROGRAMS = {
    "cuda": ("trainops.compiler.engine.cuda.program", "CudaProgram"),
    "native": ("trainops.compiler.engine.native.program", "NativeProgram"),
    "numpy": ("trainops.compiler.engine.interpreter", "NumpyProgram"),
}

__all__ = ["Program", "StepFailure", "load_program"]


def load_program(
    engine: str,
    plans: Sequence[Plan],
    arrays: Mapping[str, Array],
    ticks: DType,
    threads: int | None = None,
    fixed: Collection[str] = (),
) -> Program:
    """Bind plans to named arrays, and to the fields of `ticks`, on the named engine."""
    if engine not in _PROGRAMS:
        raise InputError(f"unknown engine '{engine}'{did_you_mean(engine, _PROGRAMS)}")
    if threads is not None and threads < 1:
        raise InputError(f"the number of threads must be at least 1, not {threads}")
    # Threads beyond the cores only wait for one another, and BLAS would not notice a quota by itself.
    if threads is not None or usable_cores() < len(allowed_cores()):
        threads = min(threads or usable_cores(), usable_cores())
    module, name = _PROGRAMS[engine]
    kind: type[Program] = getattr(importlib.import_module(module), name)
    return kind([kind.adapted(plan, arrays, threads, fixed) for plan in plans], arrays, ticks, threads)
