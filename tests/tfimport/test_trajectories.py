"""Imported graphs train as TensorFlow did."""

import numpy as np
import pytest

import trainops
from tests.tfimport.recordings import RECORDED

TRAINED = sorted(path.stem for path in RECORDED.glob("*.zip") if not path.stem.startswith("unsupported"))
# Compiling takes longer than these steps do, so only a few graphs go through it.
COMPILED = ["conditions_v2", "embeddings_ref", "exact_types_ref", "replicas_ref"]
ROUNDING = {"float32": 1e-5, "float64": 1e-12}


def assert_close(actual, expected, what, *, exact):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    tolerance = 0 if exact else ROUNDING.get(expected.dtype.name, 0) * np.abs(expected).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=what)


@pytest.mark.parametrize(
    ("name", "engine"), [*((name, "numpy") for name in TRAINED), *((name, "native") for name in COMPILED)]
)
def test_follows_tensorflow(recording, name, engine):
    graph = recording(name)
    imported, exact = graph.imported(), name.startswith(("exact_types", "races", "toggle"))
    with trainops.Run(graph.loaded(imported), restore=graph.save, engine=engine) as run:
        records = run.step(graph.case["steps"])
        reached = {key: run.read(name) for name, key in imported.variables.items()}
    for output, expected in zip(imported.outputs, graph.arrays("fetch").values(), strict=False):
        assert_close(np.array([record[output] for record in records]), expected, output, exact=exact)
    for key, expected in graph.arrays("variable").items():
        assert_close(reached[key], expected, key, exact=exact)
