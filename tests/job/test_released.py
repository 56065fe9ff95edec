"""A job that the first release began ends as that release would have ended it."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.job.released.record import HERE, LAST, SAVED_AT, SUFFIXES
from tests.job.support import records, run_n, tensors


def contents(path):
    """Everything in a checkpoint or in records, by name. Notes are left out."""
    if path.suffix == ".h5":
        return {key: value for key, value in tensors(path).items() if not isinstance(value, bytes)}
    text = path.read_text()
    rows = records(text) if path.suffix == ".jsonl" else csv.DictReader(text.splitlines())
    return {(i, name): np.float64(x) for i, row in enumerate(rows) for name, x in row.items() if x != ""}


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("ending", "engine"), [("stopped", "native"), ("killed", "numpy")])
def test_its_directory_and_records_resume(ending, engine, suffix):
    shutil.copytree(HERE / "recorded" / ending, ".", dirs_exist_ok=True)
    for name in ("model.yaml", "rows.csv"):
        shutil.copy(HERE / name, ".")
    said = run_n(
        f"model.yaml --until {LAST} --checkpoint-dir run --out out.{suffix} --engine {engine}"
    ).stderr
    assert said.splitlines() == [
        f"resuming from run/step-{SAVED_AT:09}.h5 at step {SAVED_AT}",
        f"saved step {LAST} to run/step-{LAST:09}.h5",
    ]
    for path in (Path(f"out.{suffix}"), Path(f"run/step-{LAST:09}.h5")):
        found, expected = contents(path), contents(HERE / "recorded/undisturbed" / path)
        assert found.keys() == expected.keys()
        for key, value in expected.items():
            np.testing.assert_allclose(found[key], value, rtol=1e-11, err_msg=str(key), strict=True)
