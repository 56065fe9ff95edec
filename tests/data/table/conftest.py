import pytest

from tests.data.table.support import by_arrow


@pytest.fixture(params=["small", "arrow"])
def either_parser(request, monkeypatch):
    """A test runs as it is, and then with Arrow parsing a few rows at a time on several threads."""
    if request.param == "arrow":
        by_arrow(monkeypatch.setattr, 24)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, which has a cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TRAINOPS_CACHE", str(tmp_path / "cache"))
    return tmp_path
