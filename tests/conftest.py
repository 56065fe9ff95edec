import os
from contextlib import chdir

import pytest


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
