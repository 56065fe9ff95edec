import pytest

from tests.interop.keras.archive import unpack
from tests.interop.keras.recordings import Recording


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    unpack(folder := tmp_path_factory.mktemp("keras"))
    return folder


@pytest.fixture
def recording(recorded, tmp_path):
    return lambda name: Recording(name, recorded, tmp_path)
