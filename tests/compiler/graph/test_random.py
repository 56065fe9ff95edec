import math

import numpy as np
import pytest

import trainops
from tests.engines import ENGINES

COUNT = 200_000


def draws(ops, steps=1, seed=0, engine="native"):
    spec = trainops.load_spec({"seed": seed, "ops": ops, "outputs": list(ops)})
    return trainops.Run(spec, engine=engine).step(steps)


def distance_from(values, distribution):
    """The Kolmogorov-Smirnov statistic, scaled so that 1.95 is passed once in a thousand samples."""
    expected = np.vectorize(distribution)(np.sort(values.astype(float)))
    return abs(expected - np.arange(0.5, len(values)) / len(values)).max() * math.sqrt(len(values))


def normal(x):
    return (1 + math.erf(x / math.sqrt(2))) / 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("op", "distribution"),
    [
        ("RandomUniform", float),
        ("RandomStandardNormal", normal),
        ("TruncatedNormal", lambda x: (normal(x) - normal(-2)) / (normal(2) - normal(-2))),
    ],
)
def test_draws_follow_their_distribution(op, distribution, dtype):
    assert distance_from(draws({"x": f"{op}([{COUNT}], {dtype})"})[0]["x"], distribution) < 1.95


def test_draws_are_independent_across_neighbours_steps_names_calls_and_seeds():
    call = f"RandomUniform([{COUNT}])"
    first, second = draws({"a": call, "b": call, "pair": f"[{call}, {call}]"}, 2)
    samples = [
        first["a"],
        np.roll(first["a"], 1),
        second["a"],
        first["b"],
        *first["pair"],
        draws({"a": call}, seed=1)[0]["a"],
    ]
    assert abs(np.corrcoef(samples) - np.eye(len(samples))).max() < 4 / math.sqrt(COUNT)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_draw_depends_on_neither_the_engine_nor_the_other_entries(engine):
    call = "RandomUniform([1000])"
    crowded = draws({"before": call, "x": call}, 2, engine=engine)[1]["x"]
    np.testing.assert_array_equal(crowded, draws({"x": call}, 2)[1]["x"])
