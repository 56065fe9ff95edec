"""Each way of walking a reduction, against NumPy and against the order that the `numpy` engine keeps."""

import numpy as np
import pytest

from tests.compiler.engine.support import assert_same_bits, compute
from tests.engines import ENGINES


def awkward_rows(length):
    random = np.random.default_rng(length)
    x = random.integers(-50, 50, (12, length)).astype(np.float32)
    x[1, [5, -1]], x[2, -1], x[3], x[4], x[5, -1] = np.nan, np.nan, -np.inf, np.inf, 99
    x[6:] = random.choice([0.0, -0.0], x[6:].shape)
    x[6, ::2], x[7, ::3] = -1, 1
    return x


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("length", "dtype"), [(33, np.float16), (64, np.float64), (203, np.float32)])
def test_the_extremes_of_long_rows_and_their_first_places(length, dtype, engine):
    x = awkward_rows(length).astype(dtype)
    expected = {"Max": x.max(1), "Min": x.min(1), "ArgMax": x.argmax(1), "ArgMin": x.argmin(1)}
    outputs = {name: f"{name}(x, 1)" for name in expected}
    got, reference = (compute(outputs, each, x=x) for each in (engine, "numpy"))
    for name, value in expected.items():
        np.testing.assert_array_equal(got[name], value, name)
        if engine == "native":
            assert_same_bits(got[name], reference[name], name)


@pytest.mark.parametrize("shape", [(3, 40, 300), (1, 33, 4352), (2, 5, 4099), (2, 70, 10), (2, 3, 77)])
def test_sums_and_maxima_keep_their_order_however_wide(shape):
    x = np.random.default_rng(0).standard_normal(shape)
    expected = {
        "Sum(x, 1)": x.sum(1),
        "Max(x, 1)": x.max(1),
        "Sum(x, 2)": x.sum(2),
        "ArgMin(x, 1)": x.argmin(1),
    }
    got, reference = (compute(list(expected), engine, x=x) for engine in ("native", "numpy"))
    for text, value in expected.items():
        np.testing.assert_allclose(got[text], value, atol=1e-11, err_msg=text)
        assert_same_bits(got[text], reference[text], text)
