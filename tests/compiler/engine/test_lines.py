"""The compiled sorts, running sums and searches, against NumPy's own."""

import numpy as np
import pytest

from tests.ops.support import start, variable
from tests.reference.case import BF16, Draws

draw = Draws(31)


def values(dtype, *shape):
    """With many ties, and for floats with both zeros, infinities and NaNs of both signs."""
    x = draw(*shape, low=-120, high=120).round(1)
    if np.dtype(dtype).kind in "biu":
        return (x.astype(np.int64) * 0x0101_0101_0101_01).astype(dtype)
    special = np.array([0, -0.0, np.inf, -np.inf, np.nan, -np.nan])
    return np.where(draw.below(4, *shape) == 0, special[draw.below(6, *shape)], x).astype(dtype)


def native(outputs, **arrays):
    variables = {name: variable(x) for name, x in arrays.items()}
    run = start("native", variables=variables, outputs={f"y{i}": y for i, y in enumerate(outputs)})
    return [value for name, value in run.step()[0].items() if name != "step"]


def descending(x):
    """A value's rank among the distinct ones can be negated, whatever its type."""
    return np.argsort(-np.unique(x, return_inverse=True)[1], kind="stable")


@pytest.mark.parametrize("dtype", ["float32", "float64", BF16, "int8", "int64", "uint32"])
def test_sorting_and_searching(dtype):
    x = values(dtype, 3, 2, 700)
    wide = x.astype(np.float32) if dtype is BF16 else x
    expected = {
        "ArgSort(x)": np.argsort(wide, kind="stable"),
        "ArgSort(x[:n, :, ::-25], 2)": np.argsort(wide[:2, :, ::-25], kind="stable"),
        "ArgSort(x[:n], 0)": np.argsort(wide[:2], 0, kind="stable"),
        "ArgSort(x, direction='DESCENDING')": descending(wide),
        "TopKV2(x, 1).indices": descending(wide)[..., :1],
        "TopKV2(x, 200).indices": descending(wide)[..., :200],
        "Where(x[:, :n - 1, ::3])": np.argwhere(wide[:, :1, ::3]),
    }
    for found, (expression, wanted) in zip(native(expected, x=x, n=2), expected.items(), strict=True):
        np.testing.assert_array_equal(found, wanted, expression)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_running_sums_have_numpys_bits(dtype):
    x = (draw(40, 3, 300) * 1000).astype(dtype)
    x[0] = -0.0
    wide = x.astype(np.float64)
    expected = {
        "Cumsum(x, 0)": wide.cumsum(0),
        "Cumsum(x[:n], 2, reverse=true)": wide[:7, :, ::-1].cumsum(2)[..., ::-1],
        "Cumsum(x[:n], 0, exclusive=true)": np.concatenate([0 * abs(wide[:1]), wide[:6].cumsum(0)]),
    }
    for found, (expression, wanted) in zip(native(expected, x=x, n=7), expected.items(), strict=True):
        assert (found.shape, found.tobytes()) == (wanted.shape, wanted.astype(dtype).tobytes()), expression


def test_running_products_and_the_extremes_of_segments():
    x, ids = draw(50, 37).astype(np.float32) + 1, draw.below(6, 50)
    x[3, :9] = np.nan
    expected = {
        "Cumprod(x, 1)": x.cumprod(1),
        "Cumprod(x, 0, true, true)": np.concatenate([x[:0:-1].cumprod(0)[::-1], np.ones_like(x[:1])]),
        "UnsortedSegmentMin(x, ids, 6)": np.stack([x[ids == i].min(0) for i in range(6)]),
        "UnsortedSegmentMax(x[:, 20], ids, 6)": np.stack([x[ids == i, 20].max() for i in range(6)]),
    }
    for found, (expression, wanted) in zip(native(expected, x=x, ids=ids), expected.items(), strict=True):
        np.testing.assert_array_equal(found, wanted, expression)


def test_remainders_are_exact_whatever_the_quotient():
    x = (draw(8, 40) * 2.0 ** np.arange(40)).astype(np.float32).T.copy()
    y = np.array([0.3, -0.7, 1, 3e-3, 1 - 2**-24, 1 + 2**-23, -5, 1e9], np.float32)
    x[20], x[21] = y * 12345, np.nextafter(y * 4096, np.float32(0))
    (found,) = native(["TruncateMod(x, y)"], x=x, y=y)
    assert found.tobytes() == np.fmod(x, y).tobytes()
