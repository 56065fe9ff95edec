import gc
import os
from contextlib import chdir

import pytest

# The workers fill the cores already, and idle BLAS threads spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    """As in the command, Python seldom looks for garbage, and never among what is loaded by now."""
    gc.freeze()
    gc.set_threshold(200_000)


@pytest.fixture(autouse=True)
def _the_same_draws():
    """What a test draws does not depend on which tests its worker ran before it."""
    from tests.reference.case import Draws

    Draws.rewind()


@pytest.fixture(scope="session", autouse=True)
def _temporary_cache(tmp_path_factory):
    """No test reads or fills the user's own cache. The processes that tests start inherit this one."""
    os.environ["TRAINOPS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("TRAINOPS_CACHE_GB", None)


@pytest.fixture(scope="session", autouse=True)
def _outside_the_repository(tmp_path_factory):
    """A test that has no folder of its own writes to a temporary one."""
    with chdir(tmp_path_factory.mktemp("cwd")):
        yield
