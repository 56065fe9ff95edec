"""Loading and running specs that are written out in a test."""

import textwrap
from pathlib import Path

import pytest

import trainops


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(text, **overrides):
    Path("s.yaml").write_text(textwrap.dedent(text).lstrip("\n"), "utf-8")
    return trainops.load_spec("s.yaml", **overrides)


def records(text, n=1, *, engine="numpy", restore=None, init_missing=False, **overrides):
    spec = load(text, **overrides)
    with trainops.Run(spec, engine=engine, restore=restore, init_missing=init_missing) as run:
        return [{k: v for k, v in record.items() if k != "step"} for record in run.step(n)]


def values(text, n=1, **options):
    """Each step's outputs, as plain Python values."""
    return [{name: x.tolist() for name, x in record.items()} for record in records(text, n, **options)]


def refusal(text, **overrides):
    """The message with which a spec is refused before step 1."""
    with pytest.raises(trainops.InputError) as caught:
        trainops.check(load(text, **overrides))
    return str(caught.value)
