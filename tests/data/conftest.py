import pytest

from trainops.data import read_feeds
from trainops.spec.source import Source


@pytest.fixture
def read(tmp_path):
    """Write text or bytes to a file and read it back as one feed."""

    def write_and_read(content, name="t.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_feeds({"x": Source(path, **settings)})["x"]

    return write_and_read


@pytest.fixture
def mapping_everything(monkeypatch):
    monkeypatch.setattr("trainops.data.files.MAP_FROM_BYTES", 1)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("trainops.base.memory._ALWAYS_FITS", 0)
    monkeypatch.setattr("trainops.base.memory.available_bytes", lambda: 1 << 20)
