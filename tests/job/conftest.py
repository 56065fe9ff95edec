import numpy as np
import pytest

from tests.job.support import COUNTER, MODEL, model_data, write_spec


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working directory, with `model.yaml`, its data, and `counter.yaml`."""
    monkeypatch.chdir(tmp_path)
    write_spec("model.yaml", MODEL)
    write_spec("counter.yaml", COUNTER)
    np.savez("data.npz", **model_data())
    return tmp_path
