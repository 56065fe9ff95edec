import math

import numpy as np
import pytest

import trainops
from tests.spec.support import load, records, values


@pytest.mark.parametrize(
    ("init", "mean", "deviation", "reach"),
    [
        ("{normal: 3}", 0, 3, math.inf),
        ("{uniform: [1, 5]}", 3, 4 / math.sqrt(12), 2),
        # A 3x3 filter from 40 channels to 60 has 360 inputs and 540 outputs.
        ("glorot_uniform", 0, math.sqrt(2 / 900), math.sqrt(6 / 900)),
        ("he_normal", 0, math.sqrt(2 / 360), 2.274 * math.sqrt(2 / 360)),
    ],
)
def test_random_inits(init, mean, deviation, reach):
    w = records(f"variables:\n  w: {{shape: [3, 3, 40, 60], init: {init}}}\noutputs: [w]")[0]["w"]
    assert w.mean() == pytest.approx(mean, abs=0.03 * deviation)
    assert w.std() == pytest.approx(deviation, rel=0.02)
    assert abs(w - mean).max() <= reach


def test_fixed_inits_and_computed_shapes():
    spec = """
        variables: {a: {shape: [n - 1, n]}, b: {shape: n, init: ones}, c: {shape: [n], init: 2.5}, d: c}
        feeds: {n: 2}
        outputs: [a, b, c, d]
    """
    assert values(spec) == [{"a": [[0, 0]], "b": [1, 1], "c": [2.5, 2.5], "d": [2.5, 2.5]}]


def test_draws_depend_on_seed_step_name_and_place_alone():
    spec = """
        variables: {w: {shape: [], init: {normal: 1}}, v: {shape: [], init: {normal: 1}}}
        ops:
          other: 0
          a: Pack([RandomUniform([]), RandomUniform([])])
          b: RandomUniform([])
        outputs: [w, v, a, b]
    """
    first, second = values(spec, 2)
    (reseeded,) = values(spec, settings={"seed": 1})
    drawn = [first["w"], first["v"], *first["a"], first["b"], second["b"], reseeded["b"], reseeded["w"]]
    assert len(set(drawn)) == len(drawn)
    changed = values(spec, settings={"ops.other": "RandomUniform([])"}, fetch=["other", "b"])
    assert changed[0]["b"] == first["b"]


def test_a_checkpoint_that_does_not_fit_is_described_in_full():
    np.savez("a.npz", **{"dense/kernel": np.zeros(2), "b": np.float32([0]), "c": np.float64(0)})
    spec = load("variables: {w: {key: dense/kernal}, b: {shape: [2]}, c: {dtype: float32}}")
    with pytest.raises(trainops.InputError) as caught:
        trainops.check(spec, restore="a.npz")
    assert str(caught.value).splitlines() == [
        "a.npz does not fit the spec:",
        "  'dense/kernal' is missing; did you mean 'dense/kernel'?",
        "  'b' is float32[1], not float32[2]",
        "  'c' is float64[], not float32[]",
        "Restore a file that has these, or start them with run-n --init-missing, and give each a shape.",
    ]
