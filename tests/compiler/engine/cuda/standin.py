"""A stand-in for the part of CuPy that the engine uses, which runs the generated CUDA C through g++.

It keeps the rules that the real thing enforces. It cannot show true concurrency, or
cuBLAS's own order of summation.
"""

import ctypes
import functools
import itertools
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np

_KERNEL = re.compile(r"void __launch_bounds__\(\d+\) (\w+)\((.*?)\) \{\n(.*?)^\}", re.DOTALL | re.MULTILINE)
_PTX = {
    'asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits))': "x = __builtin_bit_cast(_Float16, bits)",
    'asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x))': "bits = __builtin_bit_cast(uint16, (_Float16)x)",
}
_COMPILE = "g++ -std=c++20 -O0 -pipe -w -shared -fPIC -ffp-contract=off -U_FORTIFY_SOURCE -x c++ -"
_TO_DEVICE, _TO_HOST = 1, 2
_FENCE = 4096
_UNSET = 0xA5


def _bytes_at(address, count):
    return np.frombuffer((ctypes.c_char * count).from_address(address), np.uint8)


class Gpu:
    """`cupy` is the module to import. `log` lists what was asked of the device, in order."""

    def __init__(self, folder):
        self.log, self.sources = [], []
        self.free = 1 << 30
        self._folder, self._allocations, self._turns = folder, [], itertools.cycle([False, True])
        self.current = None
        runtime = SimpleNamespace(
            getDeviceCount=lambda: 1,
            memGetInfo=lambda: (self.free, self.free),
            memcpyAsync=self._copy,
            memsetAsync=lambda address, value, count, stream: self._within(address, count).fill(value),
            memcpyHostToDevice=_TO_DEVICE,
            memcpyDeviceToHost=_TO_HOST,
        )
        cublas = SimpleNamespace(
            CUBLAS_OP_N=0,
            CUBLAS_OP_T=1,
            CUBLAS_DEFAULT_MATH=0,
            setMathMode=lambda handle, mode: None,
            sgemmStridedBatched=functools.partial(self._gemm, np.dtype(np.float32)),
            dgemmStridedBatched=functools.partial(self._gemm, np.dtype(np.float64)),
        )
        nvrtc = SimpleNamespace(
            getVersion=lambda: (13, 0),
            createProgram=lambda source, name, headers, include_names: source,
            compileProgram=lambda source, options: self.sources.append(source),
            getCUBIN=self._compile,
            destroyProgram=lambda source: None,
        )
        cuda = SimpleNamespace(
            runtime=runtime,
            cublas=cublas,
            get_cublas_handle=lambda: 1,
            nvrtc=nvrtc,
            Device=lambda: SimpleNamespace(compute_capability="90"),
            Memory=self._allocate,
            Module=functools.partial(_Module, self),
            Stream=functools.partial(_Stream, self),
        )
        self.cupy = SimpleNamespace(cuda=cuda)

    def _allocate(self, count):
        block = np.full(count + 2 * _FENCE, _UNSET, np.uint8)
        start = _FENCE - block.ctypes.data % 256
        self._allocations.append((block, start, count))
        return SimpleNamespace(ptr=block.ctypes.data + start)

    def _within(self, address, count):
        starts = ((block.ctypes.data + start, size) for block, start, size in self._allocations)
        assert any(first <= address and address + count <= first + size for first, size in starts)
        return _bytes_at(address, count)

    def check_fences(self):
        for block, start, count in self._allocations:
            assert (block[:start] == _UNSET).all() and (block[start + count :] == _UNSET).all()

    def _copy(self, target, source, count, direction, stream):
        self.log.append("copy")
        self._within({_TO_DEVICE: target, _TO_HOST: source}[direction], count)
        ctypes.memmove(target, source, count)

    def _compile(self, source):
        for instruction, equivalent in _PTX.items():
            source = source.replace(instruction, equivalent)
        parts = [Path(__file__).with_suffix(".h").read_text(), source]
        for name, parameters, body in _KERNEL.findall(source):
            casts = (f"({each.split()[0]})args[{i}]" for i, each in enumerate(parameters.split(", ")))
            parts += [
                f'extern "C" void call_{name}(void** args) {{ {name}({", ".join(casts)}); }}',
                f"int arity_{name} = {parameters.count('*')};",
                f"int barriers_{name} = {body.count('__syncthreads')};",
            ]
        path = self._folder / f"module{len(self.sources)}.so"
        subprocess.run([*_COMPILE.split(), "-o", path], input="\n".join(parts).encode(), check=True)
        return bytes(path)

    def launch(self, library, name, blocks, threads, arguments):
        arity, barriers = (ctypes.c_int.in_dll(library, f"{x}_{name}").value for x in ("arity", "barriers"))
        assert len(arguments) == arity and 0 < blocks < 1 << 31 and 0 < threads <= 1024
        pointers = (ctypes.c_void_p * arity)(*map(int, arguments))
        code = getattr(library, f"call_{name}")
        met = library.launch(code, pointers, blocks, threads, bool(barriers), next(self._turns))
        assert met, f"only some threads of {name} reached a barrier"

    def _gemm(self, dtype, handle, turn_a, turn_b, m, n, k, alpha, *rest):
        """C = alpha op(A) op(B) + beta C, on matrices stored by columns."""
        assert self.current and self.current.captured is None, "cuBLAS needs a stream that is not capturing"
        self.log.append("gemm")
        a, b, beta, c, batch = rest[:3], rest[3:6], rest[6], rest[7:10], rest[10]

        def matrices(address, leading, step, rows, columns, turned=False):
            rows, columns = (columns, rows) if turned else (rows, columns)
            assert leading >= rows > 0 and step >= 0
            count = (batch - 1) * step + (columns - 1) * leading + rows
            strides = [n * dtype.itemsize for n in (step, 1, leading)]
            memory = self._within(address, count * dtype.itemsize)
            stored = np.ndarray((batch, rows, columns), dtype, memory, 0, strides)
            return stored.swapaxes(1, 2) if turned else stored

        assert [_bytes_at(x, dtype.itemsize).view(dtype)[0] for x in (alpha, beta)] == [1, 0]
        with np.errstate(all="ignore"):
            matrices(*c, m, n)[...] = matrices(*a, m, k, turn_a) @ matrices(*b, k, n, turn_b)


class _Module:
    def __init__(self, gpu):
        self._gpu = gpu

    def load(self, binary):
        self._library = ctypes.CDLL(binary.decode())
        self._library.launch.restype = ctypes.c_bool

    def get_function(self, name):
        def function(grid, block, args, shared_mem, stream):
            run = functools.partial(self._gpu.launch, self._library, name, *grid, *block, args)
            if stream.captured is None:
                self._gpu.log.append("kernel")
                run()
            else:
                stream.captured.append(run)

        return function


class _Stream:
    ptr = 1

    def __init__(self, gpu, non_blocking):
        self._gpu, self.captured = gpu, None

    def __enter__(self):
        self._gpu.current = self

    def __exit__(self, *exception):
        self._gpu.current = None

    def synchronize(self):
        assert self.captured is None
        self._gpu.log.append("wait")

    def begin_capture(self):
        self.captured = []

    def end_capture(self):
        kernels, self.captured = self.captured, None

        def launch(stream):
            self._gpu.log.append("graph")
            for kernel in kernels:
                kernel()

        return SimpleNamespace(launch=launch)
