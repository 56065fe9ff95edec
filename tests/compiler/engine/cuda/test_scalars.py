import math

import ml_dtypes
import numpy as np
import pytest

from tests.compiler.engine.cuda.operations import APPROXIMATE, REAL_TYPES, every_operation
from trainops.base.dtypes import is_float
from trainops.compiler.engine import load_program
from trainops.compiler.ticks import tick_type

# CUDA documents errors of up to 4 units in the last place, and NumPy's are of that order.
_LAST_PLACES = 8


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
        if not is_float(found.dtype):
            np.testing.assert_array_equal(found, expected[op], err_msg=op)
            continue
        limits, places = ml_dtypes.finfo(found.dtype), _LAST_PLACES if found.itemsize > 2 else 1
        places *= op in APPROXIMATE
        ours, theirs = found.astype(float), expected[op].astype(float)
        np.testing.assert_allclose(
            ours, theirs, places * float(limits.eps), places * float(limits.smallest_subnormal), err_msg=op
        )
        if op not in ("max", "min"):
            assert (np.signbit(ours) == np.signbit(theirs))[theirs == 0].all(), op
