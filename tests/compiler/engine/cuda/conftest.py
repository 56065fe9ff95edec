import shutil
import sys

import pytest

from tests.compiler.engine.cuda.standin import Gpu
from tests.engines import needs_gpu


@pytest.fixture
def standin(monkeypatch, tmp_path_factory):
    """Makes `--engine cuda` run on the CPU."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("needs g++ on Linux")
    gpu = Gpu(tmp_path_factory.mktemp("standin"))
    monkeypatch.setitem(sys.modules, "cupy", gpu.cupy)
    yield gpu
    gpu.check_fences()


@pytest.fixture(params=["standin", pytest.param("gpu", marks=needs_gpu)])
def device(request):
    """Runs a test on the stand-in, and again on a GPU where there is one."""
    if request.param == "standin":
        request.getfixturevalue("standin")
