"""Random ops. Their bits are not TensorFlow's, so their distributions are what is tested."""

import math

import numpy as np
import pytest

import trainops
from tests.ops.support import assert_close, evaluate, module_of, on_both_engines, start, variable
from trainops import InputError
from trainops.spec.catalogue import OPS

N = 20_000


def normal(x):
    return (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def steps(values, chances):
    return lambda x: np.array([0, *np.cumsum(chances)])[np.searchsorted(values, x, "right")]


# op: call, dtype, distribution function
DRAWS = {
    "RandomUniform": (f"RandomUniform([{N}])", "float32", lambda x: np.clip(x, 0, 1)),
    "RandomStandardNormal": (f"RandomStandardNormal([{N}], float64)", "float64", normal),
    "TruncatedNormal": (
        f"TruncatedNormal([{N}])",
        "float32",
        lambda x: (normal(np.clip(x, -2, 2)) - normal(-2)) / (normal(2) - normal(-2)),
    ),
    "RandomUniformInt": (f"RandomUniformInt([{N}], -1, 3)", "int64", steps([-1, 0, 1, 2], [0.25] * 4)),
    "Multinomial": (f"Multinomial(Log([[1, 0, 3.0]]), {N})[0]", "int64", steps([0, 2], [0.25, 0.75])),
    "RandomShuffle": (f"RandomShuffle(Range(0, {2 * N}) % 2)[:{N}]", "int64", steps([0, 1], [0.5, 0.5])),
    "Dropout": (f"Dropout(Fill([{N}], Cast(1.5, float32)), 0.25)", "float32", steps([0, 2], [0.25, 0.75])),
}


def test_every_random_op_is_here():
    assert {name for name in OPS if module_of(name) == "randomness"} <= DRAWS.keys()


@pytest.mark.parametrize("name", DRAWS)
def test_distribution(name):
    call, dtype, expected = DRAWS[name]
    values, native = (evaluate(call, engine) for engine in ("numpy", "native"))
    assert (values.dtype, values.shape) == (dtype, (N,))
    points = np.linspace(-3, 3, 61) + 0.01
    measured = (values[:, None] <= points).mean(0)
    assert np.abs(measured - expected(points)).max() < 1.95 / math.sqrt(N)  # Kolmogorov's 0.1% level
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 4 / math.sqrt(N)
    assert_close(native, values, 8, of_largest=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_never_round_up_to_one(dtype):
    assert 0.99 < float(evaluate(f"Max(RandomUniform([{N}], {dtype}))")) < 1


def test_a_shuffle_keeps_rows_whole():
    rows = np.arange(40).reshape(20, 2)
    shuffled = evaluate("RandomShuffle(x)", x=rows).tolist()
    assert shuffled != rows.tolist() == sorted(shuffled)


def test_draws_depend_on_seed_step_name_and_place_alone():
    def draws(name="a", seed=0, **others):
        ops = {**others, name: "[RandomUniform([]), RandomUniform([])]"}
        return [x for r in start(seed=seed, ops=ops, outputs=list(ops)).step(2) for x in r[name].tolist()]

    assert draws() == draws(other="RandomUniform([3])")
    assert len({*draws(), *draws("b"), *draws(seed=1)}) == 12


@on_both_engines
def test_the_gradient_of_dropout_has_the_same_mask(engine):
    spec = {"variables": {"x": variable(np.ones(50))}, "ops": {"y": "Dropout(x, 0.5)", "g": "Gradient(y, x)"}}
    (record,) = start(engine, **spec, outputs=["y", "g"]).step()
    assert set(record["y"]) == {0, 2}
    np.testing.assert_array_equal(record["g"], record["y"])


def test_dropout_is_off_outside_training():
    spec = trainops.load_spec({"variables": {"x": [1.0] * 50}, "ops": {"y": "Dropout(x, 0.5)"}})
    assert (trainops.infer(None, {"y": spec["y"]})["y"] == 1).all()
    assert (evaluate("Dropout(x, 0.5, step > 1)", x=np.ones(50)) == 1).all()


@pytest.mark.parametrize(
    "call",
    [
        "Dropout([1.0], 1)",
        "Dropout([1.0], -0.1)",
        "RandomUniformInt([1], 3, 3)",
        "RandomUniform([-1])",
        "RandomUniform([1], int32)",
        "Multinomial([1, 2], 1)",
    ],
)
def test_refused(call):
    with pytest.raises(InputError):
        evaluate(call)
