"""The engines, as pytest parameters: `@pytest.mark.parametrize("engine", ENGINES)`."""

import importlib.util

import pytest


def _has_gpu():
    if importlib.util.find_spec("cupy") is None:
        return False
    import cupy

    try:
        return cupy.cuda.runtime.getDeviceCount() > 0
    except cupy.cuda.runtime.CUDARuntimeError:
        return False


needs_gpu = pytest.mark.skipif(not _has_gpu(), reason="needs CuPy and a GPU")

ENGINES = ["numpy", "native", pytest.param("cuda", marks=needs_gpu)]
