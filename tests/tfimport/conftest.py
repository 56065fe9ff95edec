import functools

import pytest

from tests.tfimport.recordings import Recording


@pytest.fixture
def recording(tmp_path):
    return functools.partial(Recording, folder=tmp_path)
