"""Imported graphs train as TensorFlow did."""

import numpy as np
import pytest

import trainops
from tests.interop.tensorflow.recordings import RECORDED
from trainops.checkpoint import open_checkpoint

TRAINED = sorted({path.stem for path in RECORDED.glob("*.zip")} - {"unsupported_ref", "saved_models"})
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
    imported, exact = graph.imported(), name.startswith(("exact_types", "races"))
    with trainops.Run(graph.loaded(imported), restore=graph.save, engine=engine) as run:
        records = run.step(graph.case["steps"])
        run.save(graph.folder / "end.h5")
    for output, expected in zip(imported.outputs, graph.arrays("fetch").values(), strict=False):
        assert_close(np.array([record[output] for record in records]), expected, output, exact=exact)
    with open_checkpoint(graph.folder / "end.h5") as end:
        for key, expected in graph.arrays("variable").items():
            assert_close(end.read(key), expected, key, exact=exact)


def test_a_branch_may_change_the_variable_that_chose_it(recording):
    """TensorFlow's own result depends on timing here."""
    graph = recording("unsupported_ref")
    graph.imported(targets=["toggle/Merge"], fetch=[])
    with trainops.Run(trainops.load_spec(graph.spec), restore=graph.save, engine="numpy") as run:
        run.step(3)
        assert run.read("w") == pytest.approx(graph.arrays("variable")["w"] + 1 + 10 + 1)
