import pytest

from trainops.feeds import Source, read_feeds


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
    monkeypatch.setattr("trainops.feeds.files.MAP_FROM_BYTES", 1)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("trainops.memory._ALWAYS_FITS", 0)
    monkeypatch.setattr("trainops.memory.available_bytes", lambda: 1 << 20)
