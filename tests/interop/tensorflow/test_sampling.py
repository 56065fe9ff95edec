"""The candidate samplers draw from TensorFlow's distributions."""

import numpy as np
import pytest

import trainops
from tests.interop.tensorflow.recordings import RECORDED

ANSWERS = np.load(RECORDED / "ops.npz")
SAMPLERS = ["UniformCandidateSampler", "LogUniformCandidateSampler"]
STEPS = 2000


def draws(name, unique, steps=STEPS, engine="native"):
    outputs = {"sampled": "s", "true": "s.true_expected_count", "own": "s.sampled_expected_count"}
    spec = {"ops": {"s": f"{name}(Range(0, 12)[:, null], 1, 5, {unique}, 12)"}, "outputs": outputs}
    records = trainops.Run(trainops.load_spec(spec), engine=engine).step(steps)
    return [np.array([record[output] for record in records]) for output in outputs]


def assert_frequencies(sampled, expected):
    """Within four standard errors."""
    frequencies = np.bincount(sampled.ravel(), minlength=12) / STEPS
    assert (np.abs(frequencies - expected) < 4 * np.sqrt(expected / STEPS)).all()


@pytest.mark.parametrize("name", SAMPLERS)
def test_with_repeats(name):
    sampled, true, _ = draws(name, "false")
    np.testing.assert_allclose(true[0], ANSWERS[f"{name}/expected"], rtol=1e-6)
    assert_frequencies(sampled, ANSWERS[f"{name}/expected"][:, 0])


@pytest.mark.parametrize("name", SAMPLERS)
def test_distinct(name):
    sampled, true, own = draws(name, "true")
    assert all(len(set(row)) == 5 for row in sampled)
    assert_frequencies(sampled, ANSWERS[f"{name}/chosen"])
    np.testing.assert_array_equal(own, np.take_along_axis(true[..., 0], sampled, 1))
    error = np.abs(true.mean(0, float) - ANSWERS[f"{name}/mean_expected"])
    assert (error < 4 * true.std(0) / np.sqrt(STEPS)).all()


def test_engines_draw_alike():
    ours, theirs = (draws(SAMPLERS[1], "true", 3, engine)[0] for engine in ("numpy", "native"))
    np.testing.assert_array_equal(ours, theirs)
