"""All that the engine asks of CuPy: memory, NVRTC, launches, graphs and cuBLAS, on one stream."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from trainops.base.dtypes import FLOAT32, Array
from trainops.base.memory import format_bytes
from trainops.compiler.engine.cuda.kernel import THREADS
from trainops.compiler.engine.cuda.products import Gemm
from trainops.errors import InputError, RunError, import_extra

Action: TypeAlias = Callable[[], object]
"""Puts work on the stream, and returns without waiting for it."""

OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")
_OLDEST_CAPABILITY = 75  # Turing. CUDA 13 compiles for nothing older.


@contextmanager
def reporting_faults() -> Iterator[None]:
    """CuPy raises the errors of the driver, the runtime and cuBLAS as kinds of RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        raise RunError(f"the GPU failed: {error}") from None


def compiled(nvrtc: Any, source: str, architecture: str) -> bytes:
    """CuPy's own RawModule would add -ftz=true, which turns every float32 subnormal into zero."""
    program = nvrtc.createProgram(source, "trainops.cu", (), ())
    try:
        nvrtc.compileProgram(program, (*OPTIONS, f"-arch=sm_{architecture}"))
        return bytes(nvrtc.getCUBIN(program))
    except RuntimeError:
        raise InputError(f"NVRTC cannot compile for this GPU:\n{nvrtc.getProgramLog(program)}") from None
    finally:
        nvrtc.destroyProgram(program)


class Device:
    """The first visible GPU. What it allocates and compiles lasts as long as it does."""

    def __init__(self) -> None:
        self._cuda = cuda = import_extra("cupy", "cuda", "--engine cuda").cuda
        self._kept: list[object] = []
        try:
            cuda.runtime.getDeviceCount()
            capability = int(cuda.Device().compute_capability)
            self._stream = cuda.Stream(non_blocking=True)
        except RuntimeError as error:
            raise InputError(
                f"--engine cuda found no usable GPU ({error}).\n"
                "It needs an NVIDIA GPU with a driver for CUDA 13. Use --engine native to run on the CPU."
            ) from None
        if capability < _OLDEST_CAPABILITY:
            raise InputError(
                f"--engine cuda needs a GPU of compute capability {_OLDEST_CAPABILITY / 10} or later, "
                f"and this one has {capability / 10}. Use --engine native to run on the CPU."
            )
        try:
            cuda.nvrtc.getVersion()
            self._blas = cuda.cublas
        except (ImportError, RuntimeError) as error:
            raise InputError(
                f"--engine cuda needs NVRTC and cuBLAS ({str(error).splitlines()[0]}).\n"
                'Install them from the trainops source folder: pip install ".[cuda]"'
            ) from None

    def allocate(self, nbytes: int) -> int:
        """The address of this many zeros."""
        runtime = self._cuda.runtime
        if nbytes > (free := runtime.memGetInfo()[0]):
            raise InputError(
                f"this run needs {format_bytes(nbytes)} of GPU memory, and {format_bytes(free)} is free"
            )
        self._kept.append(memory := self._cuda.Memory(nbytes))
        runtime.memsetAsync(memory.ptr, 0, nbytes, self._stream.ptr)
        return int(memory.ptr)

    def write(self, address: int, array: Array) -> None:
        self._copy(address, array.ctypes.data, array.nbytes, self._cuda.runtime.memcpyHostToDevice)

    def read(self, address: int, array: Array) -> None:
        self._copy(array.ctypes.data, address, array.nbytes, self._cuda.runtime.memcpyDeviceToHost)

    def _copy(self, target: int, source: int, nbytes: int, direction: int) -> None:
        if nbytes:
            self._cuda.runtime.memcpyAsync(target, source, nbytes, direction, self._stream.ptr)
            self.wait()

    def wait(self) -> None:
        self._stream.synchronize()

    def compile(self, source: str) -> Any:
        module = self._cuda.Module()
        module.load(compiled(self._cuda.nvrtc, source, self._cuda.Device().compute_capability))
        return module

    def kernel(self, module: Any, name: str, blocks: int, addresses: Sequence[int]) -> Action:
        arguments = tuple(map(np.uint64, addresses))
        return functools.partial(module.get_function(name), (blocks,), (THREADS,), arguments, 0, self._stream)

    def graph(self, kernels: Sequence[Action]) -> Action:
        """These kernels as a single launch. CuPy does not let a graph hold cuBLAS calls."""
        self._stream.begin_capture()
        try:
            for kernel in kernels:
                kernel()
        finally:
            graph = self._stream.end_capture()
        return functools.partial(graph.launch, self._stream)

    def product(self, gemm: Gemm, addresses: Sequence[int]) -> Action:
        """cuBLAS takes matrices by columns, so it is asked for the transpose: out' = b' @ a'."""
        blas, stream, dtype = self._blas, self._stream, gemm.out.first.dtype
        handle = self._cuda.get_cublas_handle()
        blas.setMathMode(handle, blas.CUBLAS_DEFAULT_MATH)  # Full precision: no TF32.
        function = blas.sgemmStridedBatched if dtype == FLOAT32 else blas.dgemmStridedBatched
        self._kept += (one := np.ones(1, dtype), zero := np.zeros(1, dtype))
        a, b, out = (
            (address, x.leading, x.step)
            for address, x in zip(addresses, (gemm.a, gemm.b, gemm.out), strict=True)
        )
        turns = (blas.CUBLAS_OP_T if x.transposed else blas.CUBLAS_OP_N for x in (gemm.b, gemm.a))
        sizes = (gemm.n, gemm.m, gemm.k)
        arguments = (handle, *turns, *sizes, one.ctypes.data, *b, *a, zero.ctypes.data, *out, gemm.batch)

        def multiply() -> None:
            with stream:
                function(*arguments)

        return multiply
