"""Putting recordings into `recorded.tar.xz`, beside those that it holds."""

import tarfile
import tempfile
from pathlib import Path

RECORDED = Path(__file__).parent / "recorded.tar.xz"


def unpack(folder):
    with tarfile.open(RECORDED) as archive:
        archive.extractall(folder, filter="data")


def record_all(models, record):
    """Calls `record(model, path)` for each of the models, which go by the names of their files."""
    with tempfile.TemporaryDirectory() as folder:
        unpack(folder)
        for name, model in models.items():
            record(model, Path(folder) / name)
        with tarfile.open(RECORDED, "w:xz") as archive:
            for path in sorted(Path(folder).iterdir(), key=lambda path: path.name.removeprefix("after_")):
                archive.add(path, path.name)
