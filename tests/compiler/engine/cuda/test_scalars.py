import math

import numpy as np
import pytest

from tests.compiler.engine.cuda.operations import REAL_TYPES, every_operation
from tests.compiler.engine.support import assert_same_bits
from trainops.compiler.engine import load_program
from trainops.compiler.ticks import tick_type


def _results(engine, name):
    plan, arrays = every_operation(name)
    program = load_program(engine, [plan], arrays, tick_type())
    program.run(np.zeros(1, tick_type()), math.inf)
    program.download(arrays)
    return arrays


@pytest.mark.parametrize("name", REAL_TYPES)
def test_every_operation_and_cast_means_what_it_does_in_numpy(device, name):
    expected = _results("numpy", name)
    for op, found in _results("cuda", name).items():
        assert_same_bits(found, expected[op], op)
