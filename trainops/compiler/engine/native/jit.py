"""The only module that touches llvmlite: IR text in, addresses of machine code out.

Object code is cached on disk, under a key that covers the sources, the compiler and the CPU.
"""

import functools
import pickle
import threading
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm
import numpy as np
import xxhash

from trainops.base import cache
from trainops.compiler.engine.native.assembly import Function

# Enough to make registers of cells and share addresses. Kernels come already vectorised.
_PASSES = ("sroa", "simplify_cfg")
_KIND = "kernels"
_WRITERS = ("base", "compiler/scalar", "compiler/plan", "compiler/engine/native")


class Target(NamedTuple):
    vector_bytes: int
    registers: int
    converts_float16: bool
    pause: str


class Source(NamedTuple):
    """A function that `write(*settings)` gives. Equal sources are compiled once in a process."""

    write: Callable[..., Function]
    settings: tuple[Hashable, ...] = ()


_compiled: dict[Source, int] = {}
_lock = threading.Lock()


@functools.cache
def _features() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        return llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system; the CPU's name still implies them.
        return llvm.FeatureMap()


@functools.cache
def target() -> Target:
    features, triple = _features(), llvm.get_process_triple()
    if triple.startswith("x86_64"):
        width = 64 if features.get("avx512vl") else 32 if features.get("avx") else 16
        return Target(width, 32 if width == 64 else 16, bool(features.get("f16c")), "llvm.x86.sse2.pause")
    arm = triple.startswith(("aarch64", "arm64"))
    return Target(16, 32 if arm else 16, arm, "llvm.donothing")


def compile_all(sources: Iterable[Source]) -> dict[Source, int]:
    """The address of each source's code. New ones go through LLVM together, which is quickest."""
    wanted = list(dict.fromkeys(sources))
    with _lock:
        if new := [source for source in wanted if source not in _compiled]:
            key = cache.key_of(_compiler(), _machine_settings(), target(), _digest(pickle.dumps(new)))
            if not (code := bytes(cache.fetch(_KIND, key, own=True) or b"")):
                cache.store(_KIND, key, code := _compile([source.write(*source.settings) for source in new]))
            _compiled.update(zip(new, _load(code, len(new)), strict=True))
        return {source: _compiled[source] for source in wanted}


def _digest(data: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data)


@functools.cache
def _compiler() -> tuple[object, ...]:
    """All the code that has a say in what a source is compiled into."""
    root = Path(__file__).parents[3]
    files = (path for part in _WRITERS for path in sorted((root / part).rglob("*.py")))
    versions = llvmlite.__version__, llvm.llvm_version_info, np.__version__
    return *versions, *(_digest(path.read_bytes()) for path in files)


def _machine_settings() -> tuple[str, str, str]:
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), _features().flatten()


def _machine() -> Any:
    triple, cpu, features = _machine_settings()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=1, jit=True)


def _compile(functions: list[Function]) -> bytes:
    """An object file."""
    declarations = sorted(set().union(*(function.declarations for function in functions)))
    text = [function.text(f"kernel{i}") for i, function in enumerate(functions)]
    machine, module = _machine(), llvm.parse_assembly("\n".join([*declarations, *text]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))


def _load(code: bytes, count: int) -> list[int]:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    addresses = [engine.get_function_address(f"kernel{i}") for i in range(count)]
    engine.detach()  # Worker threads may be in this code when the interpreter exits, so it is never freed.
    return addresses
