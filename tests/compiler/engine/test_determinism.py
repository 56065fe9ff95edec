"""Neither fusion nor threads may change a bit."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import trainops
from tests.compiler.engine.support import assert_same_bits, compute
from tests.engines import ENGINES
from trainops.compiler.plan import fusion


@pytest.fixture(autouse=True)
def _enough_cores(monkeypatch):
    """A run starts no more threads than there are cores."""
    monkeypatch.setattr("trainops.compiler.engine.usable_cores", lambda: 5)


def network(dtype="float32"):
    random = np.random.default_rng(0)
    return {
        "dtype": dtype,
        "variables": {
            "filter": {"shape": [3, 3, 4, 24], "init": "he_normal"},
            "w": {"shape": [8 * 8 * 24, 40], "init": "glorot_uniform"},
            "table": {"shape": [5000, 40], "init": {"normal": 0.1}},
        },
        "feeds": {
            "x": {"value": random.standard_normal((70, 16, 16, 4))},
            "ids": {"value": random.integers(0, 5000, (70, 60))},
            "y": {"value": random.integers(0, 40, 70)},
        },
        "batch": {"feeds": ["x", "ids", "y"], "size": 48, "shuffle": True},
        "ops": {
            "image": "MaxPool(Gelu(Conv2D(x, filter, 1, 'SAME')), 3, 2, 'SAME')",
            "h": "LayerNorm(Dropout(Reshape(image, [-1, 1536]), 0.2) @ w + Tanh(Mean(table[ids], 1)))",
            "loss": "Mean(SparseSoftmaxCrossEntropyWithLogits(h, y)) + 1e-3 * Mean(Softplus(h * table[0]))",
            "train": {"op": "Minimize", "loss": "loss", "optimizer": "RMSProp", "lr": 1e-2, "clip_norm": 1},
        },
        "outputs": ["loss", "filter", "w", "table"],
    }


def trained(spec, **options):
    return trainops.Run(trainops.load_spec(spec), **options).step(3)[-1]


def assert_same_records(actual, expected):
    for name, value in expected.items():
        assert_same_bits(actual[name], value, name)


@pytest.mark.parametrize(
    ("engine", "dtype"), [("numpy", "float32"), ("native", "float32"), ("native", "bfloat16")]
)
def test_fusion_changes_no_bit(engine, dtype, monkeypatch):
    fused = trained(network(dtype), engine=engine)
    monkeypatch.setattr(fusion, "_MAX_FUSED", 0)
    assert_same_records(trained(network(dtype), engine=engine), fused)


def test_the_number_of_threads_changes_no_bit():
    alone = trained(network(), threads=1)
    for threads in (2, 5):
        assert_same_records(trained(network(), threads=threads), alone)


def test_runs_in_several_python_threads_share_the_pool():
    alone = trained(network(), threads=1)
    with ThreadPoolExecutor(3) as executor:
        for record in executor.map(lambda _: trained(network(), threads=2), range(3)):
            assert_same_records(record, alone)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_needs_none_of_its_parents_threads():
    run = trainops.Run(trainops.load_spec(network()), threads=2)
    run.step()
    expected = trained(network(), threads=1)["loss"]
    if not (child := os.fork()):
        os._exit(int(run.step(2)[-1]["loss"] != expected))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("engine", ENGINES)
def test_a_long_float32_sum_loses_nothing(engine):
    got = compute(
        ["Sum(x)", "Sum(Reshape(x, [-1, 2]), 0)"], engine, x=np.float32([2**24, 2**24, *[1] * 200_000])
    )
    assert got["Sum(x)"] == 2**25 + 200_000
    assert got["Sum(Reshape(x, [-1, 2]), 0)"].tolist() == [2**24 + 100_000] * 2


@pytest.mark.parametrize("engine", ["numpy", "native"])
@pytest.mark.parametrize(
    ("dtype", "shown", "result"),
    [
        ("float32", "k ** k", "Tanh(x) * shown"),
        ("float32", "Cast(Cast(x, complex64) * 2, float32)", "Tanh(x) * shown"),
        ("float64", "Transpose(x) * 3", "Sum(shown, 1)"),
        ("float64", "Transpose(x) * 3", "Sum(shown, 0)"),
        ("float64", "Reshape(x, [300, 4, 50]) + x[0, :50]", "Sum(shown, 0)"),
    ],
)
def test_fetching_a_value_changes_no_bit_of_what_uses_it(dtype, shown, result, engine):
    variables = {
        "x": {"shape": [300, 200], "init": {"normal": 1}},
        "k": {"shape": [300, 200], "dtype": "int32"},
    }
    spec = {"dtype": dtype, "variables": variables, "ops": {"shown": shown, "result": result}}
    alone, both = (
        trained({**spec, "outputs": names}, engine=engine) for names in (["result"], ["result", "shown"])
    )
    assert_same_bits(both["result"], alone["result"])
