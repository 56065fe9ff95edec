"""Clipping and accumulation, on gradients at the ends of each float type's range."""

import numpy as np
import pytest

from tests.ops.support import on_both_engines, start
from trainops.base.dtypes import named


def trained(engine, gradient, dtype, steps=1, *, sparse=False, **settings):
    """A variable of zeros after plain descent on a constant gradient."""
    loss = f"Sum({'w[[0, 1]]' if sparse else 'w'} * g)"
    run = start(
        engine,
        variables={"w": {"shape": [2], "dtype": dtype}},
        feeds={"g": {"value": gradient, "dtype": dtype}},
        ops={"train": {"op": "Minimize", "loss": loss, "optimizer": "GradientDescent", **settings}},
        outputs=["w"],
    )
    w = run.step(steps)[-1]["w"]
    assert w.dtype == named(dtype)
    return w.astype(float)


@on_both_engines
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("dtype", "size", "limit", "rtol"),
    [
        ("float16", 1e4, 1e-3, 1e-3),
        ("bfloat16", 2.0**125, 1e-8, 1e-2),
        ("float32", 5e37, 1e-10, 2e-7),
        ("float32", 1e-30, 1e-33, 2e-7),
        ("float64", 1e200, 1e-3, 1e-15),
        ("float64", 4e307, 1e-100, 1e-15),
        ("float64", 1e-200, 1e-203, 1e-15),
    ],
)
def test_a_clipped_step_has_the_length_of_the_limit(engine, sparse, dtype, size, limit, rtol):
    w = trained(engine, [3 * size, 4 * size], dtype, sparse=sparse, lr=1, clip_norm=limit)
    np.testing.assert_allclose(w, [-0.6 * limit, -0.8 * limit], rtol)


@on_both_engines
@pytest.mark.parametrize("gradient", [[0.0, 0.0], [1e200, 1e-300], [3e-200, 4e-200]])
def test_a_gradient_within_the_limit_keeps_its_bits(engine, gradient):
    assert (-trained(engine, gradient, "float64", lr=1, clip_norm=1e300)).tolist() == gradient


@on_both_engines
@pytest.mark.parametrize("sparse", [False, True])
def test_accumulated_halves_need_not_have_a_sum_that_fits(engine, sparse):
    w = trained(engine, [30000, -30000], "float16", 4, sparse=sparse, lr=0.001, accumulate=4)
    np.testing.assert_allclose(w, [-30, 30], 1e-3)


@on_both_engines
@pytest.mark.parametrize(("dtype", "steps"), [("bfloat16", 600), ("float16", 3000)])
def test_a_long_round_does_not_stall(engine, dtype, steps):
    assert trained(engine, [1, 2], dtype, steps, lr=1, accumulate=steps).tolist() == [-1, -2]
