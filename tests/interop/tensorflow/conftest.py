import functools

import pytest

from tests.interop.tensorflow.recordings import Recording


@pytest.fixture
def recording(tmp_path):
    return functools.partial(Recording, folder=tmp_path)
