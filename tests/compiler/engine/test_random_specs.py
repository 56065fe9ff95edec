import os

import numpy as np
import pytest

import trainops
from tests.compiler.engine.random_specs import RandomSpec
from tests.engines import ENGINES

SEEDS = range(int(os.environ.get("TRAINOPS_FUZZ_SEEDS", 60)))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_spec_gives_what_numpy_does(seed, engine):
    assert_runs_as_numpy_does(
        RandomSpec(seed, ("float32", "float64", "int32", "int64")[seed % 4]), engine=engine
    )


def assert_runs_as_numpy_does(program, **how):
    run = trainops.Run(trainops.load_spec(program.spec), **how)
    for record in run.step(6):
        expected = program.step()
        assert record.keys() - {"step"} == expected.keys()
        for name, value in expected.items():
            assert np.shape(record[name]) == value.shape
            np.testing.assert_array_equal(record[name], value, err_msg=f"{name} of {program.spec['ops']}")
